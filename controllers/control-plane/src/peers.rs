//! Tells the lease holder what the other replicas' proxies reject.
//!
//! A replica with something to report keeps it in a Lease of its own, which exists only for that long.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DeleteParams, ObjectMeta};
use portico_common::names;
use portico_routing::{Key, Rejection};
use portico_runtime::apply::{self, Writer};
use portico_runtime::{self as runtime, Cache, Runtime, Source};
use portico_xds::Hub;
use tokio::sync::watch;

use super::Settings;

/// The label's value is the revision, the annotation's the report.
const REJECTIONS: &str = "portico.dev/rejections";
/// Annotations hold 256 KiB in all.
const REPORT_LIMIT: usize = 200_000;
const RETRY: Duration = Duration::from_secs(2);

/// By Gateway, as `namespace/name`.
type Report = BTreeMap<String, Vec<Rejection>>;

type ByGateway = BTreeMap<Key, Vec<Rejection>>;

pub struct Peers {
    hub: Hub,
    patches: watch::Sender<ByGateway>,
    reports: Cache<Report>,
}

impl Peers {
    pub fn start(runtime: &Runtime, settings: &Settings, hub: &Hub, on_change: impl Fn() + Send + 'static) -> Self {
        let own = runtime::Key::new(runtime.namespace(), names::dns_label(&[runtime.identity(), "rejections"]));
        let revision = names::label_value(&settings.revision);
        let source = Source::of::<Lease>().namespace(runtime.namespace()).labels(&format!("{REJECTIONS}={revision}"));
        let own_name = own.name.clone();
        let reports = Cache::watch_with(runtime, source, move |lease| {
            if lease.metadata.name.as_ref() == Some(&own_name) {
                return None;
            }
            serde_json::from_str(lease.metadata.annotations?.get(REJECTIONS)?).ok()
        });
        reports.on_any_change(on_change);

        let pod = ApiResource::erase::<Pod>(&());
        let owners: Vec<_> =
            settings.pod_uid.iter().map(|uid| apply::owner_reference(&pod, runtime.identity(), uid)).collect();
        let metadata = ObjectMeta {
            labels: Some([(REJECTIONS.to_owned(), revision.to_string())].into()),
            owner_references: Some(owners),
            ..ObjectMeta::default()
        };
        let writer = Writer::new(runtime.client(), "portico-control-plane");
        let patches = watch::Sender::default();
        runtime.spawn("rejection reports", report(writer, own, metadata, [hub.rejections(), patches.subscribe()]));
        Self { hub: hub.clone(), patches, reports }
    }

    /// Patches that this replica leaves out. No proxy rejects them any more, yet the lease holder must know.
    pub fn report_patches(&self, rejected: ByGateway) {
        self.patches.send_if_modified(|reported| std::mem::replace(reported, rejected.clone()) != rejected);
    }

    /// What the proxies of all replicas reject, once for each part.
    pub fn rejections(&self, gateway: &Key) -> Vec<Rejection> {
        let mut all = self.hub.rejections().borrow().get(gateway).cloned().unwrap_or_default();
        for report in self.reports.all() {
            all.extend(report.get(&gateway.to_string()).into_iter().flatten().cloned());
        }
        all.sort();
        all.dedup_by(|later, earlier| later.part == earlier.part);
        all
    }
}

async fn report(
    writer: Writer,
    key: runtime::Key,
    metadata: ObjectMeta,
    [mut of_proxies, mut of_patches]: [watch::Receiver<ByGateway>; 2],
) -> anyhow::Result<()> {
    let lease = ApiResource::erase::<Lease>(&());
    loop {
        let mut rejections = of_proxies.borrow_and_update().clone();
        for (gateway, list) in of_patches.borrow_and_update().clone() {
            rejections.entry(gateway).or_default().extend(list);
        }
        let mut size = 0;
        let fits = |(gateway, list): &(String, Vec<Rejection>)| {
            size += gateway.len() + serde_json::to_string(list).map_or(0, |text| text.len());
            size <= REPORT_LIMIT
        };
        let report: Report =
            rejections.into_iter().map(|(key, list)| (key.to_string(), list)).take_while(fits).collect();
        let outcome = if report.is_empty() {
            let deleted = writer.api(&lease, &key).delete(&key.name, &DeleteParams::default()).await;
            deleted.map(drop).or_else(|error| if apply::code(&error) == Some(404) { Ok(()) } else { Err(error) })
        } else {
            let annotations = Some([(REJECTIONS.to_owned(), serde_json::to_string(&report)?)].into());
            let metadata = ObjectMeta { annotations, ..metadata.clone() };
            writer.apply(&lease, &key, Lease { metadata, spec: None }).await.map(drop)
        };
        match outcome {
            Ok(()) => tokio::select! {
                changed = of_proxies.changed() => changed?,
                Ok(()) = of_patches.changed() => {}
            },
            Err(error) => {
                tracing::warn!(%error, "cannot report rejections to the other replicas");
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}
