//! Bounds on what one route, and one namespace, can put on the control plane and on proxies that others share.
//!
//! A route past a limit stays attached in its [closed form](closed), which has bounds of its own.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem::take;
use std::sync::Arc;

use portico_crds::Reason;

use super::{Engine, RouteState};
use crate::compile::closed::{self, Detail};
use crate::compile::route::CompiledRoute;
use crate::compile::route_policies::Variant;
use crate::compile::weight::{self, Weight};
use crate::hostname::Hostname;
use crate::key::{Key, ObjectId};
use crate::model::{ClusterId, IpFilter};
use crate::status::Problem;
use crate::store::{Dependency, Reader};

const MIB: u64 = 1 << 20;
const ROUTE_BYTES: u64 = 32 * MIB;
const NAMESPACE_BYTES: u64 = 256 * MIB;
const NAMESPACE_ROUTES: usize = 20_000;
/// For the patterns of one namespace under one hostname, all of which one request may meet.
const HOSTNAME_PASSES: u64 = 1024;
pub(super) const HOSTNAME_READS: u64 = HOSTNAME_PASSES * weight::READS_PER_PASS;
/// This many closed routes of a namespace, the oldest, may each take [`DETAILED_BYTES`] and [`DETAILED_READS`].
const DETAILED_ROUTES: usize = 32;
const DETAILED_BYTES: u64 = MIB;
/// Enough for a cached pattern in each of a route's matches.
const DETAILED_READS: u64 = 128;
/// What the closed form of any other route may take under each hostname.
const BRIEF_BYTES: u64 = 2 * weight::HOSTNAME_BYTES;

#[derive(Default)]
pub(super) struct Budgets {
    /// What the routes of each namespace ask for, whether or not they get it.
    totals: HashMap<Box<str>, Total>,
    /// The closed routes of the namespaces that were reviewed.
    refusals: HashMap<ObjectId, Refusal>,
    /// Namespaces that may be over a limit, or were before an edit, and whose demand has changed.
    to_review: BTreeSet<Box<str>>,
    /// The sizes by which backends were last weighed.
    endpoint_counts: HashMap<ObjectId, u64>,
}

#[derive(Default, PartialEq)]
pub(super) enum RouteDemand {
    /// It is attached nowhere.
    #[default]
    Nothing,
    /// It is past the limits of one route.
    TooMuch,
    Usage(Usage),
}

#[derive(PartialEq)]
pub(super) struct Usage {
    bytes: u64,
    /// Under any one of its hostnames.
    reads: u64,
    /// Heavy clusters, which count once for all the routes of a namespace.
    clusters: Box<[(ClusterId, u64)]>,
}

impl Usage {
    fn of(reader: &Reader<'_>, route: &RouteState) -> Self {
        let Weight { mut bytes, reads } = weigh_rules(route, weight::of);
        let mut upstreams = BTreeMap::new();
        for compiled in forms(route) {
            upstreams.extend(compiled.clusters.iter().map(|(id, upstream)| (id, upstream)));
        }
        bytes += weight::CLUSTER_BYTES * upstreams.len() as u64;
        for (attachment, variant) in route.variants().filter(|(attachment, _)| !attachment.protocol.is_http()) {
            bytes += attachment.hostnames.len() as u64 * variant.ip_filter.as_deref().map_or(0, IpFilter::weight);
        }
        let clusters =
            upstreams.into_iter().map(|(id, upstream)| (id.clone(), weight::of_cluster(reader, id, upstream)));
        Self { bytes, reads, clusters: clusters.filter(|(_, bytes)| *bytes > 0).collect() }
    }

    fn all_bytes(&self) -> u64 {
        self.bytes + self.clusters.iter().map(|(_, bytes)| bytes).sum::<u64>()
    }

    /// Why no route may have this much.
    fn excess(&self) -> Option<String> {
        if self.all_bytes() > ROUTE_BYTES {
            let (size, limit) = (self.all_bytes().div_ceil(MIB), ROUTE_BYTES / MIB);
            return Some(format!(
                "its matches, patterns, filters, policies and pooled endpoints come to {size} MiB of configuration over \
                 all its hostnames, and the limit is {limit} MiB"
            ));
        }
        let passes = self.reads.div_ceil(weight::READS_PER_PASS);
        (passes > HOSTNAME_PASSES).then(|| {
            format!("its patterns may take {passes} passes over a request, and the limit is {HOSTNAME_PASSES}")
        })
    }
}

/// Sums as if the routes shared all their hostnames and none of their clusters. While they fit, nothing needs a review.
#[derive(Default, PartialEq)]
struct Total {
    routes: usize,
    too_large: usize,
    bytes: u64,
    reads: u64,
}

