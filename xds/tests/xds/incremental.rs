//! Any sequence of edits leaves what translating the end state afresh gives.

use std::collections::BTreeMap;

use fastrand::Rng;
use portico_routing::api::Object;
use portico_routing::exposure::{Exposure, GatewayObjects, expose};
use portico_routing::{Key, Kind, ObjectId};
use portico_xds::ResourceType;
use serde_json::{Value, json};

use crate::support::{CONTROLLER, World, certificate, manifest};

const HOSTNAMES: [&str; 6] =
    ["a.example.com", "b.example.com", "x.a.example.com", "*.example.com", "*.a.example.com", "*.com"];

/// Draws from so few names that most objects refer to one another.
struct Generator {
    random: Rng,
    certificates: [Value; 3],
}

impl Generator {
    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.random.usize(..options.len())].clone()
    }

    fn some(&mut self, count: std::ops::RangeInclusive<usize>, mut item: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.random.usize(count)).map(|_| item(self)).collect()
    }

    fn name(&mut self) -> &'static str {
        self.pick(&["one", "one", "two"])
    }

    fn namespace(&mut self) -> &'static str {
        self.pick(&["red", "red", "red", "blue"])
    }

    fn reference(&mut self) -> Value {
        json!({"name": self.name(), "namespace": self.namespace()})
    }

    fn allowed(&mut self) -> Value {
        json!({"from": self.pick(&["All", "All", "Same", "Selector"]), "selector": {"matchLabels": {"open": "yes"}}})
    }

    fn listeners(&mut self) -> Value {
        let mut count = 0;
        self.some(1..=4, |this| {
            let kinds = [
                ("HTTP", 80),
                ("HTTP", 80),
                ("HTTP", 80),
                ("HTTPS", 443),
                ("TLS", 443),
                ("TCP", 53),
                ("UDP", 53),
                ("TCP", 80),
            ];
            let (protocol, port) = this.pick(&kinds);
            count += 1;
            let mut listener = json!({
                "name": format!("l{count}"), "protocol": protocol, "port": port,
                "allowedRoutes": {"namespaces": this.allowed()},
            });
            if !matches!(protocol, "TCP" | "UDP") && this.random.u8(..4) > 0 {
                listener["hostname"] = json!(this.pick(&HOSTNAMES));
            }
            if port == 443 {
                let mode = if protocol == "TLS" { this.pick(&["Terminate", "Passthrough"]) } else { "Terminate" };
                listener["tls"] = json!({"mode": mode, "certificateRefs": [this.reference()]});
            }
            listener
        })
    }

    fn gateway(&mut self) -> Value {
        let mut spec = json!({
            "gatewayClassName": self.name(),
            "listeners": self.listeners(),
            "allowedListeners": {"namespaces": self.allowed()},
            "defaultScope": self.pick(&["None", "None", "All"]),
        });
        let authority = json!({"group": "", "kind": "Secret", "name": self.name()});
        match self.random.u8(..6) {
            0 => spec["tls"] = json!({"backend": {"clientCertificateRef": self.reference()}}),
            1 => spec["tls"] = json!({"frontend": {"default": {"validation": {"caCertificateRefs": [authority]}}}}),
            2 => {
                spec["infrastructure"] =
                    json!({"parametersRef": {"group": "portico.dev", "kind": "GatewayParameters", "name": "one"}})
            }
            _ => {}
        }
        spec
    }

    fn backend(&mut self) -> Value {
        json!({"name": self.name(), "namespace": self.namespace(), "port": self.pick(&[80, 80, 81]), "weight": self.random.u8(..3)})
    }

    fn rule(&mut self, kind: Kind) -> Value {
        let mut rule = json!({"backendRefs": self.some(0..=2, Self::backend)});
        if kind == Kind::HttpRoute {
            let (path_type, value) =
                self.pick(&[("PathPrefix", "/"), ("PathPrefix", "/a"), ("Exact", "/a"), ("RegularExpression", "/(")]);
            rule["matches"] = json!([{"path": {"type": path_type, "value": value}}]);
            match self.random.u8(..6) {
                0 => {
                    rule["filters"] =
                        json!([{"type": "RequestMirror", "requestMirror": {"backendRef": self.backend()}}])
                }
                1 => rule["filters"] = json!([{"type": "Unheard"}]),
                2 => rule["sessionPersistence"] = json!({}),
                _ => {}
            }
        }
        rule
    }

    fn route(&mut self, kind: Kind) -> Value {
        let parent = |this: &mut Self| {
            let mut parent = this.reference();
            parent["kind"] = json!(this.pick(&["Gateway", "Gateway", "ListenerSet"]));
            parent["sectionName"] = this.pick(&[Value::Null, Value::Null, json!("l1")]);
            parent
        };
        json!({
            "parentRefs": self.some(1..=2, parent),
            "useDefaultGateways": self.pick(&["None", "None", "All"]),
            "hostnames": self.some(0..=2, |this| json!(this.pick(&HOSTNAMES))),
            "rules": self.some(1..=2, |this| this.rule(kind)),
        })
    }

    fn policy(&mut self, kind: Kind) -> Value {
        let target = |this: &mut Self| {
            let kinds = ["Gateway", "Gateway", "ListenerSet", "HTTPRoute", "HTTPRoute", "TCPRoute"];
            json!({"kind": this.pick(&kinds), "name": this.name(), "sectionName": this.pick(&[None, None, Some("l1")])})
        };
        let server = json!({"name": self.name(), "port": 80});
        let login = json!({
            "authorizationEndpoint": "https://id.example.com/login",
            "tokenEndpoint": {"url": "https://id.example.com/token"},
            "clientID": "app",
            "clientSecretRef": {"name": self.name()},
        });
        let mut spec = self.pick(&match kind {
            Kind::SecurityPolicy => [
                json!({"ipFilter": {"allow": ["10.0.0.0/8"]}}),
                json!({"externalAuth": {"protocol": "HTTP", "backendRef": server}}),
                json!({"oidc": login}),
            ],
            Kind::TrafficPolicy => [
                json!({"backend": {"connectTimeout": "1s"}}),
                json!({"backend": {"connectTimeout": "2s"}, "stickyCookie": {}}),
                json!({"compression": {}, "disable": ["backend"]}),
            ],
            _ => [json!({"http3": true}), json!({"maxConnections": 5}), json!({"proxyProtocol": "Optional"})],
        });
        spec["targetRefs"] = json!(self.some(1..=3, target));
        spec["locked"] = json!(self.random.u8(..4) == 0);
        spec
    }

    fn spec(&mut self, kind: Kind) -> Value {
        match kind {
            Kind::GatewayClass => {
                let controller = if self.random.u8(..8) > 0 { CONTROLLER } else { "example.com/other" };
                let parameters =
                    json!({"group": "portico.dev", "kind": "GatewayParameters", "name": "two", "namespace": "red"});
                json!({"controllerName": controller, "parametersRef": self.pick(&[Value::Null, parameters])})
            }
            Kind::Gateway => self.gateway(),
            Kind::ListenerSet => json!({"parentRef": self.reference(), "listeners": self.listeners()}),
            Kind::ReferenceGrant => {
                let group = portico_routing::GATEWAY_GROUP;
                let from = |this: &mut Self| json!({"group": group, "kind": this.pick(&["HTTPRoute", "TCPRoute", "Gateway", "ListenerSet"]), "namespace": this.pick(&["red", "blue"])});
                json!({"from": self.some(1..=4, from), "to": [{"group": "", "kind": self.pick(&["Service", "Secret"])}]})
            }
            Kind::BackendTlsPolicy => json!({
                "targetRefs": [{"group": "", "kind": "Service", "name": self.name(), "sectionName": self.pick(&[None, Some("web")])}],
                "validation": {"hostname": "a.example.com", "caCertificateRefs": [{"group": "", "kind": "Secret", "name": self.name()}]},
            }),
            Kind::Service => json!({"ports": [
                {"name": self.pick(&["web", "web", "other"]), "port": 80, "appProtocol": self.pick(&[None, Some("kubernetes.io/h2c")])},
                {"name": "web", "port": 81, "protocol": self.pick(&["TCP", "UDP"])},
            ]}),
            Kind::GatewayParameters => {
                let entry = |this: &mut Self| json!({"hostname": this.pick(&HOSTNAMES), "namespaces": this.some(0..=1, |it| json!(it.namespace()))});
                let mut spec = json!({"hostnames": {"reserved": self.some(0..=2, entry)}});
                spec["hostnames"]["ownership"] = json!(self.pick(&["Shared", "Exclusive", "Exclusive"]));
                spec["hostnames"]["allowed"] = self.pick(&[Value::Null, Value::Null, json!(["*.example.com"])]);
                spec["listenerSets"] = self.pick(&[Value::Null, Value::Null, json!({"allowedPorts": [{"port": 80}]})]);
                spec
            }
            Kind::HostnameClaim => {
                json!({"gatewayName": self.name(), "hostname": self.pick(&HOSTNAMES), "holder": self.namespace()})
            }
            Kind::EnvoyPatchPolicy => json!({"targetRefs": [], "patches": []}),
            policy if policy.is_attached_policy() => self.policy(policy),
            route if route.is_route() => self.route(route),
            _ => json!({}),
        }
    }

    fn object(&mut self) -> Object {
        let extra = [Kind::HttpRoute, Kind::HttpRoute, Kind::HttpRoute, Kind::Gateway, Kind::Service, Kind::Secret];
        let kind = self.pick(&[Kind::ALL, &extra].concat());
        let mut body = match kind {
            Kind::Secret => self.pick(&self.certificates.clone()),
            Kind::Namespace => json!({"metadata": {"labels": {"open": self.pick(&["yes", "no"])}}}),
            Kind::EndpointSlice => json!({
                "metadata": {"labels": {"kubernetes.io/service-name": self.name()}},
                "addressType": "IPv4",
                "ports": [{"name": "web", "port": 8080}],
                "endpoints": self.some(0..=2, |this| json!({"addresses": [format!("192.0.2.{}", this.random.u8(1..4))]})),
            }),
            _ => json!({"spec": self.spec(kind)}),
        };
        body["metadata"]["generation"] = json!(self.random.u8(1..3));
        body["metadata"]["creationTimestamp"] = json!(format!("2026-01-0{}T00:00:00Z", self.random.u8(1..4)));
        if self.random.u8(..16) == 0 {
            body["metadata"]["annotations"] =
                json!({"portico.dev/require-security-policy": self.pick(&["true", "l1"])});
        }
        let name = match kind {
            Kind::Namespace => self.namespace(),
            Kind::HttpRoute => self.pick(&["one", "two", "three", "four"]),
            _ => self.name(),
        };
        manifest(kind, &format!("{}/{name}", self.namespace()), body)
    }
}

