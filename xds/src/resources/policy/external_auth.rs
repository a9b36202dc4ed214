//! External authorization by policy. A rule's own `ExternalAuth` filter runs as well, and cannot replace it.

use envoy_types::pb::envoy::extensions::filters::http::ext_authz::v3::ExtAuthz;

use super::{Feature, run, slot};
use crate::resources::http::external_auth::filter;

pub const FEATURE: Feature = slot("portico.policy_external_auth", |rule, _| {
    let server = rule.policies()?.external_auth.as_ref()?;
    run(ExtAuthz { failure_mode_allow: server.fails_open, ..filter(&server.check, server.timeout) })
});
