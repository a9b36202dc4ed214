//! Signature Version 4, STS and the EKS Pod Identity agent.

use aws_lc_rs::{digest, hmac};
use jiff::{SignedDuration, Timestamp, fmt::strtime};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::{element, error, text};
use crate::{
    account::{AWS_ACCESS_KEY_ID, AWS_EXTERNAL_ID, AWS_POD_ROLE, AWS_SHARED_ROLE, Account, OWNER},
    wire::{Answer, Reply, Request, ensure},
};

const SESSION_KEY_ID: &str = "ASIAFAKEFAKEFAKEFAKE";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(15);

/// Checks the request's signature, and returns who made it.
pub fn verify(account: &Account, request: &Request, service: &str) -> Result<&'static str, Reply> {
    let unsigned = || error(403, "MissingAuthenticationToken", "The request is not signed");
    let header = request.header("authorization").and_then(|header| header.strip_prefix("AWS4-HMAC-SHA256 "));
    let part = |name: &str| header?.split(',').find_map(|part| part.trim().strip_prefix(name));
    let (key_id, scope) = part("Credential=").and_then(|credential| credential.split_once('/')).ok_or_else(unsigned)?;
    let signed_headers = part("SignedHeaders=").ok_or_else(unsigned)?;
    let time = request.header("x-amz-date").ok_or_else(unsigned)?;

    let token = request.header("x-amz-security-token");
    let (principal, secret) = match (key_id, token) {
        (AWS_ACCESS_KEY_ID, None) => (OWNER, account.secret.clone()),
        (SESSION_KEY_ID, Some(token)) => {
            let expired = || error(403, "ExpiredToken", "The security token has expired");
            (account.principal(Some(token)).ok_or_else(expired)?, session_secret(token))
        }
        _ => return Err(error(403, "InvalidClientTokenId", "The security token is invalid")),
    };

    let canonical = canonical_request(request, signed_headers);
    let sign = |key: Vec<u8>, data: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), data.as_bytes());
    let key =
        scope.split('/').fold(format!("AWS4{secret}").into_bytes(), |key, part| sign(key, part).as_ref().to_vec());
    let signature = sign(key, &format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", sha256(canonical.as_bytes())));
    let signed_at = strtime::parse("%Y%m%dT%H%M%SZ%z", format!("{time}+0000")).and_then(|time| time.to_timestamp());
    let is_valid = part("Signature=") == Some(&hex(signature.as_ref()))
        && signed_headers.split(';').any(|name| name == "host")
        && scope.ends_with(&format!("/{service}/aws4_request"))
        && signed_at.is_ok_and(|at| Timestamp::now().duration_since(at).abs() < MAX_CLOCK_SKEW);
    // As at AWS, the explanation repeats the request.
    ensure(is_valid, || error(403, "SignatureDoesNotMatch", &format!("The signature does not match.\n\n{canonical}")))?;
    Ok(principal)
}

fn canonical_request(request: &Request, signed_headers: &str) -> String {
    let encode = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
    let path: Vec<String> = request.uri.path().split('/').map(encode).collect();
    let query: Vec<String> = request.queries().iter().map(|(key, value)| encode(key) + "=" + &encode(value)).collect();
    let header = |name: &str| format!("{name}:{}\n", request.header(name).unwrap_or_default().trim());
    let headers: String = signed_headers.split(';').map(header).collect();
    let (method, payload) = (request.method.as_str(), sha256(&request.body));
    [method, &path.join("/"), &query.join("&"), &headers, signed_headers, &payload].join("\n")
}

fn sha256(data: &[u8]) -> String {
    hex(digest::digest(&digest::SHA256, data).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn session_secret(token: &str) -> String {
    sha256(token.as_bytes())
}

fn session_end(account: &Account) -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(account.session_lifetime.into())
}

pub fn sts(account: &mut Account, request: &Request) -> Answer {
    let is_complete = request.has_field("Version", "2011-06-15") && request.field("RoleSessionName").is_some();
    ensure(is_complete, || error(400, "ValidationError", "Version or RoleSessionName is missing"))?;
    let action = request.field("Action").unwrap_or_default();
    let (role, is_trusted) = match action.as_str() {
        "AssumeRole" => {
            verify(account, request, "sts")?;
            (AWS_SHARED_ROLE, request.has_field("ExternalId", AWS_EXTERNAL_ID))
        }
        "AssumeRoleWithWebIdentity" => {
            let is_current = request.has_field("WebIdentityToken", &account.pod_token);
            ensure(is_current, || error(400, "InvalidIdentityToken", "The token cannot be verified"))?;
            (AWS_POD_ROLE, true)
        }
        _ => return Err(error(400, "InvalidAction", "No such action")),
    };
    let is_allowed = is_trusted && request.has_field("RoleArn", role);
    ensure(is_allowed, || error(403, "AccessDenied", &format!("Not authorized to perform sts:{action}")))?;
    let token = account.open_session(role);
    let keys = text("AccessKeyId", SESSION_KEY_ID) + &text("SecretAccessKey", &session_secret(&token));
    let credentials = keys + &text("SessionToken", &token) + &element("Expiration", session_end(account));
    let result = element(&format!("{action}Result"), element("Credentials", credentials));
    Ok(Reply::xml(200, &element(&format!("{action}Response"), result)))
}

pub fn pod_identity_agent(account: &mut Account, request: &Request) -> Answer {
    ensure(request.header("authorization") == Some(&account.pod_token), || Reply::empty(400))?;
    let token = account.open_session(AWS_POD_ROLE);
    let session = json!({
        "AccessKeyId": SESSION_KEY_ID,
        "SecretAccessKey": session_secret(&token),
        "Token": token,
        "Expiration": session_end(account).to_string(),
    });
    Ok(Reply::json(200, &session))
}
