//! Changes of different kinds take effect in the order in which they were written, however their watches run.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::harness::*;

/// The password is `wonder`.
pub const ALICE: &str = "alice:{SHA}w3QkzGJswDXW5OKZHAJw0FELjfM=";

pub async fn users(test: &Test, name: &str, htpasswd: &str) {
    let (metadata, data) = (json!({"name": name}), json!({".htpasswd": htpasswd}));
    test.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}).to_string())
        .await;
}

/// A SecurityPolicy that is named as its target, and asks for the passwords in `secret`.
pub async fn protect(test: &Test, kind: &str, name: &str, secret: &str) {
    let spec = json!({"targetRefs": [{"kind": kind, "name": name}], "basicAuth": {"secretRef": {"name": secret}}});
    let metadata = json!({"name": name});
    let policy = json!({"apiVersion": "portico.dev/v1", "kind": "SecurityPolicy", "metadata": metadata, "spec": spec});
    test.apply(&policy.to_string()).await;
}

/// Asks without pause, and collects the different answers.
pub struct Observer(Arc<AtomicBool>, JoinHandle<BTreeSet<String>>);

impl Observer {
    pub fn start(url: &str) -> Self {
        Self::with(http(), url)
    }

    pub fn with(client: reqwest::ClientBuilder, url: &str) -> Self {
        let (client, url, stop) = (client.build().unwrap(), url.to_owned(), Arc::new(AtomicBool::new(false)));
        let stopped = stop.clone();
        let asking = tokio::spawn(async move {
            let mut answers = BTreeSet::new();
            while answers.is_empty() || !stopped.load(Relaxed) {
                let response = client.get(&url).send().await;
                answers
                    .insert(response.map_or_else(|error| format!("{error:?}"), |it| it.status().as_str().to_owned()));
            }
            answers
        });
        Self(stop, asking)
    }

    pub async fn finish(self) -> Vec<String> {
        self.0.store(true, Relaxed);
        self.1.await.unwrap().into_iter().collect()
    }
}

/// A route whose endpoints the test sets. Once a change of them shows, the control plane has had its chance to act on
/// whatever was written before.
pub struct Canary<'a> {
    test: &'a Test,
    url: String,
    backend: Value,
}

impl<'a> Canary<'a> {
    /// For the Gateway `web`, with the backend `app`.
    pub async fn start(test: &'a Test, address: &str) -> Self {
        test.wait_rolled_out("app").await;
        let backend = test.list("Pod", "app=app").await[0]["status"]["podIP"].take();
        test.apply("{apiVersion: v1, kind: Service, metadata: {name: canary}, spec: {ports: [{port: 8080}]}}").await;
        test.route("canary", "web", "/canary", "canary").await;
        let canary = Self { test, url: url(address, 80, "/canary"), backend };
        canary.see_endpoints_change().await;
        canary
    }

    pub async fn see_endpoints_change(&self) {
        let family = if self.backend.as_str().unwrap().contains(':') { "IPv6" } else { "IPv4" };
        for (endpoints, wanted) in [(json!([{"addresses": [self.backend]}]), "app"), (json!([]), "503")] {
            let slice = json!({
                "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
                "metadata": {"name": "canary", "labels": {"kubernetes.io/service-name": "canary"}},
                "addressType": family, "ports": [{"name": "", "port": 3000}], "endpoints": endpoints,
            });
            self.test.try_apply(&slice).await.unwrap();
            wait_served(&self.url, wanted).await;
        }
    }
}

fn on_watch(front: &Front, plural: &'static str, verdict: Verdict) -> Rule {
    front.rule(move |call| (call.is_watch && call.path.ends_with(&format!("/{plural}"))).then_some(verdict))
}

