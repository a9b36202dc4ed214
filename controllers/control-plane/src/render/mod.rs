//! From a settled engine to the snapshots that proxies get: translation with each Gateway's settings, then the extension
//! server, then patches. The offline commands share it with the control plane.

mod flags;
mod inputs;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub use flags::ExtensionFlags;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use portico_common::endpoints::TLS_DIR;
use portico_common::endpoints::rate_limit;
use portico_crds::Reason;
use portico_routing::status::Problem;
use portico_routing::{Engine, Key, ObjectId, Rejection};
use portico_xds::extension::{Client, Extended, Patched};
use portico_xds::server::Incarnation;
use portico_xds::settings::RateLimitService;
use portico_xds::{Hub, Options, Snapshot, Translator};
use tokio::time::Instant;

use self::inputs::Inputs;

const EXTENSION_RETRY: Duration = Duration::from_secs(3);
const PATCHES_DISABLED: &str = "spec.extensions.patchPolicies of the ControlPlane is not true";

/// Where a Gateway's proxies find the rate limit service.
pub type Locator = Box<dyn Fn(&Key) -> RateLimitService + Send>;

/// That of the installation in `namespace`.
pub fn installed_rate_limit_service(namespace: &str) -> Locator {
    let service =
        RateLimitService::Remote { host: rate_limit::host(namespace), port: rate_limit::PORT, tls_dir: TLS_DIR.into() };
    Box::new(move |_| service.clone())
}

pub struct Renderer {
    pub translator: Translator,
    inputs: Inputs,
    rate_limit_service: Locator,
    server: Option<Arc<Client>>,
    /// Each ends with its Gateway, its number and the server's answers.
    calls: FuturesUnordered<BoxFuture<'static, (Key, u64, Extended)>>,
    calls_started: u64,
    patches_enabled: bool,
    gateways: BTreeMap<Key, Stages>,
    /// To be finished again, even if their translation is the same.
    due: BTreeSet<Key>,
    /// When to ask the extension server again about the Gateways for which it failed.
    retries: BTreeMap<Key, Instant>,
    changed_problems: BTreeSet<Key>,
}

#[derive(Default)]
struct Stages {
    incarnation: Option<Incarnation>,
    extended: Extended,
    /// The number of the call to the extension server that is under way.
    call: Option<u64>,
    patched: Patched,
    finished: Option<Snapshot>,
}

impl Renderer {
    pub fn new(options: Options, flags: &ExtensionFlags, rate_limit_service: Locator) -> anyhow::Result<Self> {
        Ok(Self {
            translator: Translator::new(options),
            inputs: Inputs::default(),
            rate_limit_service,
            server: flags.client()?.map(Arc::new),
            calls: FuturesUnordered::new(),
            calls_started: 0,
            patches_enabled: flags.extensions.patch_policies,
            gateways: BTreeMap::new(),
            due: BTreeSet::new(),
            retries: BTreeMap::new(),
            changed_problems: BTreeSet::new(),
        })
    }

    /// Call it for each object that the engine is given or loses.
    pub fn touch(&mut self, id: &ObjectId) {
        self.inputs.touch(id);
    }

    /// Brings every [`snapshot`](Self::snapshot) up to date, and waits for the extension server to do so.
    pub async fn update(&mut self, engine: &mut Engine) {
        self.advance(engine);
        while !self.calls.is_empty() {
            self.answered().await;
            self.advance(engine);
        }
    }

