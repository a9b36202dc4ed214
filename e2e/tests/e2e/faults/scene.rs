//! What the faults strike: an installation with two of everything, and two Gateways in use.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::backends::Backends;
use super::zones::Zones;
use super::{protected, traffic, until_nothing};
use crate::harness::*;

/// Longer than any back-off, lease and Pod start in a row.
pub const PATIENCE: Duration = Duration::from_secs(180);
pub const GATEWAY_NAME: &str = "gateway.networking.k8s.io/gateway-name";
/// A change to this annotation of a Gateway's `infrastructure` rolls its Pods.
const ROLLOUT: &str = "example.com/rollout";

pub struct Scene {
    /// First, since its clean-up needs the rest.
    pub test: Test,
    pub portico: Installation,
    pub front: Front,
    pub zones: Zones,
    pub backends: Backends,
    pub authority: CertifiedIssuer<'static, KeyPair>,
    /// The hostnames of the routes that come and go, for as long as each is there.
    pub passing: Arc<Mutex<BTreeSet<String>>>,
    /// The addresses of the proxies of `steady` that are in use.
    pub serving: Arc<Mutex<Vec<IpAddr>>>,
    /// From before a rollout of those until the recovery after it.
    pub is_rolling: AtomicBool,
    serial: AtomicUsize,
}

impl Scene {
    /// The proxies of `steady` end only by a rollout, and no request to them may fail. Those of `victim` are killed
    /// and frozen, and must never give a wrong answer.
    pub async fn start() -> Self {
        let (test, portico, front) = Test::start_behind_front("faults").await;
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Fault schedule CA");
        let scene = Self {
            zones: Zones::start(&test, &portico).await,
            backends: Backends::start().await,
            authority: CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap(),
            passing: Arc::default(),
            serving: Arc::default(),
            is_rolling: AtomicBool::new(false),
            serial: AtomicUsize::new(0),
            test,
            portico,
            front,
        };
        scene.start_toolbox().await;
        let (test, portico) = (&scene.test, &scene.portico);
        test.patch("Deployment", &portico.operator(), json!({"spec": {"replicas": 2}})).await;
        test.patch("ControlPlane", &portico.control_plane(test).await, json!({"spec": {"replicas": 2}})).await;
        test.configure_class(json!({"proxy": {"replicas": 2, "concurrency": 1}, "dns": {"routeHostnames": true}}))
            .await;
        test.backend("app").await;
        scene.renew_certificate().await;
        let draining = json!({"proxy": {"drain": {"delaySeconds": 8, "timeoutSeconds": 30}}});
        let infrastructure = test.parameters("steady", draining).await;
        test.gateway("steady", json!({"listeners": listeners(None), "infrastructure": infrastructure})).await;
        test.gateway("victim", json!({})).await;
        for object in scene.backends.services() {
            test.try_apply(&object).await.unwrap();
        }
        for (kind, name, gateway, backend) in [
            ("HTTPRoute", "steady", "steady", "app"),
            ("HTTPRoute", "victim", "victim", "app"),
            ("HTTPRoute", "moving", "steady", "moving"),
            ("GRPCRoute", "grpc", "steady", "grpc"),
            // A foreign record has this name.
            ("HTTPRoute", "taken", "steady", "app"),
        ] {
            let hostnames = [0, 1, 2].map(|zone| scene.zones.name(name, zone));
            hostnames.iter().filter(|_| name != "taken").for_each(|it| scene.zones.want(it, gateway));
            test.try_apply(&route(kind, name, gateway, &hostnames, backend)).await.unwrap();
        }
        protected::create(&scene).await;
        assert_eq!(scene.recover().await, [""; 0]);
        scene
    }

