//! Protected routes beside public ones, and the clients that try them without credentials.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::{RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::backends::SECRET;
use super::churn::{apply, delete};
use super::scene::{Scene, route};
use super::traffic::{PAUSE, TIMEOUT};
use super::zones::BIND;
use crate::harness::*;

/// The Gateway has a listener on one of these at a time.
pub const PASSING_PORTS: [u16; 2] = [8001, 8002];
/// One of these routes exists at a time.
const PASSING_ROUTES: [&str; 2] = ["passing-0", "passing-1"];
/// Public at `/`, and protected under some paths.
const MIXED: [&str; 2] = ["shop", "*.open"];
/// The most that a port is open before a client finds it.
const KNOCK: Duration = Duration::from_millis(5);

/// Each route's name, hostnames, path and backend.
const ROUTES: [(&str, &[&str], &str, &str); 6] = [
    ("mixed", &MIXED, "/", "public"),
    ("admin", &MIXED, "/admin", "vault"),
    ("slow", &MIXED, "/slow", "slow-0"),
    ("staff", &["staff.open"], "/", "vault"),
    ("private", &["*.private"], "/", "vault"),
    ("lobby", &["lobby.private"], "/", "public"),
];

type Credentials = fn(RequestBuilder) -> RequestBuilder;
const NONE: Credentials = |request| request;
const PASSWORD: Credentials = |request| request.basic_auth("alice", Some("wonder"));
const BEARER: Credentials = |request| request.bearer_auth(TOKEN);

/// A hostname, a path, what is sent along, and the right status.
type Question = (&'static str, &'static str, Credentials, StatusCode);

const QUICK: [Question; 9] = [
    ("shop", "/", NONE, StatusCode::OK),
    ("shop", "/admin", NONE, StatusCode::UNAUTHORIZED),
    ("a.open", "/", NONE, StatusCode::OK),
    ("a.open", "/admin", NONE, StatusCode::UNAUTHORIZED),
    ("a.open", "/admin", PASSWORD, StatusCode::OK),
    ("staff.open", "/", NONE, StatusCode::UNAUTHORIZED),
    ("staff.open", "/", PASSWORD, StatusCode::OK),
    ("a.private", "/", NONE, StatusCode::UNAUTHORIZED),
    ("lobby.private", "/", NONE, StatusCode::OK),
];
const SLOW: [Question; 4] = [
    ("shop", "/slow", BEARER, StatusCode::OK),
    ("shop", "/slow", NONE, StatusCode::UNAUTHORIZED),
    ("a.open", "/slow", BEARER, StatusCode::OK),
    ("a.open", "/slow", NONE, StatusCode::UNAUTHORIZED),
];

fn path_route(scene: &Scene, name: &str, labels: &[&str], path: &str, backend: &str) -> Value {
    let hostnames: Vec<String> = labels.iter().map(|label| scene.zones.name(label, BIND)).collect();
    let mut route = route("HTTPRoute", name, "steady", &hostnames, backend);
    route["spec"]["rules"][0]["matches"] = json!([{"path": {"value": path}}]);
    route
}

/// For the route of the same name.
fn policy(name: &str, feature: &str, settings: Value) -> Value {
    let spec = json!({"targetRefs": [{"kind": "HTTPRoute", "name": name}], feature: settings});
    json!({"apiVersion": "portico.dev/v1", "kind": "SecurityPolicy", "metadata": {"name": name}, "spec": spec})
}

fn password_policy(name: &str) -> Value {
    policy(name, "basicAuth", json!({"secretRef": {"name": "users"}}))
}

pub async fn create(scene: &Scene) {
    let users = json!({".htpasswd": "alice:{SHA}w3QkzGJswDXW5OKZHAJw0FELjfM="});
    let users = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "users"}, "stringData": users});
    let authorizer = json!({"protocol": "HTTP", "backendRef": {"name": "authorizer", "port": 8080}});
    apply(scene, &[users, policy("slow", "externalAuth", authorizer)]).await;
    apply(scene, &["admin", "staff", "private"].map(password_policy)).await;
    for (name, labels, path, backend) in ROUTES {
        for label in labels {
            scene.zones.want(&scene.zones.name(label, BIND), "steady");
        }
        apply(scene, &[path_route(scene, name, labels, path, backend)]).await;
    }
}

