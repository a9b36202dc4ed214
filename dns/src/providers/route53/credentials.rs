//! AWS credentials, from exactly the source that was configured. The SDK's own chain is not used: it would fall back
//! to the node's role, and run any program that a profile names.

use std::time::{Duration, SystemTime};

use aws_config::profile::{self, ProfileSet};
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_sdk_route53::config::Credentials;
use aws_sdk_sts::{Client, config};
use aws_types::os_shim_internal::{Env, Fs};
use reqwest::{Url, header};
use serde::Deserialize;

use super::{Settings, transport};
use crate::{
    ErrorKind, ProviderError,
    providers::cloud::{self, Identity, Lease, bad_credentials, read_token, root_cause},
};

const SESSION_NAME: &str = "portico";
const MAX_CHAINED_PROFILES: usize = 8;
/// The agent renews its credentials well ahead of their end, so asking this often is enough.
const AGENT_LIFETIME: Duration = Duration::from_secs(600);

/// A first set of credentials, and the roles to assume with it, in order.
pub struct Chain {
    source: Source,
    roles: Vec<Role>,
    sts: config::Builder,
}

enum Source {
    Keys(Credentials),
    WebIdentity { role_arn: String, token_file: String },
    PodIdentityAgent { url: Url, token_file: String },
}

struct Role {
    arn: String,
    external_id: Option<String>,
}

impl Chain {
    pub async fn new(settings: &Settings, identity: &Identity, sts: config::Builder) -> Result<Self, ProviderError> {
        let (source, mut roles) = match identity.get("credentials")? {
            Some(text) if !identity.is_pod => from_profiles(&parse_profiles(text).await?)?,
            _ => (from_keys(identity)?, Vec::new()),
        };
        roles.extend(
            settings.assume_role_arn.clone().map(|arn| Role { arn, external_id: settings.external_id.clone() }),
        );
        Ok(Self { source, roles, sts })
    }

    pub fn is_temporary(&self) -> bool {
        !self.roles.is_empty() || !matches!(self.source, Source::Keys(_))
    }

    pub async fn resolve(&self) -> Result<Lease<Credentials>, ProviderError> {
        let mut lease = match &self.source {
            Source::Keys(keys) => Lease { value: keys.clone(), lifetime: Duration::MAX },
            Source::WebIdentity { role_arn, token_file } => {
                let request = Client::from_conf(self.sts.clone().build()).assume_role_with_web_identity();
                let request = request.role_arn(role_arn).role_session_name(SESSION_NAME);
                let reply = request.web_identity_token(read_token(token_file).await?).send().await;
                granted(reply.map(|reply| reply.credentials).map_err(|error| transport::classify("STS", &error)))?
            }
            Source::PodIdentityAgent { url, token_file } => from_agent(url, token_file).await?,
        };
        for role in &self.roles {
            let request = Client::from_conf(self.sts.clone().credentials_provider(lease.value).build()).assume_role();
            let request = request.role_arn(&role.arn).role_session_name(SESSION_NAME);
            let reply = request.set_external_id(role.external_id.clone()).send().await;
            lease = granted(reply.map(|reply| reply.credentials).map_err(|error| transport::classify("STS", &error)))?;
        }
        Ok(lease)
    }
}

fn keys(id: impl Into<String>, secret: impl Into<String>, session_token: Option<String>) -> Credentials {
    Credentials::new(id, secret, session_token, None, SESSION_NAME)
}

fn granted(
    reply: Result<Option<aws_sdk_sts::types::Credentials>, ProviderError>,
) -> Result<Lease<Credentials>, ProviderError> {
    let refusal = |error: ProviderError| match error.kind {
        ErrorKind::Permanent => bad_credentials(error.message),
        _ => error,
    };
    let session = reply.map_err(refusal)?.ok_or_else(|| bad_credentials("STS returned no credentials"))?;
    let end = SystemTime::try_from(session.expiration).ok();
    let lifetime = end.and_then(|end| end.duration_since(SystemTime::now()).ok()).unwrap_or_default();
    Ok(Lease { value: keys(session.access_key_id, session.secret_access_key, Some(session.session_token)), lifetime })
}

