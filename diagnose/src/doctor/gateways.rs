//! The tree from each class to its Gateways' listeners.

use futures::future::join_all;
use portico_routing::api::Object;
use portico_routing::{Key, Kind, ObjectId, hostname};
use serde_json::Value;

use super::Doctor;
use super::tree::Node;
use crate::cluster::Json;
use crate::inspect::proxies::Connections;
use crate::inspect::{self, Finding, certificates, conditions};

/// Whether the controller has yet to report on this version of `object`. `entry` is its part of the status.
pub(super) fn outdated(object: &Value, entry: &Value) -> Option<Finding> {
    let accepted = entry.items("/conditions").iter().find(|condition| condition["type"] == "Accepted");
    let is_current = accepted.is_some_and(|it| it["observedGeneration"] == object["metadata"]["generation"]);
    (!is_current).then(|| Finding::warning("StatusOutdated", "Portico has not reported on the newest version"))
}

impl Doctor<'_> {
    pub(super) async fn classes(&self) -> Vec<Node> {
        let live = self.live;
        let gateway_ids = live.ids().filter(|id| id.kind == Kind::Gateway && self.scope.has_gateway(&id.key));
        let gateways: Vec<Value> = gateway_ids.map(|id| live.object(id)).collect();
        let connections = if gateways.is_empty() { Ok(Vec::new()) } else { live.connections().await };
        let (mut routes, orphans) = self.routes();
        let mut roots = Vec::new();
        let classes: Vec<Value> =
            live.ids().filter(|id| id.kind == Kind::GatewayClass).map(|id| live.object(id)).collect();
        for class in
            classes.iter().filter(|it| live.controller_names.iter().any(|name| name == it.text("/spec/controllerName")))
        {
            let members = gateways.iter().filter(|gateway| gateway.text("/spec/gatewayClassName") == class.name());
            let members =
                members.map(|it| self.gateway(it, routes.remove(&it.key()).unwrap_or_default(), &connections));
            let members = join_all(members).await;
            if self.scope.is_whole() || !members.is_empty() {
                // The CRDs have a part of their own.
                let failures =
                    conditions::failures(&class["status"]).into_iter().filter(|it| it.reason != "UnsupportedVersion");
                let findings = outdated(class, &class["status"]).into_iter().chain(failures);
                roots.push(Node::new(format!("GatewayClass {}", class.name()), findings).with(members));
            }
        }
        let classless = gateways.iter().filter_map(|gateway| {
            let class = gateway.text("/spec/gatewayClassName");
            let finding = Finding::warning("ClassNotFound", format!("GatewayClass {class} does not exist"));
            classes
                .iter()
                .all(|it| it.name() != class)
                .then(|| Node::new(format!("Gateway {}", gateway.key()), [finding]))
        });
        roots.extend(classless.chain(orphans).chain(self.policies()));
        roots
    }

    async fn gateway(&self, gateway: &Value, routes: Vec<Node>, connections: &Connections) -> Node {
        let (live, key, status) = (self.live, gateway.key(), &gateway["status"]);
        let addresses = inspect::addresses(gateway);
        let place = if addresses.is_empty() { "no address".to_owned() } else { addresses.join(", ") };
        let mut findings: Vec<_> = outdated(gateway, status).into_iter().chain(conditions::failures(status)).collect();
        let unwritten = gateway.condition("DNSReady").filter(|it| it["reason"] == "RecordNotWritten");
        findings.extend(unwritten.map(|it| Finding::broken(it.text("/reason"), it.text("/message"))));

        if let Err(cause) = connections {
            self.skip(cause.clone());
        }
        let (summary, faults) = live.check_proxies(gateway, connections);
        let mut node = Node::new(format!("Gateway {key}: {place}"), findings)
            .with([Node::new(format!("proxies: {summary}"), faults)]);
        node.children.extend(self.listeners(gateway));
        let sets = self.engine.members(&key).filter(|id| id.kind == Kind::ListenerSet).map(|id| {
            let set = live.object(id);
            let own = outdated(&set, &set["status"]).into_iter().chain(conditions::failures(&set["status"]));
            let of_listener = |listener: Node| listener.findings.into_iter().map(move |it| it.about(&listener.title));
            Node::new(id, own.chain(self.listeners(&set).into_iter().flat_map(of_listener)))
        });
        node.children.extend(Node::summary("ListenerSets", sets.collect()));
        node.with(Node::summary("routes", routes)).with(self.records(gateway).await)
    }

    fn listeners(&self, owner: &Value) -> Vec<Node> {
        let listener = |spec: &Value| {
            let (name, protocol) = (spec.text("/name"), spec.text("/protocol"));
            let hostname = spec["hostname"].as_str().unwrap_or(hostname::ANY);
            let key_pair = |reference: &Value| {
                let namespace = reference["namespace"].as_str().unwrap_or(owner.namespace());
                let id = ObjectId::new(Kind::Secret, Key::new(namespace, reference.text("/name")));
                if self.live.hidden.contains(&id) {
                    self.skip("you have no permission to read some listeners' certificates".to_owned());
                }
                let Object::Credentials(_, secret) = self.engine.get(&id)? else { return None };
                secret.key_pair.clone().ok()
            };
            let pairs: Vec<_> = spec.items("/tls/certificateRefs").iter().filter_map(key_pair).collect();
            let entry = conditions::of_listener(&owner["status"], name);
            // That it waits for its Gateway is told there.
            let failures = conditions::failures(entry).into_iter().filter(|it| it.reason != "Pending");
            let title = format!("listener {name}: {protocol} on port {} for {hostname}", spec["port"]);
            Node::new(title, failures.chain(certificates::check(&pairs, hostname)))
        };
        owner.items("/spec/listeners").iter().map(listener).collect()
    }
}
