//! The headers that an HTTP authorization server's approval gives to the request.
//!
//! Envoy only overwrites: where the server sets no `X-User`, the client's would reach the backend. So Envoy also notes
//! the server's headers in metadata, and a script then removes the listed ones that are not the server's, and those that
//! the server's `Connection` header names. That comes after the check, since the server may need the client's value.

use envoy_types::pb::envoy::config::common::mutation_rules::v3::HeaderMutationRules;
use envoy_types::pb::envoy::extensions::filters::http::ext_authz::v3::AuthorizationResponse;
use envoy_types::pb::envoy::r#type::matcher::v3::ListStringMatcher;
use envoy_types::pb::google::protobuf::Any;
use portico_routing::model::{AuthProtocol, CONTROL_HEADERS, CopiedHeaders, ExternalAuth, TextMatch};

use super::external_auth::names;
use super::{ChainFilter, script};
use crate::resources::private_headers::{LISTENER_HEADER, SCOPE_HEADER};
use crate::resources::proto;

/// These describe the server's own reply.
const BODY_HEADERS: [&str; 2] = ["content-type", "content-encoding"];

pub const OF_POLICY: ChainFilter = ChainFilter {
    name: "portico.policy_approval",
    idle,
    per_route: |rule, _| clean_up(&rule.policies()?.security.external_auth.as_ref()?.check),
};

pub const OF_LISTENER: ChainFilter = ChainFilter {
    name: "portico.listener_approval",
    idle,
    per_route: |rule, _| clean_up(rule.policies()?.listener_auth.as_ref()?),
};

pub const OF_FILTER: ChainFilter =
    ChainFilter { name: "portico.approval", idle, per_route: |_, filters| clean_up(filters.external_auth.as_ref()?) };

fn idle() -> Any {
    script::idle(&include_str!("approval.lua").replace("NEVER_COPIED", &never_copied()))
}

fn clean_up(auth: &ExternalAuth) -> Option<Any> {
    let AuthProtocol::Http { response_headers, .. } = &auth.protocol else { return None };
    match response_headers {
        CopiedHeaders::All => Some(script::run(script::texts(&[]))),
        CopiedHeaders::Listed(listed) if listed.is_empty() => None,
        CopiedHeaders::Listed(listed) => Some(script::run(script::texts(listed))),
    }
}

/// Names with `|` between them.
fn never_copied() -> String {
    [&CONTROL_HEADERS[..], &BODY_HEADERS, &[SCOPE_HEADER, LISTENER_HEADER]].concat().join("|")
}

pub(super) fn response(copied: &CopiedHeaders) -> AuthorizationResponse {
    let (copied, noted) = match copied {
        CopiedHeaders::All => {
            let all = ListStringMatcher { patterns: vec![proto::text_matcher(&TextMatch::Regex("[^:].*".into()))] };
            (Some(all.clone()), Some(all))
        }
        CopiedHeaders::Listed(listed) => (names(listed), names(&[&listed[..], &["connection".to_owned()]].concat())),
    };
    AuthorizationResponse {
        allowed_upstream_headers: copied,
        dynamic_metadata_from_headers: noted,
        ..Default::default()
    }
}

/// Keeps out what must not be copied even when all headers are.
pub(super) fn exceptions(protocol: &AuthProtocol) -> Option<HeaderMutationRules> {
    matches!(protocol, AuthProtocol::Http { response_headers: CopiedHeaders::All, .. }).then(|| HeaderMutationRules {
        allow_envoy: proto::boolean(true),
        disallow_expression: Some(proto::regex(&never_copied())),
        ..Default::default()
    })
}