#[test]
fn edits_in_any_order_end_as_a_fresh_translation_does() {
    let certificates = [certificate("a.example.com"), certificate("*.example.com"), json!({})];
    let mut seen: BTreeMap<ResourceType, usize> = BTreeMap::new();
    for seed in 0..20 {
        let mut generator = Generator { random: Rng::with_seed(seed), certificates: certificates.clone() };
        let (mut world, mut objects) = (World::new([]), BTreeMap::new());
        for step in 0..120 {
            for _ in 0..generator.random.u8(1..5) {
                let object = generator.object();
                if generator.random.u8(..8) == 0 {
                    world.engine.remove(&object.id());
                    objects.remove(&object.id());
                } else {
                    world.engine.apply(object.clone());
                    objects.insert(object.id(), object);
                }
                // The control plane settles more often than it collects.
                if generator.random.u8(..4) == 0 {
                    world.engine.settle();
                }
            }
            world.apply([]);

            let mut shuffled: Vec<_> = objects.values().cloned().collect();
            generator.random.shuffle(&mut shuffled);
            let fresh = World::new(shuffled);
            assert_eq!(world.snapshots, fresh.snapshots, "seed {seed}, step {step}");
            for id in objects.keys() {
                assert_eq!(world.statuses.get(id), fresh.statuses.get(id), "{id}, seed {seed}, step {step}");
                assert_eq!(
                    world.engine.is_referenced(id),
                    fresh.engine.is_referenced(id),
                    "{id}, seed {seed}, step {step}"
                );
            }
            for kind in ResourceType::ALL {
                *seen.entry(kind).or_default() +=
                    world.snapshots.values().map(|it| it.resources(kind).count()).sum::<usize>();
            }
        }
    }
    assert!(seen.values().all(|count| *count > 500), "the objects hardly connect: {seen:?}");
}