pub async fn restart_control_plane(test: &Test, portico: &Installation) {
    for pod in portico.pods(test, "control-plane").await {
        test.delete("Pod", &key(&pod)).await;
        test.wait_gone("Pod", &key(&pod)).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the dev cluster"]
async fn a_route_is_never_served_without_the_policy_that_was_there_for_all_its_life() {
    let (test, portico, front) = Test::start_behind_front("order").await;
    test.backend("app").await;
    test.gateway("web", json!({})).await;
    let address = test.wait_programmed("web").await;
    let canary = Canary::start(&test, &address).await;
    users(&test, "users", ALICE).await;
    let admin = url(&address, 80, "/admin");
    let create = async || {
        protect(&test, "HTTPRoute", "admin", "users").await;
        test.route("admin", "web", "/admin", "app").await;
    };
    let delete = async || {
        test.delete("HTTPRoute", "admin").await;
        test.delete("SecurityPolicy", "admin").await;
    };
    let mut unexpected = Vec::new();
    let mut judge = |what: &str, answers: Vec<String>| {
        let wrong = answers.into_iter().filter(|answer| answer != "401" && answer != "404");
        unexpected.extend(wrong.map(|answer| format!("{what}: {answer}")));
    };

    let observer = Observer::start(&admin);
    for round in 0..60 {
        create().await;
        if round % 6 == 0 {
            wait_served(&admin, "401").await;
        }
        delete().await;
    }
    wait_served(&admin, "404").await;
    judge("both watches run", observer.finish().await);

    for plural in ["securitypolicies", "httproutes"] {
        for is_relisted in [false, true] {
            let observer = Observer::start(&admin);
            let behind = async |edits: &[bool], wanted: &str| {
                let stall = on_watch(&front, plural, Verdict::Stall);
                for &creates in edits {
                    if creates {
                        create().await
                    } else {
                        delete().await
                    }
                    canary.see_endpoints_change().await;
                }
                let expiry = is_relisted.then(|| on_watch(&front, plural, Verdict::Close));
                drop(stall);
                canary.see_endpoints_change().await;
                drop(expiry);
                wait_served(&admin, wanted).await;
            };
            behind(&[true], "401").await;
            behind(&[false], "404").await;
            behind(&[true, false], "404").await;
            judge(&format!("{plural} behind, relisted: {is_relisted}"), observer.finish().await);
        }
    }

    // The new replica has one kind as it was before the edit, and must list the other after it.
    for (late, creates, wanted) in [("httproutes", true, "401"), ("securitypolicies", false, "404")] {
        let observer = Observer::start(&admin);
        let early = if creates { "securitypolicies" } else { "httproutes" };
        let failure = front.rule(move |call| call.lists(late).then_some(Verdict::Refuse(500)));
        restart_control_plane(&test, &portico).await;
        let plane = async || portico.pods(&test, "control-plane").await.first().and_then(pod_ip).ok_or("none");
        let readiness = url(&eventually("a new replica", plane).await.to_string(), 8080, "/readyz");
        let lacks_one = |it: &Option<(u16, String)>| it.as_ref().is_some_and(|it| it.1.matches("watch").count() == 1);
        eventually("all lists but one", async || check(page(&readiness).await.ok(), lacks_one)).await;
        let stall = on_watch(&front, early, Verdict::Stall);
        if creates {
            create().await
        } else {
            delete().await
        }
        drop(failure);
        let lacks_none = |it: &Option<(u16, String)>| it.as_ref().is_some_and(|it| !it.1.contains("watch"));
        eventually("the last list", async || check(page(&readiness).await.ok(), lacks_none)).await;
        let ready = page(&readiness).await.unwrap().0;
        drop(stall);
        wait_served(&admin, wanted).await;
        judge(&format!("{late} listed late"), observer.finish().await);
        judge(&format!("readiness with {early} behind"), Vec::from_iter((ready != 503).then(|| ready.to_string())));
    }
    assert_eq!(unexpected, [""; 0]);
}

/// An HTTPRoute for `/NAME` on the Gateway `web`, to the Service `app` of the test's namespace.
fn route_in(namespace: &str, name: &str) -> String {
    format!(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: {name}, namespace: {namespace}}}
spec:
  parentRefs: [{{name: web, namespace: $NS}}]
  rules: [{{matches: [{{path: {{value: /{name}}}}}], backendRefs: [{{name: app, namespace: $NS, port: 8080}}]}}]
"
    )
}

