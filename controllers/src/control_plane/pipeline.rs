//! The one task that owns the engine: updates in, snapshots and statuses out.

use std::collections::{HashMap, HashSet};

use portico_routing::api::{CustomFilter, Object};
use portico_routing::status::{ListenersStatus, Status};
use portico_routing::{Engine, Key, Kind, ObjectId};
use portico_xds::extension::is_patch_rejection;
use portico_xds::{Hub, Options};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::admin::EngineRequests;
use super::catch_up::CatchUp;
use super::credentials::Credentials;
use super::custom_filters::CustomFilters;
use super::dns_status::DnsStatus;
use super::gateways::Gateways;
use super::metrics::Metrics;
use super::ownership::Ownership;
use super::peers::Peers;
use super::proxy_headers::ProxyHeaders;
use super::render::{Renderer, installed_rate_limit_service};
use super::status_writer::{StatusWriter, has_status};
use super::watch::{self as watches, Raw, Update, is_credential};
use super::{Settings, scope};
use crate::runtime::{NotReady, Runtime};

/// Updates that wait are taken together, up to this many.
const BATCH: usize = 256;

/// News from the caches beside the engine.
enum Notice {
    Rejections,
    ProxyHeader(Key),
    CustomFilter(ObjectId, Option<CustomFilter>),
    DnsRecord { hostname: String },
}

pub struct Pipeline {
    engine: Engine,
    renderer: Renderer,
    hub: Hub,
    catch_up: CatchUp,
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
    never_listed: HashMap<Kind, NotReady>,
    /// For each list under way, the objects that it has yet to confirm.
    unconfirmed: HashMap<Kind, HashSet<Key>>,
    /// Held until the first complete configuration is published.
    starting: Option<NotReady>,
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
        watches::start(runtime, &scope::limit(runtime, settings.watched_namespaces.as_ref(), update_sender));