impl Total {
    fn add(&mut self, demand: &RouteDemand) {
        match demand {
            RouteDemand::Nothing => {}
            RouteDemand::TooMuch => self.too_large += 1,
            RouteDemand::Usage(usage) => {
                self.routes += 1;
                self.bytes += usage.all_bytes();
                self.reads += usage.reads;
            }
        }
    }

    fn remove(&mut self, demand: &RouteDemand) {
        match demand {
            RouteDemand::Nothing => {}
            RouteDemand::TooMuch => self.too_large -= 1,
            RouteDemand::Usage(usage) => {
                self.routes -= 1;
                self.bytes -= usage.all_bytes();
                self.reads -= usage.reads;
            }
        }
    }

    fn fits(&self) -> bool {
        self.routes <= NAMESPACE_ROUTES
            && self.too_large <= DETAILED_ROUTES
            && self.bytes <= NAMESPACE_BYTES
            && self.reads <= HOSTNAME_READS
    }
}

#[derive(Clone, PartialEq)]
struct Refusal {
    /// `None` for a route that is too large by itself.
    shortage: Option<Shortage>,
    is_brief: bool,
}

#[derive(Clone, PartialEq)]
enum Shortage {
    Configuration,
    Passes(Hostname),
}

impl Shortage {
    fn describe(&self, namespace: &str) -> String {
        let limit = match self {
            Self::Configuration => {
                format!("{NAMESPACE_ROUTES} routes or {} MiB of configuration", NAMESPACE_BYTES / MIB)
            }
            Self::Passes(hostname) => format!("{HOSTNAME_PASSES} passes for the patterns under {hostname}"),
        };
        format!("older routes of namespace {namespace} use up its limit of {limit}")
    }
}

/// What a review has given out so far.
#[derive(Default)]
struct Granted<'a> {
    routes: usize,
    bytes: u64,
    clusters: HashSet<&'a ClusterId>,
    reads: HashMap<(&'a Key, &'a Hostname), u64>,
}

impl<'a> Granted<'a> {
    fn grant(&mut self, route: &'a RouteState, usage: &'a Usage) -> Result<(), Shortage> {
        let new_clusters = usage.clusters.iter().filter(|(id, _)| !self.clusters.contains(id));
        let bytes = self.bytes + usage.bytes + new_clusters.map(|(_, bytes)| bytes).sum::<u64>();
        if self.routes == NAMESPACE_ROUTES || bytes > NAMESPACE_BYTES {
            return Err(Shortage::Configuration);
        }
        if usage.reads > 0 {
            let mut places = BTreeSet::new();
            for attachment in &route.binding.attachments {
                places.extend(attachment.hostnames.iter().map(|hostname| (&attachment.gateway, hostname)));
            }
            for place @ (_, hostname) in &places {
                if self.reads.get(place).unwrap_or(&0) + usage.reads > HOSTNAME_READS {
                    return Err(Shortage::Passes((*hostname).clone()));
                }
            }
            for place in places {
                *self.reads.entry(place).or_default() += usage.reads;
            }
        }
        self.routes += 1;
        self.bytes = bytes;
        self.clusters.extend(usage.clusters.iter().map(|(id, _)| id));
        Ok(())
    }
}

impl Budgets {
    /// Weighs a newly compiled route, and closes it if there is no room.
    pub fn admit(&self, reader: &Reader<'_>, id: &ObjectId, route: &mut RouteState) {
        if route.binding.attachments.is_empty() {
            return;
        }
        let usage = Usage::of(reader, route);
        let excess = usage.excess();
        route.demand = if excess.is_some() { RouteDemand::TooMuch } else { RouteDemand::Usage(usage) };
        let refusal = self.refusals.get(id);
        let shortage = refusal.and_then(|refusal| refusal.shortage.as_ref());
        if let Some(cause) = excess.or_else(|| shortage.map(|shortage| shortage.describe(id.key.namespace()))) {
            close(route, &Problem::new(Reason::LimitExceeded, cause), refusal.is_some_and(|refusal| refusal.is_brief));
        }
    }

    /// Notes a change of a route. `None` stands for one that is absent.
    pub fn replace(&mut self, id: &ObjectId, old: Option<&RouteDemand>, new: Option<&RouteDemand>) {
        let namespace = id.key.namespace();
        let mut total = self.totals.remove(namespace).unwrap_or_default();
        let did_fit = total.fits();
        total.remove(old.unwrap_or(&RouteDemand::Nothing));
        total.add(new.unwrap_or(&RouteDemand::Nothing));
        if !did_fit || !total.fits() {
            self.to_review.insert(namespace.into());
        }
        if total != Total::default() {
            self.totals.insert(namespace.into(), total);
        }
    }
}

/// The route as it is served on each of its attachments.
fn forms(route: &RouteState) -> impl Iterator<Item = &CompiledRoute> {
    let mut variants = route.variants().map(|(_, variant)| &variant.compiled);
    route.binding.attachments.iter().map(move |_| variants.next().unwrap_or(&route.compiled))
}

