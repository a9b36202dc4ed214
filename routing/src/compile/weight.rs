//! About how many bytes of a proxy's configuration a route comes to, and how much work its patterns are.
//!
//! That can be thousands of times the route's own size: each match of each hostname repeats its rule's filters and
//! policies, and a short pattern may compile to a long program. A weight is never below the encoded size. What Envoy
//! expands by much more than five times, such as a pattern or an endpoint, weighs a fifth of its size there.

use super::backend::Upstream;
use super::route::CompiledRoute;
use crate::key::ObjectId;
use crate::model::size::{ENTRY_BYTES, FILTER_BYTES, ITEM_BYTES, authorization, item, items, length};
use crate::model::{
    Branch, ClusterId, ClusterSettings, Cors, Filters, HeaderChanges, Match, PathMatch, PathRewrite, Policies, Rule,
    RuleOptions, Session, Target, TextMatch,
};
use crate::regex::{Demand, MAX_PASSES, MAX_PROGRAM_SIZE};
use crate::store::{Dependency, Reader, Store};

/// A hostname's scope and table, or a connection route's chain.
pub const HOSTNAME_BYTES: u64 = 2048;
pub const CLUSTER_BYTES: u64 = 2048;
const ENDPOINT_BYTES: u64 = 512;
/// For each probe a second. Probes take little memory, but much of the time of the thread that applies configuration.
const PROBE_BYTES: u64 = 16 << 10;

const INSTRUCTION_BYTES: u64 = 8;
/// A pattern of no more passes has so few states that RE2 keeps them all, and reads a request only once.
const CACHED_PASSES: u64 = 8;
/// That one reading is this many times as fast as a pass.
pub const READS_PER_PASS: u64 = 8;

#[derive(Clone, Copy, Default)]
pub struct Weight {
    pub bytes: u64,
    /// The time that its patterns may take on one request, in readings by a cached pattern.
    pub reads: u64,
}

/// Under one hostname.
pub fn of(route: &CompiledRoute) -> Weight {
    let mut total = Weight::default();
    for weight in route.rules.iter().map(|rule| of_rule(rule)) {
        total.bytes += weight.bytes;
        total.reads += weight.reads;
    }
    total
}

pub fn of_rule(rule: &Rule) -> Weight {
    let copies = copies(rule);
    let shared = ENTRY_BYTES + length(&rule.to_string()) + rule.options.as_deref().map_or(0, options);
    let action = copies * shared + rule.branches.iter().map(|branch| of_branch(rule, branch)).sum::<u64>();
    let mut total = Weight::default();
    for condition in rule.matches.iter().map(of_match) {
        total.bytes += action + copies * condition.bytes;
        total.reads += copies * condition.reads;
    }
    total
}

/// Branches that differ in more than their cluster each repeat the match and the policies.
fn copies(rule: &Rule) -> u64 {
    let is_alike =
        |branch: &Branch| branch.filters == rule.branches[0].filters && !matches!(branch.target, Target::Redirect(_));
    if rule.branches.iter().all(is_alike) { 1 } else { rule.branches.len() as u64 }
}

fn pattern(text: &str) -> Weight {
    let demand = Demand::of(text).unwrap_or(Demand { instructions: MAX_PROGRAM_SIZE, passes: MAX_PASSES });
    let reads = if demand.passes > CACHED_PASSES { demand.passes * READS_PER_PASS } else { demand.passes.min(1) };
    Weight { bytes: item(text) + demand.instructions * INSTRUCTION_BYTES, reads }
}

fn of_text(text: &TextMatch) -> Weight {
    match text {
        TextMatch::Regex(text) => pattern(text),
        TextMatch::Exact(text) => Weight { bytes: item(text), reads: 0 },
    }
}

fn of_match(condition: &Match) -> Weight {
    let mut weight = match &condition.path {
        PathMatch::Regex(text) => pattern(text),
        PathMatch::Exact(path) | PathMatch::Prefix(path) if path.contains('%') => pattern(&super::path_pattern(path)),
        PathMatch::Exact(path) | PathMatch::Prefix(path) => Weight { bytes: item(path), reads: 0 },
    };
    for (name, value) in condition.headers.iter().chain(&condition.query) {
        let value = of_text(value);
        weight.bytes += item(name) + value.bytes;
        weight.reads += value.reads;
    }
    weight
}

