use super::*;

pub const SITE: &str = r#"
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    nginx.ingress.kubernetes.io/enable-cors: "true"
    nginx.ingress.kubernetes.io/cors-allow-origin: https://app.example.com
    nginx.ingress.kubernetes.io/affinity: cookie
    nginx.ingress.kubernetes.io/session-cookie-max-age: "172800"
    nginx.ingress.kubernetes.io/proxy-body-size: 8m
    nginx.ingress.kubernetes.io/proxy-read-timeout: "90"
    nginx.ingress.kubernetes.io/upstream-hash-by: $http_x_user
    nginx.ingress.kubernetes.io/app-root: /home
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
spec:
  ingressClassName: nginx
  tls: [{hosts: [shop.example.com], secretName: site}]
  rules:
    - host: shop.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: app, port: {number: 80}}}}
          - {path: /only, pathType: Exact, backend: {service: {name: next, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: trial
  annotations:
    nginx.ingress.kubernetes.io/canary: "true"
    nginx.ingress.kubernetes.io/canary-by-header: X-Canary
    nginx.ingress.kubernetes.io/canary-by-cookie: canary
    nginx.ingress.kubernetes.io/canary-weight: "100"
spec:
  ingressClassName: nginx
  rules: [{host: api.example.com, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: next, port: {number: 80}}}}]}}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: api, annotations: {kubernetes.io/ingress.class: nginx}}
spec:
  rules: [{host: api.example.com, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: app, port: {number: 80}}}}]}}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: versioned
  annotations:
    nginx.ingress.kubernetes.io/rewrite-target: /$2
    nginx.ingress.kubernetes.io/upstream-vhost: inner.example.com
    nginx.ingress.kubernetes.io/limit-rpm: "2"
spec:
  ingressClassName: nginx
  rules: [{host: api.example.com, http: {paths: [{path: "/v1(/|$)(.*)", backend: {service: {name: app, port: {number: 80}}}}]}}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: admin, annotations: {nginx.ingress.kubernetes.io/whitelist-source-range: "10.0.0.0/8, 192.0.2.1"}}
spec:
  ingressClassName: nginx
  rules: [{host: shop.example.com, http: {paths: [{path: /admin, backend: {service: {name: app, port: {number: 80}}}}]}}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: old, annotations: {nginx.ingress.kubernetes.io/permanent-redirect: "https://shop.example.com$request_uri"}}
spec:
  ingressClassName: nginx
  defaultBackend: {service: {name: app, port: {number: 80}}}
  rules: [{host: old.example.com}]
"#;

#[tokio::test]
async fn ingresses_answer_as_under_nginx() {
    let (chain, key) = Pki::new().usual_leaf("site");
    let beside = [backend("app").await, backend("next").await, tls_secret("site", chain, key)];
    let migrated = migrate(SITE, &beside);
    assert_eq!(migrated.code, 0, "{}", migrated.notes);
    assert_contains(
        &migrated.notes,
        "lost: Ingress default/shop: metadata.annotations[nginx.ingress.kubernetes.io/proxy-buffering]",
    );
    let run = migrated.serve(&beside).await;

    let moved = |reply: Reply| format!("{} {}", reply.status, reply.header("location"));
    assert_eq!(moved(run.get("shop.example.com", "/a?b").await), "308 https://shop.example.com/a?b");
    assert_eq!(moved(run.get("old.example.com", "/a?b").await), "301 https://shop.example.com/a?b");
    assert!(moved(secure(&run, "shop.example.com", "/").await).ends_with("/home"));
    for (path, expected) in
        [("/home", "app"), ("/only", "next"), ("/only/x", "app"), ("/admin/x", "403"), ("/admin.php", "403")]
    {
        assert_eq!(secure(&run, "shop.example.com", path).await.answer(), expected, "{path}");
    }
    assert_contains(&secure(&run, "shop.example.com", "/home").await.header("set-cookie"), "INGRESSCOOKIE=");

    for (header, expected) in
        [(("x-other", "1"), "next"), (("x-canary", "never"), "app"), (("cookie", "a=b; canary=never"), "app")]
    {
        assert_eq!(
            run.send(request("api.example.com", "/").header(header.0, header.1)).await.answer(),
            expected,
            "{header:?}"
        );
    }
    let rewritten = run.get("api.example.com", "/V1/users?id=7").await;
    assert_contains(&rewritten.seen.to_string(), "\"/users?id=7\"");
    assert_eq!(rewritten.seen["headers"]["host"], "inner.example.com");
    assert_eq!(
        [run.get("api.example.com", "/v1").await.status, run.get("api.example.com", "/v1").await.status],
        [200, 429]
    );
}

fn ingress(namespace: &str, name: &str, annotations: Value) -> Value {
    let path =
        json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "app", "port": {"number": 80}}}});
    let spec = json!({"rules": [{"host": format!("{name}.example.com"), "http": {"paths": [path]}}]});
    let metadata = json!({"name": name, "namespace": namespace, "annotations": annotations});
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": spec})
}

