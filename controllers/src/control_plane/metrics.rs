//! The control plane's own metrics.

use std::sync::atomic::{AtomicU64, Ordering};

use portico_xds::Hub;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::runtime::Runtime;

pub struct Metrics {
    pub translation_seconds: Histogram,
    pub status_writes: StatusWrites,
}

pub type StatusWrites = Family<[(&'static str, &'static str); 2], Counter>;

impl Metrics {
    pub fn register(runtime: &Runtime, hub: &Hub) -> Self {
        let metrics = Self {
            translation_seconds: Histogram::new(exponential_buckets(0.0001, 4.0, 9)),
            status_writes: Family::default(),
        };
        let help = "Time from reading a change to handing its configuration to the proxies' streams";
        runtime.register("translation_seconds", help, metrics.translation_seconds.clone());
        runtime.register("status_writes", "Status writes, by kind and result", metrics.status_writes.clone());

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