    /// The tests may run without root, and some faults need it.
    async fn start_toolbox(&self) {
        self.test.defer("delete namespace $NS-tools --wait=false");
        self.test.defer("delete gateways,dnsrecords --all --namespace $NS-tools --timeout=30s");
        let manifests = "
{apiVersion: v1, kind: Namespace, metadata: {name: $NS-tools}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: $NS-tools}}
---
apiVersion: v1
kind: Pod
metadata: {name: toolbox, namespace: $NS-tools}
spec:
  hostPID: true
  terminationGracePeriodSeconds: 0
  containers:
    - {name: shell, image: 'localhost/busybox:dev', command: [/bin/busybox, sleep, 1d], securityContext: {privileged: true, runAsUser: 0}}
";
        self.test.apply(manifests).await;
        self.test.wait("Pod", "$NS-tools/toolbox", "to run", is_ready).await;
    }

    /// Runs one of busybox's commands as root.
    pub async fn as_root(&self, command: &str) -> Result<String, String> {
        run(&self.test.expand(&format!("kubectl exec --namespace $NS-tools toolbox -- /bin/busybox {command}"))).await
    }

    pub async fn in_network_of(&self, pod: &Value, command: &str) -> Result<String, String> {
        let process = process_id(pod).await.ok_or_else(|| format!("{} is not running", key(pod)))?;
        self.as_root(&format!("nsenter -t {process} -n /bin/busybox {command}")).await
    }

    /// A name that has not been used before, and a hostname for it in each zone by turns.
    pub fn fresh(&self, prefix: &str) -> (String, String) {
        let serial = self.serial.fetch_add(1, Ordering::Relaxed);
        let name = format!("{prefix}-{serial}");
        let hostname = self.zones.name(&name, serial);
        (name, hostname)
    }

    /// With a name in DNS and no Pods, and the parameters that say so.
    pub fn small_gateway(&self, namespace: &str, name: &str, hostname: &str, parameters_name: &str) -> [Value; 2] {
        let parameters = json!({
            "apiVersion": "portico.dev/v1", "kind": "GatewayParameters",
            "metadata": {"name": parameters_name, "namespace": namespace}, "spec": {"proxy": {"replicas": 0}},
        });
        let spec = json!({
            "gatewayClassName": self.test.class,
            "listeners": [{"name": "http", "protocol": "HTTP", "port": 80, "hostname": hostname}],
            "infrastructure": {"parametersRef": {"group": "portico.dev", "kind": "GatewayParameters", "name": parameters_name}},
        });
        let metadata = json!({"name": name, "namespace": namespace});
        let gateway = json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": metadata, "spec": spec});
        [parameters, gateway]
    }

    pub async fn renew_certificate(&self) {
        let key = KeyPair::generate().unwrap();
        let parameters = CertificateParams::new([self.zones.name("steady", 0)]).unwrap();
        let certificate = parameters.signed_by(&key, &self.authority).unwrap();
        let files = json!({"tls.crt": certificate.pem(), "tls.key": key.serialize_pem()});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "site"}, "stringData": files});
        self.test.try_apply(&secret).await.unwrap();
    }

    /// Has the proxies of `steady` replaced. [`recover`](Self::recover) waits for that.
    pub async fn begin_rollout(&self) {
        let infrastructure = json!({"annotations": {ROLLOUT: self.fresh("rollout").0}});
        self.test.patch("Gateway", "steady", json!({"spec": {"infrastructure": infrastructure}})).await;
    }

    /// The proxies of `steady` that a rollout has yet to replace.
    async fn outdated_proxies(&self) -> Vec<String> {
        let wanted = self.test.get("Gateway", "steady").await["spec"]["infrastructure"]["annotations"][ROLLOUT].clone();
        let pods = self.proxies("steady").await;
        let outdated = pods.iter().filter(|pod| is_ready(pod) && pod["metadata"]["annotations"][ROLLOUT] != wanted);
        outdated.map(|pod| format!("{} has not been replaced", key(pod))).collect()
    }

    pub async fn proxies(&self, gateway: &str) -> Vec<Value> {
        self.test.generated("Pod", gateway).await
    }

    /// The Pod of this role that holds a Lease, if one does.
    pub async fn leader(&self, role: &str) -> Option<Value> {
        let leases = self.test.list_in(&self.portico.namespace, "Lease", "").await;
        let holds = |pod: &Value| leases.iter().any(|it| it["spec"]["holderIdentity"] == pod["metadata"]["name"]);
        self.portico.pods(&self.test, role).await.into_iter().find(holds)
    }

    /// Makes the kubelet refresh the certificates in Pods, which it otherwise does once a minute.
    async fn refresh_volumes(&self) {
        for namespace in [&self.test.namespace, &self.portico.namespace] {
            let stamp = format!("example.com/refresh={}", self.fresh("at").0);
            let _ = run(&format!("kubectl annotate pods --all --overwrite --namespace {namespace} {stamp}")).await;
        }
    }

    /// Waits until all Pods are back, and a new route has reached every proxy and DNS. Returns what has not happened.
    pub async fn recover(&self) -> Vec<String> {
        let (name, hostname) = self.fresh("probe");
        let mut probe = route("HTTPRoute", &name, "steady", std::slice::from_ref(&hostname), "app");
        self.zones.want(&hostname, "steady");
        self.test.try_apply(&probe).await.unwrap();
        let second = format!("{name}-victim");
        probe = route("HTTPRoute", &second, "victim", &[format!("{name}.test")], "app");
        self.test.try_apply(&probe).await.unwrap();
        let mut attempts = 0;
        let missing = until_nothing(PATIENCE, async || {
            let mut missing = Vec::from_iter((!self.zones.has(&hostname)).then(|| format!("{hostname} is not in DNS")));
            missing.extend(self.outdated_proxies().await);
            for role in ["operator", "control-plane"] {
                missing.extend(two_ready(role, &self.portico.pods(&self.test, role).await).err());
            }
            for (gateway, hostname) in [("steady", hostname.clone()), ("victim", format!("{name}.test"))] {
                for address in
                    two_ready(gateway, &self.proxies(gateway).await).map_err(|it| missing.push(it)).iter().flatten()
                {
                    let outcome = traffic::request(*address, &hostname).await;
                    missing.extend(outcome.err().map(|error| format!("a new route on {gateway}: {error}")));
                }
            }
            attempts += 1;
            if attempts % 10 == 0 && !missing.is_empty() {
                eprintln!("{} still waiting: {:.150}", jiff::Timestamp::now(), missing.join("; "));
                self.refresh_volumes().await;
            }
            missing
        })
        .await;
        self.is_rolling.store(false, Ordering::Relaxed);
        self.zones.release(&hostname);
        self.test.delete("HTTPRoute", &name).await;
        self.test.delete("HTTPRoute", &second).await;
        missing
    }
}

fn two_ready(what: &str, pods: &[Value]) -> Result<Vec<IpAddr>, String> {
    let ready: Vec<IpAddr> = pods.iter().filter(|pod| is_ready(pod)).filter_map(pod_ip).collect();
    check(ready, |ready| ready.len() == 2).map_err(|ready| format!("{what} has {} ready Pods", ready.len()))
}

/// Those of `steady`.
pub fn listeners(passing_port: Option<u16>) -> Vec<Value> {
    let mut listeners = vec![
        json!({"name": "http", "protocol": "HTTP", "port": 80}),
        json!({"name": "https", "protocol": "HTTPS", "port": 443, "tls": {"certificateRefs": [{"name": "site"}]}}),
    ];
    listeners.extend(passing_port.map(|port| json!({"name": "passing", "protocol": "HTTP", "port": port})));
    listeners
}

pub fn route(kind: &str, name: &str, gateway: &str, hostnames: &[String], backend: &str) -> Value {
    let rules = json!([{"backendRefs": [{"name": backend, "port": 8080}]}]);
    let spec = json!({"parentRefs": [{"name": gateway}], "hostnames": hostnames, "rules": rules});
    json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}
