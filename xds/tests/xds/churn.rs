//! Preview environments come and go, and leave nothing behind in the engine, the translator or a proxy's stream.

use std::ops::Range;

use crate::proxy::*;
use crate::support::*;

#[test]
fn memory_levels_off_while_routes_come_and_go() {
    // Allocations are counted for each thread, so the server runs on this one.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let _entered = runtime.enter();
    let dir = tempfile::tempdir().unwrap();
    let (hub, socket) = serve(dir.path());
    let mut world = World::with_options(own_options(), gateway(serde_json::json!([http(18080)])));
    let _envoy = envoy(&socket);

    let mut previews = |numbers: Range<usize>| {
        for number in numbers {
            let site = |index| {
                let name = format!("pr-{number}-app-{index}");
                let hostname = format!("app-{}.pr-{number}.example.com", index % 4);
                [route(&name, &hostname, &name), service(&name), slice(&name, "192.0.2.1")]
            };
            let objects: Vec<_> = (0..20).flat_map(site).collect();
            for is_present in [true, false] {
                for object in &objects {
                    if is_present { world.engine.apply(object.clone()) } else { world.engine.remove(&object.id()) }
                }
                world.apply([]);
                hub.publish(gateway_key(), Some(world.snapshot()));
                assert_eq!(runtime.block_on(soon(hub.in_sync(&gateway_key()))), []);
            }
        }
    };

    let warming = allocation_counter::measure(|| previews(0..50));
    let later = allocation_counter::measure(|| previews(50..500));
    assert!(warming.bytes_max > 100_000, "{warming:?}");
    // Four bytes kept for each route would be more.
    assert!(later.bytes_current < 32_000, "{later:?}");
}