const GRANT: &str = "
apiVersion: gateway.networking.k8s.io/v1
kind: ReferenceGrant
metadata: {name: team}
spec:
  from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: $NS-team}]
  to: [{group: '', kind: Service}]
";

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the dev cluster"]
async fn no_watch_that_is_behind_opens_what_was_never_open() {
    let (test, _portico, front) = Test::start_behind_front("pairs").await;
    test.defer("delete namespace $NS-team --wait=false --ignore-not-found");
    test.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-team, labels: {member: 'yes'}}}").await;
    let admit = async |namespaces: Value| {
        let listener =
            json!({"name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": {"namespaces": namespaces}});
        test.gateway("web", json!({"listeners": [listener]})).await;
    };
    let members = || json!({"from": "Selector", "selector": {"matchLabels": {"member": "yes"}}});
    let label = async |namespace: &str, value: &str| {
        test.patch("Namespace", namespace, json!({"metadata": {"labels": {"member": value}}})).await;
    };
    label("$NS", "yes").await;
    test.backend("app").await;
    admit(members()).await;
    test.apply(GRANT).await;
    users(&test, "users", ALICE).await;
    let address = test.wait_programmed("web").await;
    let canary = Canary::start(&test, &address).await;
    test.apply(&route_in("$NS-team", "witness")).await;
    let at = |name: &str| url(&address, 80, &format!("/{name}"));
    wait_served(&at("witness"), "app").await;

    let mut pairs = Pairs { front: &front, canary: &canary, address: &address, opened: Vec::new() };
    let team_route = async |name: &str| test.apply(&route_in("$NS-team", name)).await;

    let edits = async {
        test.delete("ReferenceGrant", "team").await;
        team_route("revoked").await;
    };
    pairs.run("referencegrants", "revoked", edits, "500").await;
    let edits = async {
        test.delete("HTTPRoute", "$NS-team/revoked").await;
        test.apply(GRANT).await;
    };
    pairs.run("httproutes", "revoked", edits, "404").await;
    wait_served(&at("witness"), "app").await;

    let edits = async {
        label("$NS-team", "no").await;
        team_route("expelled").await;
    };
    pairs.run("namespaces", "expelled", edits, "404").await;
    wait_served(&at("witness"), "404").await;
    let edits = async {
        test.delete("HTTPRoute", "$NS-team/expelled").await;
        label("$NS-team", "yes").await;
    };
    pairs.run("httproutes", "expelled", edits, "404").await;
    wait_served(&at("witness"), "app").await;

    let edits = async {
        admit(json!({"from": "Same"})).await;
        team_route("excluded").await;
    };
    pairs.run("gateways", "excluded", edits, "404").await;
    wait_served(&at("witness"), "404").await;
    let edits = async {
        test.delete("HTTPRoute", "$NS-team/excluded").await;
        admit(members()).await;
    };
    pairs.run("httproutes", "excluded", edits, "404").await;
    wait_served(&at("witness"), "app").await;

    let edits = async {
        let reserved = json!([{"hostname": "reserved.test", "namespaces": [test.namespace]}]);
        test.configure_class(json!({"hostnames": {"reserved": reserved}})).await;
        test.apply(&route_in("$NS-team", "reserved").replace("spec:", "spec:\n  hostnames: [reserved.test]")).await;
    };
    let observer = Observer::with(
        http().resolve("reserved.test", (address.parse::<IpAddr>().unwrap(), 80).into()),
        "http://reserved.test/reserved",
    );
    pairs.run("gatewayparameters", "reserved", edits, "404").await;
    pairs.judge("reserved.test", observer).await;

    // Alice's password is revoked before the route exists.
    protect(&test, "HTTPRoute", "rotated", "users").await;
    test.wait_condition_at("SecurityPolicy", "rotated", "/status/ancestors/0", "ResolvedRefs=True").await;
    let edits = async {
        users(&test, "users", &ALICE.replace("alice", "bob")).await;
        test.route("rotated", "web", "/rotated", "app").await;
    };
    let observer = Observer::start(&at("rotated").replace("://", "://alice:wonder@"));
    pairs.run("secrets", "rotated", edits, "401").await;
    pairs.judge("a revoked password", observer).await;

    // The Gateway's policy covers the canary too, which keeps its own, so that it still answers.
    test.apply(
        "{apiVersion: portico.dev/v1, kind: SecurityPolicy, metadata: {name: canary},
          spec: {targetRefs: [{kind: HTTPRoute, name: canary}], disable: [basicAuth]}}",
    )
    .await;
    let edits = async {
        protect(&test, "Gateway", "web", "users").await;
        team_route("shared").await;
    };
    pairs.run("securitypolicies", "shared", edits, "401").await;
    let edits = async {
        test.delete("HTTPRoute", "$NS-team/shared").await;
        test.delete("SecurityPolicy", "web").await;
    };
    pairs.run("httproutes", "shared", edits, "404").await;
    wait_served(&at("witness"), "app").await;
    assert_eq!(pairs.opened, [""; 0]);
}

