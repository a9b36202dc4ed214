//! `portico translate`.

use crate::support::*;

fn translate(objects: &[Value], arguments: &[&str]) -> Outcome {
    finish(portico().args(["translate", "-f", "-"]).args(arguments), documents(objects))
}

#[tokio::test]
async fn it_prints_every_kind_of_resource_and_no_key() {
    let (chain, key) = Pki::new().usual_leaf("leaf");
    let objects = [
        gateway([https_listener("https", "*.example.com", "tls")]),
        tls_secret("tls", chain, &key),
        backend("app").await,
        route("www", &["www.example.com"], [rule("/", "app"), rule("/old", "missing")]),
    ];
    let outcome = translate(&objects, &[]);
    assert_eq!(outcome.code, 0);
    assert_contains(&outcome.stderr, "BackendNotFound");
    let config: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let edge = &config["gateways"][0];
    assert_eq!(edge["gateway"], "default/edge");
    assert_eq!(edge["listeners"][0]["address"]["socket_address"]["port_value"], HTTPS);
    for section in ["clusters", "endpoints", "scoped_routes", "routes"] {
        assert!(edge[section][0].is_object(), "{section}: {edge}");
    }
    assert_eq!(edge["secrets"][0]["tls_certificate"]["private_key"], json!({"inline_string": "[redacted]"}));
    assert!(key.lines().all(|line| !outcome.stdout.contains(line)));

    let yaml = translate(&objects, &["-o", "yaml"]).stdout;
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), config);
}

#[tokio::test]
async fn the_order_of_the_input_changes_no_byte_of_configuration_or_status() {
    let mut objects = vec![plain_gateway(), backend("app").await];
    let cors = filter("CORS", json!({"allowOrigins": ["https://example.com"]}));
    for name in ["a", "b", "c", "d", "e"] {
        let tag = filter("RequestHeaderModifier", json!({"set": [{"name": "x-route", "value": name}]}));
        let sticky = with(rule("/", "app"), "sessionPersistence", json!({}));
        objects.push(route(
            name,
            &["www.example.com", "*.example.com"],
            [with(sticky, "filters", [tag, cors.clone()])],
        ));
    }
    let outputs = |objects: &[Value]| (translate(objects, &[]).stdout, check(objects).items);
    let expected = outputs(&objects);
    assert_contains(&expected.0, "x-route");
    for seed in 0..5 {
        fastrand::Rng::with_seed(seed).shuffle(&mut objects);
        assert!(outputs(&objects) == expected, "seed {seed}");
    }
}

#[test]
fn unreadable_input_exits_with_2_and_prints_no_configuration() {
    let outcome = translate(&[with(plain_gateway(), "spek", 1)], &[]);
    assert_eq!((outcome.code, &*outcome.stdout), (2, ""));
}
