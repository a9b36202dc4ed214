//! The extension server: the example, the other hooks, and failures.

#[path = "../../examples/extension-server/greeting.rs"]
mod greeting;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::middleware::{Next, from_fn};
use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::core::v3::address::Address;
use envoy_types::pb::envoy::config::core::v3::socket_address::PortSpecifier;
use envoy_types::pb::envoy::config::core::v3::{HeaderValue, HeaderValueOption};
use envoy_types::pb::google::protobuf::UInt32Value;
pub use greeting::unary;
use portico_xds::extension::protocol::*;

use crate::support::*;

fn settings(port: u16, more: Value) -> String {
    let kinds = [json!({"group": "example.com", "version": "v1", "kind": "Greeting", "plural": "greetings"})];
    let mut server = json!({"url": format!("http://127.0.0.1:{port}"), "hooks": ["Route"], "kinds": kinds});
    server["timeoutMilliseconds"] = json!(30_000);
    server.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({"server": server}).to_string()
}

async fn start(objects: &[Value], settings: &str) -> Run {
    let mut run = Run::spawn(objects, own_address(), &["--extensions", settings]);
    run.wait_for("Serving").await;
    run
}

/// The command must not block the runtime that the server is on.
async fn offline(command: &str, objects: &[Value], settings: &str) -> Outcome {
    let (mut program, input) = (portico(), documents(objects));
    program.args([command, "-f", "-", "--extensions", settings]);
    tokio::task::spawn_blocking(move || finish(&mut program, input)).await.unwrap()
}

fn greeting(name: &str, text: impl Into<Value>) -> Value {
    with(object("Greeting", name, json!({"text": text.into()})), "apiVersion", "example.com/v1")
}

fn greeted(name: &str) -> Value {
    let reference = json!({"group": "example.com", "kind": "Greeting", "name": name});
    with(rule(&format!("/{name}"), "app"), "filters", [filter("ExtensionRef", reference)])
}

#[tokio::test]
async fn the_example_greets_as_its_manual_says() {
    let example = include_str!("../../examples/extension-server/routes.yaml").replace("8080", &HTTP.to_string());
    let objects: Vec<Value> = example.split("---\n").map(|text| serde_saphyr::from_str(text).unwrap()).collect();
    let run = start(&objects, &settings(serve(greeting::service()).await, json!({}))).await;

    let reply = run.get("a.test", "/").await;
    assert_eq!((reply.status, reply.header("x-greeting").as_str()), (302, "Hello, 100% of the world"));
}

#[tokio::test]
async fn a_filter_follows_its_object_and_fails_only_its_own_rule() {
    let rules = [greeted("good"), greeted("bad"), greeted("missing"), rule("/", "app")];
    let base = list([plain_gateway(), backend("app").await, route("app", &["a.test", "*.wild.test"], rules)]);
    let objects = |text: &str| [base.clone(), greeting("good", text), greeting("bad", 7)];
    let settings = settings(serve(greeting::service()).await, json!({}));
    let mut run = start(&objects("hello"), &settings).await;

    for host in ["a.test", "x.wild.test"] {
        assert_eq!(run.get(host, "/good").await.header("x-greeting"), "hello");
        for (path, answer) in [("/good", "app"), ("/bad", "500"), ("/missing", "500"), ("/", "app")] {
            assert_eq!(run.get(host, path).await.answer(), answer, "{host}{path}");
        }
    }
    run.apply(&objects("welcome")).await;
    assert_eq!(run.get("a.test", "/good").await.header("x-greeting"), "welcome");
    assert_contains(
        &offline("check", &objects("hi"), &settings).await.stdout,
        "Greeting.example.com missing does not exist",
    );
    assert_contains(&check(&objects("hi")).route("app", "ResolvedRefs"), "False/InvalidKind");
}

#[tokio::test]
async fn the_other_hooks_change_their_resources_and_see_only_what_an_edit_touches() {
    let asked = Log::default();
    let log = asked.clone();
    let after_host = move |request: VirtualHostRequest| {
        let mut host = request.virtual_host.unwrap();
        log.push(json!(host.name));
        let header = HeaderValue { key: "x-gateway".into(), value: request.gateway, ..Default::default() };
        host.response_headers_to_add.push(HeaderValueOption { header: Some(header), ..Default::default() });
        VirtualHostResponse { virtual_host: Some(host) }
    };
    let after_listener = |mut request: ListenerRequest| {
        request.listener.as_mut().unwrap().per_connection_buffer_limit_bytes = Some(UInt32Value { value: 54_321 });
        ListenerResponse { listener: request.listener }
    };
    let after_translation = |request: TranslationRequest| {
        let name = format!("saw-{}-and-{}", request.clusters.len(), request.listeners.len());
        TranslationResponse { clusters: vec![Cluster { name, ..Default::default() }], listeners: Vec::new() }
    };
    let server = axum::Router::new()
        .route(AFTER_VIRTUAL_HOST, unary(after_host))
        .route(AFTER_LISTENER, unary(after_listener))
        .route(AFTER_TRANSLATION, unary(after_translation));
    let hooks = json!({"hooks": ["VirtualHost", "Listener", "Translation"], "kinds": []});
    let settings = settings(serve(server).await, hooks);
    let base = list([plain_gateway(), backend("app").await, route("a", &["a.test"], [rule("/", "app")])]);
    let objects = |prefix: &str| [base.clone(), route("b", &["b.test"], [rule(prefix, "app")])];
    let mut run = start(&objects("/old"), &settings).await;

    assert_eq!(run.get("a.test", "/").await.header("x-gateway"), "default/edge");
    let before = asked.all().len();
    run.apply(&objects("/new")).await;
    assert_eq!(asked.all()[before..], [json!("b.test")]);
    assert_eq!(run.get("b.test", "/new").await.header("x-gateway"), "default/edge");
    let translated = offline("translate", &objects("/"), &settings).await.stdout;
    assert_contains(&translated, "\"per_connection_buffer_limit_bytes\": 54321");
    assert_contains(&translated, "saw-1-and-1");
}

