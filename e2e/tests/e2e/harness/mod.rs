//! What the tests in the dev cluster share. Each test has a namespace and a class of its own.

mod api;
mod command;
mod fixtures;
mod front;
mod installation;
mod load;
mod pods;
mod servers;
mod tally;
mod traffic;

use std::fmt::Debug;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

pub use api::condition;
pub use command::*;
pub use front::{Call, Front, Rule, Verdict};
pub use installation::Installation;
pub use load::{Download, Load};
pub use pods::*;
pub use servers::*;
pub use tally::*;
pub use traffic::*;

/// Generous, since the whole cluster may be sharing two cores with a build.
const DEADLINE: Duration = Duration::from_secs(120);

static CLUSTER: RwLock<()> = RwLock::const_new(());

pub struct Test {
    pub client: kube::Client,
    /// Unique, and so also good as a DNS label. It enforces the `restricted` Pod Security level.
    pub namespace: String,
    /// Named as the namespace. Its GatewayParameters `class` ask for one small proxy that does not drain.
    pub class: String,
    cleanup: Mutex<Vec<String>>,
    _turn: (Option<RwLockReadGuard<'static, ()>>, Option<RwLockWriteGuard<'static, ()>>),
}

impl Test {
    pub async fn start(name: &str) -> Self {
        Self::new(name, (Some(CLUSTER.read().await), None)).await.with_class().await
    }

    /// For a test that disturbs the whole cluster: no other runs meanwhile.
    pub async fn start_alone(name: &str) -> Self {
        Self::start_alone_without_class(name).await.with_class().await
    }

    pub async fn start_alone_without_class(name: &str) -> Self {
        Self::new(name, (None, Some(CLUSTER.write().await))).await
    }

    /// For a test that stops or removes Portico: its class is served by a second installation.
    pub async fn start_with_own_portico(name: &str) -> (Self, Installation) {
        let test = Self::new(name, (Some(CLUSTER.read().await), None)).await;
        let installation = Installation::install(&test).await;
        test.create_class(&installation.controller_name).await;
        (test, installation)
    }

    /// The same, with a [`Front`] between that installation and the API server.
    pub async fn start_behind_front(name: &str) -> (Self, Installation, Front) {
        let test = Self::new(name, (Some(CLUSTER.read().await), None)).await;
        let front = Front::start(&test).await;
        let installation = Installation::install(&test).await;
        test.create_class(&installation.controller_name).await;
        (test, installation, front)
    }

    async fn new(
        name: &str,
        turn: (Option<RwLockReadGuard<'static, ()>>, Option<RwLockWriteGuard<'static, ()>>),
    ) -> Self {
        // The tests delete things, so they must never meet the cluster of someone's own KUBECONFIG.
        assert!(std::env::var_os("DEV_CLUSTER_NODE_IP").is_some(), "run this test with `e2e/cluster run`");
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let namespace = format!("{name}-{:05x}", fastrand::u32(..1 << 20));
        let client = kube::Client::try_default().await.unwrap();
        let test = Self { client, class: namespace.clone(), namespace, cleanup: Mutex::default(), _turn: turn };
        test.defer("delete namespace $NS --wait=false");
        test.apply(
            "{apiVersion: v1, kind: Namespace, metadata: {name: $NS, labels: {pod-security.kubernetes.io/enforce: restricted}}}",
        )
        .await;
        test
    }

    async fn with_class(self) -> Self {
        // This class stays, so that the control plane does not come and go between tests.
        self.apply(include_str!("../../../../examples/quickstart/class.yaml")).await;
        self.create_class(portico_crds::CONTROLLER_NAME).await;
        self
    }

    /// Fills in `$NS` and `$CLASS`.
    pub fn expand(&self, text: &str) -> String {
        text.replace("$NS", &self.namespace).replace("$CLASS", &self.class)
    }

    /// Runs kubectl with these arguments when the test ends, however it ends, last added first.
    pub fn defer(&self, arguments: &str) {
        self.cleanup.lock().unwrap().push(self.expand(arguments));
    }
}

impl Drop for Test {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state =
                "get gateways,httproutes,dnsrecords,deployments,pods,services,events --output wide --namespace $NS";
            eprintln!("{}", kubectl(&self.expand(state), "").unwrap_or_else(|error| error));
        }
        for arguments in self.cleanup.get_mut().unwrap().iter().rev() {
            if let Err(error) = kubectl(arguments, "") {
                eprintln!("cleaning up: {error}");
            }
        }
    }
}

/// Runs kubectl with `arguments`, split at spaces, and `input`. Returns its output, or else its complaint.
pub fn kubectl(arguments: &str, input: &str) -> Result<String, String> {
    let mut command = Command::new("kubectl");
    command.args(arguments.split_whitespace()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        Err(format!("kubectl {arguments}: {}", String::from_utf8_lossy(&output.stderr)))
    }
}

/// Tries until `attempt` succeeds, and at the deadline fails the test with the last error.
pub async fn eventually<T, E: Debug>(what: &str, mut attempt: impl AsyncFnMut() -> Result<T, E>) -> T {
    let started = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(last) => assert!(started.elapsed() < DEADLINE, "timed out waiting for {what}; last saw {last:?}"),
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// `value` if it is as `wanted`, and else `value` as the error, for [`eventually`] to show.
pub fn check<T>(value: T, wanted: impl FnOnce(&T) -> bool) -> Result<T, T> {
    if wanted(&value) { Ok(value) } else { Err(value) }
}
