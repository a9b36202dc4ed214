//! From a real build of the last release to this one and back, under load. `make upgrade-test` runs it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::harness::*;

const PAUSE: Duration = Duration::from_millis(100);
const GATEWAYS: [&str; 2] = ["web", "api"];
/// Two drift checks, in which a new operator would rewrite whatever it does not recognise.
const REST: Duration = Duration::from_secs(4);
/// What docs/upgrades.md says an in-place rollback can cost: the release changes the authorizer's cluster, and Envoy
/// ends the calls under way. That is one request of each of two clients, in each of two proxies and their successors.
const CALLS_ENDED_BY_THE_RELEASE: usize = 8;

type Header = Option<(&'static str, &'static str)>;
const PASSWORD: Header = Some(("authorization", "Basic YWxpY2U6d29uZGVy"));
const BEARER: Header = Some(("authorization", "Bearer good"));
const API_KEY: Header = Some(("x-api-key", "wonder"));

/// The kind of request, its Gateway, its URL with `$ZONE` for the domain, its credentials, and the right status.
const REQUESTS: [(&str, &str, &str, Header, u16); 16] = [
    ("public", "web", "http://a.apps.$ZONE/", None, 200),
    ("public", "web", "https://a.apps.$ZONE/", None, 200),
    ("edited route", "web", "http://edited.$ZONE/", None, 200),
    ("tenant", "web", "http://shop.$ZONE/", None, 200),
    ("tenant", "web", "http://blog.$ZONE/", None, 200),
    ("password", "web", "https://staff.apps.$ZONE/", PASSWORD, 200),
    ("password", "web", "https://staff.apps.$ZONE/", None, 401),
    ("password", "web", "http://a.apps.$ZONE/admin", PASSWORD, 200),
    ("password", "web", "http://a.apps.$ZONE/admin", None, 401),
    ("slow authorization", "web", "http://a.apps.$ZONE/slow", BEARER, 200),
    ("slow authorization", "web", "http://a.apps.$ZONE/slow", None, 401),
    ("address filter", "web", "http://a.apps.$ZONE/internal", None, 403),
    ("rate limits", "web", "http://a.apps.$ZONE/limited", None, 200),
    ("API key", "api", "http://api.$ZONE/", API_KEY, 200),
    ("API key", "api", "http://api.$ZONE/", None, 401),
    ("TCP", "api", "http://api.$ZONE:5432/", None, 200),
];

struct Build {
    image: String,
    manifests: String,
}

struct Scene {
    /// First, since its clean-up needs the rest.
    test: Test,
    portico: Installation,
    released: Build,
    current: Build,
    /// The ControlPlane's name, which is also that of the release's revision.
    control_plane: String,
    certificate: String,
    _servers: [Server; 2],
}

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run this test with `make upgrade-test`"))
}