fn with_switch(server: axum::Router) -> (axum::Router, Arc<AtomicBool>) {
    let is_down = Arc::new(AtomicBool::new(false));
    let switch = is_down.clone();
    let server = server.layer(from_fn(move |request: axum::extract::Request, next: Next| {
        let is_down = switch.load(Ordering::SeqCst);
        async move { if is_down { Err(http::StatusCode::SERVICE_UNAVAILABLE) } else { Ok(next.run(request).await) } }
    }));
    (server, is_down)
}

/// Edits while the server is down, and gives the answers for the old rule, a new plain one and a new greeted one.
async fn answers_in_an_outage(mode: &str) -> Vec<String> {
    let (server, is_down) = with_switch(greeting::service());
    let base = list([plain_gateway(), greeting("hi", "hello"), route("old", &["old.test"], [greeted("hi")])]);
    let settings = settings(serve(server).await, json!({"failureMode": mode}));
    let mut run = start(&[base.clone(), backend("app").await], &settings).await;

    is_down.store(true, Ordering::SeqCst);
    let moved = local_service("app", echo_server("moved").await);
    let output = run.apply(&[base, moved, route("new", &["new.test"], [greeted("hi"), rule("/", "app")])]).await;
    assert_contains(&output, "Programmed=False (ExtensionFailed): the extension server failed: AfterRoute");
    let mut answers = Vec::new();
    for (host, path) in [("old.test", "/hi"), ("new.test", "/"), ("new.test", "/hi")] {
        answers.push(run.get(host, path).await.answer());
    }

    is_down.store(false, Ordering::SeqCst);
    eventually("it is asked again", async || run.get("new.test", "/hi").await.header("x-greeting") == "hello").await;
    answers
}

#[tokio::test]
async fn failing_closed_holds_back_all_changes_but_those_of_endpoints() {
    assert_eq!(answers_in_an_outage("Closed").await, ["moved", "404", "404"]);
}

#[tokio::test]
async fn failing_open_serves_changes_but_never_skips_a_filter() {
    assert_eq!(answers_in_an_outage("Open").await, ["moved", "moved", "500"]);
}

#[tokio::test]
async fn a_silent_server_times_out() {
    let silent = axum::Router::new().fallback(std::future::pending::<()>);
    let settings = settings(serve(silent).await, json!({"timeoutMilliseconds": 200}));
    let objects = [plain_gateway(), backend("app").await, route("app", &[], [rule("/", "app")])];

    let outcome = offline("check", &objects, &settings).await;

    assert_eq!(outcome.code, 1);
    assert_contains(&outcome.stdout, "AfterRoute had no answer within 200 ms");
}

#[tokio::test]
async fn a_listener_that_the_server_replaced_serves_and_does_not_undo_an_edit_made_while_it_is_down() {
    const MOVED: u16 = HTTP + 7;
    let move_port = |mut request: TranslationRequest| {
        for listener in &mut request.listeners {
            let Some(Address::SocketAddress(socket)) = &mut listener.address.as_mut().unwrap().address else {
                panic!()
            };
            socket.port_specifier = Some(PortSpecifier::PortValue(MOVED.into()));
        }
        TranslationResponse { clusters: Vec::new(), listeners: request.listeners }
    };
    let (server, is_down) = with_switch(axum::Router::new().route(AFTER_TRANSLATION, unary(move_port)));
    let settings = settings(serve(server).await, json!({"hooks": ["Translation"], "kinds": [], "failureMode": "Open"}));
    let site = list([backend("app").await, route("app", &[], [rule("/", "app")])]);
    let mut run = start(&[plain_gateway(), site.clone()], &settings).await;
    assert_eq!(Connection::plain(run.port(MOVED)).await.send(request("a.test", "/")).await.answer(), "app");
    assert!(tokio::net::TcpStream::connect(run.port(HTTP)).await.is_err());

    is_down.store(true, Ordering::SeqCst);
    run.apply(&[gateway([with(http_listener("http", None), "port", HTTP + 1)]), site]).await;
    assert_eq!(Connection::plain(run.port(HTTP + 1)).await.send(request("a.test", "/")).await.answer(), "app");
    eventually("the old one closes", async || tokio::net::TcpStream::connect(run.port(MOVED)).await.is_err()).await;
}

#[tokio::test]
async fn an_https_server_is_called_only_if_its_authority_is_trusted() {
    let (pki, other) = (Pki::new(), Pki::new());
    pki.leaf("server", P256, "/CN=localhost", "subjectAltName=IP:127.0.0.1");
    let mut config = pki.server_config("server");
    config.alpn_protocols = vec![b"h2".to_vec()];
    let url = format!("https://127.0.0.1:{}", crate::policies::serve_tls(greeting::service(), config).await);
    let trusting = |pki: &Pki| settings(0, json!({"url": url, "caBundle": pki.read("root.crt")}));
    let objects = [plain_gateway(), backend("app").await, greeting("hi", "hello"), route("app", &[], [greeted("hi")])];

    assert_eq!(start(&objects, &trusting(&pki)).await.get("a.test", "/hi").await.header("x-greeting"), "hello");
    assert_contains(&offline("check", &objects, &trusting(&other)).await.stdout, "certificate");
}
