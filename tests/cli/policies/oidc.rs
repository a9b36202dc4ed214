//! OpenID Connect login.

use std::collections::{BTreeMap, HashMap};

use axum::extract::{Form, Query};
use axum::response::IntoResponse;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::*;

pub const CLIENT_SECRET: &str = "secret-of-the-shop";

pub fn client_secret() -> Value {
    secret("client", json!({"client-secret": CLIENT_SECRET}))
}

pub fn settings(token_endpoint: Value) -> Value {
    json!({
        "authorizationEndpoint": "https://id.example.com/login",
        "tokenEndpoint": token_endpoint,
        "clientID": "shop",
        "clientSecretRef": {"name": "client"},
        "scopes": ["email"],
        "callbackPath": "/private/callback",
        "logoutPath": "/private/logout",
        "forwardAccessToken": true,
    })
}

async fn token_endpoint(
    headers: http::HeaderMap,
    Form(form): Form<HashMap<String, String>>,
) -> axum::response::Response {
    let client = format!("Basic {}", STANDARD.encode(format!("shop:{CLIENT_SECRET}")));
    if joined(&headers, "authorization") != client || form["code"] != "granted" || !form.contains_key("code_verifier") {
        return http::StatusCode::BAD_REQUEST.into_response();
    }
    axum::Json(json!({"access_token": "token-of-alice", "token_type": "Bearer", "expires_in": 600})).into_response()
}

struct Browser<'a> {
    host: &'a str,
    cookies: BTreeMap<String, String>,
}

impl Browser<'_> {
    async fn visit(&mut self, run: &Run, path: &str) -> Reply {
        let cookies: Vec<_> = self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let reply = run.send(request(self.host, path).header("cookie", cookies.join("; "))).await;
        for cookie in reply.headers.get_all("set-cookie") {
            let (name, value) = cookie.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.insert(name.into(), value.into());
        }
        reply
    }

    /// Comes back from the provider with `code`.
    async fn log_in(&mut self, run: &Run, code: &str) -> Reply {
        let login = self.visit(run, "/private/page").await.header("location");
        assert!(login.starts_with("https://id.example.com/login?"), "{login}");
        let Query(query) = Query::<HashMap<String, String>>::try_from_uri(&login.parse().unwrap()).unwrap();
        assert_eq!([&query["client_id"], &query["scope"]], ["shop", "openid email"]);
        assert_eq!(query["redirect_uri"], format!("http://{}/private/callback", self.host));
        self.visit(run, &format!("/private/callback?code={code}&state={}", query["state"])).await
    }
}

#[tokio::test]
async fn a_browser_logs_in_and_out() {
    let provider = local_service("provider", serve(axum::Router::new().fallback(token_endpoint)).await);
    let endpoint = json!({"url": "http://id.example.com/token", "backendRef": {"name": "provider", "port": 80}});
    let base = list([site_with([named_rule("private", "app")]), provider, backend("app").await]);
    let login = on_rule("SecurityPolicy", "private", json!({"oidc": settings(endpoint)}));
    // The secrets must reach a proxy that is already running, as well as one that starts.
    let mut late = Run::start(std::slice::from_ref(&base)).await;
    let objects = [base.clone(), login.clone(), client_secret()];
    late.apply(&objects).await;
    let mut run = Run::start(&objects).await;
    eventually("the login is in force", async || late.get("exact.test", "/private").await.status == 302).await;

    for host in ["exact.test", "any.wild.test", "falls.wild.test", "other.example"] {
        let mut browser = Browser { host, cookies: BTreeMap::new() };
        assert_eq!(browser.log_in(&run, "made-up").await.answer(), "401", "{host}");
        assert_eq!(browser.log_in(&run, "granted").await.header("location"), format!("http://{host}/private/page"));
        for proxy in [&run, &late] {
            let seen = browser.visit(proxy, "/private/page").await.seen;
            assert_eq!(seen["headers"]["authorization"], "Bearer token-of-alice", "{host}");
        }

        let mut forger = Browser { host, cookies: browser.cookies.clone() };
        *forger.cookies.iter_mut().find(|(name, _)| name.contains("expiry")).unwrap().1 = "4000000000".into();
        assert_eq!(forger.visit(&run, "/private/page").await.answer(), "302", "{host}");
        browser.visit(&run, "/private/logout").await;
        assert_eq!(browser.visit(&run, "/private/page").await.answer(), "302", "{host}");
        assert_eq!(browser.visit(&run, "/").await.answer(), "app", "{host}");
    }

    let mut browser = Browser { host: "exact.test", cookies: BTreeMap::new() };
    browser.log_in(&run, "granted").await;
    run.apply(&[base, login, secret("client", json!({"client-secret": "another"}))]).await;
    eventually("a new secret ends the session", async || browser.visit(&run, "/private").await.status == 302).await;
}

#[tokio::test]
async fn a_session_spans_its_cookie_domain_and_ends_at_the_provider() {
    let provider = local_service("provider", serve(axum::Router::new().fallback(token_endpoint)).await);
    let endpoint = json!({"url": "http://id.example.com/token", "backendRef": {"name": "provider", "port": 80}});
    let settings = with(settings(endpoint), "endSessionEndpoint", "https://id.example.com/logout");
    let login = on_rule("SecurityPolicy", "private", json!({"oidc": with(settings, "cookieDomain", "wild.test")}));
    let site = site_with([named_rule("private", "app")]);
    let run = Run::start(&[site, provider, login, client_secret(), backend("app").await]).await;

    let mut browser = Browser { host: "any.wild.test", cookies: BTreeMap::new() };
    let cookies = browser.log_in(&run, "granted").await.headers;
    let cookies: Vec<_> = cookies.get_all("set-cookie").iter().map(|it| it.to_str().unwrap()).collect();
    assert!(!cookies.is_empty() && cookies.iter().all(|it| it.contains("domain=wild.test")), "{cookies:?}");
    browser.host = "falls.wild.test";
    assert_eq!(browser.visit(&run, "/private/page").await.answer(), "app");

    let farewell = browser.visit(&run, "/private/logout").await.header("location");
    assert!(
        farewell.starts_with("https://id.example.com/logout?") && farewell.contains("client_id=shop"),
        "{farewell}"
    );
    assert_eq!(browser.visit(&run, "/private/page").await.answer(), "302");
}
