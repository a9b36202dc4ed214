//! A route's estimated size, against the bytes that are encoded for it.

use std::collections::BTreeSet;

use portico_routing::api::Object;
use portico_routing::{Key, Kind, ObjectId};
use portico_xds::ResourceType::{Cluster, Endpoints, Filters, Listener, Routes, Scope};
use serde_json::{Value, json};

use crate::support::*;

const MATCHES: usize = 8;

fn many(count: usize, item: impl Fn(usize) -> Value) -> Value {
    (0..count).map(item).collect()
}

/// A valid name for a header, a scope or a claim, which grows with `size`.
fn word(size: usize, index: usize) -> String {
    format!("{}{index}", "w".repeat(size * size / 2 + 1))
}

fn words(size: usize) -> Value {
    many(size, |index| json!(word(size, index)))
}

fn server() -> Value {
    json!({"name": "app", "port": 80})
}

/// Every feature of a policy, with lists and texts of about `size`, which is at most 16.
fn features(size: usize) -> Vec<(Kind, Value)> {
    let text = "%\n".repeat(size * size * 4);
    let key = |index| json!({"kty": "oct", "kid": word(size, index), "k": "A".repeat(43)});
    let provider = |index| {
        let copies = many(size, |index| json!({"claim": word(size, index), "header": word(size, index)}));
        let keys = json!({"inline": json!({"keys": many(size, key)}).to_string()});
        json!({"name": format!("p{index}"), "audiences": words(size), "jwks": keys, "claimsToHeaders": copies})
    };
    let claims = many(size.min(4), |_| json!({"name": "realm.roles", "values": many(size, |_| json!("true"))}));
    let allow = many(size.min(4), |_| json!({"methods": ["GET"], "scopes": words(size), "claims": claims}));
    let limit = |_| {
        let per = json!([{"type": "Header", "name": word(size, 0)}, {"type": "Route"}, {"type": "ClientAddress"}]);
        let headers = many(size / 2, |index| json!({"name": word(size, index), "value": word(size, index)}));
        json!({"requests": 1, "unit": "Day", "per": per, "headers": headers})
    };
    let range = |index| json!(format!("2001:db8:1111:2222:3333:4444:5555:{index:x}/128"));
    let oidc = json!({
        "authorizationEndpoint": "https://id.example.com/login",
        "tokenEndpoint": {"url": "https://id.example.com/token"},
        "clientID": word(size, 0),
        "clientSecretRef": {"name": "credentials"},
        "scopes": words(size),
    });
    let auth = json!({"protocol": "HTTP", "backendRef": server(), "requestHeaders": words(size)});
    let security = [
        json!({"ipFilter": {"deny": many(size * size, range)}}),
        json!({"basicAuth": {"secretRef": {"name": "credentials"}}}),
        json!({"apiKey": {"secretRefs": [{"name": "keys"}]}}),
        json!({"oidc": oidc}),
        json!({"jwt": {"providers": many(size, provider)}}),
        json!({"jwt": {"providers": many(size.min(4), provider), "allow": allow}}),
        json!({"externalAuth": auth}),
        json!({"externalAuth": {"protocol": "HTTP", "backendRef": server(), "responseHeaders": words(size)}}),
    ];
    let balancing = json!({"algorithm": "ConsistentHash", "hashOn": {"type": "Header", "name": word(size, 0)}});
    let traffic = [
        json!({"rateLimit": {"local": {"rules": many(size, limit)}}}),
        json!({"rateLimit": {"global": {"rules": many(size, limit)}}}),
        json!({"retry": {"codes": many(size, |index| json!(500 + index)), "attemptTimeout": "1s"}}),
        json!({"timeouts": {"request": "1s", "idle": "1s"}}),
        json!({"backend": {"loadBalancing": balancing}}),
        json!({"stickyCookie": {"lifetime": "1h"}}),
        json!({"maxRequestBodyBytes": 1}),
        json!({"compression": {}}),
        json!({"directResponse": {"status": 200, "body": text}}),
        json!({"errorPages": many(size, |_| json!({"codes": many(size, |index| json!(400 + index)), "body": text}))}),
        json!({"fault": {"delay": {"duration": "1s"}, "abort": {"status": 500}}}),
        json!({"caseInsensitivePaths": true}),
        json!({"externalProcessing": {"backendRef": server()}}),
        json!({"lua": {"inline": "\n".repeat(size * size * 256)}}),
        json!({"wasm": {"moduleRef": {"name": "module"}, "configuration": text}}),
    ];
    let security = security.map(|spec| (Kind::SecurityPolicy, spec));
    security.into_iter().chain(traffic.map(|spec| (Kind::TrafficPolicy, spec))).collect()
}

