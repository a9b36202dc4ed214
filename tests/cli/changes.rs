//! Changes reach a proxy under load without an error or a drained connection.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

/// Requests `www.example.com` without pause while `edits` runs, and gives the distinct answers.
async fn answers_during(run: &mut Run, edits: impl AsyncFnOnce(&mut Run)) -> Vec<String> {
    let is_done = Arc::new(AtomicBool::new(false));
    let (stop, mut connection) = (is_done.clone(), Connection::plain(run.port(HTTP)).await);
    let load = tokio::spawn(async move {
        let mut answers = BTreeSet::new();
        while !stop.load(Ordering::Relaxed) {
            answers.insert(connection.send(request("www.example.com", "/")).await.answer());
        }
        answers
    });
    edits(run).await;
    is_done.store(true, Ordering::Relaxed);
    load.await.unwrap().into_iter().collect()
}

#[tokio::test]
async fn switching_a_backend_loses_no_request() {
    let backends = list([backend("blue").await, backend("green").await]);
    let objects = |name| [plain_gateway(), backends.clone(), route("www", &["www.example.com"], [rule("/", name)])];
    let mut run = Run::start(&objects("blue")).await;
    let flips = async |run: &mut Run| {
        for name in ["green", "blue"].repeat(25) {
            run.apply(&objects(name)).await;
            eventually("the new backend answers", async || run.get("www.example.com", "/").await.answer() == name)
                .await;
        }
    };
    assert_eq!(answers_during(&mut run, flips).await, ["blue", "green"]);
}

#[tokio::test]
async fn moving_a_hostname_between_routes_and_listeners_loses_no_request() {
    let (blue, green) = (backend("blue").await, backend("green").await);
    let any = || http_listener("any", None);
    let states = [
        [gateway([any()]), blue.clone(), route("a", &["*.example.com"], [rule("/", "blue")])],
        [gateway([any()]), green.clone(), route("b", &["www.example.com"], [rule("/", "green")])],
        [gateway([any()]), blue, route("c", &[], [rule("/", "blue")])],
        [gateway([any(), http_listener("www", Some("www.example.com"))]), green, route("c", &[], [rule("/", "green")])],
    ];
    let mut run = Run::start(&states[3]).await;
    let moves = async |run: &mut Run| {
        for state in states.iter().cycle().take(20) {
            run.apply(state).await;
        }
    };
    assert_eq!(answers_during(&mut run, moves).await, ["blue", "green"]);
}

/// `portico run` has Envoy close a draining connection at its next response, which shows a drain at once.
#[tokio::test]
async fn unrelated_changes_drain_no_connection() {
    let pki = Pki::new();
    let ((old, old_key), (new, new_key)) = (pki.usual_leaf("old"), pki.usual_leaf("new"));
    let listeners = vec![http_listener("http", None), https_listener("chat", "chat.example.com", "tls")];
    let chat = route("chat", &["chat.example.com"], [rule("/", "app")]);
    let mut objects = vec![gateway(listeners.clone()), tls_secret("tls", old, old_key), backend("app").await, chat];
    let mut run = Run::start(&objects).await;
    let (plain, tls) = (run.port(HTTP), run.port(HTTPS));
    let secure = async || Connection::over(handshake(tls, "chat.example.com", "http/1.1").await.unwrap()).await;
    let mut idle = [Connection::plain(plain).await, secure().await];
    let mut sockets = [
        Connection::plain(plain).await.websocket("chat.example.com").await,
        secure().await.websocket("chat.example.com").await,
    ];

    let shop = |rule| route("shop", &["shop.example.com"], [rule]);
    let cors = filter("CORS", json!({"allowOrigins": ["https://example.com"]}));
    let edits = [
        ("a sticky route", 4, shop(with(rule("/", "app"), "sessionPersistence", json!({"sessionName": "s"})))),
        ("a route with CORS", 4, shop(with(rule("/", "app"), "filters", [cors]))),
        ("a wildcard route", 4, route("shop", &["*.example.com"], [rule("/", "app")])),
        (
            "a listener on the same port",
            0,
            gateway([listeners, vec![https_listener("shop", "shop.example.com", "tls")]].concat()),
        ),
        ("a new certificate", 1, tls_secret("tls", new, new_key)),
    ];
    objects.push(Value::Null);
    for (edit, index, object) in edits {
        objects[index] = object;
        run.apply(&objects).await;
        for connection in &mut idle {
            let reply = connection.send(request("chat.example.com", "/")).await;
            assert_eq!((reply.answer(), reply.header("connection")), ("app".into(), String::new()), "{edit}");
        }
        for socket in &mut sockets {
            assert!(socket.is_open().await, "{edit}");
        }
    }
    assert_eq!(served_chain(tls, "chat.example.com").await, [pki.der("new")]);

    objects[0] = plain_gateway();
    run.apply(&objects).await;
    let is_draining = async || idle[1].send(request("chat.example.com", "/")).await.header("connection") == "close";
    eventually("the removed listener drains, which shows that a drain would have been seen", is_draining).await;
}
