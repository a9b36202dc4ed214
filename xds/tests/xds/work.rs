//! The work that an edit causes follows the edit, and not the size of the cluster.

use portico_routing::api::Object;
use portico_routing::{Key, Kind, ObjectId};
use serde_json::json;

use crate::support::{World, certificate, gateway, http, manifest, route, service, slice};

fn crowded() -> World {
    let site = |n| {
        let name = format!("site-{n}");
        [route(&name, &format!("{name}.example.com"), &name), service(&name), slice(&name, "192.0.2.1")]
    };
    World::new(gateway(json!([http(80)])).into_iter().chain((0..5000).flat_map(site)))
}

/// The resources that change, and the statuses that are worked out again.
fn cost(world: &mut World, edit: impl IntoIterator<Item = Object>) -> (Vec<String>, Vec<String>) {
    let before = world.snapshot();
    let statuses = world.apply(edit);
    (world.snapshot().changes_since(&before).iter().map(|(kind, name)| format!("{kind:?} {name}")).collect(), statuses)
}

#[test]
fn an_edit_among_5000_routes_touches_only_what_it_concerns() {
    let world = &mut crowded();

    let (resources, statuses) = cost(world, [route("new", "new.example.com", "site-1")]);
    assert_eq!(resources, ["Scope 80/new.example.com", "Routes 80/new.example.com"]);
    assert_eq!(statuses, ["Gateway default/edge", "HTTPRoute default/new"]);

    let (resources, statuses) = cost(world, [route("new", "new.example.com", "site-2")]);
    assert_eq!(resources, ["Routes 80/new.example.com"]);
    assert_eq!(statuses, ["HTTPRoute default/new"]);

    let (resources, statuses) = cost(world, [slice("site-2", "192.0.2.2")]);
    assert_eq!(resources, ["Endpoints service/default/site-2/80"]);
    assert_eq!(statuses, [""; 0]);

    let (resources, _) = cost(world, [route("wide", "*.example.com", "site-1")]);
    assert_eq!(resources, ["Routes 80/*"]);

    let (resources, statuses) =
        cost(world, [route("wide", "*.example.com", "site-1"), service("site-3"), service("unused")]);
    assert_eq!((resources.len(), statuses.len()), (0, 0));

    world.engine.remove(&ObjectId::new(Kind::HttpRoute, Key::new("default", "site-9")));
    let (resources, _) = cost(world, []);
    let own =
        ["Cluster service/default/site-9/80", "Endpoints service/default/site-9/80", "Scope 80/site-9.example.com"];
    assert_eq!(resources, [&own[..], &["Routes 80/site-9.example.com"]].concat());
}

#[test]
fn a_new_certificate_changes_no_listener_and_only_referenced_secrets_are_asked_for() {
    let listener = |secret| json!([{"name": "https", "protocol": "HTTPS", "port": 443, "tls": {"certificateRefs": [{"name": secret}]}}]);
    let secret = |name| manifest(Kind::Secret, name, certificate("a.example.com"));
    let id = |name| ObjectId::new(Kind::Secret, Key::new("default", name));
    let world = &mut World::new(gateway(listener("old")).into_iter().chain([secret("old"), secret("new")]));
    assert_eq!(world.engine.take_reference_changes(), [id("old")].into());

    assert_eq!(cost(world, [secret("old")]).0, ["Secret certificate/https/0"]);
    assert_eq!(cost(world, gateway(listener("new"))).0, ["Secret certificate/https/0"]);

    assert_eq!(world.engine.take_reference_changes(), [id("old"), id("new")].into());
    assert_eq!((world.engine.is_referenced(&id("old")), world.engine.is_referenced(&id("new"))), (false, true));
}