fn of_branch(rule: &Rule, branch: &Branch) -> u64 {
    let target = match &branch.target {
        Target::Cluster(cluster) => item(&cluster.to_string()),
        Target::Redirect(redirect) => {
            FILTER_BYTES + items(&redirect.hostname) + redirect.path.as_ref().map_or(0, |path| rewrite(rule, path))
        }
        // The page counts among the policies.
        Target::Direct(_) | Target::Failure => ITEM_BYTES,
    };
    target + branch.filters.as_deref().map_or(0, |filters| of_filters(rule, filters))
}

fn of_filters(rule: &Rule, filters: &Filters) -> u64 {
    let Filters { request_headers, response_headers, host_rewrite, path_rewrite, mirrors, cors, external_auth, custom } =
        filters;
    let changes = |HeaderChanges { remove, write }: &HeaderChanges| {
        items(remove) + write.iter().map(|write| item(&write.name) + item(&write.value)).sum::<u64>()
    };
    let parts = [
        changes(request_headers),
        changes(response_headers),
        items(host_rewrite),
        path_rewrite.as_ref().map_or(0, |path| rewrite(rule, path)),
        mirrors.iter().map(|mirror| ITEM_BYTES + item(&mirror.cluster.to_string())).sum(),
        cors.as_ref().map_or(0, of_cors),
        external_auth.as_ref().map_or(0, authorization),
        custom.iter().map(|object| item(object)).sum(),
    ];
    parts.iter().sum()
}

/// The replacement of a prefix is a pattern for the rule's one match.
fn rewrite(rule: &Rule, rewrite: &PathRewrite) -> u64 {
    let (PathRewrite::Full(replacement) | PathRewrite::Prefix(replacement)) = rewrite;
    let replaced = match (rewrite, rule.matches.first().map(|only| &only.path)) {
        (PathRewrite::Prefix(_), Some(PathMatch::Prefix(prefix))) => pattern(&super::path_pattern(prefix)).bytes,
        _ => 0,
    };
    ENTRY_BYTES + item(replacement) + replaced
}

fn of_cors(cors: &Cors) -> u64 {
    let origins: u64 = cors.origins.iter().map(|origin| of_text(origin).bytes).sum();
    FILTER_BYTES + origins + items(cors.methods.iter().chain(&cors.headers).chain(&cors.expose_headers))
}

fn options(options: &RuleOptions) -> u64 {
    let RuleOptions { request_timeout: _, attempt_timeout: _, retry, session, policies } = options;
    let retry = retry.as_ref().map_or(0, |retry| 2 * ENTRY_BYTES + 2 * retry.codes.len() as u64);
    let session = match session {
        Some(Session::Cookie { name, .. } | Session::Header { name }) => FILTER_BYTES + item(name),
        None => 0,
    };
    retry + session + policies.as_deref().map_or(0, Policies::weight)
}

/// What a cluster takes beyond [`CLUSTER_BYTES`]: its authorities, and the endpoints that it repeats. Those of a
/// Service's own cluster are no route's doing.
pub fn of_cluster(reader: &Reader<'_>, id: &ClusterId, upstream: &Upstream) -> u64 {
    let (remote, check) = match upstream.settings.as_deref() {
        Some(ClusterSettings::Remote { tls, .. }) => (Some(tls), None),
        Some(ClusterSettings::Tuned(settings)) => (None, settings.health_check.as_ref()),
        None => (None, None),
    };
    let probes = check.map_or(0, |check| PROBE_BYTES / check.interval.as_secs().max(1));
    let secured = upstream.backends().filter_map(|backend| backend.tls.as_deref()).chain(remote);
    let mut bytes: u64 = secured.map(|tls| CLUSTER_BYTES + tls.authorities.as_deref().map_or(0, length)).sum();
    if !matches!(id, ClusterId::Backend { .. }) {
        for backend in upstream.backends() {
            reader.note(Dependency::EndpointCount(backend.id.clone()));
            bytes += (ENDPOINT_BYTES + probes) * endpoint_count(reader.store, &backend.id);
        }
    }
    bytes
}

/// Rounded up, so that routes are weighed again only when a backend doubles or halves.
pub fn endpoint_count(store: &Store, backend: &ObjectId) -> u64 {
    let count: usize = store.slices(backend).map(|slice| slice.endpoints().len()).sum();
    count.next_power_of_two() as u64
}