/// One Gateway that three tenants contend for, which the generator above seldom arrives at.
fn contender(generator: &mut Generator) -> Object {
    let kinds = [Kind::HttpRoute, Kind::HttpRoute, Kind::TlsRoute, Kind::ListenerSet, Kind::HostnameClaim];
    let kind = generator.pick(&[&kinds[..], &kinds, &[Kind::Gateway, Kind::GatewayParameters]].concat());
    let tenant = generator.pick(&["red", "blue", "green", "grey"]);
    let (mut spec, gateway) = (generator.spec(kind), json!({"name": "one", "namespace": "red"}));
    let mut key = format!("{tenant}/{}", generator.name());
    match kind {
        Kind::Gateway => {
            let parameters = json!({"group": "portico.dev", "kind": "GatewayParameters", "name": "one"});
            spec["gatewayClassName"] = json!("one");
            spec["infrastructure"] = json!({"parametersRef": parameters});
            spec["allowedListeners"] = json!({"namespaces": {"from": "All"}});
            key = "red/one".into();
        }
        Kind::GatewayParameters => key = "red/one".into(),
        Kind::HostnameClaim => {
            spec["holder"] = json!(tenant);
            key = format!("red/{}", generator.name());
        }
        Kind::ListenerSet => spec["parentRef"] = gateway,
        _ => spec["parentRefs"] = json!([gateway, {"kind": "ListenerSet", "name": generator.name()}]),
    }
    let created = format!("2026-01-0{}T00:00:00Z", generator.random.u8(1..4));
    manifest(kind, &key, json!({"metadata": {"creationTimestamp": created}, "spec": spec}))
}