/// What a rule can have by itself.
fn rule_parts(size: usize) -> Vec<Value> {
    let headers = many(size, |index| json!({"name": word(size, index), "value": "%".repeat(size * size)}));
    let modifier = json!({"type": "RequestHeaderModifier", "requestHeaderModifier": {"set": headers}});
    let path = json!({"type": "ReplaceFullPath", "replaceFullPath": word(size, 0)});
    let origins = many(size, |index| json!(format!("https://{}.example.com", word(size, index))));
    let auth = json!({"protocol": "HTTP", "backendRef": server(), "http": {"allowedResponseHeaders": words(size)}});
    let tagged = |index: usize| {
        let tag = json!({"set": [{"name": "x-share", "value": index.to_string()}]});
        json!({"name": "app", "port": 80, "filters": [{"type": "ResponseHeaderModifier", "responseHeaderModifier": tag}]})
    };
    vec![
        json!({}),
        json!({"matches": many(MATCHES, |_| json!({"method": "GET", "headers": headers}))}),
        json!({"filters": [modifier]}),
        json!({"filters": [modifier], "backendRefs": many(size, tagged)}),
        json!({"filters": [{"type": "URLRewrite", "urlRewrite": {"hostname": "example.com", "path": path}}]}),
        json!({"filters": [{"type": "RequestRedirect", "requestRedirect": {"path": path}}], "backendRefs": []}),
        json!({"filters": many(size, |_| json!({"type": "RequestMirror", "requestMirror": {"backendRef": server()}}))}),
        json!({"filters": [{"type": "CORS", "cors": {"allowOrigins": origins, "allowHeaders": words(size)}}]}),
        json!({"filters": [{"type": "ExternalAuth", "externalAuth": auth}]}),
        json!({"sessionPersistence": {}, "backendRefs": [server(), {"name": "crowd", "port": 80}]}),
    ]
}

fn crowd(endpoints: usize) -> Object {
    let body = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": "crowd"}},
        "addressType": "IPv4",
        "ports": [{"port": 8080}],
        "endpoints": many(endpoints, |index| json!({"addresses": [format!("10.0.{}.{}", index / 256, index % 256)]})),
    });
    manifest(Kind::EndpointSlice, "crowd", body)
}

fn world(size: usize) -> World {
    let count = size * size;
    let users: Vec<_> = (0..count).map(|index| format!("user{index}:{{SHA}}w3QkzGJswDXW5OKZHAJw0FELjfM=")).collect();
    let keys: serde_json::Map<_, _> = (0..count).map(|index| (format!("c{index}"), json!(word(size, index)))).collect();
    let module = format!("\0asm\u{1}\0\0\0proxy_abi_version_0_{}", "x".repeat(count * 256));
    let mut world = World::new(gateway(json!([http(80)])));
    world.engine.enable_extensions(true);
    world.apply([
        manifest(
            Kind::Secret,
            "credentials",
            json!({"stringData": {".htpasswd": users.join("\n"), "client-secret": "s"}}),
        ),
        manifest(Kind::Secret, "keys", json!({"stringData": keys})),
        manifest(Kind::ConfigMap, "module", json!({"data": {"plugin.wasm": module}})),
        service("app"),
        service("crowd"),
        crowd(count * 4),
    ]);
    world
}

