//! The faults. Each strikes after a random delay, and has ended when it returns.

use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::time::Duration;

use fastrand::Rng;
use portico_clouds::Fault as CloudFault;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::scene::Scene;
use super::until_nothing;
use super::zones::store_credentials;
use crate::harness::*;

const OUTAGE: Duration = Duration::from_secs(12);
const PAST_THE_LEASE: Duration = Duration::from_secs(20);

macro_rules! faults {
    ($($name:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Fault { $($name),* }

        impl Fault {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

faults! {
    OperatorKilled, OperatorKilledAfterDnsWrite, ControlPlaneLeaderKilled, ControlPlaneKilled,
    OperatorFrozen, ControlPlaneLeaderFrozen,
    ApiRestarts, ApiUnreachable, ApiThrottles, ApiConflicts, WatchesExpire, ListsFail, OneKindStalls,
    ProxiesCutOff, ProxyRestartsInOutage, ProxiesMeetReplicaBehind, ProxyNeverReads, ProxiesRolled,
    DnsDown, DnsThrottles, DnsLosesReplies, DnsCredentialsRevoked, CertificateRenewed, XdsAuthorityReplaced,
    OwnedObjectsEdited, OwnedObjectsDeleted, DnsRecordsDeleted, ControlPlaneObjectsDeleted, NamespaceDeleted,
}

impl Fault {
    /// Whether the operator, the control plane and the proxies of `steady` keep running, as a soak needs.
    pub fn spares_processes(self) -> bool {
        use Fault::*;
        !matches!(
            self,
            OperatorKilled
                | OperatorKilledAfterDnsWrite
                | ControlPlaneLeaderKilled
                | ControlPlaneKilled
                | ProxyRestartsInOutage
                | ProxiesMeetReplicaBehind
                | ProxiesRolled
                | ControlPlaneObjectsDeleted
        )
    }

    /// Says whether it found something to strike: another fault may have got there first.
    pub async fn strike(self, scene: &Scene, mut random: Rng) -> bool {
        if self == Self::ProxiesRolled {
            scene.is_rolling.store(true, Ordering::Relaxed);
        }
        sleep(Duration::from_millis(random.u64(..5000))).await;
        let (test, fake) = (&scene.test, &scene.zones.fakes[random.usize(..scene.zones.fakes.len())]);
        let replicas = async || scene.portico.pods(test, "control-plane").await;
        let coin = Mutex::new(random.fork());
        let heads = move || coin.lock().unwrap().bool();
        match self {
            Self::OperatorKilled => kill(scene, scene.leader("operator").await).await,
            Self::ControlPlaneLeaderKilled => kill(scene, scene.leader("control-plane").await).await,
            Self::ControlPlaneKilled => kill(scene, replicas().await).await,
            Self::OperatorKilledAfterDnsWrite => {
                let is_status = |call: &Call| call.path.contains("/dns") && call.path.ends_with("/status");
                let before = scene.zones.writes();
                let _rule = scene.front.rule(move |call| is_status(call).then_some(Verdict::Refuse(500)));
                within_an_outage(async || scene.zones.writes() != before).await
                    && kill(scene, scene.leader("operator").await).await
            }
            Self::OperatorFrozen => freeze(scene.leader("operator").await).await,
            Self::ControlPlaneLeaderFrozen => freeze(scene.leader("control-plane").await).await,

            Self::ApiRestarts => restart_api_server(scene).await,
            Self::ApiUnreachable => impose(scene, |_| Some(Verdict::Close)).await,
            Self::ApiThrottles => impose(scene, move |_| heads().then_some(Verdict::Refuse(429))).await,
            Self::ApiConflicts => {
                impose(scene, move |call| (call.is_write() && heads()).then_some(Verdict::Refuse(409))).await
            }
            // The churn deletes objects meanwhile.
            Self::WatchesExpire => impose(scene, |call| call.is_watch.then_some(Verdict::Close)).await,
            Self::ListsFail => {
                let plurals =
                    ["gateways", "httproutes", "securitypolicies", "endpointslices", "services", "dnsrecords"];
                let plural = random.choice(plurals).unwrap();
                let _lists = scene.front.rule(move |call| call.lists(plural).then_some(Verdict::Refuse(500)));
                let watches = scene.front.rule(move |call| call.is_watch.then_some(Verdict::Close));
                sleep(Duration::from_millis(500)).await;
                drop(watches);
                sleep(OUTAGE).await;
                true
            }
            // News of a route then comes long before or long after news of its policy.
            Self::OneKindStalls => {
                for plural in ["/securitypolicies", "/httproutes"] {
                    let reads_it = move |call: &Call| !call.is_write() && call.path.ends_with(plural);
                    let _rule = scene.front.rule(move |call| reads_it(call).then_some(Verdict::Stall));
                    sleep(OUTAGE / 3).await;
                }
                true
            }

            Self::ProxiesCutOff => cut_off(scene, &scene.proxies("steady").await).await,
            Self::ProxyRestartsInOutage => {
                let _no_list = scene.front.rule(|call| call.lists("grpcroutes").then_some(Verdict::Refuse(500)));
                let has_struck = kill(scene, replicas().await).await;
                let has_struck = kill(scene, random.choice(scene.proxies("victim").await)).await && has_struck;
                sleep(OUTAGE).await;
                has_struck
            }
            Self::ProxiesMeetReplicaBehind => {
                let mut replicas = replicas().await;
                let Some(behind) = replicas.pop().as_ref().and_then(pod_ip) else { return false };
                let _rule = scene.front.rule(move |call| (call.pod == behind).then_some(Verdict::Stall));
                sleep(Duration::from_millis(random.u64(5000..9000))).await;
                let has_struck = kill(scene, replicas).await;
                sleep(OUTAGE / 2).await;
                has_struck
            }
            Self::ProxyNeverReads => freeze(random.choice(scene.proxies("victim").await)).await,
            Self::ProxiesRolled => {
                scene.begin_rollout().await;
                true
            }

            Self::DnsDown | Self::DnsThrottles | Self::DnsLosesReplies => {
                let fault = match self {
                    Self::DnsDown => CloudFault::Unavailable,
                    Self::DnsThrottles => CloudFault::Throttle,
                    _ => CloudFault::LoseReply,
                };
                // Writes follow only reads that have worked.
                let faults = (0..500).map(|_| if self == Self::DnsDown || heads() { fault } else { CloudFault::None });
                fake.state().faults = faults.collect();
                sleep(OUTAGE).await;
                fake.state().faults.clear();
                true
            }
            Self::DnsCredentialsRevoked => {
                fake.state().account.rotate();
                sleep(OUTAGE).await;
                store_credentials(test, fake).await;
                true
            }
            Self::CertificateRenewed => {
                scene.renew_certificate().await;
                true
            }
            Self::XdsAuthorityReplaced => test.try_delete("Secret", "$NS-system/portico-xds-ca").await.unwrap(),

            Self::OwnedObjectsEdited => {
                let edits = [
                    (
                        "Service",
                        json!({"spec": {"selector": {"edited": "by-hand", "portico.dev/gateway-uid": "none"}}}),
                    ),
                    ("Deployment", json!({"spec": {"replicas": 1}})),
                    ("PodDisruptionBudget", json!({"spec": {"maxUnavailable": 2}})),
                    ("Secret", json!({"data": {"tls.crt": "bm9uc2Vuc2U="}})),
                    ("DNSRecord", json!({"spec": {"recordTTL": 3600}})),
                ];
                let (kind, patch) = random.choice(edits).unwrap();
                let Some(object) = random.choice(test.generated(kind, "victim").await) else { return false };
                test.try_patch(kind, &key(&object), patch).await.is_ok()
            }
            Self::OwnedObjectsDeleted => {
                let kinds = ["Service", "Deployment", "Secret", "ServiceAccount", "PodDisruptionBudget"];
                let kind = kinds[random.usize(..kinds.len())];
                delete(scene, kind, test.generated(kind, "victim").await).await
            }
            Self::DnsRecordsDeleted => {
                let records = test.generated("DNSRecord", "steady").await;
                delete(scene, "DNSRecord", random.choose_multiple(records, 8)).await
            }
            Self::ControlPlaneObjectsDeleted => {
                let kind = ["Deployment", "Service", "Secret", "Lease"][random.usize(..4)];
                let selector = if kind == "Lease" { "" } else { "app.kubernetes.io/name=portico-control-plane" };
                delete(scene, kind, test.list_in(&scene.portico.namespace, kind, selector).await).await
            }
            Self::NamespaceDeleted => delete_a_namespace(scene).await,
        }
    }
}

/// The Pods are then replaced, since the kubelet would wait longer before each restart.
async fn kill(scene: &Scene, pods: impl IntoIterator<Item = Value>) -> bool {
    let mut killed = Vec::new();
    for pod in pods {
        if signal(&pod, "KILL").await {
            killed.push(pod);
        }
    }
    delete(scene, "Pod", killed).await
}

async fn delete(scene: &Scene, kind: &str, objects: Vec<Value>) -> bool {
    for object in &objects {
        scene.test.try_delete(kind, &key(object)).await.unwrap();
    }
    !objects.is_empty()
}

async fn freeze(pod: Option<Value>) -> bool {
    let Some(pod) = pod else { return false };
    let has_struck = signal(&pod, "STOP").await;
    sleep(PAST_THE_LEASE).await;
    signal(&pod, "CONT").await;
    has_struck
}

async fn impose(scene: &Scene, judge: impl Fn(&Call) -> Option<Verdict> + Send + Sync + 'static) -> bool {
    let _rule = scene.front.rule(judge);
    sleep(OUTAGE).await;
    true
}

async fn restart_api_server(scene: &Scene) -> bool {
    let process = || std::fs::read_to_string("/run/kube-apiserver.pid").unwrap();
    let before = process();
    // The command takes its own connection down.
    let _ = scene.as_root(&format!("kill -KILL {before}")).await;
    eventually("a new API server", async || check(process(), |now| *now != before)).await;
    eventually("the API server to be ready", async || run("kubectl get --raw /readyz").await).await;
    true
}

/// Their packets to the control plane vanish.
async fn cut_off(scene: &Scene, proxies: &[Value]) -> bool {
    let selector = "app.kubernetes.io/name=portico-control-plane";
    let Some(service) = scene.test.list_in(&scene.portico.namespace, "Service", selector).await.pop() else {
        return false;
    };
    let mut has_struck = false;
    for (verb, pause) in [("add", OUTAGE), ("del", Duration::ZERO)] {
        for proxy in proxies {
            let command = format!("ip route {verb} {} dev lo", service["spec"]["clusterIP"].as_str().unwrap());
            // A rollout may have ended the Pod.
            has_struck |= scene.in_network_of(proxy, &command).await.is_ok();
        }
        sleep(pause).await;
    }
    has_struck
}

/// Whether `condition` comes to hold in that time.
async fn within_an_outage(mut condition: impl AsyncFnMut() -> bool) -> bool {
    until_nothing(OUTAGE, async || if condition().await { Vec::new() } else { vec![String::new()] }).await.is_empty()
}

async fn delete_a_namespace(scene: &Scene) -> bool {
    let (test, (name, hostname)) = (&scene.test, scene.fresh("doomed"));
    let namespace = format!("{}-{name}", test.namespace);
    test.apply(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}")).await;
    for object in scene.small_gateway(&namespace, &name, &hostname, "no-pods") {
        test.try_apply(&object).await.unwrap();
    }
    within_an_outage(async || scene.zones.has(&hostname)).await;
    test.try_delete("Namespace", &namespace).await.unwrap()
}
