//! The `ExternalAuth` filter.

use axum::response::IntoResponse;
use envoy_types::ext_authz::v3::pb::{Authorization, AuthorizationServer, CheckRequest, CheckResponse};
use envoy_types::ext_authz::v3::{CheckRequestExt, CheckResponseExt, OkHttpResponseBuilder};
use http::StatusCode;

use crate::support::*;

pub const TOKEN: &str = "Bearer good";

pub fn http_verdict(request: &axum::extract::Request) -> axum::response::Response {
    match joined(request.headers(), "authorization") == TOKEN {
        true => ([("x-user", "alice"), ("x-internal", "1")], "a body that is not the request's").into_response(),
        false => StatusCode::FORBIDDEN.into_response(),
    }
}

pub struct GrpcVerdict(pub Log);

#[tonic::async_trait]
impl Authorization for GrpcVerdict {
    async fn check(&self, request: tonic::Request<CheckRequest>) -> tonic::Result<tonic::Response<CheckResponse>> {
        let headers = request.get_ref().get_client_headers().unwrap();
        self.0.push(json!({"headers": headers}));
        if headers.get("authorization").is_none_or(|token| token != TOKEN) {
            return Ok(CheckResponse::with_status(tonic::Status::permission_denied("")).into());
        }
        let mut allowed = OkHttpResponseBuilder::new();
        allowed.add_header("x-user", "alice", None, false);
        let mut response = CheckResponse::with_status(tonic::Status::ok(""));
        response.set_http_response(allowed);
        Ok(response.into())
    }
}

fn guard(protocol: &str, server: &str, settings: Value) -> Value {
    let spec = json!({"protocol": protocol, "backendRef": {"name": server, "port": 80}});
    filter("ExternalAuth", with(spec, &protocol.to_lowercase(), settings))
}

/// The ways in which a request reaches a route: by its own table, by its lower-case form, and by falling through.
const HOSTS: [&str; 5] = ["exact.test", "EXACT.test:80", "any.wild.test", "falls.wild.test", "other.example"];

async fn assert_guarded(protocol: &str, server: Value, asked: Log) {
    let settings = || if protocol == "HTTP" { json!({"allowedResponseHeaders": ["X-User"]}) } else { json!({}) };
    let guarded = |prefix, server| with(rule(prefix, "app"), "filters", [guard(protocol, server, settings())]);
    let on_backend = json!({"name": "app", "port": 80, "filters": [guard(protocol, "auth", settings())]});
    let rules = [
        guarded("/private", "auth"),
        with(rule("/on-backend", "app"), "backendRefs", [on_backend]),
        guarded("/down", "down"),
        guarded("/missing", "missing"),
        rule("/", "app"),
    ];
    let run = Run::start(&[
        plain_gateway(),
        list([backend("app").await, server, service("down", json!({"ports": [{"port": 80}]}))]),
        route("named", &["exact.test", "*.wild.test"], rules.clone()),
        route("any", &[], rules),
        route("unrelated", &["falls.wild.test"], [rule("/unrelated", "app")]),
    ])
    .await;

    for host in HOSTS {
        let send = async |path, token| {
            run.send(request(host, path).header("authorization", token).header("x-user", "eve")).await
        };
        for path in ["/private", "/on-backend", "/x/../private"] {
            assert_eq!(send(path, "Bearer bad").await.answer(), "403", "{host}{path}");
            let allowed = send(path, TOKEN).await;
            assert_eq!(
                (allowed.answer(), &allowed.seen["headers"]["x-user"]),
                ("app".into(), &json!("alice")),
                "{host}{path}"
            );
        }
        for path in ["/down", "/missing"] {
            assert_eq!(send(path, TOKEN).await.answer(), "500", "{host}{path}");
        }
        assert_eq!(send("/", "Bearer bad").await.answer(), "app", "{host}");
    }
    assert_eq!(asked.all().len(), HOSTS.len() * 6);
    assert_eq!(asked.all().into_iter().find(|seen| seen.to_string().contains("x-portico")), None);
}

#[tokio::test]
async fn an_http_server_guards_its_rules_however_a_request_reaches_them() {
    let asked = Log::default();
    assert_guarded("HTTP", asked.backend("auth", http_verdict).await, asked).await;
}

#[tokio::test]
async fn a_grpc_server_guards_its_rules_however_a_request_reaches_them() {
    let asked = Log::default();
    let app = tonic::service::Routes::new(AuthorizationServer::new(GrpcVerdict(asked.clone()))).into_axum_router();
    assert_guarded("GRPC", local_service("auth", serve(app).await), asked).await;
}

#[tokio::test]
async fn only_the_allowed_headers_go_to_and_come_from_the_server() {
    let asked = Log::default();
    let settings = json!({"path": "/check", "allowedHeaders": ["X-Tenant"], "allowedResponseHeaders": ["X-User"]});
    let guarded = with(rule("/", "app"), "filters", [guard("HTTP", "auth", settings)]);
    let backends = list([backend("app").await, asked.backend("auth", http_verdict).await]);
    let run = Run::start(&[plain_gateway(), backends, route("app", &[], [guarded])]).await;

    let sent =
        request("a.test", "/page?a=1").header("authorization", TOKEN).header("x-tenant", "t").header("cookie", "c");
    let reply = run.send(sent).await;

    let (question, seen) = (&asked.all()[0], &reply.seen["headers"]);
    assert_eq!(question["target"], "/check/page?a=1");
    assert_eq!([&question["headers"]["x-tenant"], &question["headers"]["cookie"]], [&json!("t"), &Value::Null]);
    assert_eq!([&seen["x-user"], &seen["x-internal"], &seen["cookie"]], [&json!("alice"), &Value::Null, &json!("c")]);
}
