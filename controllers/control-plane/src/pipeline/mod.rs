//! The one task that owns the engine: updates in, snapshots and statuses out.

mod intake;

use std::collections::{HashMap, HashSet};

use portico_routing::api::{CustomFilter, Object};
use portico_routing::{Engine, Key, Kind, ObjectId};
use portico_runtime::Runtime;
use portico_runtime::watch::Raw;
use portico_xds::extension::is_patch_rejection;
use portico_xds::{Hub, Options};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::admin::EngineRequests;
use super::catch_up::CatchUp;
use super::credentials::Credentials;
use super::custom_filters::CustomFilters;
use super::dns_status::DnsStatus;
use super::gateways::Gateways;
use super::inquirer::Inquirer;
use super::metrics::Metrics;
use super::order::{Order, Released};
use super::ownership::Ownership;
use super::peers::Peers;
use super::proxy_headers::ProxyHeaders;
use super::render::{Renderer, installed_rate_limit_service};
use super::startup::{Input, Startup};
use super::status::{DesiredStatus, StatusWriter};
use super::watch::{self as watches, Update};
use super::{Settings, scope};

/// Updates that wait are taken together, up to this many.
const BATCH: usize = 256;

/// News from the caches beside the engine.
enum Notice {
    Rejections,
    ProxyHeader(Key),
    CustomFilter(ObjectId, Option<CustomFilter>),
    DnsRecord { hostname: String },
    Listed(Input),
}

#[derive(Clone)]
struct Notifier(mpsc::UnboundedSender<Notice>);

impl Notifier {
    fn send(&self, notice: Notice) {
        // The pipeline stops only with the process.
        let _ = self.0.send(notice);
    }

    fn when_listed(&self, input: Input, first_list: impl Future<Output = ()> + Send + 'static) {
        let notifier = self.clone();
        tokio::spawn(async move {
            first_list.await;
            notifier.send(Notice::Listed(input));
        });
    }
}

pub struct Pipeline {
    engine: Engine,
    renderer: Renderer,
    hub: Hub,
    startup: Startup,
    catch_up: CatchUp,
    order: Order,
    inquirer: Inquirer,
    credentials: Credentials,
    gateways: Gateways,
    ownership: Ownership,
    peers: Peers,
    proxy_headers: ProxyHeaders,
    custom_filters: CustomFilters,
    dns: DnsStatus,
    statuses: StatusWriter,
    metrics: Metrics,

    updates: mpsc::Receiver<Update>,
    notices: mpsc::UnboundedReceiver<Notice>,
    admin: EngineRequests,
    leading: watch::Receiver<bool>,
    /// For each list under way of a kind that is not ordered, the objects that it has yet to confirm.
    unconfirmed: HashMap<Kind, HashSet<Key>>,
    /// The kinds whose list has ended, but has yet to take effect.
    catching_up: HashSet<Kind>,
}

