//! Route tables that no request reaches, and that only make a proxy fetch a filter's secret.
//!
//! Envoy asks for a secret when it gets the first table that names it, and uses that table without waiting. So each
//! secret has a table of its own, which is delivered first.

use envoy_types::pb::envoy::config::core::v3::{HttpUri, http_uri::HttpUpstreamType};
use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;
use envoy_types::pb::envoy::extensions::filters::http::oauth2::v3::o_auth2_credentials::TokenFormation;
use envoy_types::pb::envoy::extensions::filters::http::oauth2::v3::{OAuth2, OAuth2Config, OAuth2Credentials};
use envoy_types::pb::envoy::r#type::matcher::v3::{PathMatcher, path_matcher};
use portico_routing::model::SecretId;
use prost::Message;

use crate::resources::policy::oidc;
use crate::resources::{filters, proto, tls};

/// The scope of a request begins with a port number, and so is never one of these.
const PREFIX: &str = "preload/";
const UNUSED: &str = "unused";

/// Also the name of its scope.
pub fn name(secret: &SecretId) -> String {
    format!("{PREFIX}{secret}")
}

pub fn is_table(name: &str) -> bool {
    name.starts_with(PREFIX)
}

pub fn encode(secret: &SecretId) -> Vec<u8> {
    let filter = filters::run(OAuth2 { config: Some(login_with(secret)) });
    RouteConfiguration {
        name: name(secret),
        typed_per_filter_config: filter.into_iter().map(|filter| (oidc::FILTER.name.to_owned(), filter)).collect(),
        ..Default::default()
    }
    .encode_to_vec()
}

/// The least that Envoy accepts.
fn login_with(secret: &SecretId) -> OAuth2Config {
    let url = "https://unused.invalid/";
    let path = Some(PathMatcher { rule: Some(path_matcher::Rule::Path(proto::exact(UNUSED))) });
    OAuth2Config {
        token_endpoint: Some(HttpUri {
            uri: url.into(),
            timeout: proto::seconds(1),
            http_upstream_type: Some(HttpUpstreamType::Cluster(UNUSED.into())),
        }),
        authorization_endpoint: url.into(),
        credentials: Some(OAuth2Credentials {
            client_id: UNUSED.into(),
            token_secret: Some(tls::from_sds(secret)),
            token_formation: Some(TokenFormation::HmacSecret(tls::from_sds(secret))),
            ..Default::default()
        }),
        redirect_uri: url.into(),
        redirect_path_matcher: path.clone(),
        signout_path: path,
        ..Default::default()
    }
}