/// The bytes over all hostnames, and the reads under any one.
fn weigh_rules(route: &RouteState, weigh: impl Fn(&CompiledRoute) -> Weight) -> Weight {
    // Attachments mostly share one form.
    let mut known: HashMap<*const CompiledRoute, Weight> = HashMap::new();
    let mut total = Weight::default();
    for (attachment, form) in route.binding.attachments.iter().zip(forms(route)) {
        let each = known.entry(std::ptr::from_ref(form)).or_insert_with(|| weigh(form));
        total.bytes += attachment.hostnames.len() as u64 * (weight::HOSTNAME_BYTES + each.bytes);
        total.reads = total.reads.max(each.reads);
    }
    total
}

/// Replaces the route by the most exact closed form that there is room for.
fn close(route: &mut RouteState, refusal: &Problem, is_brief: bool) {
    let hostnames: usize = route.binding.attachments.iter().map(|attachment| attachment.hostnames.len()).sum();
    let allowed = if is_brief { BRIEF_BYTES * hostnames as u64 } else { DETAILED_BYTES };
    let reads = if is_brief { 0 } else { DETAILED_READS };
    let fits = |detail: &Detail| {
        let weight = weigh_rules(route, |open| weight::of(&closed::route(open, *detail, refusal)));
        // A widened pattern reads on only where it matches, and then no other is tried.
        weight.bytes <= allowed && (weight.reads <= reads || matches!(detail, Detail::Paths))
    };
    let detail = [Detail::Matches, Detail::Paths].into_iter().find(fits).unwrap_or(Detail::CommonStart);

    route.is_closed = true;
    route.compiled = closed::route(&route.compiled, detail, refusal);
    let mut known: HashMap<*const Variant, Arc<Variant>> = HashMap::new();
    if let Some(applied) = &mut route.applied {
        let close_variant = |open: &Arc<Variant>| {
            let closed = known.entry(Arc::as_ptr(open)).or_insert_with(|| {
                let compiled = closed::route(&open.compiled, detail, refusal);
                Arc::new(Variant { compiled, secrets: Vec::new(), broken: None, ip_filter: None })
            });
            closed.clone()
        };
        applied.variants = applied.variants.iter().map(close_variant).collect();
    }
}

impl Engine {
    /// The bytes that a route counts for against the limits. `None` if it is attached nowhere, or too large by itself.
    pub fn route_bytes(&self, id: &ObjectId) -> Option<u64> {
        match &self.routes.get(id)?.demand {
            RouteDemand::Usage(usage) => Some(usage.all_bytes()),
            RouteDemand::Nothing | RouteDemand::TooMuch => None,
        }
    }

    /// Has the routes that repeat a backend's endpoints weighed again, if their number has changed much.
    pub(super) fn recount_endpoints(&mut self, backend: &ObjectId) {
        let dependency = Dependency::EndpointCount(backend.clone());
        if !self.read_by.contains(&dependency) {
            self.budgets.endpoint_counts.remove(backend);
            return;
        }
        let count = weight::endpoint_count(&self.store, backend);
        if self.budgets.endpoint_counts.insert(backend.clone(), count) != Some(count) {
            self.invalidate(&dependency);
        }
    }

    /// Gives each crowded namespace's room to its oldest routes.
    pub(super) fn review_budgets(&mut self) {
        for namespace in take(&mut self.budgets.to_review) {
            let after = self.refusals_in(&namespace);
            let before: HashMap<_, _> =
                self.budgets.refusals.extract_if(|id, _| id.key.namespace() == &*namespace).collect();
            let concerned = before.keys().chain(after.keys());
            let changed: BTreeSet<_> = concerned.filter(|id| before.get(*id) != after.get(*id)).cloned().collect();
            self.budgets.refusals.extend(after);
            for id in changed {
                self.refresh_route(id);
            }
        }
        // That changed no demand.
        self.budgets.to_review.clear();
    }

    fn refusals_in(&self, namespace: &str) -> HashMap<ObjectId, Refusal> {
        let mut routes: Vec<_> = self.routes.iter().filter(|(id, _)| id.key.namespace() == namespace).collect();
        routes.sort_by_key(|(id, route)| (&route.age, &id.key, id.kind));
        let (mut granted, mut closed, mut refusals) = (Granted::default(), 0, HashMap::new());
        for (id, route) in routes {
            let shortage = match &route.demand {
                RouteDemand::Nothing => continue,
                RouteDemand::TooMuch => None,
                RouteDemand::Usage(usage) => match granted.grant(route, usage) {
                    Ok(()) => continue,
                    Err(shortage) => Some(shortage),
                },
            };
            closed += 1;
            let is_brief = closed > DETAILED_ROUTES;
            if shortage.is_some() || is_brief {
                refusals.insert(id.clone(), Refusal { shortage, is_brief });
            }
        }
        refusals
    }
}