/// Switches the backend under the requests that wait for the authorization server. Adds one protected route and removes
/// another, each in the order that never leaves it without its policy.
pub async fn edit(scene: &Scene, step: usize) {
    apply(scene, &[path_route(scene, "slow", &MIXED, "/slow", &format!("slow-{}", step % 2))]).await;
    let (coming, going) = (PASSING_ROUTES[step % 2], PASSING_ROUTES[(step + 1) % 2]);
    apply(scene, &[password_policy(coming), path_route(scene, coming, &MIXED, &format!("/{coming}"), "vault")]).await;
    delete(scene, &["HTTPRoute", "SecurityPolicy"], going).await;
}

/// One proxy, as a client sees it.
#[derive(Clone)]
pub struct Visitor {
    client: reqwest::Client,
    address: IpAddr,
    /// With a dot in front.
    domain: String,
    tally: Tally,
}

impl Visitor {
    pub fn new(address: IpAddr, domain: &str, tally: &Tally) -> Self {
        let client = http().pool_max_idle_per_host(4).timeout(TIMEOUT).build().unwrap();
        Self { client, address, domain: domain.to_owned(), tally: tally.clone() }
    }

    pub fn spawn(&self, clients: &mut JoinSet<()>) {
        clients.spawn(self.clone().keep_asking("protected and public routes", &QUICK));
        clients.spawn(self.clone().keep_asking("slow authorization", &SLOW));
        clients.spawn(self.clone().try_passing_routes());
        for port in PASSING_PORTS {
            clients.spawn(self.clone().try_passing_port(port));
        }
    }

    fn get(&self, port: u16, label: &str, path: &str) -> RequestBuilder {
        self.client.get(url(&self.address.to_string(), port, path)).header("host", format!("{label}{}", self.domain))
    }

    pub async fn wait_until_right(&self) {
        for (label, path, credentials, status) in QUICK.iter().chain(&SLOW) {
            let is_right = |answer: &reqwest::Result<(StatusCode, String)>| matches!(answer, Ok(it) if it.0 == *status);
            let attempt = async || check(fetch(credentials(self.get(80, label, path))).await, is_right);
            eventually(&format!("{label}{path} to answer {status}"), attempt).await.unwrap();
        }
    }

    async fn keep_asking(self, kind: &'static str, questions: &'static [Question]) {
        loop {
            for &(label, path, credentials, status) in questions {
                self.tally.expect(kind, credentials(self.get(80, label, path)), status).await;
                sleep(PAUSE / 2).await;
            }
        }
    }

    /// While such a route is absent, the public one answers. While its policy is in doubt, it may answer 500.
    async fn try_passing_routes(self) {
        const KIND: &str = "protected routes that come and go";
        loop {
            for label in ["shop", "a.open"] {
                for name in PASSING_ROUTES {
                    match fetch(self.get(80, label, &format!("/{name}"))).await {
                        Ok((_, body)) if body == SECRET => self.tally.note_unprotected(KIND, (label, name)),
                        outcome => self.tally.note(KIND, outcome.map(drop)),
                    }
                    sleep(PAUSE / 2).await;
                }
            }
        }
    }

    /// A port that is opening or closing may refuse in any way, but must not give this hostname to the public wildcard.
    async fn try_passing_port(self, port: u16) {
        const KIND: &str = "ports that come and go";
        // A kept connection stays with the listener that is closing, and only a new one finds the next.
        let newcomer = Self { client: http().timeout(TIMEOUT).build().unwrap(), ..self.clone() };
        for visitor in [&self, &newcomer].into_iter().cycle() {
            match fetch(visitor.get(port, "staff.open", "/")).await {
                Ok(answer) if answer.0.is_success() => self.tally.note_unprotected(KIND, (port, answer)),
                Ok((StatusCode::UNAUTHORIZED, _)) => {
                    self.tally.note(KIND, anyhow::Ok(()));
                    sleep(PAUSE / 2).await;
                }
                _ => {}
            }
            sleep(KNOCK).await;
        }
    }
}
