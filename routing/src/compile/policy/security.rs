//! SecurityPolicy, but for JSON Web Tokens.

use std::collections::{HashMap, HashSet};

use aws_lc_rs::hmac;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use portico_crds::policy::{self as spec, FailureMode, SecurityPolicySpec};

use super::references::References;
use super::values::{self, optional};
use super::{feature, jwt};
use crate::compile::backend::Traffic;
use crate::compile::text;
use crate::model::{
    ApiKey, AuthProtocol, AuthServer, BasicAuth, Confidential, CopiedHeaders, CredentialPlace, ExternalAuth, IpFilter,
    Oidc, SecurityFeature, SecurityFeatures,
};
use crate::status::Problem;

const SHA1_BYTES: usize = 20;

pub fn compile(spec: &SecurityPolicySpec, references: &mut References<'_>) -> Result<SecurityFeatures, Problem> {
    let SecurityPolicySpec {
        target_refs: _,
        locked: _,
        disable: _,
        ip_filter,
        basic_auth,
        api_key,
        oidc,
        jwt,
        external_auth,
    } = spec;
    Ok(SecurityFeatures {
        ip_filter: feature(ip_filter, SecurityFeature::IpFilter, self::ip_filter)?,
        basic_auth: feature(basic_auth, SecurityFeature::BasicAuth, |spec| self::basic_auth(spec, references))?,
        api_key: feature(api_key, SecurityFeature::ApiKey, |spec| self::api_key(spec, references))?,
        oidc: feature(oidc, SecurityFeature::Oidc, |spec| self::oidc(spec, references))?,
        jwt: feature(jwt, SecurityFeature::Jwt, |spec| jwt::compile(spec, references))?,
        external_auth: feature(external_auth, SecurityFeature::ExternalAuth, |spec| {
            self::external_auth(spec, references)
        })?,
    })
}

pub fn credential_bytes(spec: &SecurityPolicySpec, references: &References<'_>) -> u64 {
    let SecurityPolicySpec {
        target_refs: _,
        locked: _,
        disable: _,
        ip_filter: _,
        basic_auth,
        api_key,
        oidc: _,
        jwt,
        external_auth: _,
    } = spec;
    let users = basic_auth.iter().map(|auth| &auth.secret_ref);
    let keys = api_key.iter().flat_map(|auth| &auth.secret_refs);
    let key_sets = jwt.iter().flat_map(|jwt| &jwt.providers).filter_map(|provider| provider.jwks.value_ref.as_ref());
    let secrets = users.chain(keys).map(|secret| references.secret(secret));
    let all = secrets.chain(key_sets.map(|keys| references.data(keys)));
    all.flatten().map(|data| data.entries.bytes()).sum()
}

fn ip_filter(spec: &spec::IpFilter) -> Result<IpFilter, Problem> {
    let ranges =
        |texts: &[String], bounds, field| values::list(texts, bounds, field, |text| values::address_range(text));
    let filter = IpFilter {
        allow: spec
            .allow
            .as_ref()
            .map(|allow| ranges(allow, spec::ALLOWED_RANGES, "allow"))
            .transpose()?
            .unwrap_or_default(),
        deny: ranges(&spec.deny, spec::DENIED_RANGES, "deny")?,
    };
    if filter.allow.is_empty() && filter.deny.is_empty() {
        return Err(Problem::unsupported("allow or deny must be set"));
    }
    Ok(filter)
}

fn basic_auth(spec: &spec::BasicAuth, references: &References<'_>) -> Result<BasicAuth, Problem> {
    let users = references.secret(&spec.secret_ref).and_then(|secret| {
        users(secret.text(".htpasswd")?).map_err(|cause| secret.unusable(format_args!(".htpasswd {cause}")))
    });
    Ok(BasicAuth {
        users: Confidential(users.map_err(|problem| problem.at("secretRef"))?.into()),
        user_header: optional(&spec.user_header, "userHeader", |name| values::changeable_header(name))?,
    })
}

fn users(file: &str) -> Result<String, String> {
    let (mut lines, mut names) = (Vec::new(), HashSet::new());
    for (line, number) in file.lines().map(str::trim).zip(1..) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let is_digest = |hash: &str| {
            let digest = hash.strip_prefix("{SHA}").and_then(|digest| STANDARD.decode(digest).ok());
            digest.is_some_and(|digest| digest.len() == SHA1_BYTES)
        };
        match line.split_once(':') {
            Some((name, hash)) if !name.is_empty() && !name.contains(char::is_control) && is_digest(hash) => {
                if !names.insert(name) {
                    return Err(format!("repeats a user in line {number}"));
                }
            }
            _ => return Err(format!("has something else than user:{{SHA}}digest in line {number}; use htpasswd -s")),
        }
        lines.push(line);
    }
    if lines.is_empty() { Err("has no user".into()) } else { Ok(lines.join("\n")) }
}

