//! Routes and policies.

use std::collections::{BTreeMap, BTreeSet};

use portico_crds::Reason;
use portico_routing::api::{ParentReference, RouteSpec};
use portico_routing::kind::StatusShape;
use portico_routing::{Key, Kind, ObjectId};

use super::Doctor;
use super::gateways::outdated;
use super::tree::Node;
use crate::inspect::{Finding, ParentStatus, Status, Stored, conditions};

/// The Gateway or ListenerSet that a reference in the namespace `home` names.
fn parent(reference: &ParentReference, home: &str) -> Option<ObjectId> {
    let target = reference.target();
    let kind = target.known_kind().filter(|kind| kind.is_parent())?;
    Some(ObjectId::new(kind, target.key(home)))
}

impl Doctor<'_> {
    fn own_entries<'s>(&self, status: &'s Status) -> impl Iterator<Item = &'s ParentStatus> {
        status.parents.iter().filter(|entry| self.live.controller_names.contains(&entry.controller_name))
    }

    /// The routes of each Gateway, and the routes that name a parent which does not exist.
    pub(super) fn routes(&self) -> (BTreeMap<Key, Vec<Node>>, Vec<Node>) {
        let mut shadowed: BTreeMap<ObjectId, Vec<Finding>> = BTreeMap::new();
        for rule in self.engine.shadowed_rules() {
            let message = format!("spec.rules[{}] can never match: {}", rule.rule, rule.cause);
            shadowed.entry(rule.route).or_default().push(Finding::warning(Reason::RuleShadowed, message));
        }
        let mut by_gateway: BTreeMap<Key, Vec<Node>> = BTreeMap::new();
        let mut orphans = Vec::new();
        for id in self.live.ids() {
            let Some(route) = self.live.route(id) else { continue };
            let home = id.key.namespace();
            let reported = self.own_entries(route.status).map(|entry| &entry.parent_ref);
            let references = route.spec.parent_refs.iter().chain(reported);
            let parents: BTreeSet<ObjectId> = references.filter_map(|reference| parent(reference, home)).collect();
            let gateways: BTreeSet<&Key> = parents.iter().filter_map(|it| self.engine.gateway_of(it)).collect();
            for gateway in gateways.into_iter().filter(|gateway| self.scope.has_gateway(gateway)) {
                let mut findings = self.route_status(id, route, gateway);
                findings.extend(shadowed.get(id).into_iter().flatten().cloned());
                for (backend, port) in self.engine.empty_backends(id) {
                    let message = format!("{backend} has no ready endpoint for port {port}");
                    findings.push(Finding::broken(Reason::NoEndpoints, message));
                }
                by_gateway.entry(gateway.clone()).or_default().push(Node::new(id, findings));
            }
            let missing = parents.iter().filter(|parent| !self.live.has(parent));
            let findings: Vec<_> =
                missing.map(|it| Finding::warning(Reason::ParentNotFound, format!("{it} does not exist"))).collect();
            if !findings.is_empty() && self.scope.has_whole_namespace(home) {
                orphans.push(Node::new(id, findings));
            }
        }
        (by_gateway, orphans)
    }

    /// What the route's status says about one Gateway and its ListenerSets.
    fn route_status(&self, id: &ObjectId, route: Stored<'_, RouteSpec>, gateway: &Key) -> Vec<Finding> {
        let is_here = |entry: &&ParentStatus| {
            parent(&entry.parent_ref, id.key.namespace()).is_some_and(|it| self.engine.gateway_of(&it) == Some(gateway))
        };
        let entries: Vec<&ParentStatus> = self.own_entries(route.status).filter(is_here).collect();
        let first_conditions = entries.first().map_or(&[][..], |entry| &entry.conditions);
        let unreported = self.live.check_watched(id).or_else(|| outdated(route.metadata, first_conditions));
        let failures = entries.iter().flat_map(|entry| conditions::failures(&entry.conditions));
        unreported.into_iter().chain(failures.filter(|finding| finding.reason != Reason::Pending)).collect()
    }

    pub(super) fn policies(&self) -> Option<Node> {
        let policies = self.live.ids().filter(|id| id.kind.status_shape() == Some(StatusShape::Ancestors));
        let watched = policies.filter(|id| !self.live.unwatched.contains(id));
        Node::summary("Policies", watched.filter_map(|id| self.policy(id)).collect())
    }

    /// `None` if the policy concerns no Gateway in scope.
    fn policy(&self, id: &ObjectId) -> Option<Node> {
        let home = id.key.namespace();
        let is_in_scope = |entry: &&ParentStatus| {
            let ancestor = parent(&entry.parent_ref, home);
            ancestor.is_some_and(|it| it.kind == Kind::Gateway && self.scope.has_gateway(&it.key))
                || self.scope.has_whole_namespace(home)
        };
        let entries: Vec<&ParentStatus> = self.own_entries(self.live.status(id)?).filter(is_in_scope).collect();
        if entries.is_empty() {
            return None;
        }
        Some(Node::new(id, entries.into_iter().flat_map(|entry| conditions::failures(&entry.conditions))))
    }
}
