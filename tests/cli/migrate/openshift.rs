use super::*;

pub const SITE: &str = r#"
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: edge
  annotations:
    haproxy.router.openshift.io/hsts_header: max-age=600
    haproxy.router.openshift.io/rewrite-target: /
    haproxy.router.openshift.io/timeout: 2m
    haproxy.router.openshift.io/balance: roundrobin
    router.openshift.io/cookie_name: visit
spec:
  host: edge.example.com
  path: /shop
  to: {kind: Service, name: app, weight: 0}
  alternateBackends: [{kind: Service, name: next, weight: 10}]
  httpHeaders: {actions: {request: [{name: X-Via, action: {type: Set, set: {value: router}}}]}}
  tls: {termination: edge, insecureEdgeTerminationPolicy: Redirect, certificate: CHAIN, key: KEY}
---
apiVersion: route.openshift.io/v1
kind: Route
metadata: {name: again}
spec:
  host: again.example.com
  to: {kind: Service, name: secured}
  port: {targetPort: 80}
  tls: {termination: reencrypt, certificate: CHAIN, key: KEY}
---
apiVersion: route.openshift.io/v1
kind: Route
metadata: {name: through}
spec: {host: through.example.com, to: {kind: Service, name: secured}, tls: {termination: passthrough}}
---
apiVersion: route.openshift.io/v1
kind: Route
metadata: {name: office, annotations: {haproxy.router.openshift.io/ip_allowlist: 10.0.0.0/8 192.0.2.1}}
spec: {to: {kind: Service, name: app}, wildcardPolicy: Subdomain}
status: {ingress: [{host: www.office.example.com, conditions: [{type: Admitted, status: "True"}]}]}
"#;

#[tokio::test]
async fn routes_answer_as_under_the_router() {
    let pki = Pki::new();
    let (chain, key) = pki.usual_leaf("site");
    pki.leaf("pod", P256, "/CN=pod", "subjectAltName=DNS:secured.default.svc");
    let secured = crate::policies::serve_tls(echo_app("secured"), pki.server_config("pod")).await;
    let data = json!({"service-ca.crt": pki.read("issuer.crt") + &pki.read("root.crt")});
    let authority = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "openshift-service-ca.crt"}, "data": data});
    let beside = [backend("app").await, backend("next").await, local_service("secured", secured), authority];
    let refused = "---\n{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: thief}, spec: {host: edge.example.com, to: {name: app}},
      status: {ingress: [{conditions: [{type: Admitted, status: 'False'}]}]}}";
    let source =
        SITE.replace("CHAIN", &json!(chain).to_string()).replace(": KEY", &format!(": {}", json!(key))) + refused;
    let migrated = migrate(&source, &beside);
    assert_eq!(migrated.code, 0, "{}", migrated.notes);
    assert_contains(&migrated.notes, "lost: Route default/thief: spec: no router has admitted it");
    let run = migrated.serve(&beside).await;

    let reply = secure(&run, "edge.example.com", "/shop/cart").await;
    assert_eq!([reply.answer(), reply.header("strict-transport-security")], ["next", "max-age=600"]);
    assert_eq!(reply.seen["headers"]["x-via"], "router");
    assert_contains(&reply.seen.to_string(), "\"/cart\"");
    assert_contains(&reply.header("set-cookie"), "visit=");
    assert_eq!(served_chain(run.port(HTTPS), "edge.example.com").await[0], pki.der("site"));
    assert_eq!(
        [run.get("edge.example.com", "/shop").await.status, secure(&run, "edge.example.com", "/").await.status],
        [302, 404]
    );

    assert_eq!(secure(&run, "again.example.com", "/").await.answer(), "secured");
    assert_eq!(run.get("again.example.com", "/").await.status, 404);
    assert_eq!(served_chain(run.port(HTTPS), "through.example.com").await[0], pki.der("pod"));
    assert_eq!(run.get("any.office.example.com", "/").await.status, 403);
}