fn api_key(spec: &spec::ApiKey, references: &References<'_>) -> Result<ApiKey, Problem> {
    let (mut clients, mut owners) = (Vec::new(), HashMap::new());
    values::list(&spec.secret_refs, spec::API_KEY_SECRETS, "secretRefs", |reference| {
        let secret = references.secret(reference)?;
        if secret.entries.names().next().is_none() {
            return Err(secret.unusable("it has no API key"));
        }
        for client in secret.entries.names() {
            let (client, key) = (text::token(client)?, secret.text(client)?);
            if let Some(other) = owners.insert(key.to_owned(), client.to_owned()) {
                return Err(secret.unusable(format_args!("{client} has the same API key as {other}")));
            }
            clients.push((client.to_owned(), Confidential(key.into())));
        }
        Ok(())
    })?;
    let mut sources = values::sources(&spec.from)?;
    if sources.is_empty() {
        sources.push((CredentialPlace::Header, "x-api-key".into()));
    }
    let client_header = optional(&spec.client_header, "clientHeader", |name| values::changeable_header(name))?;
    Ok(ApiKey { clients, sources, client_header })
}

fn oidc(spec: &spec::Oidc, references: &mut References<'_>) -> Result<Oidc, Problem> {
    let secret = references.secret(&spec.client_secret_ref).and_then(|data| Ok(data.text("client-secret")?.to_owned()));
    let secret = secret.map_err(|problem| problem.at("clientSecretRef"))?;
    // Derived, so that all replicas agree on it without storing anything.
    let policy = references.policy().to_string();
    let cookie_secret = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), policy.as_bytes());

    let path = |path: &Option<String>, field, default: &str| {
        optional(path, field, |path| values::sized(&text::match_path(path)?, spec::OIDC_PATH_LENGTH.max))
            .map(|path| path.unwrap_or_else(|| default.to_owned()))
    };
    let callback_path = path(&spec.callback_path, "callbackPath", "/oauth2/callback")?;
    let logout_path = path(&spec.logout_path, "logoutPath", "/oauth2/logout")?;
    if callback_path == logout_path {
        return Err(Problem::unsupported("callbackPath and logoutPath must differ"));
    }
    if spec.client_id.is_empty() {
        return Err(Problem::unsupported("must not be empty").at("clientID"));
    }
    let mut scopes = values::list(&spec.scopes, spec::OIDC_SCOPES, "scopes", |scope| jwt::scope(scope))?;
    scopes.retain(|scope| scope != "openid");
    scopes.insert(0, "openid".into());
    Ok(Oidc {
        authorization_endpoint: values::url(&spec.authorization_endpoint)
            .map_err(|problem| problem.at("authorizationEndpoint"))?,
        token_endpoint: references
            .remote(&spec.token_endpoint, "oidc")
            .map_err(|problem| problem.at("tokenEndpoint"))?,
        end_session_endpoint: optional(&spec.end_session_endpoint, "endSessionEndpoint", |url| values::url(url))?,
        client_id: text::header_value(&spec.client_id).map_err(|problem| problem.at("clientID"))?,
        client_secret: references.add_secret("client-secret", &secret),
        cookie_secret: references.add_secret("cookie-secret", &STANDARD.encode(cookie_secret)),
        cookie_suffix: format!("{:08x}", xxhash_rust::xxh3::xxh3_64(policy.as_bytes()) >> 32),
        cookie_domain: optional(&spec.cookie_domain, "cookieDomain", |domain| text::precise_hostname(domain))?,
        scopes,
        callback_path,
        logout_path,
        forward_access_token: spec.forward_access_token,
    })
}

fn external_auth(spec: &spec::ExternalAuth, references: &mut References<'_>) -> Result<AuthServer, Problem> {
    let names =
        |names: &[String], field| values::list(names, spec::AUTH_HEADERS, field, |name| text::header_name(name));
    let (protocol, traffic) = match spec.protocol {
        spec::AuthProtocol::GRPC if spec.path.is_some() || !spec.response_headers.is_empty() => {
            return Err(Problem::unsupported("path and responseHeaders are only for protocol HTTP"));
        }
        spec::AuthProtocol::GRPC => (AuthProtocol::Grpc, Traffic::Grpc),
        spec::AuthProtocol::HTTP => {
            let path = optional(&spec.path, "path", |path| values::sized(path, spec::AUTH_PATH_LENGTH.max))?
                .unwrap_or_default();
            let path_prefix = text::encode_path(&path, b"").trim_end_matches('/').to_owned();
            let listed = values::list(&spec.response_headers, spec::AUTH_HEADERS, "responseHeaders", |name| {
                text::copied_header(name)
            })?;
            let response_headers = if listed.is_empty() { CopiedHeaders::All } else { CopiedHeaders::Listed(listed) };
            (AuthProtocol::Http { path_prefix, response_headers }, Traffic::Http)
        }
    };
    let (cluster, authority) = references.service(&spec.backend_ref, traffic)?;
    let check = ExternalAuth {
        cluster,
        authority,
        protocol,
        request_headers: names(&spec.request_headers, "requestHeaders")?,
        max_body_bytes: values::number(spec.max_body_bytes, spec::AUTH_BODY_BYTES, "maxBodyBytes")?.unwrap_or(0),
    };
    let timeout = values::period(&spec.timeout, "timeout")?;
    Ok(AuthServer { check, timeout, fails_open: spec.failure_mode == Some(FailureMode::Allow) })
}