fn gauge(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

impl Pipeline {
    pub fn start(
        runtime: &Runtime,
        settings: &Settings,
        hub: Hub,
        options: Options,
        admin: EngineRequests,
    ) -> anyhow::Result<Self> {
        let (update_sender, updates) = mpsc::channel(BATCH);
        let restarts =
            watches::start(runtime, &scope::limit(runtime, settings.watched_namespaces.as_ref(), update_sender));

        let (notice_sender, notices) = mpsc::unbounded_channel();
        let notifier = Notifier(notice_sender);
        let of_records = notifier.clone();
        let dns = DnsStatus::watch(runtime, move |hostname| of_records.send(Notice::DnsRecord { hostname }));
        let of_headers = notifier.clone();
        let proxy_headers = ProxyHeaders::watch(runtime, move |key| of_headers.send(Notice::ProxyHeader(key)));
        let of_filters = notifier.clone();
        let custom_filters = CustomFilters::watch(runtime, settings.extensions.kinds(), move |id, filter| {
            of_filters.send(Notice::CustomFilter(id, filter));
        });
        notifier.when_listed(Input::DnsRecords, dns.synced());
        let headers = proxy_headers.clone();
        notifier.when_listed(Input::ProxyHeaders, async move { headers.synced().await });
        let filters = custom_filters.clone();
        notifier.when_listed(Input::CustomFilters, async move { filters.synced().await });

        let metrics = Metrics::register(runtime, &hub);
        let mut engine = settings.extensions.engine(&settings.controller_name);
        engine.remember_rules();
        let catch_up = CatchUp::new(runtime, &hub);
        Ok(Self {
            engine,
            renderer: Renderer::new(options, &settings.extensions, installed_rate_limit_service(runtime.namespace()))?,
            custom_filters,
            admin,
            startup: Startup::new(runtime, settings.extensions.extensions.patch_policies),
            order: Order::new(&settings.controller_name, Instant::now()),
            inquirer: Inquirer::new(runtime, catch_up.freshness(), restarts),
            catch_up,
            credentials: Credentials::new(runtime.client()),
            gateways: Gateways::default(),
            ownership: Ownership::new(&settings.revision),
            peers: Peers::start(runtime, settings, &hub, move || notifier.send(Notice::Rejections)),
            proxy_headers,
            dns,
            statuses: StatusWriter::new(runtime, &settings.controller_name, metrics.status_writes.clone()),
            metrics,
            hub,
            updates,
            notices,
            leading: runtime.elect_for(&format!("portico-control-plane-{}", settings.revision), settings.lease_owner()),
            unconfirmed: HashMap::new(),
            catching_up: HashSet::new(),
        })
    }

    /// Nothing in this loop waits for the API server or the extension server. Their answers are events like any other.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let (mut rejections, mut answers) = (self.hub.rejections(), self.hub.proxies());
        let mut batch = Vec::new();
        loop {
            let is_working = self.startup.has_published() && self.catch_up.is_consistent();
            let order_due = self.order.wake_at();
            let wake_at = if is_working { self.renderer.retry_at() } else { self.startup.deadline() };
            tokio::select! {
                changed = self.leading.changed() => {
                    // The election ends only at shutdown.
                    let leading = changed.is_ok() && *self.leading.borrow_and_update();
                    self.statuses.set_leading(leading);
                    if changed.is_err() {
                        return std::future::pending().await;
                    }
                }
                1.. = self.updates.recv_many(&mut batch, BATCH) => {}
                Some(notice) = self.notices.recv() => self.take_notice(notice),
                Ok(()) = rejections.changed() => self.take_notice(Notice::Rejections),
                Ok(()) = answers.changed(), if self.renderer.has_patches() => {
                    self.renderer.learn_from(&self.hub);
                }
                Some(reply) = self.admin.recv() => {
                    // The caller may have hung up.
                    let _ = reply.send(self.engine.unsettled_copy());
                }
                () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if wake_at.is_some() => {}
                () = sleep_until(order_due.unwrap_or_else(Instant::now)), if order_due.is_some() => self.order.wake(),
                replies = self.inquirer.replies() => {
                    for reply in replies {
                        self.order.take_reply(reply, Instant::now());
                    }
                }
                () = self.credentials.progress() => {}
                () = self.renderer.answered() => {}
                () = self.statuses.progress(), if is_working && self.startup.is_serving() => {}
                () = self.catch_up.changed() => {}
            }
            self.catch_up.refresh();
            let mut began = Instant::now();
            batch.drain(..).for_each(|update| self.take_update(update));
            if self.startup.has_inputs() && self.settle(&mut began) && self.catch_up.is_consistent() {
                self.translate(began).await;
            }
        }
    }

    /// Gives the engine all whose turn has come, and moves `began` back to when the first of that arrived. Returns
    /// whether the result may be published.
    fn settle(&mut self, began: &mut Instant) -> bool {
        // A Secret that is not read yet must not look unusable to proxies that have it from another replica.
        let lacks_credentials = |this: &Self| !this.startup.has_published() && this.credentials.has_unread();
        if self.credentials.take_results(&mut self.engine) {
            self.order.credentials_arrived();
            if lacks_credentials(self) {
                return false;
            }
        }
        self.credentials.settle(&mut self.engine);
        self.order.begin();
        let Released { changes, first_arrival } =
            self.order.release(&self.engine, &mut self.credentials, Instant::now());
        for request in self.order.take_requests() {
            self.inquirer.send(request);
        }
        if let Some(arrival) = first_arrival {
            *began = arrival;
            for (id, object) in changes {
                if id.kind.has_status() {
                    self.statuses.touch(id.clone());
                }
                self.set(id, object);
            }
            for id in self.order.take_obsolete(&self.engine) {
                self.set(id, None);
            }
        }
        self.credentials.settle(&mut self.engine);
        self.finish_lists();
        self.metrics.held_changes.set(gauge(self.order.held_count()));
        self.metrics.kept_objects.set(gauge(self.order.kept_count()));
        self.order.has_started() && !lacks_credentials(self)
    }

    async fn translate(&mut self, began: Instant) {
        self.startup.before_publishing(&self.engine, &self.statuses);
        let completed = self.startup.take_completed();
        self.ownership.withhold(self.startup.withheld());
        self.metrics.withheld_gateways.set(gauge(self.startup.withheld().len()));
        self.publish(began).await;
        for gateway in completed {
            let snapshot = self.renderer.snapshot(&gateway).cloned();
            self.hub.publish_for(gateway.clone(), self.renderer.incarnation(&gateway), snapshot, began.into());
        }
        self.catch_up.published();
        if !self.startup.is_serving() {
            if self.renderer.awaits_first_answer() {
                return;
            }
            self.startup.begin_serving(&self.engine);
        }

        let mut patches_outdated = false;
        for gateway in self.gateways.take_changed().into_iter().chain(self.renderer.take_changed_problems()) {
            let (of_patches, rejections) = self.peers.rejections(&gateway).into_iter().partition(is_patch_rejection);
            patches_outdated |= self.renderer.share(&gateway, of_patches);
            let mut health = self.gateways.health(&gateway, rejections);
            if let (Some(health), Some(problem)) = (&mut health, self.renderer.problem(&gateway)) {
                health.waiting = Some(problem);
            }
            self.engine.set_health(&gateway, health);
        }
        if patches_outdated {
            self.publish(began).await;
        }
        self.engine.take_status_changes().into_iter().for_each(|id| self.statuses.touch(id));
        self.ownership.take_gained(&self.engine).into_iter().for_each(|id| self.statuses.touch(id));
        let (engine, gateways, ownership, order) = (&self.engine, &self.gateways, &self.ownership, &self.order);
        let dns = if self.startup.lacks(Input::DnsRecords) { None } else { Some(&self.dns) };
        self.statuses.flush(
            |id| {
                let is_due = !order.holds(id) && !ownership.is_elsewhere(engine, id);
                if is_due { desired_status(engine, gateways, dns, id) } else { None }
            },
            |id, reference| ownership.leads_elsewhere(engine, id, reference),
        );
    }

    async fn publish(&mut self, began: Instant) {
        let mut changed = self.renderer.advance(&mut self.engine);
        changed.retain(|(gateway, snapshot)| snapshot.is_none() || !self.startup.withheld().contains(gateway));
        self.metrics.failing_extensions.set(gauge(self.renderer.failing_gateways()));
        if !changed.is_empty() {
            self.metrics.translation_seconds.observe(began.elapsed().as_secs_f64());
            for (gateway, snapshot) in changed {
                self.hub.publish_for(gateway.clone(), self.renderer.incarnation(&gateway), snapshot, began.into());
            }
            // Lets the streams send before any status is worked out.
            tokio::task::yield_now().await;
            self.peers.report_patches(self.renderer.patch_rejections());
        }
    }

    fn take_notice(&mut self, notice: Notice) {
        match notice {
            Notice::Rejections => self.gateways.touch_all(),
            Notice::ProxyHeader(gateway) => {
                self.renderer.translator.set_proxy_header(&gateway, self.proxy_headers.of(&gateway));
            }
            Notice::CustomFilter(_, Some(filter)) => self.engine.apply(Object::CustomFilter(Box::new(filter))),
            Notice::CustomFilter(id, None) => self.engine.remove(&id),
            Notice::Listed(input) => {
                self.startup.listed(input);
                // A cache's first objects may have come before anything listened.
                match input {
                    Input::CustomFilters => {
                        for filter in self.custom_filters.all() {
                            self.engine.apply(Object::CustomFilter(Box::new(filter)));
                        }
                    }
                    Input::ProxyHeaders => {
                        for gateway in self.proxy_headers.gateways() {
                            self.take_notice(Notice::ProxyHeader(gateway));
                        }
                    }
                    Input::Kind(_) | Input::DnsRecords => {}
                }
                self.statuses.touch_where(|_| true);
            }
            Notice::DnsRecord { hostname } => {
                self.dns.naming(&hostname).into_iter().for_each(|id| self.statuses.touch(id))
            }
        }
    }
}

