//! What one route, one namespace and one Gateway's proxies may take.

use std::collections::HashMap;

use portico_routing::api::Object;
use portico_routing::{Key, Kind, ObjectId};
use portico_xds::ResourceType::{Cluster, Endpoints, Routes};
use serde_json::{Value, json};

use crate::proxy::*;
use crate::support::*;

fn shared_gateway() -> World {
    let mut listener = http(80);
    listener["allowedRoutes"] = json!({"namespaces": {"from": "All"}});
    World::new(gateway(json!([listener])))
}

/// Each pattern is short, and counts for about a MiB.
fn heavy_route(name: &str, day: usize, patterns: usize) -> Object {
    let pattern = format!("/{}", "[a-z]{1000}".repeat(32));
    let matches = vec![json!({"path": {"type": "RegularExpression", "value": pattern}}); patterns];
    let spec = json!({
        "parentRefs": [{"name": "edge", "namespace": "default"}],
        "hostnames": [format!("{}.example.com", name.replace('/', "."))],
        "rules": [{"matches": matches}],
    });
    let metadata = json!({"creationTimestamp": format!("2026-01-{day:02}T00:00:00Z")});
    manifest(Kind::HttpRoute, name, json!({"metadata": metadata, "spec": spec}))
}

fn accepted(world: &World, namespace: &str, name: &str) -> Value {
    let status = &world.statuses[&ObjectId::new(Kind::HttpRoute, Key::new(namespace, name))];
    status["parents"][0]["conditions"].as_array().unwrap().iter().find(|it| it["type"] == "Accepted").unwrap().clone()
}

fn table(world: &World, hostname: &str) -> String {
    let snapshot = world.snapshot();
    let table = snapshot.resources(Routes).find(|(name, _)| name.ends_with(hostname));
    table.map(|(_, table)| String::from_utf8_lossy(&table.value).into_owned()).unwrap_or_default()
}

/// Whether the hostname's table has the patterns of a [`heavy_route`].
fn is_served(world: &World, hostname: &str) -> bool {
    table(world, hostname).contains("{1000}")
}

/// Each pattern is small, and takes about 200 passes.
fn slow_route(name: &str, hostname: &str, patterns: usize) -> Object {
    let matches = vec![json!({"path": {"type": "RegularExpression", "value": "/.*a.{200}"}}); patterns];
    let spec = json!({"parentRefs": [{"name": "edge", "namespace": "default"}], "hostnames": [hostname], "rules": [{"matches": matches}]});
    object(Kind::HttpRoute, name, spec)
}

#[test]
fn one_request_meets_only_so_many_slow_patterns_of_a_namespace() {
    let mut world = shared_gateway();
    let routes =
        [("red/a", "one", 3), ("red/b", "one", 3), ("red/c", "two", 3), ("red/d", "three", 6), ("blue/e", "one", 3)];
    world.apply(routes.map(|(name, hostname, patterns)| slow_route(name, hostname, patterns)));

    let reasons = routes.map(|(name, ..)| {
        let (namespace, name) = name.split_once('/').unwrap();
        accepted(&world, namespace, name)["reason"].clone()
    });
    assert_eq!(reasons, ["Accepted", "LimitExceeded", "Accepted", "LimitExceeded", "Accepted"]);
    assert!(accepted(&world, "red", "b")["message"].as_str().unwrap().ends_with("passes for the patterns under one"));
    let snapshot = world.snapshot();
    let kept =
        snapshot.resources(Routes).map(|(_, table)| String::from_utf8_lossy(&table.value).matches("{200}").count());
    assert_eq!(kept.sum::<usize>(), 9);
}

#[test]
fn nested_wildcards_do_not_add_up_their_slow_patterns() {
    let mut world = shared_gateway();
    let hostname = |depth: usize| format!("*{}.test", ".a".repeat(depth));
    world.apply((0..10).map(|depth| slow_route(&format!("red/r{depth}"), &hostname(depth), 4)));

    // The second hostname repeats the patterns of the first, and the others have only their own.
    assert_eq!(table(&world, "*").matches("{200}").count(), 10 * 4 + 4);
}

#[test]
fn quick_patterns_count_too_when_there_are_thousands() {
    let quick = |number: usize| {
        let matches = vec![json!({"path": {"type": "RegularExpression", "value": "/.*a"}}); 128];
        let spec = json!({"parentRefs": [{"name": "edge"}], "rules": [{"matches": matches}]});
        object(Kind::HttpRoute, &format!("r{number:02}"), spec)
    };
    let mut world = shared_gateway();
    world.apply((0..65).map(quick));

    assert_eq!(accepted(&world, "default", "r63")["status"], "True");
    assert_eq!(accepted(&world, "default", "r64")["reason"], "LimitExceeded");
}

