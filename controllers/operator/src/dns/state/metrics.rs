//! Metrics of the zones.

use portico_dns::Report;
use portico_runtime::Runtime;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

type ByZone<M> = Family<[(&'static str, String); 1], M>;

const CALLS: [&str; 3] = ["list", "write", "confirm"];

#[derive(Default)]
pub struct Metrics {
    calls: Family<[(&'static str, String); 2], Counter>,
    failures: ByZone<Counter>,
    drift: ByZone<Counter>,
    published: ByZone<Gauge>,
    unpublished: ByZone<Gauge>,
    orphans: ByZone<Gauge>,
    ready: ByZone<Gauge>,
}

/// How a zone stands after a pass.
pub struct ZoneSummary {
    pub published: usize,
    pub unpublished: usize,
    pub ready: bool,
}

impl Metrics {
    pub fn register(runtime: &Runtime) -> Self {
        let metrics = Self::default();
        runtime.register("dns_calls", "Operations on DNS providers", metrics.calls.clone());
        runtime.register("dns_call_failures", "Operations on DNS providers that failed", metrics.failures.clone());
        runtime.register("dns_drift_repairs", "Names restored after somebody changed them", metrics.drift.clone());
        runtime.register("dns_published_records", "DNSRecords that are published", metrics.published.clone());
        runtime.register("dns_unpublished_records", "Managed DNSRecords that are not", metrics.unpublished.clone());
        runtime.register("dns_orphans", "Names with our marker and no DNSRecord", metrics.orphans.clone());
        runtime.register("dns_zone_ready", "Whether the zone is Ready", metrics.ready.clone());
        metrics
    }

    pub fn record(&self, zone: &str, report: &Report, summary: &ZoneSummary) {
        let labels = [("zone", zone.to_owned())];
        let calls = report.calls;
        for (call, count) in CALLS.into_iter().zip([calls.lists, calls.writes, calls.confirmations]) {
            self.calls.get_or_create(&[("zone", zone.to_owned()), ("call", call.to_owned())]).inc_by(count);
        }
        self.failures.get_or_create(&labels).inc_by(calls.failures);
        self.drift.get_or_create(&labels).inc_by(report.written.iter().map(|it| u64::from(it.repaired_drift)).sum());
        let values = [summary.published, summary.unpublished, report.orphans.len(), summary.ready.into()];
        for (gauge, value) in self.gauges().into_iter().zip(values) {
            gauge.get_or_create(&labels).set(value.try_into().unwrap_or(i64::MAX));
        }
    }

    pub fn forget(&self, zone: &str) {
        let labels = [("zone", zone.to_owned())];
        for call in CALLS {
            self.calls.remove(&[("zone", zone.to_owned()), ("call", call.to_owned())]);
        }
        self.failures.remove(&labels);
        self.drift.remove(&labels);
        for gauge in self.gauges() {
            gauge.remove(&labels);
        }
    }

    fn gauges(&self) -> [&ByZone<Gauge>; 4] {
        [&self.published, &self.unpublished, &self.orphans, &self.ready]
    }
}