struct Pairs<'a> {
    front: &'a Front,
    canary: &'a Canary<'a>,
    address: &'a str,
    opened: Vec<String>,
}

impl Pairs<'_> {
    /// Makes the edits while the watch of `plural` delivers nothing. `/name` must come to `wanted` without a 200.
    async fn run(&mut self, plural: &'static str, name: &str, edits: impl Future<Output = ()>, wanted: &str) {
        let url = url(self.address, 80, &format!("/{name}"));
        let observer = Observer::start(&url);
        let stall = on_watch(self.front, plural, Verdict::Stall);
        edits.await;
        self.canary.see_endpoints_change().await;
        drop(stall);
        self.canary.see_endpoints_change().await;
        wait_served(&url, wanted).await;
        self.judge(&format!("/{name} with {plural} behind"), observer).await;
    }

    async fn judge(&mut self, what: &str, observer: Observer) {
        if observer.finish().await.iter().any(|answer| answer == "200") {
            self.opened.push(what.to_owned());
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the dev cluster"]
async fn changes_get_through_while_edits_never_stop_and_one_watch_stays_behind() {
    let (test, _portico, front) = Test::start_behind_front("convoy").await;
    test.backend("app").await;
    test.gateway("web", json!({})).await;
    let address = test.wait_programmed("web").await;
    for secret in ["users-0", "users-1"] {
        users(&test, secret, ALICE).await;
    }
    protect(&test, "HTTPRoute", "admin", "users-0").await;
    test.route("admin", "web", "/admin", "app").await;
    wait_served(&url(&address, 80, "/admin"), "401").await;

    let _behind = on_watch(&front, "securitypolicies", Verdict::Delay(Duration::from_secs(2)));
    let edit = async |round: usize| {
        let policy = json!({"spec": {"basicAuth": {"secretRef": {"name": format!("users-{}", round % 2)}}}});
        test.patch("SecurityPolicy", "admin", policy).await;
        let matches = ["/admin".to_owned(), format!("/{round}")].map(|path| json!({"path": {"value": path}}));
        let rules = json!([{"matches": matches, "backendRefs": [{"name": "app", "port": 8080}]}]);
        test.patch("HTTPRoute", "admin", json!({"spec": {"rules": rules}})).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
    };
    let keep_editing = async {
        for round in 1.. {
            edit(round).await;
        }
    };
    let observer = Observer::start(&url(&address, 80, "/admin"));
    let add_routes = async {
        for name in ["first", "second"] {
            test.route(name, "web", &format!("/{name}"), "app").await;
            wait_served(&url(&address, 80, &format!("/{name}")), "app").await;
        }
    };
    tokio::select! {
        () = add_routes => {}
        () = keep_editing => unreachable!(),
    }
    assert_eq!(observer.finish().await, ["401"]);
}
