//! Address lists, passwords, API keys and external authorization.

use axum::response::IntoResponse;
use envoy_types::ext_authz::v3::pb::AuthorizationServer;

use super::*;
use crate::external_auth::{GrpcVerdict, TOKEN, http_verdict};

#[tokio::test]
async fn addresses_are_allowed_and_denied() {
    let policies = [
        ("allow", json!({"ipFilter": {"allow": ["127.0.0.8/29", "::1"], "deny": ["127.0.0.9"]}})),
        ("deny", json!({"ipFilter": {"deny": ["127.0.0.9/32"]}})),
    ];
    let run = Run::start(&[site("SecurityPolicy", &policies), backend("app").await]).await;

    for host in HOSTS {
        for (path, expected) in [("/allow", ["app", "403", "403"]), ("/deny", ["app", "403", "app"]), ("/", ["app"; 3])]
        {
            for (client, expected) in [8, 9, 20].into_iter().zip(expected) {
                let forged = request(host, path).header("x-forwarded-for", "127.0.0.8");
                assert_eq!(send_from(client, &run, forged).await.answer(), expected, "{host}{path} from {client}");
            }
        }
    }
}

#[tokio::test]
async fn a_gateways_address_list_guards_tcp_and_a_broken_policy_closes_it() {
    let listeners = [json!({"name": "tcp", "port": HTTP, "protocol": "TCP"})];
    let rules = json!([{"backendRefs": [{"name": "app", "port": 80}]}]);
    let route = object("TCPRoute", "stream", json!({"parentRefs": [{"name": GATEWAY}], "rules": rules}));
    let base = list([gateway(listeners), route, backend("app").await, users()]);
    let office =
        on_gateway("SecurityPolicy", "office", with(basic_auth(), "ipFilter", json!({"allow": ["127.0.0.8"]})));
    let mut run = Run::start(&[base.clone(), office]).await;
    let is_served = async |run: &Run, client| {
        exchange(connect_from(client, run.port(HTTP)).await, "GET / HTTP/1.0\r\n\r\n").await.contains("200 OK")
    };
    assert_eq!([is_served(&run, 8).await, is_served(&run, 9).await], [true, false]);

    let password = policy("SecurityPolicy", "password", [target("TCPRoute", "stream", None)], basic_auth());
    assert_contains(&run.apply(&[base, password]).await, "(NotApplicable): spec.basicAuth: only for HTTP");
    eventually("the route is closed", async || !is_served(&run, 8).await).await;
}

#[tokio::test]
async fn basic_auth_needs_the_right_password() {
    let run = Run::start(&[site("SecurityPolicy", &[("private", basic_auth())]), users(), backend("app").await]).await;

    for host in HOSTS {
        let send = async |password| {
            run.send(request(host, "/private").header("authorization", password).header("x-user", "eve")).await
        };
        let anonymous = run.get(host, "/private").await;
        assert_eq!(anonymous.status, 401, "{host}");
        assert_contains(&anonymous.header("www-authenticate"), "Basic");
        assert_eq!(send("Basic YWxpY2U6d3Jvbmc=").await.answer(), "401", "{host}");
        assert_eq!(send(ALICE.1).await.seen["headers"]["x-user"], "alice", "{host}");
        assert_eq!(run.get(host, "/").await.answer(), "app", "{host}");
    }
}

#[tokio::test]
async fn an_api_key_names_its_client_and_is_kept_from_the_backend() {
    let keys = json!({"secretRefs": [{"name": "keys"}], "clientHeader": "X-Client"});
    let from = json!([{"type": "Query", "name": "key"}, {"type": "Cookie", "name": "key"}]);
    let policies = [("header", json!({"apiKey": keys})), ("other", json!({"apiKey": with(keys, "from", from)}))];
    let keys = secret("keys", json!({"shop": "k-1\n", "bank": "k-2"}));
    let run = Run::start(&[site("SecurityPolicy", &policies), keys, backend("app").await]).await;

    for host in HOSTS {
        let send =
            async |path, name, value| run.send(request(host, path).header(name, value).header("x-client", "eve")).await;
        let seen = send("/header", "x-api-key", "k-1").await.seen;
        assert_eq!(
            [&seen["headers"]["x-client"], &seen["headers"]["x-api-key"]],
            [&json!("shop"), &Value::Null],
            "{host}"
        );
        assert_eq!(send("/other", "cookie", "key=k-2").await.seen["headers"]["x-client"], "bank", "{host}");
        assert_eq!(run.get(host, "/other?key=k-2").await.seen["target"], "/other", "{host}");
        assert_eq!(send("/header", "x-api-key", "k-3").await.answer(), "401", "{host}");
        assert_eq!(send("/other", "x-api-key", "k-1").await.answer(), "401", "{host}");
    }
}