#[test]
fn only_the_oldest_closed_routes_of_a_namespace_keep_all_their_paths() {
    let closed = |number: usize| {
        let path = |index| json!({"path": {"value": format!("/shop/{index}/{}", "x".repeat(900))}});
        let slow = json!({"path": {"type": "RegularExpression", "value": "/shop/.*a.{200}"}});
        let matches: Vec<_> = (0..50).map(path).chain(vec![slow; 6]).collect();
        let hostnames = [format!("r{number:02}.example.com")];
        let spec = json!({"parentRefs": [{"name": "edge"}], "hostnames": hostnames, "rules": [{"matches": matches}]});
        object(Kind::HttpRoute, &format!("r{number:02}"), spec)
    };
    let mut world = shared_gateway();
    for number in (0..40).rev() {
        world.apply([closed(number)]);
    }
    let is_brief = |world: &World, number: usize| table(world, &format!("r{number:02}.example.com")).len() < 1000;

    assert_eq!(Vec::from_iter((0..40).filter(|number| is_brief(&world, *number))), Vec::from_iter(32..40));
    world.engine.remove(&ObjectId::new(Kind::HttpRoute, Key::new("default", "r00")));
    world.apply([]);
    assert_eq!([is_brief(&world, 32), is_brief(&world, 33)], [false, true]);
}

#[test]
fn a_large_route_is_not_repeated_under_ever_more_wildcard_hostnames() {
    let routed = |name: &str, hostnames: Vec<String>, matches: Value| {
        let parents = json!([{"name": "edge", "namespace": "default"}]);
        object(
            Kind::HttpRoute,
            name,
            json!({"parentRefs": parents, "hostnames": hostnames, "rules": [{"matches": matches}]}),
        )
    };
    let large =
        json!([{"path": {"type": "RegularExpression", "value": format!("/large/{}", "[a-z]{1000}".repeat(40))}}]);
    let wildcards = |namespace: &str, number: usize| {
        let hostnames = (0..16).map(|index| format!("*.{index}.{number}.{namespace}.example.com")).collect();
        routed(&format!("{namespace}/r{number}"), hostnames, json!([{"path": {"value": "/own"}}]))
    };
    let mut world = shared_gateway();
    world.apply([
        routed("red/large", vec![], large),
        routed("gray/small", vec![], json!([{"path": {"value": "/small"}}])),
    ]);
    world.apply([wildcards("green", 0), wildcards("blue", 0)]);
    let copies =
        |world: &World| ["{1000}", r"/large/\C*", "gray/small"].map(|text| table(world, "/*").matches(text).count());
    let [patterns, closed, _] = copies(&world);
    assert_eq!([patterns / 40, closed], [33, 0]);

    world.apply((1..8).map(|number| wildcards("blue", number)));
    let [patterns, closed, small] = copies(&world);
    assert_eq!([patterns / 40, closed], [17, 128], "only the namespace with many wildcards goes without");
    assert_eq!(small, 145);

    for number in 1..8 {
        world.engine.remove(&ObjectId::new(Kind::HttpRoute, Key::new("blue", &format!("r{number}"))));
    }
    world.apply([]);
    assert_eq!(copies(&world)[1], 0);
}

#[test]
fn many_policies_cannot_multiply_one_large_secret() {
    // A comment counts, and costs the test nothing.
    let users = |padding: usize| {
        let file = format!("alice:{{SHA}}w3QkzGJswDXW5OKZHAJw0FELjfM=\n#{}", "x".repeat(padding));
        manifest(Kind::Secret, "users", json!({"stringData": {".htpasswd": file}}))
    };
    let login = |number: usize| {
        let targets = json!([{"kind": "HTTPRoute", "name": format!("r{number}")}]);
        let spec = json!({"targetRefs": targets, "basicAuth": {"secretRef": {"name": "users"}}});
        object(Kind::SecurityPolicy, &format!("p{number:03}"), spec)
    };
    let mut world = shared_gateway();
    world.apply([users(1_000_000), service("app"), route("r0", "first", "app"), route("r299", "last", "app")]);
    world.apply((0..300).rev().map(login));
    let refused = |world: &World| {
        let statuses = world.statuses.iter().filter(|(_, status)| status.to_string().contains("LimitExceeded"));
        Vec::from_iter(statuses.map(|(id, _)| id.key.name().to_owned()))
    };

    assert_eq!(refused(&world), Vec::from_iter((268..300).map(|number| format!("p{number}"))));
    assert_eq!(
        ["first", "last"].map(|hostname| table(&world, hostname).contains("service/default/app")),
        [true, false]
    );

    world.apply([users(0)]);
    assert_eq!(refused(&world), [""; 0]);
    assert!(table(&world, "last").contains("alice"));
}