/// `part` is laid over a rule that has several matches and one backend.
fn weighed_route(part: &Value, rules: usize) -> Object {
    let matches = many(MATCHES, |index| json!({"path": {"value": format!("/{index}")}}));
    let mut rule = json!({"matches": matches, "backendRefs": [server()]});
    rule.as_object_mut().unwrap().extend(part.as_object().unwrap().clone());
    let hostnames = ["a.example.com", "*.example.com"];
    object(
        Kind::HttpRoute,
        "site",
        json!({"parentRefs": [{"name": "edge"}], "hostnames": hostnames, "rules": vec![rule; rules]}),
    )
}

fn route_id() -> ObjectId {
    ObjectId::new(Kind::HttpRoute, Key::new("default", "site"))
}

fn assert_all_accepted(world: &World, case: &str) {
    for status in
        world.statuses.values().filter(|status| status["parents"].is_array() || status["ancestors"].is_array())
    {
        assert!(!status.to_string().contains("False"), "{case}: {status}");
    }
}

fn assert_tied(world: &World, size: usize, case: &Value) {
    let case: String = case.to_string().chars().take(120).collect();
    assert_all_accepted(world, &case);
    let snapshot = world.snapshot();
    let resources = [Scope, Routes, Cluster, Endpoints].into_iter().flat_map(|kind| snapshot.resources(kind));
    let encoded: u64 = resources.map(|(_, body)| body.value.len() as u64).sum();
    let estimate = world.engine.route_bytes(&route_id()).unwrap();
    assert!(estimate >= encoded, "{estimate} for {encoded} bytes of size {size}: {case}");
    // A small script still takes a whole interpreter.
    let is_close = estimate <= 8 * encoded || (size == 1 && case.contains("lua"));
    assert!(is_close, "{estimate} for only {encoded} bytes of size {size}: {case}");
}

#[test]
fn every_feature_weighs_at_least_what_is_encoded_and_not_far_more() {
    for size in [1, 4, 16] {
        for (kind, feature) in features(size) {
            let mut spec = feature.clone();
            spec["targetRefs"] = json!([{"kind": "HTTPRoute", "name": "site"}]);
            let mut world = world(size);
            world.apply([weighed_route(&json!({}), 1), object(kind, "policy", spec)]);
            assert_tied(&world, size, &feature);
        }
        for part in rule_parts(size) {
            let mut world = world(size);
            world.apply([weighed_route(&part, 1)]);
            assert_tied(&world, size, &part);
        }
    }
}

/// Every feature of a ClientPolicy.
fn client_features() -> Vec<Value> {
    vec![
        json!({"proxyProtocol": "Required"}),
        json!({"forwardedFor": {"trustedRanges": many(16, |index| json!(format!("10.{index}.0.0/16")))}}),
        json!({"tls": {"minVersion": "1.2", "ciphers": portico_routing::model::TLS_CIPHERS}}),
        json!({"hsts": {"includeSubdomains": true}}),
        json!({"http2": {"maxConcurrentStreams": 10}}),
        json!({"http3": true}),
        json!({"maxConnections": 10}),
        json!({"timeouts": {"idle": "1s", "request": "1s"}}),
        json!({"paths": {"parameters": "Redirect"}}),
        json!({"headers": {"remove": words(16)}}),
    ]
}

/// Adds a route of this kind to a Gateway that has none. All that grows with it, listeners and filters included, must be
/// within its weight.
fn assert_growth_is_weighed(listener: &Value, kind: Kind, rule: &Value, others: &[Object], case: &str) {
    let encoded = |world: &World| -> u64 {
        let snapshot = world.snapshot();
        let kinds = [Listener, Filters, Scope, Routes, Cluster, Endpoints];
        kinds.into_iter().flat_map(|kind| snapshot.resources(kind)).map(|(_, body)| body.value.len() as u64).sum()
    };
    let mut world = world(4);
    world.apply(gateway(json!([listener])));
    world.apply([manifest(Kind::Secret, "tls", certificate("*.example.com"))]);
    world.apply(others.iter().cloned());
    let before = encoded(&world);

    let has_hostnames = !matches!(kind, Kind::TcpRoute | Kind::UdpRoute);
    let hostnames = many(if has_hostnames { 16 } else { 0 }, |index| json!(format!("h{index}.example.com")));
    let spec = json!({"parentRefs": [{"name": "edge"}], "hostnames": hostnames, "rules": [rule]});
    world.apply([object(kind, "site", spec)]);

    assert_all_accepted(&world, case);
    let estimate = world.engine.route_bytes(&ObjectId::new(kind, route_id().key)).unwrap();
    let growth = encoded(&world) - before;
    assert!(growth > 0 && estimate >= growth, "{estimate} for {growth} bytes of a {kind} with {case}");
}

