//! One Gateway for many namespaces: who may serve which hostname, and open which port.

mod allowed;
mod example;
mod exclusive;
mod hidden;
mod reservations;

pub use crate::support::*;

fn in_namespace(namespace: &str, mut object: Value) -> Value {
    object["metadata"]["namespace"] = json!(namespace);
    object
}

fn created_on(day: u8, mut object: Value) -> Value {
    object["metadata"]["creationTimestamp"] = json!(format!("2026-01-{day:02}T00:00:00Z"));
    object
}

fn parameters(name: &str, spec: Value) -> Value {
    with(object("GatewayParameters", name, spec), "apiVersion", "portico.dev/v1")
}

/// The class, its parameters and the Gateway, which has one HTTP listener for all hostnames and namespaces.
fn gateway_with(spec: Value) -> Value {
    let all = json!({"namespaces": {"from": "All"}});
    let mut gateway = gateway([with(http_listener("http", None), "allowedRoutes", all.clone())]);
    gateway["spec"]["allowedListeners"] = all;
    let reference =
        json!({"group": "portico.dev", "kind": "GatewayParameters", "name": "class", "namespace": "default"});
    let class = json!({"controllerName": "portico.dev/gateway-controller", "parametersRef": reference});
    list([object("GatewayClass", "portico", class), parameters("class", spec), gateway])
}

/// A route of `namespace` to its own Service, which has the same name.
fn claim(namespace: &str, name: &str, hostnames: &[&str], prefix: &str) -> Value {
    let mut route = in_namespace(namespace, route(name, hostnames, [rule(prefix, namespace)]));
    route["spec"]["parentRefs"][0]["namespace"] = json!("default");
    route
}

fn listener_set(namespace: &str, name: &str, listener: Value) -> Value {
    let parent = json!({"name": GATEWAY, "namespace": "default"});
    in_namespace(namespace, object("ListenerSet", name, json!({"parentRef": parent, "listeners": [listener]})))
}

/// `route`, attached to a ListenerSet of its own namespace.
fn on_set(set: &str, mut route: Value) -> Value {
    route["spec"]["parentRefs"] = json!([{"kind": "ListenerSet", "name": set}]);
    route
}

fn first_listener(checked: &Checked, set: &str) -> String {
    describe(&checked.status(set)["listeners"][0], "Accepted")
}

async fn tenant(name: &'static str) -> Value {
    let objects = backend(name).await["items"].take();
    list(Vec::from_iter(objects.as_array().unwrap().iter().map(|it| in_namespace(name, it.clone()))))
}
