//! Whose a snapshot is.

use portico_control_plane::render::{ExtensionFlags, Renderer, installed_rate_limit_service};
use portico_routing::api::Object;
use portico_routing::{Key, Kind};
use portico_xds::Options;
use portico_xds::server::Incarnation;
use serde_json::json;

#[test]
fn a_gateway_that_is_made_again_between_two_updates_is_withdrawn_and_published_under_its_new_uid() {
    let flags = ExtensionFlags { extensions: Default::default() };
    let mut engine = flags.engine(&[portico_crds::CONTROLLER_NAME.to_owned()]);
    let mut renderer = Renderer::new(Options::default(), &flags, installed_rate_limit_service("portico")).unwrap();
    let class = json!({"metadata": {"name": "portico"}, "spec": {"controllerName": portico_crds::CONTROLLER_NAME}});
    engine.apply(Object::read(Kind::GatewayClass, &class).unwrap());
    // Whether each change is a snapshot, and whose the last one is.
    let mut apply = |uid: &str| {
        let gateway = json!({
            "metadata": {"name": "web", "uid": uid, "creationTimestamp": "1970-01-01T00:01:00Z"},
            "spec": {"gatewayClassName": "portico", "listeners": [{"name": "http", "protocol": "HTTP", "port": 80}]},
        });
        let gateway = Object::read(Kind::Gateway, &gateway).unwrap();
        renderer.touch(&gateway.id());
        engine.apply(gateway);
        engine.settle();
        let changes = Vec::from_iter(renderer.advance(&mut engine).iter().map(|(_, snapshot)| snapshot.is_some()));
        (changes, renderer.incarnation(&Key::new("default", "web")).unwrap())
    };
    let incarnation = |uid: &str| Incarnation { uid: uid.to_owned(), created: 60 };

    assert_eq!(apply("first"), (vec![true], incarnation("first")));
    assert_eq!(apply("first"), (vec![], incarnation("first")));
    assert_eq!(apply("second"), (vec![false, true], incarnation("second")));
}