/// What the operator makes of the same objects.
fn exposure(objects: &BTreeMap<ObjectId, Object>) -> Option<Exposure> {
    let (mut gateway, mut parameters, mut sets, mut routes, mut claims) = (None, vec![], vec![], vec![], vec![]);
    for object in objects.values() {
        match object {
            Object::Gateway(found) => gateway = Some(&**found),
            Object::GatewayParameters(found) => parameters.push(&**found),
            Object::ListenerSet(set) => sets.push(&**set),
            Object::Route(kind, route) => routes.push((*kind, &**route)),
            Object::HostnameClaim(claim) => claims.push(&claim.spec),
            _ => {}
        }
    }
    let (gateway, client_policies, namespace_labels) = (gateway?, Vec::new(), &|_: &str| None);
    Some(expose(&GatewayObjects {
        gateway,
        class: None,
        parameters,
        sets,
        routes,
        claims,
        client_policies,
        namespace_labels,
    }))
}

#[test]
fn contested_hostnames_end_as_in_a_fresh_translation_and_as_the_operator_sees_them() {
    let class = manifest(Kind::GatewayClass, "one", json!({"spec": {"controllerName": CONTROLLER}}));
    let (key, mut refusals) = (Key::new("red", "one"), 0);
    for seed in 0..30 {
        let mut generator = Generator { random: Rng::with_seed(seed), certificates: Default::default() };
        let (mut world, mut objects) = (World::new([class.clone()]), BTreeMap::from([(class.id(), class.clone())]));
        for step in 0..100 {
            let object = contender(&mut generator);
            if generator.random.u8(..8) == 0 {
                world.engine.remove(&object.id());
                objects.remove(&object.id());
            } else {
                world.engine.apply(object.clone());
                objects.insert(object.id(), object);
            }
            world.apply([]);

            let fresh = World::new(objects.values().cloned());
            assert_eq!(world.snapshots, fresh.snapshots, "seed {seed}, step {step}");
            for id in objects.keys() {
                assert_eq!(world.statuses.get(id), fresh.statuses.get(id), "{id}, seed {seed}, step {step}");
            }
            refusals += world.statuses.values().filter(|status| status.to_string().contains("HostnameTaken")).count();
            let Some(exposure) = exposure(&objects) else { continue };
            assert_eq!(exposure.ports, world.engine.ports(&key), "seed {seed}, step {step}");
            assert_eq!(exposure.holders, *world.engine.holders(&key).unwrap().0, "seed {seed}, step {step}");
        }
    }
    assert!(refusals > 500, "the tenants hardly contend: {refusals}");
}
