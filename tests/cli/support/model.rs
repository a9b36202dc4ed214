//! Routing's own answers, as `portico explain` gets them.

use portico_routing::api::Object;
use portico_routing::trace::{Handling, Request};
use portico_routing::{Engine, Key, Kind};

use super::{GATEWAY, HTTP, Value, json, object};

fn apply(engine: &mut Engine, manifest: &Value) {
    if let Some(items) = manifest["items"].as_array() {
        return items.iter().for_each(|item| apply(engine, item));
    }
    let mut manifest = manifest.clone();
    manifest["metadata"]["namespace"] = "default".into();
    let kind = Kind::ALL.iter().find(|kind| manifest["kind"] == kind.name()).unwrap();
    engine.apply(Object::read(*kind, &manifest).unwrap());
}

pub fn engine(objects: &[Value]) -> Engine {
    let mut engine = Engine::new(["portico.test/controller"]);
    let class = object("GatewayClass", "portico", json!({"controllerName": "portico.test/controller"}));
    objects.iter().chain([&class]).for_each(|manifest| apply(&mut engine, manifest));
    engine.settle();
    engine
}

/// The rule that serves a plain request, as `route/index`.
pub fn traced(engine: &Engine, method: &str, host: &str, target: &str, headers: &[(&str, &str)]) -> Option<String> {
    let headers = headers.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
    let (authority, method, target) = (host.into(), method.into(), target.into());
    let request = Request { port: HTTP, server_name: None, authority, method, target, headers };
    let Handling::Served(winner) = engine.trace(&Key::new("default", GATEWAY), &request)?.handling else { return None };
    Some(format!("{}/{}", winner.entry.rule.route.key.name(), winner.entry.rule.index))
}