#[test]
fn a_route_that_would_swell_the_proxies_is_refused() {
    let mut world = shared_gateway();
    world.apply([heavy_route("red/big", 1, 256), heavy_route("red/small", 2, 2)]);

    let refusal = accepted(&world, "red", "big");
    assert_eq!(refusal["reason"], "LimitExceeded");
    assert!(refusal["message"].as_str().unwrap().ends_with("the limit is 32 MiB"), "{refusal}");
    assert_eq!([is_served(&world, "big.example.com"), is_served(&world, "small.example.com")], [false, true]);
}

#[test]
fn a_namespaces_room_goes_to_its_oldest_routes_and_is_nobody_elses_loss() {
    let mut world = shared_gateway();
    // The youngest arrive first.
    for day in (1..=28).rev() {
        world.apply([heavy_route(&format!("red/r{day}"), day, 12)]);
    }
    world.apply([heavy_route("blue/late", 31, 12)]);
    let fitting =
        |world: &World| Vec::from_iter((1..=28).filter(|day| is_served(world, &format!(".r{day}.example.com"))));

    let room = fitting(&world).len();
    assert!((8..28).contains(&room), "{room}");
    assert_eq!(fitting(&world), Vec::from_iter(1..=room));
    assert_eq!(accepted(&world, "red", "r28")["reason"], "LimitExceeded");
    assert_eq!(accepted(&world, "blue", "late")["status"], "True");

    world.engine.remove(&ObjectId::new(Kind::HttpRoute, Key::new("red", "r1")));
    world.apply([]);
    assert_eq!(fitting(&world), Vec::from_iter(2..=room + 1));
    assert_eq!(accepted(&world, "red", &format!("r{}", room + 1))["status"], "True");
}

#[test]
fn a_namespace_has_20000_routes_and_no_more() {
    let mut world = shared_gateway();
    let spec = json!({"parentRefs": [{"name": "edge"}], "rules": []});
    world.apply((0..=20_000).map(|number| object(Kind::HttpRoute, &format!("r{number:05}"), spec.clone())));

    assert_eq!(accepted(&world, "default", "r19999")["status"], "True");
    assert_eq!(accepted(&world, "default", "r20000")["reason"], "LimitExceeded");
}

#[tokio::test]
async fn a_proxy_that_asks_for_too_much_is_cut_off() {
    let dir = tempfile::tempdir().unwrap();
    let (hub, socket) = serve(dir.path());
    hub.publish(gateway_key(), Some(blue_and_green().snapshot()));
    let mut greedy = Script::connect(&socket, HashMap::new()).await;

    for number in 0..64 {
        greedy.ask(Endpoints, &[&format!("{number}{}", "x".repeat(1 << 20))]);
    }

    let refusal = loop {
        match soon(greedy.responses.message()).await {
            Ok(response) => assert!(response.is_some(), "the stream ended with no cause"),
            Err(refusal) => break refusal,
        }
    };
    assert!(refusal.message().ends_with("500,000 names or 64 MiB"), "{refusal}");
    Script::start(&socket).await;
}

#[tokio::test]
async fn a_gateway_has_2048_streams_and_room_again_when_one_ends() {
    raise_open_files_limit();
    let dir = tempfile::tempdir().unwrap();
    let (hub, socket) = serve(dir.path());
    hub.publish(gateway_key(), Some(blue_and_green().snapshot()));
    let mut crowd = Vec::new();
    for _ in 0..512 {
        let mut shared = connection(&socket).await;
        for _ in 0..4 {
            let mut proxy = Script::over(&mut shared, HashMap::new()).await;
            proxy.ask(Cluster, &[]);
            proxy.expect(Cluster, &[BLUE]).await;
            crowd.push(proxy);
        }
    }

    let mut late = Script::connect(&socket, HashMap::new()).await;
    late.ask(Cluster, &[]);
    let refusal = soon(late.responses.message()).await.unwrap_err();
    assert_eq!(refusal.code(), tonic::Code::ResourceExhausted, "{refusal}");

    crowd.pop();
    soon(hub.proxies().wait_for(|proxies| proxies.len() < 2048)).await.unwrap();
    Script::start(&socket).await;
}
