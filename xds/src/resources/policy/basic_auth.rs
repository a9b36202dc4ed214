//! Basic authentication.

use envoy_types::pb::envoy::extensions::filters::http::basic_auth::v3::BasicAuth;

use super::{Feature, proto, run, slot};

pub const FEATURE: Feature = slot("portico.basic_auth", |rule, _| {
    let spec = rule.policies()?.basic_auth.as_ref()?;
    run(BasicAuth {
        users: proto::inline(&spec.users.0),
        forward_username_header: spec.user_header.clone().unwrap_or_default(),
        ..Default::default()
    })
});