async fn from_agent(url: &Url, token_file: &str) -> Result<Lease<Credentials>, ProviderError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Session {
        access_key_id: String,
        secret_access_key: String,
        token: String,
    }
    let request = cloud::direct_client()?.get(url.clone()).header(header::AUTHORIZATION, read_token(token_file).await?);
    let session: Session = cloud::fetch("the EKS Pod Identity agent", request).await?.grant()?;
    let value = keys(session.access_key_id, session.secret_access_key, Some(session.token));
    Ok(Lease { value, lifetime: AGENT_LIFETIME })
}

fn from_keys(identity: &Identity) -> Result<Source, ProviderError> {
    const AGENT: &str = "aws_container_credentials_full_uri";
    if let Some(id) = identity.get("aws_access_key_id")? {
        let secret = identity.require("aws_secret_access_key")?;
        return Ok(Source::Keys(keys(id, secret, identity.get("aws_session_token")?)));
    }
    if !identity.is_pod {
        return Err(identity.lacks(&["credentials", "aws_access_key_id"]));
    }
    if let Some(token_file) = identity.get("aws_web_identity_token_file")? {
        return Ok(Source::WebIdentity { role_arn: identity.require("aws_role_arn")?, token_file });
    }
    let url = identity.get(AGENT)?.ok_or_else(|| identity.lacks(&["aws_web_identity_token_file", AGENT]))?;
    let token_file = identity.require("aws_container_authorization_token_file")?;
    Ok(Source::PodIdentityAgent { url: cloud::endpoint(&AGENT.to_ascii_uppercase(), &url)?, token_file })
}

/// People paste from both `~/.aws/credentials` and `~/.aws/config`, which name their sections differently.
async fn parse_profiles(text: String) -> Result<ProfileSet, ProviderError> {
    let is_config = text.lines().any(|line| line.starts_with("[profile "));
    let kind = if is_config { EnvConfigFileKind::Config } else { EnvConfigFileKind::Credentials };
    let files = EnvConfigFiles::builder().with_contents(kind, text).build();
    profile::load(&Fs::from_slice(&[]), &Env::from_slice(&[]), &files, None).await.map_err(|error| {
        let cause = root_cause(&error).split_whitespace().collect::<Vec<_>>().join(" ");
        bad_credentials(format!("the Secret's key credentials is not an AWS profile file: {cause}"))
    })
}

/// Starts at the profile `default`, or at the only one, and follows `source_profile`.
fn from_profiles(profiles: &ProfileSet) -> Result<(Source, Vec<Role>), ProviderError> {
    let mut name = match profiles.profiles().collect::<Vec<_>>().as_slice() {
        [only] => *only,
        _ => "default",
    };
    let mut roles = Vec::new();
    while roles.len() < MAX_CHAINED_PROFILES {
        let profile = profiles.get_profile(name);
        let profile = profile.ok_or_else(|| bad_credentials(format!("the profile file has no profile {name}")))?;
        let get = |key: &str| profile.get(key).map(str::to_owned);
        if let (Some(role_arn), Some(token_file)) = (get("role_arn"), get("web_identity_token_file")) {
            return Ok((Source::WebIdentity { role_arn, token_file }, roles));
        }
        if let Some(arn) = get("role_arn") {
            roles.insert(0, Role { arn, external_id: get("external_id") });
            if let Some(source) = profile.get("source_profile").filter(|source| *source != name) {
                name = source;
                continue;
            }
        }
        let (Some(id), Some(secret)) = (get("aws_access_key_id"), get("aws_secret_access_key")) else {
            return Err(bad_credentials(format!(
                "the profile {name} needs aws_access_key_id and aws_secret_access_key, or role_arn with \
                 web_identity_token_file or source_profile"
            )));
        };
        return Ok((Source::Keys(keys(id, secret, get("aws_session_token"))), roles));
    }
    Err(bad_credentials(format!("source_profile loops, or leads through more than {MAX_CHAINED_PROFILES} profiles")))
}