    /// As [`Translator::update`]. Until the extension server has [`answered`](Self::answered) for a Gateway, only its
    /// endpoints and secrets change.
    pub fn advance(&mut self, engine: &mut Engine) -> Vec<(Key, Option<Snapshot>)> {
        let affected = self.inputs.take_affected(engine, self.gateways.keys());
        for gateway in &affected {
            let settings = inputs::telemetry(engine, gateway).map(|mut settings| {
                let is_needed = self.inputs.needs_rate_limit_service();
                settings.rate_limit_service = is_needed.then(|| (self.rate_limit_service)(gateway));
                settings
            });
            self.translator.set_settings(gateway, settings.unwrap_or_default());
        }
        let mut changed = Vec::new();
        for gateway in &affected {
            if self.restart_if_replaced(engine, gateway) {
                changed.push((gateway.clone(), None));
            }
        }
        for (gateway, translated) in self.translator.update(engine) {
            if translated.is_some() {
                let stages = || Stages { incarnation: inputs::incarnation(engine, &gateway), ..Stages::default() };
                self.gateways.entry(gateway.clone()).or_insert_with(stages);
                self.due.insert(gateway);
            } else {
                if self.gateways.remove(&gateway).is_some_and(|stages| stages.extended.failure().is_some()) {
                    self.changed_problems.insert(gateway.clone());
                }
                self.retries.remove(&gateway);
                engine.set_patch_outcomes(&gateway, BTreeMap::new());
                changed.push((gateway, None));
            }
        }
        affected.iter().for_each(|gateway| self.take_policies(engine, gateway));
        self.consult_server();
        for gateway in std::mem::take(&mut self.due) {
            changed.extend(self.finish(engine, &gateway).map(|snapshot| (gateway, Some(snapshot))));
        }
        changed
    }

    /// A Gateway can be deleted and made again between two updates. The new one must get nothing of the old one's.
    fn restart_if_replaced(&mut self, engine: &Engine, gateway: &Key) -> bool {
        let incarnation = inputs::incarnation(engine, gateway);
        let Some(stages) = self.gateways.get_mut(gateway) else { return false };
        if incarnation.is_none() || incarnation == stages.incarnation {
            return false;
        }
        *stages = Stages { incarnation, ..Stages::default() };
        self.retries.remove(gateway);
        self.changed_problems.insert(gateway.clone());
        self.due.insert(gateway.clone());
        true
    }

    fn take_policies(&mut self, engine: &mut Engine, gateway: &Key) {
        let Some(stages) = self.gateways.get_mut(gateway) else { return };
        let policies = self.inputs.patch_policies(engine, gateway);
        if !self.patches_enabled {
            let disabled = Some(Problem::new(Reason::Disabled, PATCHES_DISABLED));
            engine
                .set_patch_outcomes(gateway, policies.iter().map(|it| (it.metadata.key(), disabled.clone())).collect());
        } else if stages.patched.set_policies(policies) {
            self.due.insert(gateway.clone());
        }
    }

    fn consult_server(&mut self) {
        let Some(server) = &self.server else { return };
        let now = Instant::now();
        self.due.extend(self.retries.extract_if(.., |_, due| *due <= now).map(|(gateway, _)| gateway));
        for gateway in self.due.iter().filter(|gateway| !self.retries.contains_key(gateway)) {
            let (Some(stages), Some(translated)) = (self.gateways.get_mut(gateway), self.translator.snapshot(gateway))
            else {
                continue;
            };
            if stages.call.is_some() || stages.extended.keep_up(translated) {
                continue;
            }
            self.calls_started += 1;
            let number = self.calls_started;
            stages.call = Some(number);
            let (server, gateway, translated) = (server.clone(), gateway.clone(), translated.clone());
            let mut extended = stages.extended.clone();
            let call = async move {
                extended.consult(&server, &gateway.to_string(), &translated).await;
                (gateway, number, extended)
            };
            self.calls.push(call.boxed());
        }
    }

    /// Resolves when a call to the extension server has ended. Calls advance only while it is polled, and it can be
    /// cancelled without loss.
    pub async fn answered(&mut self) {
        let Some((gateway, number, extended)) = self.calls.next().await else { return std::future::pending().await };
        // The answer may be about an earlier Gateway of that name.
        let Some(stages) = self.gateways.get_mut(&gateway).filter(|stages| stages.call == Some(number)) else { return };
        if extended.failure() != stages.extended.failure() {
            self.changed_problems.insert(gateway.clone());
            if let Some(cause) = extended.failure() {
                tracing::warn!(%gateway, cause, "the extension server failed");
            }
        }
        if extended.failure().is_some() {
            self.retries.insert(gateway.clone(), Instant::now() + EXTENSION_RETRY);
        }
        stages.extended = extended;
        stages.call = None;
        self.due.insert(gateway);
    }

