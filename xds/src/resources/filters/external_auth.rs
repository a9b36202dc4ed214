//! External authorization.
//!
//! Envoy's own per-route settings cannot choose which headers are sent. So each route carries a whole ext_authz filter,
//! which a composite filter runs.

use std::time::Duration;

use envoy_types::pb::envoy::config::core::v3::{ApiVersion, GrpcService, HttpUri, grpc_service, http_uri};
use envoy_types::pb::envoy::extensions::filters::http::ext_authz::v3::{
    BufferSettings, ExtAuthz, HttpService, ext_authz::Services,
};
use envoy_types::pb::envoy::r#type::matcher::v3::ListStringMatcher;
use envoy_types::pb::envoy::r#type::v3::{HttpStatus, StatusCode};
use portico_routing::model::{AuthProtocol, ClusterId, ExternalAuth};

use super::{ChainFilter, approval, run, slot};
use crate::resources::private_headers::{LISTENER_HEADER, SCOPE_HEADER};
use crate::resources::proto;

const TIMEOUT: Duration = Duration::from_secs(10);

pub const FILTER: ChainFilter =
    slot("portico.external_auth", |_, filters| run(filter(filters.external_auth.as_ref()?, None)));

pub const OF_LISTENER: ChainFilter =
    slot("portico.listener_external_auth", |rule, _| run(filter(rule.policies()?.listener_auth.as_ref()?, None)));

pub fn filter(auth: &ExternalAuth, timeout: Option<Duration>) -> ExtAuthz {
    let body =
        BufferSettings { max_request_bytes: auth.max_body_bytes, allow_partial_message: false, pack_as_bytes: true };
    ExtAuthz {
        services: Some(service(auth, timeout.unwrap_or(TIMEOUT))),
        transport_api_version: ApiVersion::V3.into(),
        allowed_headers: names(&auth.request_headers),
        disallowed_headers: private_headers(),
        decoder_header_mutation_rules: approval::exceptions(&auth.protocol),
        with_request_body: (auth.max_body_bytes > 0).then_some(body),
        status_on_error: Some(HttpStatus { code: StatusCode::InternalServerError.into() }),
        ..Default::default()
    }
}

pub fn private_headers() -> Option<ListStringMatcher> {
    names(&[SCOPE_HEADER, LISTENER_HEADER])
}

pub fn grpc_service(cluster: &ClusterId, authority: &str) -> GrpcService {
    let target = grpc_service::EnvoyGrpc {
        cluster_name: cluster.to_string(),
        authority: authority.into(),
        ..Default::default()
    };
    GrpcService { target_specifier: Some(grpc_service::TargetSpecifier::EnvoyGrpc(target)), ..Default::default() }
}

fn service(auth: &ExternalAuth, timeout: Duration) -> Services {
    let timeout = proto::duration(timeout);
    match &auth.protocol {
        AuthProtocol::Grpc => {
            Services::GrpcService(GrpcService { timeout, ..grpc_service(&auth.cluster, &auth.authority) })
        }
        AuthProtocol::Http { path_prefix, response_headers } => {
            let http_upstream_type = Some(http_uri::HttpUpstreamType::Cluster(auth.cluster.to_string()));
            Services::HttpService(HttpService {
                server_uri: Some(HttpUri { uri: format!("http://{}", auth.authority), timeout, http_upstream_type }),
                path_prefix: path_prefix.clone(),
                authorization_response: Some(approval::response(response_headers)),
                ..Default::default()
            })
        }
    }
}

pub(super) fn names(names: &[impl AsRef<str>]) -> Option<ListStringMatcher> {
    (!names.is_empty())
        .then(|| ListStringMatcher { patterns: names.iter().map(|name| proto::exact(name.as_ref())).collect() })
}
