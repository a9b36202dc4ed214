//! What cannot be read, or was deleted only along with something else, does not count as absent.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::harness::*;
use crate::ordering::{ALICE, Canary, Observer, protect, restart_control_plane, users};

async fn wait_metric(test: &Test, portico: &Installation, line: &str) {
    let attempt = async || {
        let pod = portico.pods(test, "control-plane").await.first().and_then(pod_ip).ok_or("no Pod")?;
        let (_, metrics) = page(&url(&pod.to_string(), 8080, "/metrics")).await.map_err(|_| "no answer")?;
        if metrics.lines().any(|it| it == line) { Ok(()) } else { Err("another value") }
    };
    eventually(line, attempt).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the dev cluster"]
async fn protection_outlasts_the_deletion_of_its_crd_on_old_and_new_replicas() {
    const CRD: &str = "securitypolicies.portico.dev";
    let (test, portico) = (Test::start_alone("crd").await, Installation::shared());
    let restore = concat!(
        "apply --server-side --force-conflicts -f ",
        env!("CARGO_MANIFEST_DIR"),
        "/../bundle/manifests/securitypolicies.portico.dev.customresourcedefinition.yaml"
    );
    test.defer("rollout status deployment --namespace portico-system --timeout 120s");
    test.defer(restore);
    let address = test.serving_gateway("web", json!({})).await;
    let canary = Canary::start(&test, &address).await;
    users(&test, "users", ALICE).await;
    protect(&test, "HTTPRoute", "web", "users").await;
    let protected = url(&address, 80, "/");
    wait_served(&protected, "401").await;
    let observer = Observer::start(&protected);
    let delete_crd = async || {
        test.delete("CustomResourceDefinition", CRD).await;
        test.wait_gone("CustomResourceDefinition", CRD).await;
    };
    let restore_crd = async || {
        kubectl(restore, "").unwrap();
        kubectl(&format!("wait --for condition=Established crd/{CRD}"), "").unwrap();
    };

    delete_crd().await;
    canary.see_endpoints_change().await;
    assert_eq!(answer(&protected).await, "401");
    test.route("during", "web", "/during", "app").await;
    wait_served(&url(&address, 80, "/during"), "app").await;
    restore_crd().await;
    protect(&test, "HTTPRoute", "during", "users").await;
    wait_served(&url(&address, 80, "/during"), "401").await;
    // Another policy on the same target does not stand in for the password.
    let spec = json!({"targetRefs": [{"kind": "HTTPRoute", "name": "web"}], "ipFilter": {"deny": ["192.0.2.0/24"]}});
    let bots =
        json!({"apiVersion": "portico.dev/v1", "kind": "SecurityPolicy", "metadata": {"name": "bots"}, "spec": spec});
    test.try_apply(&bots).await.unwrap();
    test.wait_condition_at("SecurityPolicy", "bots", "/status/ancestors/0", "Accepted=True").await;
    canary.see_endpoints_change().await;
    assert_eq!(answer(&protected).await, "401");
    assert_eq!(observer.finish().await, ["401"]);

    // A policy of the same name takes over, and its own deletion is honoured.
    protect(&test, "HTTPRoute", "web", "users").await;
    test.delete("SecurityPolicy", "web").await;
    wait_served(&protected, "app").await;

    // This one asks for most of a minute, and a new connection each time would run through all local ports.
    let observer = Observer::with(http().pool_max_idle_per_host(1), &url(&address, 80, "/during"));
    delete_crd().await;
    restart_control_plane(&test, &portico).await;
    let waits_for_the_crd = async || {
        let pod = portico.pods(&test, "control-plane").await.first().and_then(pod_ip).ok_or(None)?;
        let answer = page(&url(&pod.to_string(), 8080, "/readyz")).await.ok();
        check(answer, |it| *it == Some((503, "waiting for: SecurityPolicy watch, first translation\n".to_owned())))
    };
    eventually("a replica that waits for the CRD", waits_for_the_crd).await;
    restore_crd().await;
    protect(&test, "HTTPRoute", "during", "users").await;
    canary.see_endpoints_change().await;
    assert_eq!(observer.finish().await, ["401"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the dev cluster"]
async fn a_policy_outlasts_its_route_when_their_namespace_is_deleted() {
    let test = Test::start("emptied").await;
    let everyone = json!({"namespaces": {"from": "All"}});
    let listener = json!({"name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": everyone});
    test.backend("app").await;
    test.gateway("web", json!({"listeners": [listener]})).await;
    let address = test.wait_programmed("web").await;
    let canary = Canary::start(&test, &address).await;
    // The finalizer decides the race in which Kubernetes empties a namespace.
    test.defer(r#"patch httproute/team -n $NS-team --type merge --patch {"metadata":{"finalizers":null}}"#);
    test.apply(
        "
{apiVersion: v1, kind: Namespace, metadata: {name: $NS-team}}
---
apiVersion: portico.dev/v1
kind: SecurityPolicy
metadata: {name: team, namespace: $NS-team}
spec: {targetRefs: [{kind: HTTPRoute, name: team}], ipFilter: {allow: [192.0.2.0/24]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: team, namespace: $NS-team, finalizers: [example.com/slow]}
spec:
  parentRefs: [{name: web, namespace: $NS}]
  rules: [{filters: [{type: RequestRedirect, requestRedirect: {path: {type: ReplaceFullPath, replaceFullPath: /canary}}}]}]
",
    )
    .await;
    let team = url(&address, 80, "/team");
    wait_served(&team, "403").await;
    let observer = Observer::start(&team);

    test.delete("Namespace", "$NS-team").await;
    test.wait_gone("SecurityPolicy", "$NS-team/team").await;
    canary.see_endpoints_change().await;
    assert_eq!(observer.finish().await, ["403"]);
}

fn refuse_reads(front: &Front, secret: &'static str, verdict: Verdict) -> (Rule, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let counting = count.clone();
    let rule = front.rule(move |call| {
        let is_it = call.path.contains(&format!("/secrets/{secret}"));
        counting.fetch_add(is_it.into(), Relaxed);
        is_it.then_some(verdict)
    });
    (rule, count)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the dev cluster"]
async fn a_secret_that_is_not_read_yet_leaves_the_old_one_in_force_and_delays_nothing_else() {
    let (test, _portico, front) = Test::start_behind_front("unread").await;
    let (old, new) = (test.tls_secret("old", "a.test").await, test.tls_secret("new-tls", "a.test").await);
    users(&test, "users", ALICE).await;
    users(&test, "new-users", &ALICE.replace("alice", "bob")).await;
    let listeners = |secret: &str| {
        let tls = json!({"certificateRefs": [{"name": secret}]});
        json!({"listeners": [
            {"name": "http", "protocol": "HTTP", "port": 80},
            {"name": "https", "protocol": "HTTPS", "port": 443, "tls": tls},
        ]})
    };
    let address = test.serving_gateway("web", listeners("old")).await;
    let canary = Canary::start(&test, &address).await;
    protect(&test, "HTTPRoute", "admin", "users").await;
    test.route("admin", "web", "/admin", "app").await;
    let admin = |user: &str| url(&address, 80, "/admin").replace("://", &format!("://{user}:wonder@"));
    wait_served(&url(&address, 80, "/admin"), "401").await;
    let socket = SocketAddr::new(address.parse().unwrap(), 443);
    let wait_certificate = async |certificate: &str| {
        let attempt = async || answer_with(https(certificate).resolve("a.test", socket), "https://a.test/").await;
        eventually("the certificate", async || check(attempt().await, |it| it == "app")).await;
    };
    wait_certificate(&old).await;
    let observers =
        [Observer::with(https(&old).resolve("a.test", socket), "https://a.test/"), Observer::start(&admin("alice"))];

    let (throttling, refused) = refuse_reads(&front, "new-", Verdict::Refuse(429));
    test.gateway("web", listeners("new-tls")).await;
    test.delete("Secret", "old").await;
    protect(&test, "HTTPRoute", "admin", "new-users").await;
    eventually("the reads to be tried", async || check(refused.load(Relaxed), |count| *count >= 4)).await;
    canary.see_endpoints_change().await;
    test.route("later", "web", "/later", "missing").await;
    wait_served(&url(&address, 80, "/later"), "500").await;

    // A policy that is new has nothing to fall back on.
    protect(&test, "HTTPRoute", "fresh", "new-users").await;
    test.route("fresh", "web", "/fresh", "app").await;
    wait_served(&url(&address, 80, "/fresh"), "500").await;
    let cause = test.wait_condition_at("SecurityPolicy", "fresh", "/status/ancestors/0", "ResolvedRefs=False").await;
    assert!(cause.contains("not been read"), "{cause}");
    for observer in observers {
        assert_eq!(observer.finish().await, ["200"]);
    }

    drop(throttling);
    wait_certificate(&new).await;
    wait_served(&admin("bob"), "app").await;
    wait_served(&url(&address, 80, "/fresh"), "401").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the dev cluster"]
async fn endpoints_and_other_secrets_arrive_while_the_read_of_a_secret_hangs() {
    let (test, _portico, front) = Test::start_behind_front("hung-read").await;
    let address = test.serving_gateway("web", json!({})).await;
    let canary = Canary::start(&test, &address).await;
    let (stall, reads) = refuse_reads(&front, "hung", Verdict::Stall);
    users(&test, "hung", ALICE).await;
    users(&test, "users", ALICE).await;

    protect(&test, "HTTPRoute", "slow", "hung").await;
    test.route("slow", "web", "/slow", "app").await;
    eventually("the read", async || check(reads.load(Relaxed), |count| *count > 0)).await;
    canary.see_endpoints_change().await;
    protect(&test, "HTTPRoute", "quick", "users").await;
    test.route("quick", "web", "/quick", "app").await;
    wait_served(&url(&address, 80, "/quick"), "401").await;
    wait_served(&url(&address, 80, "/slow"), "500").await;

    drop(stall);
    wait_served(&url(&address, 80, "/slow"), "401").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the dev cluster"]
async fn endpoints_change_while_a_call_to_the_extension_server_hangs() {
    let (test, portico) = Test::start_with_own_portico("hung-call").await;
    let (hangs, hung) = (tokio::sync::watch::Sender::new(false), Arc::new(AtomicUsize::new(0)));
    let (switch, count) = (hangs.clone(), hung.clone());
    let hold = move |request: axum::extract::Request, next: axum::middleware::Next| {
        let (mut switch, count) = (switch.subscribe(), count.clone());
        async move {
            count.fetch_add(1, Relaxed);
            switch.wait_for(|hangs| !hangs).await.unwrap();
            let response = next.run(request).await;
            count.fetch_sub(1, Relaxed);
            response
        }
    };
    let listener = tokio::net::TcpListener::bind((node_ip().parse::<IpAddr>().unwrap(), 0)).await.unwrap();
    let server_url = format!("http://{}", listener.local_addr().unwrap());
    let service = crate::extension::greeting::service().layer(axum::middleware::from_fn(hold));
    tokio::spawn(axum::serve(listener, service).into_future());
    let server = json!({"url": server_url, "hooks": ["Route"], "timeoutMilliseconds": 30_000});
    let spec = json!({"spec": {"extensions": {"server": server}}});
    test.patch("ControlPlane", &portico.control_plane(&test).await, spec).await;
    let has_server = |pods: &Vec<Value>| pods.len() == 1 && pods[0]["spec"].to_string().contains(&server_url);
    eventually("the new control plane", async || check(portico.pods(&test, "control-plane").await, has_server)).await;
    let address = test.serving_gateway("web", json!({})).await;
    let canary = Canary::start(&test, &address).await;

    hangs.send_replace(true);
    test.route("slow", "web", "/slow", "missing").await;
    eventually("the call", async || check(hung.load(Relaxed), |count| *count > 0)).await;
    canary.see_endpoints_change().await;
    // Had the call timed out first, the Gateway would show it.
    assert_eq!(condition(&test.get("Gateway", "web").await["status"], "Programmed")["status"], "True");
    assert_eq!(answer(&url(&address, 80, "/slow")).await, "app");
    hangs.send_replace(false);
    wait_served(&url(&address, 80, "/slow"), "500").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the dev cluster"]
async fn a_replica_starts_without_optional_kinds_and_leaves_their_gateways_as_they_are() {
    let (test, portico, front) = Test::start_behind_front("optional").await;
    let address = test.serving_gateway("web", json!({})).await;
    let canary = Canary::start(&test, &address).await;
    test.gateway("tcp", json!({"listeners": [{"name": "tcp", "protocol": "TCP", "port": 80}]})).await;
    let tcp_route = |backend: &str| {
        let spec =
            json!({"parentRefs": [{"name": "tcp"}], "rules": [{"backendRefs": [{"name": backend, "port": 8080}]}]});
        json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "TCPRoute", "metadata": {"name": "tcp"}, "spec": spec})
    };
    test.try_apply(&tcp_route("app")).await.unwrap();
    let through_tcp = url(&test.wait_programmed("tcp").await, 80, "/");
    wait_served(&through_tcp, "app").await;
    test.wait("Gateway", "tcp", "to count its route", |it| it["status"]["listeners"][0]["attachedRoutes"] == 1).await;
    let observer = Observer::start(&through_tcp);

    let optional = ["tcproutes", "grpcroutes", "listenersets", "envoypatchpolicies", "dnsrecords"];
    let denial = front.rule(move |call| optional.iter().any(|it| call.lists(it)).then_some(Verdict::Refuse(403)));
    restart_control_plane(&test, &portico).await;
    let has_ready = async || check(portico.pods(&test, "control-plane").await.iter().any(is_ready), |it| *it);
    eventually("a ready replica", has_ready).await;
    canary.see_endpoints_change().await;
    test.route("later", "web", "/later", "missing").await;
    wait_served(&url(&address, 80, "/later"), "500").await;
    wait_metric(&test, &portico, "portico_withheld_gateways 1").await;
    assert_eq!(test.get("Gateway", "tcp").await["status"]["listeners"][0]["attachedRoutes"], 1);

    drop(denial);
    wait_metric(&test, &portico, "portico_withheld_gateways 0").await;
    assert_eq!(observer.finish().await, ["200"]);
    test.backend("other").await;
    test.try_apply(&tcp_route("other")).await.unwrap();
    wait_served(&through_tcp, "other").await;
}