        let (notify, notices) = mpsc::unbounded_channel();
        let notify_of_record = notify.clone();
        let dns = DnsStatus::watch(runtime, move |hostname| {
            let _ = notify_of_record.send(Notice::DnsRecord { hostname });
        });
        let notify_of_header = notify.clone();
        let proxy_headers =
            ProxyHeaders::watch(runtime, move |key| drop(notify_of_header.send(Notice::ProxyHeader(key))));
        let notify_of_filter = notify.clone();
        let custom_filters = CustomFilters::watch(runtime, settings.extensions.kinds(), move |id, filter| {
            let _ = notify_of_filter.send(Notice::CustomFilter(id, filter));
        });
        let metrics = Metrics::register(runtime, &hub);
        let mut engine = settings.extensions.engine(&settings.controller_name);
        engine.remember_rules();
        Ok(Self {
            engine,
            renderer: Renderer::new(options, &settings.extensions, installed_rate_limit_service(runtime.namespace()))?,
            custom_filters,
            admin,
            catch_up: CatchUp::new(runtime, &hub),
            credentials: Credentials::new(runtime.client()),
            gateways: Gateways::default(),
            ownership: Ownership::new(&settings.revision),
            peers: Peers::start(runtime, settings, &hub, move || drop(notify.send(Notice::Rejections))),
            proxy_headers,
            dns,
            statuses: StatusWriter::new(runtime, &settings.controller_name, metrics.status_writes.clone()),
            metrics,
            hub,
            updates,
            notices,
            leading: runtime.elect_for(&format!("portico-control-plane-{}", settings.revision), settings.lease_owner()),
            never_listed: Kind::ALL.iter().map(|kind| (*kind, runtime.not_ready(&format!("{kind} watch")))).collect(),
            unconfirmed: HashMap::new(),
            starting: Some(runtime.not_ready("first translation")),
        })
    }

    pub async fn run(mut self) -> anyhow::Result<()> {
        self.dns.synced().await;
        for gateway in self.proxy_headers.synced().await {
            self.take_notice(Notice::ProxyHeader(gateway));
        }
        for filter in self.custom_filters.synced().await {
            self.engine.apply(Object::CustomFilter(Box::new(filter)));
        }
        let (mut rejections, mut answers) = (self.hub.rejections(), self.hub.proxies());
        let mut batch = Vec::new();
        loop {
            let is_working = self.is_consistent();
            let retry_at = self.credentials.retry_at().into_iter().chain(self.renderer.retry_at()).min();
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
                Some(reply) = self.admin.recv() => drop(reply.send(self.engine.unsettled_copy())),
                () = sleep_until(retry_at.unwrap_or_else(Instant::now)), if is_working && retry_at.is_some() => {}
                () = self.statuses.progress(), if is_working && self.starting.is_none() => {}
                () = self.catch_up.changed() => {}
            }
            self.catch_up.refresh();
            let began = Instant::now();
            batch.drain(..).for_each(|update| self.take_update(update));
            if self.is_consistent() {
                self.translate(began).await;
            }
        }
    }

    fn is_consistent(&self) -> bool {
        self.never_listed.is_empty() && self.catch_up.is_consistent()
    }

    async fn translate(&mut self, began: Instant) {
        self.credentials.settle(&mut self.engine, self.starting.is_some()).await;
        // A Secret that could not be read must not look missing to proxies that already have it from another replica.
        if self.starting.is_some() && self.credentials.retry_at().is_some() {
            return;
        }
        self.publish(began).await;
        self.catch_up.published();
        if self.starting.take().is_some() {
            tracing::info!(gateways = self.engine.gateways().count(), "serving");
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
        let (engine, gateways, dns, ownership) = (&self.engine, &self.gateways, &self.dns, &self.ownership);
        self.statuses.flush(
            |id| wanted_status(engine, gateways, dns, id).filter(|_| !ownership.is_elsewhere(engine, id)),
            |id, reference| ownership.leads_elsewhere(engine, id, reference),
        );
    }

    async fn publish(&mut self, began: Instant) {
        let changed = self.renderer.update(&mut self.engine).await;
        self.metrics.failing_extensions.set(self.renderer.failing_gateways().try_into().unwrap_or(i64::MAX));
        if !changed.is_empty() {
            self.metrics.translation_seconds.observe(began.elapsed().as_secs_f64());
            changed.into_iter().for_each(|(gateway, snapshot)| self.hub.publish_since(gateway, snapshot, began.into()));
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
            Notice::DnsRecord { hostname } => {
                self.dns.naming(&hostname).into_iter().for_each(|id| self.statuses.touch(id))
            }
        }
    }

    fn take_update(&mut self, update: Update) {
        match update {
            Update::Interrupted(kind) => self.catch_up.lag.interrupted(kind),
            Update::Listing(kind, resource) => {
                self.catch_up.lag.listing(kind);
                let held = self.engine.ids().filter(|id| id.kind == kind).map(|id| id.key.clone());
                self.unconfirmed.insert(kind, held.collect());
                match resource {
                    Some(resource) => self.statuses.served.insert(kind, resource),
                    None => self.statuses.served.remove(&kind),
                };
                if kind == Kind::ListenerSet {
                    self.statuses.touch_where(|kind| kind == Kind::Gateway);
                }
            }
            Update::Listed(kind) => {
                self.never_listed.remove(&kind);
                self.catch_up.listed(kind);
                for key in self.unconfirmed.remove(&kind).unwrap_or_default() {
                    self.set(ObjectId::new(kind, key), None);
                }
            }
            Update::Applied(kind, raw) => self.set(raw.id(kind), Some(&raw)),
            Update::Deleted(id) => self.set(id, None),
        }
    }

    fn set(&mut self, id: ObjectId, raw: Option<&Raw>) {
        let listed = self.unconfirmed.get_mut(&id.kind).map(|keys| keys.remove(&id.key)).is_some();
        if is_credential(id.kind) {
            return self.credentials.observe(id, raw.map(Raw::version));
        }
        self.renderer.touch(&id);
        let object = raw.and_then(|raw| read(&id, raw));
        match (id.kind, &object) {
            (Kind::Gateway, _) => {
                self.gateways.observe_gateway(&id.key, raw);
                self.ownership.observe_gateway(&id.key, raw);
            }
            (_, Some(Object::EndpointSlice(slice))) => self.gateways.observe_slice(&id.key, Some(slice)),
            (Kind::EndpointSlice, _) => self.gateways.observe_slice(&id.key, None),
            _ => {}
        }
        match raw.filter(|_| object.is_some()) {
            Some(raw) if has_status(id.kind) => self.statuses.observe(&id, raw, listed),
            _ => self.statuses.forget(&id),
        }
        for other in self.dns.observe(&id, self.engine.get(&id), object.as_ref()) {
            self.statuses.touch(other);
        }
        match object {
            Some(object) => self.engine.apply(object),
            None => self.engine.remove(&id),
        }
    }
}

/// An object that does not parse counts as absent, so that an older version of it never stays in force unnoticed.
fn read(id: &ObjectId, raw: &Raw) -> Option<Object> {
    let read = Object::read_stored(id.kind, raw.text.get());
    read.inspect_err(|error| tracing::warn!(object = %id, %error, "cannot read an object")).ok()
}

/// The engine's status, and as JSON with `DNSReady` added.
fn wanted_status(engine: &Engine, gateways: &Gateways, dns: &DnsStatus, id: &ObjectId) -> Option<(Status, Value)> {
    let Some(status) = engine.status(id) else { return orphan_status(engine, id) };
    let mut wanted = json!(status);
    dns.add(engine, gateways, id, &status, &mut wanted);
    Some((status, wanted))
}

/// A ListenerSet whose Gateway does not exist belongs to no controller, and must not go on looking served.
fn orphan_status(engine: &Engine, id: &ObjectId) -> Option<(Status, Value)> {
    let Object::ListenerSet(set) = engine.get(id)? else { return None };
    if set.gateway().is_some_and(|key| engine.get(&ObjectId::new(Kind::Gateway, key)).is_some()) {
        return None;
    }
    let conditions = ["Accepted", "Programmed"].map(|name| {
        json!({
            "type": name, "status": "Unknown", "reason": "Pending", "message": "spec.parentRef: no such Gateway exists",
            "observedGeneration": set.metadata.generation(),
        })
    });
    let nothing = ListenersStatus { conditions: Vec::new(), listeners: Vec::new(), attached_listener_sets: None };
    Some((Status::Listeners(nothing), json!({"conditions": conditions, "listeners": []})))
}
