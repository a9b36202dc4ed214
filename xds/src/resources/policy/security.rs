//! The filters of a SecurityPolicy's features. The longer ones have files of their own.

use envoy_types::pb::envoy::extensions::filters::http::basic_auth::v3::BasicAuth;
use envoy_types::pb::envoy::extensions::filters::http::ext_authz::v3::ExtAuthz;
use portico_routing::model::SecurityFeature;

use super::{api_key, ip_filter, jwt, jwt_rules, oidc, proto};
use crate::resources::filters::{ChainFilter, Stage, approval, external_auth, run, slot};

pub fn filters(feature: SecurityFeature) -> &'static [(Stage, ChainFilter)] {
    match feature {
        SecurityFeature::IpFilter => &[(Stage::IpFilter, ip_filter::FILTER)],
        SecurityFeature::BasicAuth => &[(Stage::PolicyAuth, BASIC_AUTH)],
        SecurityFeature::ApiKey => &[(Stage::PolicyAuth, api_key::FILTER)],
        SecurityFeature::Oidc => &[(Stage::PolicyAuth, oidc::FILTER)],
        SecurityFeature::Jwt => &[(Stage::PolicyAuth, jwt::FILTER), (Stage::PolicyAuth, jwt_rules::FILTER)],
        SecurityFeature::ExternalAuth => {
            &[(Stage::PolicyAuth, EXTERNAL_AUTH), (Stage::PolicyAuth, approval::OF_POLICY)]
        }
    }
}

const BASIC_AUTH: ChainFilter = slot("portico.basic_auth", |rule, _| {
    let spec = rule.policies()?.security.basic_auth.as_ref()?;
    run(BasicAuth {
        users: proto::inline(&spec.users.0),
        forward_username_header: spec.user_header.clone().unwrap_or_default(),
        ..Default::default()
    })
});

/// A rule's own `ExternalAuth` filter runs as well, and cannot replace this one.
const EXTERNAL_AUTH: ChainFilter = slot("portico.policy_external_auth", |rule, _| {
    let server = rule.policies()?.security.external_auth.as_ref()?;
    run(ExtAuthz { failure_mode_allow: server.fails_open, ..external_auth::filter(&server.check, server.timeout) })
});
