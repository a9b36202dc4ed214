//! The control plane's own metrics.

use std::sync::atomic::{AtomicU64, Ordering};

use portico_runtime::Runtime;
use portico_xds::{Hub, dump};
use prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::status::StatusWrites;

pub struct Metrics {
    pub translation_seconds: Histogram,
    pub status_writes: StatusWrites,
    pub failing_extensions: Gauge,
    pub held_changes: Gauge,
    pub kept_objects: Gauge,
    pub withheld_gateways: Gauge,
}

impl Metrics {
    pub fn register(runtime: &Runtime, hub: &Hub) -> Self {
        let metrics = Self {
            translation_seconds: Histogram::new(exponential_buckets(0.0001, 4.0, 9)),
            status_writes: Family::default(),
            failing_extensions: Gauge::default(),
            held_changes: Gauge::default(),
            kept_objects: Gauge::default(),
            withheld_gateways: Gauge::default(),
        };
        let help = "Time from reading a change to handing its configuration to the proxies' streams";
        runtime.register("translation_seconds", help, metrics.translation_seconds.clone());
        runtime.register("status_writes", "Status writes, by kind and result", metrics.status_writes.clone());
        let help = "Gateways for which calls to the extension server fail";
        runtime.register("extension_failing_gateways", help, metrics.failing_extensions.clone());
        let help = "Objects with a change that waits for earlier changes, the API server or a Secret";
        runtime.register("held_changes", help, metrics.held_changes.clone());
        let help = "Policies and parameters that stay in force after the deletion of their CRD or namespace";
        runtime.register("kept_objects", help, metrics.kept_objects.clone());
        let help = "Gateways that this replica does not serve, because it cannot list a kind that they use";
        runtime.register("withheld_gateways", help, metrics.withheld_gateways.clone());
        let propagation = Histogram::new(exponential_buckets(0.001, 2.0, 15));
        let help = "Time from reading a change to a proxy's acknowledgement of it";
        runtime.register("propagation_seconds", help, propagation.clone());
        hub.on_delivery(move |time| propagation.observe(time.as_secs_f64()));

        let by_gateway = |name, help, read| runtime.register(name, help, ByGateway { hub: hub.clone(), read });
        by_gateway("xds_rejected_resources", "Resources that proxies reject at present", rejected_resources);
        by_gateway("certificate_expiry_timestamp_seconds", "When a certificate of a Gateway expires", expiries);

        let from_hub = |name, help, kind, read| runtime.register(name, help, FromHub { hub: hub.clone(), kind, read });
        let proxies = |hub: &Hub| hub.proxies().borrow().len() as u64;
        from_hub("xds_proxies", "Connected proxies", MetricType::Gauge, proxies);
        let counter = MetricType::Counter;
        from_hub("xds_resources_sent", "Resources sent to proxies", counter, |hub| {
            load(&hub.counters().resources_sent)
        });
        from_hub("xds_rejections", "Responses that a proxy rejected", counter, |hub| {
            load(&hub.counters().responses_rejected)
        });
        from_hub("xds_refused_streams", "Streams refused for their identity", counter, |hub| {
            load(&hub.counters().streams_refused)
        });
        metrics
    }
}

type Samples = Vec<(Vec<(&'static str, String)>, i64)>;

fn rejected_resources(hub: &Hub) -> Samples {
    let rejections = hub.rejections().borrow().clone();
    let count = |gateway| rejections.get(gateway).map_or(0, |list| list.len() as i64);
    let gateways = hub.snapshots();
    gateways.keys().map(|gateway| (vec![("gateway", gateway.to_string())], count(gateway))).collect()
}

fn expiries(hub: &Hub) -> Samples {
    let mut samples = Samples::new();
    for (gateway, snapshot) in hub.snapshots() {
        let sample = |(name, time)| (vec![("gateway", gateway.to_string()), ("certificate", name)], time);
        samples.extend(dump::certificate_expiries(&snapshot).map(sample));
    }
    samples
}

/// Gauges that are worked out when they are scraped, so that none outlives its Gateway.
struct ByGateway {
    hub: Hub,
    read: fn(&Hub) -> Samples,
}

impl std::fmt::Debug for ByGateway {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (self.read)(&self.hub).fmt(f)
    }
}

impl EncodeMetric for ByGateway {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> std::fmt::Result {
        let samples = (self.read)(&self.hub);
        samples.iter().try_for_each(|(labels, value)| ConstGauge::new(*value).encode(encoder.encode_family(labels)?))
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }
}

fn load(counter: &AtomicU64) -> u64 {
    counter.load(Ordering::Relaxed)
}

/// A figure that the xDS server keeps, read when it is scraped.
struct FromHub {
    hub: Hub,
    kind: MetricType,
    read: fn(&Hub) -> u64,
}

impl std::fmt::Debug for FromHub {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (self.read)(&self.hub).fmt(f)
    }
}

impl EncodeMetric for FromHub {
    fn encode(&self, encoder: MetricEncoder<'_>) -> std::fmt::Result {
        let value = (self.read)(&self.hub);
        match self.kind {
            MetricType::Counter => ConstCounter::new(value).encode(encoder),
            _ => ConstGauge::new(value).encode(encoder),
        }
    }

    fn metric_type(&self) -> MetricType {
        self.kind
    }
}
