//! `portico run` as a program: edits, errors, and the life of its Envoys.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use crate::support::*;

const NOT_APPLIED: &str = "The edit is not applied";

fn site(name: &str) -> String {
    documents(&[route(name, &[name], [rule("/", "app")])])
}

fn second_gateway(port: u16) -> Value {
    with(gateway([with(http_listener("http", None), "port", port)]), "metadata", json!({"name": "second"}))
}

fn signal(name: &str, process: impl ToString) {
    assert!(
        Command::new("sh").args(["-c", &format!("kill -{name} {}", process.to_string())]).status().unwrap().success()
    );
}

#[tokio::test]
async fn files_that_are_added_rewritten_replaced_or_removed_apply_live() {
    let mut run = Run::start(&[plain_gateway(), backend("app").await]).await;
    let served = async |run: &mut Run| {
        run.wait_for("Serving").await;
        [run.get("a", "/").await.answer(), run.get("b", "/").await.answer()]
    };
    fs::create_dir(run.path("more")).unwrap();
    fs::write(run.path("more/site.yaml"), site("a")).unwrap();
    assert_eq!(served(&mut run).await, ["app", "404"]);
    fs::write(run.path("more/site.yaml"), site("b")).unwrap();
    assert_eq!(served(&mut run).await, ["404", "app"]);
    run.save("more/site.yaml", &site("a"));
    assert_eq!(served(&mut run).await, ["app", "404"]);
    fs::remove_dir_all(run.path("more")).unwrap();
    assert_eq!(served(&mut run).await, ["404", "404"]);
}

#[tokio::test]
async fn a_broken_edit_leaves_the_last_good_configuration_serving() {
    let mut run = Run::start(&[plain_gateway(), backend("app").await]).await;
    run.save("site.yaml", &site("a"));
    run.wait_for("Serving").await;
    let _busy = TcpListener::bind(run.port(HTTP + 1)).unwrap();

    for (text, cause) in [
        (site("b")[..60].to_owned(), "site.yaml:2: not valid YAML"),
        (site("b").replace("hostnames", "hostname"), "site.yaml:2: HTTPRoute b: spec.hostname: unknown field"),
        (site("b") + &documents(&[second_gateway(HTTP + 1)]), "the port is already in use"),
        (site("b") + &documents(&[second_gateway(HTTP)]), "Gateways default/edge and default/second both need"),
    ] {
        run.save("site.yaml", &text);
        assert_contains(&run.wait_for(NOT_APPLIED).await, cause);
        assert_eq!([run.get("a", "/").await.answer(), run.get("b", "/").await.answer()], ["app", "404"]);
    }

    run.save("site.yaml", &site("b"));
    run.wait_for("Serving").await;
    assert_eq!([run.get("a", "/").await.answer(), run.get("b", "/").await.answer()], ["404", "app"]);
}

#[tokio::test]
async fn gateways_come_and_go_and_problems_are_printed() {
    let mut run = Run::start(&[plain_gateway()]).await;
    let output = run.apply(&[plain_gateway(), second_gateway(HTTP + 1), route("a", &[], [rule("/", "missing")])]).await;
    assert_contains(&output, "BackendNotFound");
    let (first, second) = (run.port(HTTP), run.port(HTTP + 1));
    assert_contains(&output, &format!("Serving Gateway default/edge on {first}; Gateway default/second on {second}"));
    assert_eq!(run.get("a", "/").await.answer(), "500");
    assert_eq!(Connection::plain(second).await.send(request("a", "/")).await.answer(), "404");

    run.apply(&[second_gateway(HTTP)]).await;
    assert_eq!(run.get("a", "/").await.answer(), "404");
    eventually("the unused port is closed", async || TcpStream::connect(second).is_err()).await;
}

#[tokio::test]
async fn envoy_never_outlives_it() {
    for name in ["INT", "TERM", "HUP", "KILL"] {
        let mut run = Run::start(&[plain_gateway()]).await;
        signal(name, run.child.id());
        let status = run.exit().await;
        if matches!(name, "INT" | "TERM") {
            assert!(status.success() && TcpStream::connect(run.port(HTTP)).is_err(), "{name}: {status}");
            assert_eq!(fs::read_dir(run.path(".scratch")).unwrap().count(), 0);
        }
        eventually("Envoy is gone", async || TcpStream::connect(run.port(HTTP)).is_err()).await;
    }
}

#[tokio::test]
async fn it_fails_when_envoy_ends() {
    let mut run = Run::spawn(&[plain_gateway()], own_address(), &["--envoy", "/usr/bin/false"]);
    run.wait_for("the Envoy of Gateway default/edge ended (exit status: 1)").await;
    assert_eq!(run.exit().await.code(), Some(1));
}

#[tokio::test]
async fn what_keeps_it_from_starting_is_named() {
    let other = Run::start(&[plain_gateway()]).await;
    let misspelt = with(plain_gateway(), "spek", 1);
    for (object, address, arguments, cause, code) in [
        (plain_gateway(), other.address, &[][..], "the port is already in use", 1),
        (plain_gateway(), own_address(), &["--envoy", "no-such-envoy"], "cannot find Envoy as `no-such-envoy`", 1),
        (misspelt, own_address(), &[], "main.yaml:2: Gateway edge: spek: unknown field", 2),
    ] {
        let mut run = Run::spawn(&[object], address, arguments);
        run.wait_for(cause).await;
        assert_eq!(run.exit().await.code(), Some(code), "{cause}");
    }
    assert_eq!(other.get("a", "/").await.answer(), "404");
}

#[tokio::test]
async fn dns_answers_for_the_listeners_hostnames_and_follows_edits() {
    let listening = |hostname| [gateway([http_listener("http", Some(hostname))])];
    let address = own_address();
    let mut run = Run::spawn(&listening("*.apps.example.com"), address, &["--dns", &format!("{address}:28053")]);
    let resolve = |name: &str| {
        let arguments = ["+short", "-p", "28053", &format!("@{address}"), name];
        finish(Command::new(tool("dig")).args(arguments), "").stdout.trim().to_owned()
    };
    run.wait_for("Serving").await;
    assert_eq!(["a.apps.example.com", "www.example.org"].map(resolve), [address.to_string(), String::new()]);
    run.apply(&listening("www.example.org")).await;
    assert_eq!(["a.apps.example.com", "www.example.org"].map(resolve), [String::new(), address.to_string()]);
}
