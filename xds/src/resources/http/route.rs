//! One entry of a table as Envoy routes.

use std::ops::Range;

use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::route_action::{ClusterNotFoundResponseCode, ClusterSpecifier};
use envoy_types::pb::envoy::config::route::v3::weighted_cluster::ClusterWeight;
use envoy_types::pb::envoy::config::route::v3::{DirectResponseAction, Route, RouteAction, WeightedCluster};
use portico_routing::model::{Branch, Entry, Filters, Policies, Table, TableId, Target};
use prost::Message;

use super::features::FeatureSet;
use super::{headers, mirror, redirect, retry, rewrite};
use crate::resources::matching;
use crate::resources::policy::{direct_response, load_balancing, path_case};
use crate::resources::proto::{self, MILLION};

/// No cluster has this name, so its share of a weighted route fails.
const NO_CLUSTER: &str = "unresolved";

/// Branches that differ only in their cluster share one route. Otherwise each gets a route of its own, which matches a
/// share of the requests: Envoy draws one random number per request, and compares it with each route's threshold.
pub fn encode(id: &TableId, table: &Table, entry: &Entry, used: &mut FeatureSet) -> Vec<Vec<u8>> {
    let branches = &entry.rule.branches;
    let alike =
        |branch: &Branch| branch.filters == branches[0].filters && !matches!(branch.target, Target::Redirect(_));
    if branches.iter().all(alike) {
        return vec![encode_share(id, table, entry, branches, 0..MILLION, used)];
    }
    let total: u64 = branches.iter().map(|branch| u64::from(branch.weight)).sum();
    let threshold = |weight: u64| u32::try_from(weight * u64::from(MILLION) / total).unwrap_or(MILLION);
    let mut before = 0;
    let route = |branch: &Branch| {
        let start = threshold(before);
        before += u64::from(branch.weight);
        encode_share(id, table, entry, std::slice::from_ref(branch), start..threshold(before), used)
    };
    branches.iter().map(route).collect()
}

/// `draws` are the values of the request's random number that reach this route.
fn encode_share(
    id: &TableId,
    table: &Table,
    entry: &Entry,
    branches: &[Branch],
    draws: Range<u32>,
    used: &mut FeatureSet,
) -> Vec<u8> {
    let rule = &entry.rule;
    let no_filters = Filters::default();
    let filters = branches.first().and_then(|branch| branch.filters.as_deref()).unwrap_or(&no_filters);

    let mut condition = matching::build(entry.condition());
    if draws.end < MILLION {
        condition.runtime_fraction = proto::per_million(draws.end);
    }
    let mut route = Route { name: rule.to_string(), r#match: Some(condition), ..Default::default() };
    headers::apply(&mut route, filters);
    match branches {
        [Branch { target: Target::Redirect(spec), .. }] => {
            redirect::apply(&mut route, spec, id, table, entry.condition())
        }
        [Branch { target: Target::Direct(page), .. }] => direct_response::apply(&mut route, page),
        // gRPC clients read 503 as UNAVAILABLE.
        [Branch { target: Target::Failure, .. }] => route.action = respond(if rule.is_grpc() { 503 } else { 500 }),
        _ => {
            let mut action = forward(branches, rule.is_grpc());
            rewrite::apply(&mut action, filters, entry.condition());
            mirror::apply(&mut action, filters, draws);
            retry::apply(&mut action, rule.options.as_deref());
            if let Some(policies) = rule.policies() {
                load_balancing::hash(&mut action, policies);
            }
            route.action = Some(Action::Route(action));
        }
    }
    if rule.policies().is_some_and(Policies::ignores_path_case) {
        path_case::ignore(&mut route);
    }

    // Concatenated messages merge, which gives the map its entries in a fixed order.
    let mut body = route.encode_to_vec();
    super::custom_filters::append(&mut body, filters);
    for (name, config) in used.configure(rule, filters) {
        let typed_per_filter_config = [(name.to_owned(), config)].into();
        body.extend(Route { typed_per_filter_config, ..Default::default() }.encode_to_vec());
    }
    body
}

fn forward(branches: &[Branch], is_grpc: bool) -> RouteAction {
    let cluster = |branch: &Branch| match &branch.target {
        Target::Cluster(id) => id.to_string(),
        Target::Redirect(_) | Target::Direct(_) | Target::Failure => NO_CLUSTER.to_owned(),
    };
    let weighted = |branch: &Branch| ClusterWeight {
        name: cluster(branch),
        weight: proto::number(branch.weight),
        ..Default::default()
    };
    let clusters = match branches {
        [only] => ClusterSpecifier::Cluster(cluster(only)),
        _ => ClusterSpecifier::WeightedClusters(WeightedCluster {
            clusters: branches.iter().map(weighted).collect(),
            ..Default::default()
        }),
    };
    let not_found = if is_grpc {
        ClusterNotFoundResponseCode::ServiceUnavailable
    } else {
        ClusterNotFoundResponseCode::InternalServerError
    };
    RouteAction {
        cluster_specifier: Some(clusters),
        cluster_not_found_response_code: not_found.into(),
        ..Default::default()
    }
}

pub fn respond(status: u32) -> Option<Action> {
    Some(Action::DirectResponse(DirectResponseAction { status, ..Default::default() }))
}
