//! Routes and policies.

use std::collections::{BTreeMap, BTreeSet};

use portico_routing::api::Object;
use portico_routing::{Key, Kind, ObjectId};
use serde_json::Value;

use super::Doctor;
use super::gateways::outdated;
use super::tree::Node;
use crate::cluster::Json;
use crate::inspect::{Finding, conditions};

/// The Gateway or ListenerSet that a reference in `home` names.
fn parent(reference: &Value, home: &str) -> Option<ObjectId> {
    let group = reference["group"].as_str().unwrap_or(portico_routing::GATEWAY_GROUP);
    let kind = Kind::find(group, reference["kind"].as_str().unwrap_or("Gateway"))?;
    let key = Key::new(reference["namespace"].as_str().unwrap_or(home), reference.text("/name"));
    kind.is_parent().then(|| ObjectId::new(kind, key))
}

impl Doctor<'_> {
    fn own_entries<'v>(&self, object: &'v Value, list: &str) -> impl Iterator<Item = &'v Value> {
        let is_ours =
            |entry: &&Value| self.live.controller_names.iter().any(|name| name == entry.text("/controllerName"));
        object.items(list).iter().filter(is_ours)
    }

    /// The routes of each Gateway, and those that name a parent which does not exist.
    pub(super) fn routes(&self) -> (BTreeMap<Key, Vec<Node>>, Vec<Node>) {
        let mut shadowed: BTreeMap<ObjectId, Vec<Finding>> = BTreeMap::new();
        for rule in self.engine.shadowed_rules() {
            let message = format!("spec.rules[{}] can never match: {}", rule.rule, rule.cause);
            shadowed.entry(rule.route).or_default().push(Finding::warning("RuleShadowed", message));
        }
        let (mut by_gateway, mut orphans) = (BTreeMap::<Key, Vec<Node>>::new(), Vec::new());
        for id in self.live.ids().filter(|id| id.kind.is_route()) {
            let (route, home) = (self.live.object(id), id.key.namespace());
            let entries: Vec<&Value> = self.own_entries(&route, "/status/parents").collect();
            let references =
                route.items("/spec/parentRefs").iter().chain(entries.iter().map(|entry| &entry["parentRef"]));
            let parents: BTreeSet<ObjectId> = references.filter_map(|reference| parent(reference, home)).collect();
            let gateways: BTreeSet<&Key> = parents.iter().filter_map(|it| self.engine.gateway_of(it)).collect();
            for gateway in gateways.into_iter().filter(|gateway| self.scope.has_gateway(gateway)) {
                let is_here = |entry: &&&Value| {
                    parent(&entry["parentRef"], home).is_some_and(|it| self.engine.gateway_of(&it) == Some(gateway))
                };
                let mut entries = entries.iter().filter(is_here).peekable();
                let mut findings = Vec::from_iter(
                    self.live
                        .check_watched(id)
                        .or_else(|| outdated(&route, entries.peek().map_or(&Value::Null, |entry| **entry))),
                );
                findings
                    .extend(entries.flat_map(|entry| conditions::failures(entry)).filter(|it| it.reason != "Pending"));
                findings.extend(shadowed.get(id).into_iter().flatten().cloned());
                findings.extend(self.engine.empty_backends(id).into_iter().map(|(backend, port)| {
                    Finding::broken("NoEndpoints", format!("{backend} has no ready endpoint for port {port}"))
                }));
                by_gateway.entry(gateway.clone()).or_default().push(Node::new(id, findings));
            }
            let missing = parents.iter().filter(|it| !self.live.has(it));
            let missing =
                Node::new(id, missing.map(|it| Finding::warning("ParentNotFound", format!("{it} does not exist"))));
            if !missing.findings.is_empty() && self.scope.gateway.is_none() && self.scope.has_namespace(home) {
                orphans.push(missing);
            }
        }
        (by_gateway, orphans)
    }

    pub(super) fn policies(&self) -> Option<Node> {
        let is_policy = |id: &&ObjectId| {
            matches!(
                self.engine.get(id),
                Some(Object::Policy(_) | Object::BackendTlsPolicy(_) | Object::EnvoyPatchPolicy(_))
            )
        };
        let node = |id: &ObjectId| {
            let (policy, home) = (self.live.object(id), id.key.namespace());
            let is_in_scope = |entry: &&Value| {
                let gateway = parent(&entry["ancestorRef"], home).filter(|it| it.kind == Kind::Gateway);
                gateway.is_some_and(|it| self.scope.has_gateway(&it.key))
                    || (self.scope.gateway.is_none() && self.scope.has_namespace(home))
            };
            let entries: Vec<&Value> = self.own_entries(&policy, "/status/ancestors").filter(is_in_scope).collect();
            (!entries.is_empty()).then(|| Node::new(id, entries.into_iter().flat_map(conditions::failures)))
        };
        Node::summary("Policies", self.live.ids().filter(is_policy).filter_map(node).collect())
    }
}
