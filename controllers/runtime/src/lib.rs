//! What the long-running roles share: tasks and shutdown, health, leader election, caches, work queues and writes.

pub mod apply;
mod cache;
mod cache_group;
mod client;
pub mod conditions;
mod connection;
mod contact;
mod events;
mod fence;
mod flags;
mod freshness;
mod health;
mod key;
mod leader;
mod queue;
pub mod served;
mod source;
pub mod watch;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, anyhow};
pub use cache::Cache;
pub use cache_group::CacheGroup;
pub use client::connect;
pub use connection::ClusterFlags;
pub use contact::{Contact, Reach};
pub use events::{Events, reference};
pub use fence::Fence;
pub use flags::{DEFAULT_NAMESPACE, HEALTH_PORT, LogFlags, LogFormat, RuntimeFlags};
pub use freshness::Freshness;
use futures::FutureExt;
pub use health::{Health, NotReady, any_address, listen};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
pub use key::{Key, api_resource};
use kube::Client;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Metric;
pub use queue::{Queue, Requeue, reconcile_span};
pub use source::Source;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{broadcast, mpsc, watch as latest};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{error, info, warn};

type WatchErrors = Family<[(&'static str, String); 1], Counter>;

/// How long tasks get to finish after a shutdown begins. Less than a Pod's default grace period.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(15);
/// One kind that cannot be listed must not hold up the others for good.
const RELIST_DEADLINE: Duration = Duration::from_secs(60);

/// Locks a mutex whether or not it is poisoned: a panic in any task ends the process anyway.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Resolves on SIGTERM or SIGINT. The handlers are installed before this returns.
pub fn termination() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// A handle on the process: start it, spawn tasks on it, then [`run`](Self::run) it.
#[derive(Clone)]
pub struct Runtime {
    shared: Arc<Shared>,
    /// Where the caches that are started through this handle register; see [`CacheGroup`].
    first_lists: Option<cache_group::FirstLists>,
}

struct Shared {
    client: Client,
    namespace: String,
    identity: String,
    events: Events,
    contact: Contact,
    fence: Fence,
    /// Each watch keeps its copy of a message until it has listed anew.
    relists: broadcast::Sender<mpsc::Sender<()>>,
    health: Arc<health::Health>,
    starting: Mutex<Option<NotReady>>,
    queue_metrics: queue::Metrics,
    watch_errors: WatchErrors,
    tasks: TaskTracker,
    shutdown: CancellationToken,
    failure: Mutex<Option<anyhow::Error>>,
}

impl Runtime {
    /// Sets up logs, signals, the cluster's client and the health server. `role` is, for instance, `operator`.
    pub async fn start(role: &'static str, flags: &RuntimeFlags) -> anyhow::Result<Self> {
        flags.log.install();
        let terminated = termination().context("cannot handle signals")?;
        let config = kube::Config::infer().await.context("cannot find a cluster: set KUBECONFIG or run in a Pod")?;
        let client = connect(config).context("cannot use the cluster's configuration")?;
        let runtime = Self::with_client(client, role, flags).await?;
        let shutdown = runtime.shutdown();
        tokio::spawn(terminated.map(move |()| shutdown.cancel()));
        Ok(runtime)
    }

    /// Takes a client from [`connect`], and leaves logs and signals to the caller.
    pub async fn with_client(direct: Client, role: &'static str, flags: &RuntimeFlags) -> anyhow::Result<Self> {
        let client = client::with_retries(direct.clone())?;
        let listener = listen(flags.health_address).await?;
        let identity = flags.pod_name.clone().unwrap_or_else(|| format!("{role}-{:08x}", fastrand::u32(..)));
        let version = env!("CARGO_PKG_VERSION");
        info!(role, version, identity, "starting");

        let health = health::Health::new();
        let (events, publish_events) = Events::new(client.clone(), role, &identity);
        let router = health.router();
        let shared = Arc::new(Shared {
            client,
            namespace: flags.namespace.clone(),
            identity,
            events,
            contact: Contact::new(),
            fence: Fence::default(),
            relists: broadcast::Sender::new(1),
            starting: Mutex::new(Some(health.not_ready("start-up"))),
            health,
            queue_metrics: queue::Metrics::default(),
            watch_errors: WatchErrors::default(),
            tasks: TaskTracker::new(),
            shutdown: CancellationToken::new(),
            failure: Mutex::default(),
        });
        let runtime = Self { shared, first_lists: None };
        runtime.register("build", "The running version", Info::new([("version", version), ("role", role)]));
        runtime.register("watch_errors", "Failed lists and watches", runtime.shared.watch_errors.clone());
        runtime.shared.queue_metrics.register(&runtime);

        // Not a supervised task, so that probes are answered until the very end.
        tokio::spawn(axum::serve(listener, router).into_future());
        runtime.spawn("events", publish_events);
        let reachable = Gauge::<i64>::default();
        runtime.register("api_server_reachable", "Whether the API server answers this replica", reachable.clone());
        runtime.spawn("contact", runtime.contact().clone().keep(direct, reachable));
        Ok(runtime)
    }

    pub fn client(&self) -> Client {
        self.shared.client.clone()
    }

    pub fn namespace(&self) -> &str {
        &self.shared.namespace
    }

    /// This replica's name: the Pod's, in a cluster.
    pub fn identity(&self) -> &str {
        &self.shared.identity
    }

    pub fn events(&self) -> &Events {
        &self.shared.events
    }

    pub fn contact(&self) -> &Contact {
        &self.shared.contact
    }

    /// For the work that only the holder of this process's Lease may do.
    pub fn fence(&self) -> Fence {
        self.shared.fence.clone()
    }

    /// Has every watch list anew, and resolves when all hold what was written before this call.
    pub async fn relist(&self) {
        let (unfinished, mut finished) = mpsc::channel(1);
        // Without watches there is no receiver, and nothing to wait for.
        drop(self.shared.relists.send(unfinished));
        if tokio::time::timeout(RELIST_DEADLINE, finished.recv()).await.is_err() {
            warn!("some kinds could not be listed anew; going on with what is known of them");
        }
    }

    /// Cancelled when the process begins to shut down.
    pub fn shutdown(&self) -> CancellationToken {
        self.shared.shutdown.clone()
    }

    /// Keeps `/readyz` failing, naming `what`, until the result is dropped.
    pub fn not_ready(&self, what: &str) -> NotReady {
        self.shared.health.not_ready(what)
    }

    /// Serves `metric` as `portico_<name>`.
    pub fn register(&self, name: &str, help: &str, metric: impl Metric) {
        self.shared.health.register(name, help, metric);
    }

    pub fn count_watch_error(&self, kind: &str) {
        self.shared.watch_errors.get_or_create(&[("kind", kind.to_owned())]).inc();
    }

    /// Runs `task` until shutdown, when it is dropped. If it ends or panics sooner, the process fails.
    pub fn spawn(&self, name: &str, task: impl Future<Output = anyhow::Result<()>> + Send + 'static) {
        let shutdown = self.shutdown();
        self.spawn_graceful(name, shutdown.run_until_cancelled_owned(task).map(|result| result.unwrap_or(Ok(()))));
    }

    /// Like [`spawn`](Self::spawn), for a task that watches [`shutdown`](Self::shutdown) and is given time to end.
    pub fn spawn_graceful(&self, name: &str, task: impl Future<Output = anyhow::Result<()>> + Send + 'static) {
        let (shared, name) = (self.shared.clone(), name.to_owned());
        let task = tokio::spawn(task);
        self.shared.tasks.spawn(async move {
            let failure = match task.await {
                Ok(Ok(())) if shared.shutdown.is_cancelled() => return,
                Ok(Ok(())) => anyhow!("it ended unexpectedly"),
                Ok(Err(error)) => error,
                Err(panic) => panic.into(),
            };
            error!(task = name, "task failed: {failure:#}");
            lock(&shared.failure).get_or_insert(failure.context(format!("task {name} failed")));
            shared.shutdown.cancel();
        });
    }

    /// Competes for the Lease `name` in Portico's namespace. The result is true while this replica may write.
    pub fn elect(&self, name: &str) -> latest::Receiver<bool> {
        self.elect_for(name, None)
    }

    /// [`elect`](Self::elect), with a Lease that is removed with `owner`.
    pub fn elect_for(&self, name: &str, owner: Option<OwnerReference>) -> latest::Receiver<bool> {
        let gauge = Gauge::<i64>::default();
        self.register("leader", "Whether this replica holds the leader lease", gauge.clone());
        let (leading, receiver) = latest::channel(false);
        let election = leader::Election::new(self, name, owner, leading, gauge);
        self.spawn_graceful("leader election", election.run(self.shutdown()));
        receiver
    }

    /// Ends start-up and waits for a signal or a failed task, then for the other tasks.
    pub async fn run(self) -> anyhow::Result<()> {
        lock(&self.shared.starting).take();
        self.shared.shutdown.cancelled().await;
        info!("shutting down");
        let _stopping = self.not_ready("shutdown");
        self.shared.tasks.close();
        if tokio::time::timeout(SHUTDOWN_DEADLINE, self.shared.tasks.wait()).await.is_err() {
            warn!(tasks = self.shared.tasks.len(), "some tasks did not end in time");
        }
        lock(&self.shared.failure).take().map_or(Ok(()), Err)
    }
}
