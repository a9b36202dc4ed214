//! API keys.

use envoy_types::pb::envoy::extensions::filters::http::api_key_auth::v3::{
    ApiKeyAuth, Credential, Forwarding, KeySource,
};
use portico_routing::model::{ApiKey, CredentialPlace};

use crate::resources::filters::{ChainFilter, run, slot};

pub const FILTER: ChainFilter =
    slot("portico.api_key", |rule, _| run(filter(rule.policies()?.security.api_key.as_ref()?)));

fn filter(spec: &ApiKey) -> ApiKeyAuth {
    let source = |(place, name): &(CredentialPlace, String)| match place {
        CredentialPlace::Header => KeySource { header: name.clone(), ..Default::default() },
        CredentialPlace::Query => KeySource { query: name.clone(), ..Default::default() },
        CredentialPlace::Cookie => KeySource { cookie: name.clone(), ..Default::default() },
    };
    let clients = spec.clients.iter();
    ApiKeyAuth {
        credentials: clients.map(|(name, key)| Credential { key: key.0.to_string(), client: name.clone() }).collect(),
        key_sources: spec.sources.iter().map(source).collect(),
        forwarding: Some(Forwarding { header: spec.client_header.clone().unwrap_or_default(), hide_credentials: true }),
    }
}
