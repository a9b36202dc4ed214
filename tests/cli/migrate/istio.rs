use super::*;

pub const SITE: &str = r#"
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: front}
spec:
  selector: {istio: ingressgateway}
  servers:
    - {port: {number: 80, name: http, protocol: HTTP}, hosts: [shop.example.com], tls: {httpsRedirect: true}}
    - {port: {number: 443, name: https, protocol: HTTPS}, hosts: [./shop.example.com], tls: {mode: SIMPLE, credentialName: site}}
---
apiVersion: networking.istio.io/v1beta1
kind: VirtualService
metadata: {name: shop}
spec:
  hosts: [shop.example.com]
  gateways: [front]
  http:
    - match: [{uri: {prefix: /internal}}]
      directResponse: {status: 403, body: {string: "no"}}
    - match: [{uri: {exact: /old}}]
      redirect: {uri: /new, redirectCode: 302}
    - match: [{uri: {prefix: /api/}, method: {exact: GET}, queryParams: {v: {prefix: "2"}}}, {uri: {prefix: /v2/}}]
      rewrite: {uri: /}
      route: [{destination: {host: next.default.svc.cluster.local}}]
      timeout: 2.5s
      retries: {attempts: 3, perTryTimeout: 1s, retryOn: "gateway-error,connect-failure"}
    - match: [{uri: {prefix: /beta/}, withoutHeaders: {x-old: {exact: "1"}}}]
      route: [{destination: {host: next}}]
    - headers: {response: {set: {x-served-by: portico}}}
      corsPolicy: {allowOrigins: [{exact: "https://app.example.com"}], allowMethods: [GET], maxAge: 1h}
      mirror: {host: next}
      mirrorPercentage: {value: 0.5}
      fault: {delay: {fixedDelay: 1ms, percentage: {value: 10}}}
      route: [{destination: {host: app, port: {number: 80}}, weight: 100}, {destination: {host: next, subset: v2}, weight: 0}]
"#;

async fn beside() -> [Value; 3] {
    let (chain, key) = Pki::new().usual_leaf("site");
    [backend("app").await, backend("next").await, tls_secret("site", chain, key)]
}

#[tokio::test]
async fn virtual_services_answer_as_under_istio() {
    let beside = beside().await;
    let migrated = migrate(SITE, &beside);
    assert_eq!(migrated.code, 0, "{}", migrated.notes);
    assert_contains(&migrated.notes, "lost: VirtualService default/shop: spec.http[3].match[0].withoutHeaders");
    assert_contains(&migrated.notes, "spec.http[4].route[1].destination.subset");
    let run = migrated.serve(&beside).await;

    assert_eq!(run.get("shop.example.com", "/").await.status, 301);
    for (path, expected) in
        [("/internals", "403"), ("/old", "302"), ("/api/x?v=21", "next"), ("/api/x", "app"), ("/beta/", "app")]
    {
        assert_eq!(secure(&run, "shop.example.com", path).await.answer(), expected, "{path}");
    }
    assert_contains(&secure(&run, "shop.example.com", "/v2/users").await.seen.to_string(), "\"/users\"");
    assert_eq!(secure(&run, "shop.example.com", "/").await.header("x-served-by"), "portico");
}

#[tokio::test]
async fn an_authorization_policy_on_the_gateway_closes_it() {
    let policy = "---\n{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: office, namespace: istio-ingress},
      spec: {selector: {matchLabels: {app: istio-ingress}}, action: ALLOW}}";
    let beside = beside().await;
    let migrated = migrate(&format!("{SITE}{policy}"), &beside);

    assert_eq!(migrated.code, 1);
    assert_contains(
        &migrated.notes,
        "LOST RESTRICTION: Gateway default/front: spec.selector: AuthorizationPolicy istio-ingress/office",
    );
    assert_eq!(secure(&migrated.serve(&beside).await, "shop.example.com", "/").await.status, 403);
}

#[tokio::test]
async fn a_younger_virtual_service_does_not_get_past_an_older_ones_refusal() {
    let younger = "---\n{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: tools}, spec: {hosts: [shop.example.com],
      gateways: [front.default.svc.cluster.local], http: [{match: [{uri: {exact: /internal/x}}], route: [{destination: {host: app}}]}]}}";
    let beside = beside().await;
    let migrated = migrate(&format!("{SITE}{younger}"), &beside);

    assert_contains(&migrated.notes, "LOST RESTRICTION: VirtualService default/tools: spec.http[0]");
    assert_eq!(secure(&migrated.serve(&beside).await, "shop.example.com", "/internal/x").await.status, 403);
}
