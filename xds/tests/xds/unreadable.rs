//! Routes that the API server took, and that do not fit Portico's types.

use portico_routing::api::Object;
use portico_routing::trace::{Handling, Request};
use portico_routing::{Key, Kind, ObjectId};
use portico_xds::ResourceType;
use serde_json::json;

use crate::support::{World, gateway, gateway_key, http, object, service};

#[test]
fn an_unreadable_rule_fails_its_own_requests_and_no_others() {
    let backends = json!([{"name": "app", "port": 80}]);
    let auth = json!({"protocol": "HTTP", "backendRef": backends[0], "forwardBody": {"maxSize": -1}});
    let rules = json!([
        {"backendRefs": backends},
        {
            "matches": [{"path": {"value": "/admin"}}, {"headers": 7}],
            "filters": [{"type": "ExternalAuth", "externalAuth": auth}],
            "backendRefs": backends,
        },
    ]);
    let manifest = json!({
        "metadata": {"namespace": "default", "name": "a"},
        "spec": {"parentRefs": [{"name": "edge"}], "rules": rules},
    });
    assert!(Object::read(Kind::HttpRoute, &manifest).is_err());
    let route = Object::read_stored(Kind::HttpRoute, &manifest.to_string()).unwrap();
    let world = World::new(gateway(json!([http(80)])).into_iter().chain([service("app"), route]));

    let table = world.snapshot().resources(ResourceType::Routes).next().unwrap().1;
    let table = portico_xds::json::redacted(&table.type_url, &table.value).unwrap();
    let routes = table["virtual_hosts"][0]["routes"].as_array().unwrap();
    assert_eq!(routes.len(), 2, "{table}");
    assert_eq!(routes[0]["match"]["path_separated_prefix"], "/admin");
    assert_eq!(routes[0]["direct_response"]["status"], 500);
    assert_eq!(routes[1]["route"]["cluster"], "service/default/app/80");

    let status = world.statuses[&ObjectId::new(Kind::HttpRoute, Key::new("default", "a"))].to_string();
    assert!(status.contains("PartiallyInvalid") && status.contains("spec.rules[1]"), "{status}");
}

#[test]
fn an_invalid_tls_route_keeps_its_connections_from_a_broader_one() {
    let listener = json!({"name": "tls", "protocol": "TLS", "port": 443, "tls": {"mode": "Passthrough"}});
    let route = |name: &str, hostname: &str, weight: u32| {
        let rules = json!([{"backendRefs": [{"name": "app", "port": 80, "weight": weight}]}]);
        object(Kind::TlsRoute, name, json!({"parentRefs": [{"name": "edge"}], "hostnames": [hostname], "rules": rules}))
    };
    let routes = [route("wide", "*.test", 1), route("invalid", "db.test", u32::MAX), service("app")];
    let world = World::new(gateway(json!([listener])).into_iter().chain(routes));

    let is_refused = |name: &str| {
        let (server_name, authority) = (Some(name.to_owned()), name.to_owned());
        let request = Request {
            port: 443,
            server_name,
            authority,
            method: "GET".into(),
            target: "/".into(),
            headers: Vec::new(),
        };
        matches!(world.engine.trace(&gateway_key(), &request).unwrap().handling, Handling::Refused)
    };
    assert_eq!([is_refused("db.test"), is_refused("www.test")], [true, false]);
}