#[tokio::test]
async fn a_lost_restriction_fails_the_command_and_leaves_its_routes_closed() {
    let restrictions = [
        ("nginx.ingress.kubernetes.io/auth-url", "https://id.example.com/check"),
        ("nginx.ingress.kubernetes.io/auth-tls-secret", "default/ca"),
        ("nginx.ingress.kubernetes.io/server-snippet", "deny all;"),
        ("nginx.ingress.kubernetes.io/allowlist-source-range", "10.0.0.0/33"),
        ("traefik.ingress.kubernetes.io/router.middlewares", "default-login@kubernetescrd"),
    ];
    let guarded = restrictions
        .iter()
        .enumerate()
        .map(|(index, (key, value))| ingress("default", &format!("h{index}"), json!({*key: value})));
    let migrated = migrate("", &guarded.chain([ingress("default", "open", json!({}))]).collect::<Vec<_>>());
    assert_eq!(migrated.code, 1);
    let run = migrated.serve(&[backend("app").await]).await;

    for (index, (key, _)) in restrictions.iter().enumerate() {
        assert_contains(
            &migrated.notes,
            &format!("LOST RESTRICTION: Ingress default/h{index}: metadata.annotations[{key}]"),
        );
        assert_eq!(run.get(&format!("h{index}.example.com"), "/").await.status, 403, "{key}");
    }
    assert_eq!(run.get("open.example.com", "/").await.answer(), "app");
}

#[tokio::test]
async fn many_hostnames_of_several_namespaces_share_a_gateway_through_listener_sets() {
    let mut ingresses: Vec<_> = (0..70).map(|index| ingress("default", &format!("h{index:02}"), json!({}))).collect();
    ingresses.push(ingress("team", "team", json!({})));
    ingresses[70]["spec"]["tls"] = json!([{"secretName": "site"}]);
    let (chain, key) = Pki::new().usual_leaf("site");
    let (mut secret, mut service) = (tls_secret("site", chain, key), backend("app").await);
    let team = service["items"].as_array_mut().unwrap().iter_mut().chain([&mut secret]);
    team.for_each(|object| object["metadata"]["namespace"] = "team".into());
    let run = migrate("", &ingresses).serve(&[backend("app").await, service, secret]).await;

    assert_eq!(
        [run.get("h00.example.com", "/").await.answer(), run.get("h69.example.com", "/").await.answer()],
        ["app"; 2]
    );
    assert_eq!(secure(&run, "team.example.com", "/").await.answer(), "app");
}

#[tokio::test]
async fn no_neighbour_opens_what_one_ingress_guards() {
    let on = |host: &str, name: &str, path: &str, annotation: Option<(&str, &str)>| {
        let annotations =
            annotation.map_or(json!({}), |(key, value)| json!({format!("nginx.ingress.kubernetes.io/{key}"): value}));
        let mut object = ingress("default", &format!("{host}-{name}"), annotations);
        let rule = &mut object["spec"]["rules"][0];
        rule["host"] = host.into();
        (rule["http"]["paths"][0]["path"], rule["http"]["paths"][0]["pathType"]) =
            (path.into(), "ImplementationSpecific".into());
        object
    };
    let office = Some(("allowlist-source-range", "10.0.0.0/8"));
    let (mut with_default, mut with_class, mut internal) =
        (on("b", "assets", "/static/", None), on("c", "all", "/", None), on("f", "all", "/", None));
    with_default["spec"]["defaultBackend"] = json!({"service": {"name": "app", "port": {"number": 80}}});
    with_class["spec"]["ingressClassName"] = "nginx".into();
    internal["metadata"]["annotations"]["alb.ingress.kubernetes.io/scheme"] = "internal".into();
    let sources = [
        [on("a", "admin", "/api/admin(/|$)(.*)", office), on("a", "api", "/api(.*)", Some(("use-regex", "true")))],
        [on("b", "site", "/", office), with_default],
        [on("c", "admin", "/admin", office), with_class],
        [on("d", "tls", "/x/", Some(("auth-tls-secret", "default/ca"))), on("d", "all", "/", None)],
        [on("e", "admin", "/admin", Some(("auth-url", "https://id.test"))), on("e", "all", "/", None)],
    ];
    let run = migrate("", &[sources.concat(), vec![internal]].concat()).serve(&[backend("app").await]).await;

    for (host, path) in
        [("a", "/api/admin/x"), ("b", "/secret"), ("c", "/admin"), ("d", "/"), ("e", "/admin.php"), ("f", "/")]
    {
        assert_eq!(run.get(host, path).await.status, 403, "{host}{path}");
    }
    for (host, path) in [("b", "/static/x"), ("c", "/"), ("e", "/")] {
        assert_eq!(run.get(host, path).await.answer(), "app", "{host}{path}");
    }
}