fn secure_listener(protocol: &str) -> Value {
    json!({"name": "secure", "protocol": protocol, "port": 443, "tls": {"certificateRefs": [{"name": "tls"}]}})
}

fn on_gateway(kind: Kind, feature: &Value) -> Object {
    let mut spec = feature.clone();
    spec["targetRefs"] = json!([{"kind": "Gateway", "name": "edge"}]);
    object(kind, "policy", spec)
}

fn backend_tls() -> [Object; 2] {
    let authority = certificate("ca.example.com")["stringData"]["ca.crt"].as_str().unwrap().to_owned();
    let name = |index| json!({"type": "URI", "uri": format!("spiffe://example.com/{}", word(16, index))});
    let validation = json!({
        "hostname": "app.example.com",
        "caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": "authority"}],
        "subjectAltNames": many(5, name),
    });
    let targets = ["app", "crowd"].map(|name| json!({"group": "", "kind": "Service", "name": name}));
    [
        manifest(Kind::ConfigMap, "authority", json!({"data": {"ca.crt": authority.repeat(64)}})),
        object(Kind::BackendTlsPolicy, "tls", json!({"targetRefs": targets, "validation": validation})),
    ]
}

#[test]
fn a_route_weighs_what_its_listener_and_its_backends_policies_add_to_it() {
    let matches = many(MATCHES, |index| json!({"headers": [{"name": "x-part", "value": index.to_string()}]}));
    let rule = json!({"matches": matches, "backendRefs": [server()]});
    let https = secure_listener("HTTPS");
    let auth = json!({"protocol": "HTTP", "backendRef": server(), "http": {"allowedResponseHeaders": words(16)}});
    let mut guarded = https.clone();
    guarded["filters"] = json!({"requests": [{"type": "ExternalAuth", "externalAuth": auth}]});

    for kind in [Kind::HttpRoute, Kind::GrpcRoute] {
        for feature in client_features() {
            let policy = on_gateway(Kind::ClientPolicy, &feature);
            assert_growth_is_weighed(&https, kind, &rule, &[policy], &feature.to_string());
        }
        assert_growth_is_weighed(&guarded, kind, &rule, &[], "a listener's ExternalAuth");
        assert_growth_is_weighed(&https, kind, &rule, &backend_tls(), "a BackendTLSPolicy");
    }
}

#[test]
fn a_connection_route_weighs_what_it_adds_to_its_listener() {
    let rule = json!({"backendRefs": [server(), {"name": "crowd", "port": 80}]});
    let tcp = json!({"name": "tcp", "protocol": "TCP", "port": 443});
    let passthrough = json!({"name": "tls", "protocol": "TLS", "port": 443, "tls": {"mode": "Passthrough"}});
    let terminating = secure_listener("TLS");
    let ranges = json!({"ipFilter": {"deny": many(256, |index| json!(format!("10.0.{index}.0/24")))}});

    for (listener, kind) in [(&tcp, Kind::TcpRoute), (&passthrough, Kind::TlsRoute), (&terminating, Kind::TlsRoute)] {
        assert_growth_is_weighed(listener, kind, &rule, &[], "no policy");
        assert_growth_is_weighed(listener, kind, &rule, &[on_gateway(Kind::SecurityPolicy, &ranges)], "an ipFilter");
    }
    assert_growth_is_weighed(&terminating, Kind::TlsRoute, &rule, &backend_tls(), "a BackendTLSPolicy");
    for feature in client_features() {
        let policy = on_gateway(Kind::ClientPolicy, &feature);
        assert_growth_is_weighed(&terminating, Kind::TlsRoute, &rule, &[policy], &feature.to_string());
    }

    let udp = json!({"name": "udp", "protocol": "UDP", "port": 53});
    let resolver = object(Kind::Service, "app", json!({"ports": [{"port": 80, "protocol": "UDP"}]}));
    assert_growth_is_weighed(&udp, Kind::UdpRoute, &json!({"backendRefs": [server()]}), &[resolver], "no policy");
}

