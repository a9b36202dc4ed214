//! Request mirrors.

use std::ops::Range;

use envoy_types::pb::envoy::config::route::v3::{RouteAction, route_action::RequestMirrorPolicy};
use portico_routing::model::{Filters, Mirror};

use crate::resources::proto::{self, MILLION};

/// Envoy samples with the same random number that chose the route, so the share is taken out of the route's `draws`.
pub fn apply(action: &mut RouteAction, filters: &Filters, draws: Range<u32>) {
    let policy = |mirror: &Mirror| {
        let sampled = u64::from(draws.end - draws.start) * u64::from(mirror.per_million) / u64::from(MILLION);
        RequestMirrorPolicy {
            cluster: mirror.cluster.to_string(),
            runtime_fraction: proto::per_million(draws.start + u32::try_from(sampled).unwrap_or_default()),
            disable_shadow_host_suffix_append: true,
            ..Default::default()
        }
    };
    action.request_mirror_policies = filters.mirrors.iter().map(policy).collect();
}