impl Scene {
    async fn start(strategy: &str) -> Self {
        let (binary, image) = (setting("RELEASED_BINARY"), setting("RELEASED_IMAGE"));
        let test = Test::start_alone_without_class("upgrade").await;
        let portico = Installation::second(&test);
        let manifests = run(&format!("{binary} {} --image {image}", portico.manifest_arguments())).await.unwrap();
        let released = Build { image, manifests };
        let operator = test.get("Deployment", &Installation::shared().operator()).await;
        let image = operator["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap().to_owned();
        let current = Build { image, manifests: portico.manifests() };
        assert_ne!(released.image, current.image, "the cluster runs the release itself");

        // The CRDs go back to the release's too, which is why no other test may run.
        let crds = concat!(env!("CARGO_MANIFEST_DIR"), "/../crds/portico.dev.yaml");
        test.defer(&format!("apply --server-side --force-conflicts --filename {crds}"));
        test.apply(&released.manifests).await;
        portico.install_from(&test, &released.manifests).await;
        test.create_class(&portico.controller_name).await;
        let control_plane = portico.control_plane(&test).await;
        let spec = json!({"replicas": 2, "updateStrategy": {"type": strategy}});
        test.patch("ControlPlane", &control_plane, json!({"spec": spec})).await;
        test.configure_class(json!({
            "proxy": {"concurrency": 1, "drain": {"delaySeconds": 8, "timeoutSeconds": 30}},
            "dns": {"routeHostnames": true, "listenerSetHostnames": true},
        }))
        .await;
        test.bind_zone(json!({"controllerName": portico.controller_name, "driftCheckSeconds": 2})).await;
        // As docs/upgrades.md says to after a rollback: the release does not know a DNSZone's finalizer.
        test.defer(r#"patch dnszone $NS --type merge --patch {"metadata":{"finalizers":null}}"#);

        let (app, authorizer) = (Server::answering("ok").await, Server::slow_authorizer().await);
        for (name, server) in [("app", &app), ("other", &app), ("authorizer", &authorizer)] {
            for object in node_service(name, server.port) {
                test.try_apply(&object).await.unwrap();
            }
        }
        let certificate = test.tls_secret("site", "*.apps.$NS.example.com").await;
        test.defer("delete namespace $NS-tenant --wait=false");
        test.apply(include_str!("upgrade.yaml")).await;
        let scene = Self { test, portico, released, current, control_plane, certificate, _servers: [app, authorizer] };
        scene.wait_running(&scene.released).await;
        scene.wait_green().await;
        scene
    }

    fn name(&self, label: &str) -> String {
        format!("{label}.{}.example.com", self.test.namespace)
    }

    async fn address(&self, gateway: &str) -> IpAddr {
        self.test.wait_programmed(gateway).await.parse().unwrap()
    }

    /// As an administrator does it: by applying that build's manifests, CRDs included.
    async fn install(&self, build: &Build) {
        eprintln!("{} installing {}", jiff::Timestamp::now(), build.image);
        self.test.apply(&build.manifests).await;
        self.test.wait_rolled_out(&self.portico.operator()).await;
    }

    /// Waits until the proxies and the control plane that they use run only this build, and the old proxies are gone.
    async fn wait_running(&self, build: &Build) {
        let test = &self.test;
        for gateway in GATEWAYS {
            let has_build = |deployment: &Value| runs(&deployment["spec"]["template"], build);
            test.wait("Deployment", &test.proxy_name(gateway), &build.image, has_build).await;
            test.wait_rolled_out(&test.proxy_name(gateway)).await;
        }
        test.wait_condition("ControlPlane", &self.control_plane, "Updated=True").await;
        let revision = test.get("ControlPlane", &self.control_plane).await["status"]["activeRevision"].take();
        let of_revision = format!("portico.dev/revision={}", revision.as_str().unwrap());
        for (namespace, selector, count) in
            [(&test.namespace, "portico.dev/gateway-uid", 3), (&self.portico.namespace, &of_revision, 2)]
        {
            let attempt = async || {
                let pods = test.list_in(namespace, "Pod", selector).await;
                let is_done = pods.len() == count && pods.iter().all(|pod| is_ready(pod) && runs(pod, build));
                check(pods.iter().map(key).collect::<Vec<_>>(), |_| is_done)
            };
            eventually(&format!("{count} Pods of {} in {namespace}", build.image), attempt).await;
        }
        test.wait_rolled_out("$NS-system/portico-ratelimit").await;
        eprintln!("{} running {}", jiff::Timestamp::now(), build.image);
    }

    async fn wait_green(&self) {
        let test = &self.test;
        for gateway in GATEWAYS {
            test.wait_condition("Gateway", gateway, "Programmed=True").await;
            test.wait_condition("Gateway", gateway, "DNSReady=True").await;
        }
        test.wait_condition("DNSRecord", "by-hand", "Published=True").await;
        for kind in ["SecurityPolicy", "TrafficPolicy", "ClientPolicy"] {
            for policy in test.list(kind, "").await {
                test.wait_condition_at(kind, &key(&policy), "/status/ancestors/0", "Accepted=True").await;
            }
        }
    }

    /// Each request goes by turns over a new connection and over one that is kept. None is tried again.
    async fn start_clients(&self, tally: &Tally) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        for (kind, gateway, url, header, status) in REQUESTS {
            let url: reqwest::Url = url.replace(".$ZONE", &self.name("")).parse().unwrap();
            let (hostname, address) = (url.host_str().unwrap().to_owned(), self.address(gateway).await);
            let headers: HeaderMap =
                header.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            // A TCP connection cannot be asked to close, so a drain has to cut one that is kept.
            let clients = [0, usize::from(kind != "TCP")].map(|kept| {
                let client = https(&self.certificate).pool_max_idle_per_host(kept).default_headers(headers.clone());
                client.resolve(&hostname, SocketAddr::new(address, 0)).build().unwrap()
            });
            let status = StatusCode::from_u16(status).unwrap();
            let is_right = |answer: &reqwest::Result<(StatusCode, String)>| matches!(answer, Ok(it) if it.0 == status);
            for _ in 0..10 {
                eventually(url.as_str(), async || check(fetch(clients[0].get(url.clone())).await, is_right))
                    .await
                    .unwrap();
            }
            let tally = tally.clone();
            tasks.spawn(async move {
                for client in clients.iter().cycle() {
                    tally.expect(kind, client.get(url.clone()), status).await;
                    sleep(PAUSE).await;
                }
            });
        }
        for (gateway, labels) in [("web", &["a.apps", "staff.apps", "shop", "blog"][..]), ("api", &["api"])] {
            let names = labels.iter().map(|label| self.name(label)).collect();
            tasks.spawn(tally.clone().keep_resolving(names, self.address(gateway).await));
        }
        tasks
    }

    /// So that proxies and control planes of different builds have something to tell each other.
    async fn keep_editing(&self) {
        for backend in ["other", "app"].into_iter().cycle() {
            let rules = json!([{"backendRefs": [{"name": backend, "port": 8080}]}]);
            self.test.patch("HTTPRoute", "edited", json!({"spec": {"rules": rules}})).await;
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// What users and their tools rely on: the generated objects by name and identity, addresses, ports and the zone.
    async fn state(&self) -> BTreeMap<String, Value> {
        let (test, mut state) = (&self.test, BTreeMap::new());
        for (kind, fields) in [
            ("Gateway", &["/status/addresses"][..]),
            ("Service", &["/spec", "/status"]),
            ("DNSRecord", &["/spec/dnsName", "/spec/recordType", "/spec/targets", "/spec/recordTTL"]),
            ("Deployment", &["/spec/selector", "/spec/replicas"]),
            ("PodDisruptionBudget", &["/spec"]),
            ("ServiceAccount", &[]),
            ("Secret", &[]),
        ] {
            for object in test.list(kind, "").await {
                for field in fields.iter().chain(&["/metadata/uid"]) {
                    state.insert(format!("{kind} {} {field}", key(&object)), json!(object.pointer(field)));
                }
            }
        }
        let authority = test.get("Secret", "$NS-system/portico-xds-ca").await;
        state.insert(
            "the xDS CA".to_owned(),
            json!([authority["metadata"]["uid"], authority["metadata"]["resourceVersion"]]),
        );
        let key = setting("DEV_CLUSTER_TSIG_KEY");
        let zone = run(&format!("dig -k {key} +noall +answer @{} example.com AXFR", node_ip())).await.unwrap();
        for record in zone.lines().filter(|line| line.contains(&test.namespace)) {
            state.insert(record.split_whitespace().collect::<Vec<_>>().join(" "), json!("in the zone"));
        }
        state
    }

    /// A silent control plane or operator would pass every other check.
    async fn assert_changes_apply(&self, label: &str) {
        let (test, hostname) = (&self.test, self.name(label));
        let set_hostnames = async |hostnames: Value| {
            test.patch("HTTPRoute", "edited", json!({"spec": {"hostnames": hostnames}})).await;
        };
        set_hostnames(json!([self.name("edited"), hostname])).await;
        for pod in test.generated("Pod", "web").await {
            wait_served_at(&pod_ip(&pod).unwrap().to_string(), &hostname, "200").await;
        }
        wait_resolves(&hostname, "A", &[&self.address("web").await.to_string()]).await;
        set_hostnames(json!([self.name("edited")])).await;
        for record_type in ["A", "AAAA"] {
            wait_resolves(&hostname, record_type, &[]).await;
        }
    }

    /// Waits for `build` to take over, and returns what then differs from `before`.
    async fn changes_under(&self, build: &Build, label: &str, before: &BTreeMap<String, Value>) -> Vec<String> {
        self.wait_running(build).await;
        self.assert_changes_apply(label).await;
        self.wait_green().await;
        sleep(REST).await;
        let after = self.state().await;
        let names: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
        let changed = names.into_iter().filter(|name| before.get(*name) != after.get(*name));
        changed
            .map(|name| format!("{label}: {name}: {} became {}", json!(before.get(name)), json!(after.get(name))))
            .collect()
    }

    async fn upgrade_and_go_back(&self, go_back: impl Future<Output = ()>, calls_ended_on_return: usize) {
        let tally = Tally::default();
        let mut clients = self.start_clients(&tally).await;
        let before = self.state().await;
        let journey = async {
            self.install(&self.current).await;
            let mut changes = self.changes_under(&self.current, "upgraded", &before).await;
            let upgrade = tally.take();
            go_back.await;
            changes.extend(self.changes_under(&self.released, "rolled-back", &before).await);
            (upgrade, changes)
        };
        let (upgrade, changes) = tokio::select! {
            results = journey => results,
            () = self.keep_editing() => unreachable!(),
        };
        assert!(clients.try_join_next().is_none(), "a client has stopped");
        clients.shutdown().await;

        let mut rollback = tally.take();
        eprintln!("sent {:?} and then {:?}, and compared {} facts", upgrade.sent, rollback.sent, before.len());
        let is_ended_call =
            |failure: &mut String| failure.contains("slow authorization") && failure.contains("Ok((500,");
        let ended_calls = rollback.failed.extract_if(.., is_ended_call).take(calls_ended_on_return).count();
        eprintln!("authorization calls that the release ended on its return: {ended_calls}");
        let found = [
            ("failed requests", [upgrade.failed, rollback.failed].concat()),
            ("unprotected responses", [upgrade.unprotected, rollback.unprotected].concat()),
            ("wrong DNS answers", [upgrade.wrong_dns_answers, rollback.wrong_dns_answers].concat()),
            ("changed addresses, records and objects", changes),
        ];
        for (name, cases) in &found {
            eprintln!("{name}: {}", cases.len());
            cases.iter().take(40).for_each(|case| eprintln!("  {case}"));
        }
        assert!(found.iter().all(|(_, cases)| cases.is_empty()), "the upgrade or its rollback was noticed");
    }
}

/// Whether a Pod or its template has this build's image. In a proxy, that is the drain sidecar's.
fn runs(pod: &Value, build: &Build) -> bool {
    pod["spec"]["containers"].as_array().unwrap().iter().any(|container| container["image"] == build.image)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the dev cluster and a build of the last release"]
async fn in_place_from_the_last_release_and_back() {
    let scene = Scene::start("InPlace").await;
    scene.upgrade_and_go_back(scene.install(&scene.released), CALLS_ENDED_BY_THE_RELEASE).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the dev cluster and a build of the last release"]
async fn by_revisions_from_the_last_release_and_back() {
    let scene = Scene::start("RevisionBased").await;
    let strategy = json!({"spec": {"updateStrategy": {"rollbackTo": scene.control_plane}}});
    scene.upgrade_and_go_back(scene.test.patch("ControlPlane", &scene.control_plane, strategy), 0).await;
}