/// A policy that disables an unknown feature is told all those of its kind.
#[test]
fn no_feature_is_missing_from_that_test() {
    for kind in [Kind::SecurityPolicy, Kind::TrafficPolicy, Kind::ClientPolicy] {
        let mut world = world(1);
        let spec = json!({"targetRefs": [{"kind": "Gateway", "name": "edge"}], "disable": ["?"]});
        world.apply([object(kind, "policy", spec)]);
        let status = &world.statuses[&ObjectId::new(kind, Key::new("default", "policy"))];
        let message = status["ancestors"][0]["conditions"][0]["message"].as_str().unwrap();
        let known: BTreeSet<&str> = message.split_once("only ").unwrap().1.split(", ").collect();

        let mut tested = features(1);
        tested.extend(client_features().into_iter().map(|spec| (Kind::ClientPolicy, spec)));
        let is_tested = |name: &&str| {
            let pointer = format!("/{}", name.replace('.', "/"));
            tested.iter().any(|(other, spec)| *other == kind && spec.pointer(&pointer).is_some())
        };
        assert_eq!(Vec::from_iter(known.into_iter().filter(|name| !is_tested(name))), [""; 0]);
    }
}

#[test]
fn a_long_list_of_users_on_a_large_route_is_refused_and_never_encoded() {
    let users: Vec<_> = (0..5000).map(|index| format!("user{index}:{{SHA}}w3QkzGJswDXW5OKZHAJw0FELjfM=")).collect();
    let mut world = world(1);
    world.apply([manifest(Kind::Secret, "credentials", json!({"stringData": {".htpasswd": users.join("\n")}}))]);
    let spec = json!({"targetRefs": [{"kind": "HTTPRoute", "name": "site"}], "basicAuth": {"secretRef": {"name": "credentials"}}});
    world.apply([weighed_route(&json!({}), 16), object(Kind::SecurityPolicy, "login", spec)]);

    assert!(world.statuses[&route_id()].to_string().contains("LimitExceeded"));
    let encoded: usize = world.snapshot().resources(Routes).map(|(_, table)| table.value.len()).sum();
    assert!((10_000..100_000).contains(&encoded), "{encoded}");
}

#[test]
fn probes_count_by_their_rate() {
    for (interval, is_refused) in [("1s", true), ("10s", false)] {
        let check = json!({"healthCheck": {"protocol": "TCP", "interval": interval}});
        let spec = json!({"targetRefs": [{"kind": "Gateway", "name": "edge"}], "backend": check});
        let mut world = world(1);
        let route = weighed_route(&json!({"backendRefs": [{"name": "crowd", "port": 80}]}), 1);
        world.apply([route, crowd(4000), object(Kind::TrafficPolicy, "probes", spec)]);
        assert_eq!(world.statuses[&route_id()].to_string().contains("LimitExceeded"), is_refused, "{interval}");
    }
}

#[test]
fn a_sticky_route_is_weighed_again_as_its_backend_grows_and_shrinks() {
    let sticky = json!({"sessionPersistence": {}, "backendRefs": [server(), {"name": "crowd", "port": 80}]});
    let mut world = world(1);
    world.apply([weighed_route(&sticky, 16), crowd(100)]);
    let is_refused = |world: &World| world.statuses[&route_id()].to_string().contains("LimitExceeded");
    assert!(!is_refused(&world));

    world.apply([crowd(5000)]);
    assert!(is_refused(&world));
    assert_eq!(world.snapshot().resources(Endpoints).count(), 0);

    world.apply([crowd(100)]);
    assert!(!is_refused(&world));
    assert_eq!(world.apply([crowd(101)]), [""; 0], "a small change is no reason to look at the route");
}