#[tokio::test]
async fn external_authorization_decides_over_http_and_grpc() {
    let grpc = tonic::service::Routes::new(AuthorizationServer::new(GrpcVerdict(Log::default()))).into_axum_router();
    let silent = axum::Router::new().fallback(std::future::pending::<()>);
    let servers = list([
        Log::default().backend("http", http_verdict).await,
        local_service("grpc", serve(grpc).await),
        local_service("silent", serve(silent).await),
    ]);
    let server = |protocol, name| json!({"protocol": protocol, "backendRef": {"name": name, "port": 80}});
    let silent = with(server("HTTP", "silent"), "timeout", "20ms");
    let policies = [
        ("http", server("HTTP", "http")),
        ("grpc", server("GRPC", "grpc")),
        ("closed", silent.clone()),
        ("open", with(silent, "failureMode", "Allow")),
    ];
    let policies = policies.map(|(name, spec)| (name, json!({"externalAuth": spec})));
    let run = Run::start(&[site("SecurityPolicy", &policies), servers, backend("app").await]).await;

    for host in HOSTS {
        let send = async |path, token| run.send(request(host, path).header("authorization", token)).await;
        for path in ["/http", "/grpc"] {
            assert_eq!(send(path, "Bearer bad").await.answer(), "403", "{host}{path}");
            assert_eq!(send(path, TOKEN).await.seen["headers"]["x-user"], "alice", "{host}{path}");
        }
        assert_eq!([send("/closed", TOKEN).await.answer(), send("/open", TOKEN).await.answer()], ["500", "app"]);
    }
}

#[tokio::test]
async fn a_check_that_waits_does_not_skip_the_checks_after_it() {
    let server = |name| json!({"protocol": "HTTP", "backendRef": {"name": name, "port": 80}});
    let refusing = Log::default().backend("refusing", |_| http::StatusCode::FORBIDDEN.into_response()).await;
    let guarded = with(named_rule("both", "app"), "filters", [filter("ExternalAuth", server("refusing"))]);
    let approving = on_rule("SecurityPolicy", "both", json!({"externalAuth": server("app")}));
    let run = Run::start(&[site_with([guarded]), approving, refusing, backend("app").await]).await;

    for host in HOSTS {
        assert_eq!(run.get(host, "/both").await.answer(), "403", "{host}");
    }
}

#[test]
fn translate_shows_no_credential() {
    let keys = json!({"keys": [{"kty": "oct", "k": "c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0LXNlY3JldA"}]}).to_string();
    let mut spec = with(basic_auth(), "oidc", oidc::settings(json!({"url": "https://id.example.com/token"})));
    spec["apiKey"] = json!({"secretRefs": [{"name": "keys"}]});
    spec["jwt"] = json!({"providers": [{"name": "own", "jwks": {"valueRef": {"kind": "Secret", "name": "jwks"}}}]});
    let secrets = [users(), secret("keys", json!({"shop": "key-of-shop"})), secret("jwks", json!({"jwks": keys}))];
    let objects =
        [site("SecurityPolicy", &[("all", spec)]), list(secrets), oidc::client_secret(), local_service("app", 1)];

    let outcome = finish(portico().args(["translate", "-f", "-"]), documents(&objects));

    for filter in ["basic_auth", "api_key", "oidc", "jwt"] {
        assert_contains(&outcome.stdout, &format!("portico.{filter}"));
    }
    for credential in [&ALICE.0[11..], "key-of-shop", "c2VjcmV0", oidc::CLIENT_SECRET] {
        assert!(!outcome.stdout.contains(credential), "{credential} in {}", outcome.stdout);
    }
}