/// An object that does not parse counts as absent, so that an older version of it never stays in force unnoticed.
fn read(id: &ObjectId, raw: &Raw) -> Option<Object> {
    let read = Object::read_stored(id.kind, raw.text.get());
    read.inspect_err(|error| tracing::warn!(object = %id, %error, "cannot read an object")).ok()
}

/// The engine's status, with `DNSReady` added once the records are known.
fn desired_status(
    engine: &Engine,
    gateways: &Gateways,
    dns: Option<&DnsStatus>,
    id: &ObjectId,
) -> Option<DesiredStatus> {
    let Some(status) = engine.status(id) else { return orphan_status(engine, id) };
    let mut desired = DesiredStatus::of(status)?;
    if let Some(dns) = dns {
        dns.add(engine, gateways, id, &mut desired.shape);
    }
    Some(desired)
}

/// The status of a ListenerSet whose Gateway does not exist.
fn orphan_status(engine: &Engine, id: &ObjectId) -> Option<DesiredStatus> {
    let Object::ListenerSet(set) = engine.get(id)? else { return None };
    if set.gateway().is_some_and(|key| engine.get(&ObjectId::new(Kind::Gateway, key)).is_some()) {
        return None;
    }
    Some(DesiredStatus::orphan(set.metadata.generation()))
}
