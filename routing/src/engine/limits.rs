//! Bounds on what one route, and one namespace, can put on the control plane and on proxies that others share.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem::take;

use super::{Engine, RouteState};
use crate::compile::weight;
use crate::key::ObjectId;
use crate::status::Problem;

const MIB: u64 = 1 << 20;
const ROUTE_BYTES: u64 = 32 * MIB;
const NAMESPACE_BYTES: u64 = 256 * MIB;
const NAMESPACE_ROUTES: usize = 20_000;

#[derive(Default)]
pub(super) struct Budgets {
    /// What the routes of each namespace ask for, whether or not they get it.
    demands: HashMap<Box<str>, Demand>,
    /// The routes that their namespace has no room for.
    left_out: HashSet<ObjectId>,
    /// Namespaces that are over a limit, or were before an edit, and whose demand has changed.
    to_review: BTreeSet<Box<str>>,
}

#[derive(Clone, Copy, Default)]
struct Demand {
    routes: usize,
    bytes: u64,
}

impl Demand {
    fn with(self, bytes: u32) -> Self {
        Self { routes: self.routes + usize::from(bytes > 0), bytes: self.bytes + u64::from(bytes) }
    }

    fn without(self, bytes: u32) -> Self {
        Self { routes: self.routes - usize::from(bytes > 0), bytes: self.bytes - u64::from(bytes) }
    }

    fn fits(self) -> bool {
        self.routes <= NAMESPACE_ROUTES && self.bytes <= NAMESPACE_BYTES
    }
}

impl Budgets {
    /// Weighs a newly compiled route, and detaches it if there is no room.
    pub fn admit(&self, id: &ObjectId, route: &mut RouteState) {
        let bytes = weigh(route);
        if bytes > ROUTE_BYTES {
            let (size, limit) = (bytes.div_ceil(MIB), ROUTE_BYTES / MIB);
            let cause = format!(
                "its matches, patterns, filters and policies come to {size} MiB of configuration over all its \
                 hostnames, and the limit is {limit} MiB"
            );
            return refuse(route, cause);
        }
        route.weight = u32::try_from(bytes).unwrap_or(u32::MAX);
        if self.left_out.contains(id) {
            let (namespace, limit) = (id.key.namespace(), NAMESPACE_BYTES / MIB);
            let cause = format!(
                "older routes of namespace {namespace} use up its limit of {NAMESPACE_ROUTES} routes or {limit} MiB of \
                 configuration"
            );
            refuse(route, cause);
        }
    }

    /// Notes a route's change of weight. Zero stands for a route that is absent or attached nowhere.
    pub fn replace(&mut self, id: &ObjectId, old: u32, new: u32) {
        let namespace = id.key.namespace();
        let before = self.demands.remove(namespace).unwrap_or_default();
        let after = before.without(old).with(new);
        if after.routes > 0 {
            self.demands.insert(namespace.into(), after);
        }
        if !before.fits() || !after.fits() {
            self.to_review.insert(namespace.into());
        }
    }
}

fn weigh(route: &RouteState) -> u64 {
    let plain = weight::of(&route.compiled);
    let mut variants = route.variants().map(|(_, variant)| weight::of(&variant.compiled));
    // A connection route has no rules, and still counts.
    let attachments = route.binding.attachments.iter();
    attachments.map(|attachment| attachment.hostnames.len() as u64 * variants.next().unwrap_or(plain).max(1)).sum()
}

fn refuse(route: &mut RouteState, cause: String) {
    for outcome in &mut route.binding.outcomes {
        outcome.refused.get_or_insert_with(|| Box::new(Problem::new("LimitExceeded", &cause)));
    }
    (route.binding.attachments, route.compiled.rules, route.governed) = Default::default();
}

impl Engine {
    /// Gives each crowded namespace's room to its oldest routes.
    pub(super) fn review_budgets(&mut self) {
        for namespace in take(&mut self.budgets.to_review) {
            let is_here = |id: &&ObjectId| id.key.namespace() == &*namespace;
            let mut routes: Vec<_> = self.routes.iter().filter(|(id, route)| is_here(id) && route.weight > 0).collect();
            routes.sort_by_key(|(id, route)| (&route.age, &id.key, id.kind));
            let (mut granted, mut left_out) = (Demand::default(), HashSet::new());
            for (id, route) in routes {
                match granted.with(route.weight) {
                    more if more.fits() => granted = more,
                    _ => drop(left_out.insert(id.clone())),
                }
            }
            let before: HashSet<_> = self.budgets.left_out.extract_if(|id| is_here(&id)).collect();
            self.budgets.left_out.extend(left_out.iter().cloned());
            before.symmetric_difference(&left_out).for_each(|id| self.refresh_route(id.clone()));
        }
        // That changed no weight.
        self.budgets.to_review.clear();
    }
}
