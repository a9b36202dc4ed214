//! The tree from each class to its Gateways' listeners.

use std::sync::Arc;

use futures::future::join_all;
use portico_crds::{Condition, ConditionType, Reason};
use portico_routing::api::{Listener, Metadata, Object};
use portico_routing::certificate::KeyPair;
use portico_routing::{Kind, ObjectId};

use super::Doctor;
use super::tree::Node;
use crate::inspect::proxies::Connections;
use crate::inspect::{Finding, Stored, StoredGateway, certificates, conditions};

/// Whether the controller has yet to report on this version of an object. `conditions` are its part of the status.
pub(super) fn outdated(metadata: &Metadata, conditions: &[Condition]) -> Option<Finding> {
    let accepted = Condition::find(conditions, ConditionType::Accepted);
    if accepted.is_some_and(|accepted| accepted.observed_generation == metadata.generation) {
        return None;
    }
    Some(Finding::warning(Reason::StatusOutdated, "Portico has not reported on the newest version"))
}

fn own_findings<Spec>(object: Stored<'_, Spec>) -> Vec<Finding> {
    let conditions = &object.status.conditions;
    outdated(object.metadata, conditions).into_iter().chain(conditions::failures(conditions)).collect()
}

impl Doctor<'_> {
    pub(super) async fn classes(&self) -> Vec<Node> {
        let live = self.live;
        let gateways: Vec<_> = live.gateways().filter(|it| self.scope.has_gateway(&it.metadata.key())).collect();
        let connections = if gateways.is_empty() { Ok(Vec::new()) } else { live.connections().await };
        let (mut routes, orphans) = self.routes();
        let mut roots = Vec::new();
        for class in live.classes().filter(|class| live.controller_names.contains(&class.spec.controller_name)) {
            let mut members = Vec::new();
            for gateway in gateways.iter().filter(|gateway| gateway.spec.gateway_class_name == class.metadata.name) {
                let routes = routes.remove(&gateway.metadata.key()).unwrap_or_default();
                members.push(self.gateway(*gateway, routes, &connections));
            }
            if self.scope.is_whole() || !members.is_empty() {
                let mut findings = own_findings(class);
                // The CRDs have a part of their own.
                findings.retain(|finding| finding.reason != Reason::UnsupportedVersion);
                let title = format!("GatewayClass {}", class.metadata.name);
                roots.push(Node::new(title, findings).with(join_all(members).await));
            }
        }
        for gateway in gateways {
            let class = &gateway.spec.gateway_class_name;
            if live.class(class).is_none() {
                let finding = Finding::warning(Reason::ClassNotFound, format!("GatewayClass {class} does not exist"));
                roots.push(Node::new(format!("Gateway {}", gateway.metadata.key()), [finding]));
            }
        }
        roots.extend(orphans);
        roots.extend(self.policies());
        roots
    }

    async fn gateway(&self, gateway: StoredGateway<'_>, routes: Vec<Node>, connections: &Connections) -> Node {
        let key = gateway.metadata.key();
        let addresses = gateway.status.addresses();
        let place = if addresses.is_empty() { "no address".to_owned() } else { addresses.join(", ") };
        let mut findings = own_findings(gateway);
        if let Some(dns) = gateway.status.condition(ConditionType::DNSReady)
            && dns.reason == Reason::RecordNotWritten
        {
            findings.push(Finding::of_condition(dns));
        }

        if let Err(cause) = connections {
            self.skip(cause.clone());
        }
        let (summary, faults) = self.live.check_proxies(gateway, connections);
        Node::new(format!("Gateway {key}: {place}"), findings)
            .with([Node::new(format!("proxies: {summary}"), faults)])
            .with(gateway.spec.listeners.iter().map(|listener| self.listener(gateway, listener)))
            .with(Node::summary("ListenerSets", self.engine.members(&key).filter_map(|id| self.set(id)).collect()))
            .with(Node::summary("routes", routes))
            .with(self.records(gateway).await)
    }

    /// `None` unless `id` is a ListenerSet.
    fn set(&self, id: &ObjectId) -> Option<Node> {
        let set = self.live.listener_set(id)?;
        let mut findings = own_findings(set);
        for listener in &set.spec.listeners {
            let node = self.listener(set, listener);
            findings.extend(node.findings.into_iter().map(|finding| finding.about(&node.title)));
        }
        Some(Node::new(id, findings))
    }

    fn listener<Spec>(&self, owner: Stored<'_, Spec>, listener: &Listener) -> Node {
        let Listener { name, protocol, port, .. } = listener;
        let hostname = listener.hostname_pattern();
        let mut findings = conditions::failures(owner.status.listener_conditions(name));
        // The Gateway's own findings say what its listeners wait for.
        findings.retain(|finding| finding.reason != Reason::Pending);
        findings.extend(certificates::check(&self.key_pairs(listener, &owner.metadata.namespace), hostname));
        Node::new(format!("listener {name}: {protocol} on port {port} for {hostname}"), findings)
    }

    fn key_pairs(&self, listener: &Listener, namespace: &str) -> Vec<Arc<KeyPair>> {
        let mut pairs = Vec::new();
        for reference in listener.tls.iter().flat_map(|tls| &tls.certificate_refs) {
            let id = ObjectId::new(Kind::Secret, reference.target().key(namespace));
            if self.live.hidden.contains(&id) {
                self.skip("you have no permission to read some listeners' certificates".to_owned());
            }
            if let Some(Object::Credentials(_, secret)) = self.engine.get(&id) {
                pairs.extend(secret.key_pair.clone().ok());
            }
        }
        pairs
    }
}