    /// Whether the first call about some Gateway has yet to end.
    pub fn awaits_first_answer(&self) -> bool {
        let is_first = |stages: &Stages| stages.finished.is_none() && stages.extended.failure().is_none();
        self.gateways.values().any(|stages| stages.call.is_some() && is_first(stages))
    }

    /// `None` while there is nothing that may be served.
    fn finish(&mut self, engine: &mut Engine, gateway: &Key) -> Option<Snapshot> {
        let (stages, translated) = (self.gateways.get_mut(gateway)?, self.translator.snapshot(gateway)?);
        let mut snapshot = match &self.server {
            Some(server) => stages.extended.snapshot(server, translated)?,
            None => translated.clone(),
        };
        if self.patches_enabled {
            snapshot = stages.patched.apply(snapshot);
            engine.set_patch_outcomes(gateway, stages.patched.outcomes().clone());
        }
        stages.finished = Some(snapshot.clone());
        Some(snapshot)
    }

    pub fn snapshot(&self, gateway: &Key) -> Option<&Snapshot> {
        self.gateways.get(gateway)?.finished.as_ref()
    }

    /// Whose [`snapshot`](Self::snapshot) it is.
    pub fn incarnation(&self, gateway: &Key) -> Option<Incarnation> {
        self.gateways.get(gateway)?.incarnation.clone()
    }

    /// When to [`update`](Self::update) even if nothing changes.
    pub fn retry_at(&self) -> Option<Instant> {
        self.retries.values().min().copied()
    }

    /// What keeps the Gateway from being `Programmed`.
    pub fn problem(&self, gateway: &Key) -> Option<Problem> {
        let cause = self.gateways.get(gateway)?.extended.failure()?;
        Some(Problem::new(Reason::ExtensionFailed, format!("the extension server failed: {cause}")))
    }

    pub fn take_changed_problems(&mut self) -> BTreeSet<Key> {
        std::mem::take(&mut self.changed_problems)
    }

    pub fn failing_gateways(&self) -> usize {
        self.gateways.values().filter(|stages| stages.extended.failure().is_some()).count()
    }

    /// Whether the proxies' answers matter to [`learn_from`](Self::learn_from).
    pub fn has_patches(&self) -> bool {
        self.patches_enabled && self.inputs.has_patch_policies()
    }

    /// Notes the patched resources that proxies have rejected. Says whether an [`update`](Self::update) is due.
    pub fn learn_from(&mut self, hub: &Hub) -> bool {
        for proxy in hub.proxies().borrow().values() {
            if self.gateways.get_mut(&proxy.gateway).is_some_and(|stages| stages.patched.learn_from(proxy)) {
                self.due.insert(proxy.gateway.clone());
            }
        }
        !self.due.is_empty()
    }

    /// What this replica knows of rejected patches, for [`share`](Self::share) on the others.
    pub fn patch_rejections(&self) -> BTreeMap<Key, Vec<Rejection>> {
        if !self.patches_enabled {
            return BTreeMap::new();
        }
        let rejected = self.gateways.iter().filter(|(_, stages)| !stages.patched.rejections().is_empty());
        rejected.map(|(gateway, stages)| (gateway.clone(), stages.patched.rejections().to_vec())).collect()
    }

    /// Says whether an [`update`](Self::update) is due.
    pub fn share(&mut self, gateway: &Key, rejections: Vec<Rejection>) -> bool {
        let is_news = self.gateways.get_mut(gateway).is_some_and(|it| it.patched.set_rejected_elsewhere(rejections));
        if is_news {
            self.due.insert(gateway.clone());
        }
        is_news
    }
}
