//! Matches whose requests can be written in more than one way.

use crate::support::*;

#[tokio::test]
async fn a_match_holds_however_the_client_encodes_its_request() {
    let query = |value| matching(json!({"queryParams": [{"name": "v", "value": value}]}), "narrow");
    let rewrite = json!({"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/new"}});
    let rules = [
        rule("/%7Euser", "narrow"),
        with(rule("/caf%C3%A9", "narrow"), "filters", [filter("URLRewrite", rewrite)]),
        matching(json!({"path": {"type": "Exact", "value": "/a%3ab"}}), "narrow"),
        query("a/b c"),
        query("é.x"),
        rule("/", "broad"),
    ];
    let run =
        Run::start(&[plain_gateway(), backend("narrow").await, backend("broad").await, route("a", &[], rules)]).await;
    for (path, expected) in [
        ("/~user", "narrow"),
        ("/%7euser/x", "narrow"),
        ("/caf%c3%a9", "narrow"),
        ("/caf%C3%A9/x?y", "narrow"),
        ("/caf%C3%A9s", "broad"),
        ("/a%3Ab", "narrow"),
        ("/A%3Ab", "broad"),
        ("/?v=a%2fb%20c", "narrow"),
        ("/?v=a/b+c", "narrow"),
        ("/?v=a/bc", "broad"),
        ("/?v=%C3%A9.x", "narrow"),
        ("/?v=%C3%A9-x", "broad"),
    ] {
        assert_eq!(run.get("example.com", path).await.answer(), expected, "{path}");
    }
    assert_eq!(run.get("example.com", "/caf%c3%a9/x").await.seen["target"], "/new/x");
}

#[tokio::test]
async fn a_grpc_route_without_a_method_takes_only_grpc() {
    let rules = json!([{"backendRefs": [{"name": "missing", "port": 80}]}]);
    let grpc = object("GRPCRoute", "a-older", json!({"parentRefs": [{"name": GATEWAY}], "rules": rules}));
    let run = Run::start(&[plain_gateway(), backend("web").await, grpc, route("b", &[], [rule("/", "web")])]).await;

    assert_eq!(run.get("example.com", "/").await.answer(), "web");
    let call = request("example.com", "/a.B/C").method("POST").header("content-type", "application/grpc+proto");
    assert_eq!(run.send(call).await.header("grpc-status"), "14");
}
