//! Self-signed tokens, STS, service-account impersonation and GKE's metadata server.

use std::sync::LazyLock;

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use rcgen::{KeyPair, PKCS_RSA_SHA256};
use serde_json::{Value, json};

use super::error;
use crate::{
    account::{Account, GOOGLE_AUDIENCE, GOOGLE_PROJECT, GOOGLE_SERVICE_ACCOUNT},
    wire::{Answer, Reply, Request, ensure},
};

const FEDERATED_PRINCIPAL: &str = "the Pod's own principal";
const PLATFORM_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const DNS_SCOPES: [&str; 2] = [PLATFORM_SCOPE, "https://www.googleapis.com/auth/ndev.clouddns.readwrite"];
/// An hour, and the few seconds that libraries allow for clock skew.
const MAX_TOKEN_LIFETIME: i64 = 3_660;

/// RSA keys are slow to make, so all accounts have the same one, and a rotation changes only its id.
static KEY: LazyLock<Option<KeyPair>> = LazyLock::new(|| KeyPair::generate_for(&PKCS_RSA_SHA256).ok());

pub fn key_file(account: &Account) -> Value {
    json!({
        "type": "service_account",
        "project_id": GOOGLE_PROJECT,
        "private_key_id": account.secret,
        "private_key": KEY.as_ref().map(KeyPair::serialize_pem),
        "client_email": GOOGLE_SERVICE_ACCOUNT,
    })
}

pub fn principal(account: &Account, request: &Request) -> Option<&'static str> {
    account.principal(request.bearer()).or_else(|| signer(account, request.bearer()?))
}

fn signer(account: &Account, token: &str) -> Option<&'static str> {
    let (signed, signature) = token.rsplit_once('.')?;
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, KEY.as_ref()?.public_key_raw());
    key.verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    let decode = |part: &str| serde_json::from_slice::<Value>(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok();
    let (header, claims) = signed.split_once('.').and_then(|(header, claims)| decode(header).zip(decode(claims)))?;
    let (issued, expires) = (claims["iat"].as_i64()?, claims["exp"].as_i64()?);
    let is_valid = header["kid"] == account.secret
        && claims["iss"] == GOOGLE_SERVICE_ACCOUNT
        && claims["scope"].as_str()?.split(' ').any(|scope| DNS_SCOPES.contains(&scope))
        && (issued..expires).contains(&Timestamp::now().as_second())
        && expires - issued <= MAX_TOKEN_LIFETIME;
    is_valid.then_some(GOOGLE_SERVICE_ACCOUNT)
}

pub fn sign_in(account: &mut Account, request: &Request) -> Option<Answer> {
    let impersonation = format!("/v1/projects/-/serviceAccounts/{GOOGLE_SERVICE_ACCOUNT}:generateAccessToken");
    Some(match request.uri.path() {
        "/v1/token" => exchange(account, request),
        "/computeMetadata/v1/instance/service-accounts/default/token" => {
            ensure(request.header("metadata-flavor") == Some("Google"), || Reply::empty(403))
                .map(|()| Reply::token(account, GOOGLE_SERVICE_ACCOUNT))
        }
        path if path == impersonation => impersonate(account, request),
        _ => return None,
    })
}

fn exchange(account: &mut Account, request: &Request) -> Answer {
    let fields = [
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange", "unsupported_grant_type"),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token", "invalid_request"),
        ("subject_token_type", "urn:ietf:params:oauth:token-type:jwt", "invalid_request"),
        ("scope", PLATFORM_SCOPE, "invalid_scope"),
        ("audience", GOOGLE_AUDIENCE, "invalid_target"),
        ("subject_token", &account.pod_token, "invalid_grant"),
    ];
    for (field, value, code) in fields {
        let refusal = || Reply::json(400, &json!({ "error": code, "error_description": format!("Wrong {field}.") }));
        ensure(request.has_field(field, value), refusal)?;
    }
    Ok(Reply::token(account, FEDERATED_PRINCIPAL))
}

fn impersonate(account: &mut Account, request: &Request) -> Answer {
    let is_allowed = account.principal(request.bearer()) == Some(FEDERATED_PRINCIPAL);
    ensure(is_allowed, || error(403, "forbidden", "Permission iam.serviceAccounts.getAccessToken denied"))?;
    let body = request.json(&["scope", "lifetime", "delegates"]).unwrap_or_default();
    ensure(DNS_SCOPES.iter().any(|scope| body["scope"][0] == *scope), || error(400, "invalid", "Wrong scope"))?;
    let end = Timestamp::now() + SignedDuration::from_hours(1);
    let token = account.open_session(GOOGLE_SERVICE_ACCOUNT);
    Ok(Reply::json(200, &json!({ "accessToken": token, "expireTime": end.to_string() })))
}
