//! Keeps one zone in line with its DNSRecords, and writes the zone's status.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use portico_common::dns_ready::is_published;
use portico_crds::{Condition, DNSZoneStatus};
use portico_dns::providers::stored::{Authority, StoredZone};
use portico_dns::{Backoff, Claim, Credentials, Intent, Name, Outcome, OwnerId, ProviderError, Report, ZoneSync};
use portico_runtime::{Key, conditions, lock, reference};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};

use super::built_in::{self, Servers};
use super::child_zones::ChildNames;
use super::metrics::Standing;
use super::objects::{DNS_ZONE, Record, Zone};
use super::store::{ConfigMapStore, api_failure};
use super::zone_status::zone_status;
use super::{Dns, connect, external_dns};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(400), Duration::from_secs(30));
/// Names that trickle in during this pause share their next batch.
const PAUSE_AFTER_WRITING: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(50);
const GAPS_SHOWN: usize = 5;

/// Where one version of a record stands in one zone.
#[derive(Clone, PartialEq)]
pub(super) struct Finding {
    pub record_uid: String,
    pub generation: Option<i64>,
    pub intent: Intent,
    pub outcome: Outcome,
    /// Where a wildcard does not answer.
    pub gaps: Vec<Name>,
}

pub(super) struct Worker {
    dns: Arc<Dns>,
    zone: Arc<Zone>,
    default_owner: OwnerId,
    changes: watch::Receiver<()>,
    /// What was last written to the zone's status, and to the ConfigMap of a built-in zone.
    status: DNSZoneStatus,
    authority: Option<Authority>,
    child_names: ChildNames,
}

impl Worker {
    pub fn new(dns: Arc<Dns>, zone: Arc<Zone>, default_owner: OwnerId) -> Self {
        let (changes, status) = (dns.changes.subscribe(), zone.status.clone());
        Self { dns, zone, default_owner, changes, status, authority: None, child_names: ChildNames::default() }
    }

    pub async fn run(&mut self, credentials: Result<Credentials, ProviderError>) -> Infallible {
        let mut backoff = BACKOFF;
        let mut sync = loop {
            let error = match self.open(credentials.clone()).await {
                Ok(sync) => break sync,
                Err(error) => error,
            };
            let retry = Instant::now() + backoff.next_delay();
            loop {
                let (records, claims) = self.claims();
                let outcomes = vec![Outcome::Unread(error.clone()); claims.len()];
                let report = Report { outcomes, error: Some(error.clone()), ..Report::default() };
                self.announce(&records, &claims, report, None).await;
                if !self.wait(PAUSE, retry).await {
                    break;
                }
            }
        };

        if let Some(change) = self.status.unconfirmed_change.clone() {
            let unconfirmed = self.claims().0.into_iter().filter(|record| !is_published(&record.api));
            sync.resume(change, unconfirmed.filter_map(|record| record.name.clone().ok()).collect());
        }

        let mut aside: Result<(), ProviderError> = Ok(());
        backoff.reset();
        loop {
            // Read before the records, so that none is in both.
            let vanished = self.dns.vanished.claims(&self.zone.key);
            let (records, mut claims) = self.claims();
            let first_vanished = claims.len();
            claims.extend(vanished);
            let mut report = sync.sync(&claims).await;
            self.dns.vanished.settle(&self.zone.key, report.outcomes.get(first_vanished..).unwrap_or_default());
            self.child_names.learn_from(&report);
            let mut due = Instant::now() + report.retry_after;
            let touched = report.error.is_none() && report.calls.lists + report.calls.writes > 0;
            let servers = self.tend(touched || aside.is_err()).await;
            aside = servers.as_ref().map(drop).map_err(Clone::clone);
            if let Err(error) = &aside {
                report.error.get_or_insert_with(|| error.clone());
            }
            let pause = if report.calls.writes > 0 { PAUSE_AFTER_WRITING } else { PAUSE };
            self.qualify(&mut report, &servers);
            if self.announce(&records, &claims, report, servers.ok().flatten()).await && aside.is_ok() {
                backoff.reset();
            } else {
                due = due.min(Instant::now() + backoff.next_delay());
            }
            self.wait(pause, due).await;
        }
    }

    /// Waits for a change, but at least for `pause` and at most until `due`. Returns whether there was one.
    async fn wait(&mut self, pause: Duration, due: Instant) -> bool {
        sleep(pause).await;
        Instant::now() < due && timeout_at(due, self.changes.changed()).await.is_ok()
    }

    async fn open(&mut self, credentials: Result<Credentials, ProviderError>) -> Result<ZoneSync, ProviderError> {
        let runtime = &self.dns.context.runtime;
        let options = connect::options(&self.zone, &self.dns.zones(), &self.default_owner)?;
        let http = self.dns.context.openshift.http();
        let provider = connect::connect(&runtime.client(), runtime.namespace(), &self.zone, credentials?, http).await?;
        Ok(ZoneSync::new(provider, options))
    }

    fn claims(&mut self) -> (Vec<Arc<Record>>, Vec<Claim>) {
        self.changes.mark_unchanged();
        let zones = self.dns.zones();
        // Read before the records, so that whatever takes a released record's place is among them.
        let released = lock(&self.dns.released).clone();
        let with_claim = |record: Arc<Record>| self.dns.claim(&self.zone, &record, &released).map(|it| (record, it));
        let (mut ours, mut below) = (Vec::new(), Vec::new());
        for record in self.dns.records.all() {
            if zones.sends(&record, &self.zone) {
                ours.extend(with_claim(record));
            } else if zones.is_above(&record, &self.zone) {
                below.extend(with_claim(record));
            }
        }
        ours.extend(self.child_names.claims(&self.zone, &zones, below));
        let (records, mut claims): (Vec<_>, Vec<_>) = ours.into_iter().unzip();
        // They come last, where no record is paired with them.
        claims.extend(self.dns.stand_ins(&claims));
        (records, claims)
    }

    /// Looks after what a built-in zone or one for external-dns has in the cluster. `touched` says that the zone's
    /// ConfigMap was just read or written.
    async fn tend(&mut self, touched: bool) -> Result<Option<Servers>, ProviderError> {
        let (context, zone) = (&self.dns.context, &self.zone);
        if zone.spec.dry_run {
            return Ok(None);
        }
        let Some(settings) = &zone.spec.provider.built_in else {
            if let Some(settings) = zone.spec.provider.external_dns.as_ref().filter(|_| touched) {
                external_dns::hand_over(context, zone, settings).await?;
            }
            return built_in::remove(context, zone).await.map(|()| None);
        };
        let servers = built_in::observe(context, zone, settings)?;
        if touched || self.authority.as_ref() != Some(&servers.authority) {
            let store = ConfigMapStore::new(context.runtime.client(), context.runtime.namespace(), zone);
            if self.authority.is_none() {
                let taken = store.take_back(&context.writer).await;
                taken.map_err(|error| api_failure("take back the zone's ConfigMap", &error))?;
            }
            StoredZone::new(zone.domain.clone(), Arc::new(store)).set_authority(&servers.authority).await?;
            self.authority = Some(servers.authority.clone());
        }
        built_in::deploy(context, zone, settings).await?;
        Ok(Some(servers))
    }

    /// A record in a ConfigMap counts for nothing until a server or a DNSEndpoint has it.
    fn qualify(&self, report: &mut Report, servers: &Result<Option<Servers>, ProviderError>) {
        let is_delegated = self.zone.spec.provider.external_dns.is_some();
        for outcome in &mut report.outcomes {
            match (&*outcome, servers) {
                (Outcome::Published, Ok(Some(servers))) if !servers.any_ready => *outcome = Outcome::Pending,
                (Outcome::Published, Err(error)) => *outcome = Outcome::Unread(error.clone()),
                (Outcome::Absent, Err(error)) if is_delegated && *error != external_dns::not_installed() => {
                    *outcome = Outcome::Failed(error.clone())
                }
                _ => {}
            }
        }
    }

    /// Tells the record controller, the metrics and the zone's status. Returns whether that is up to date.
    async fn announce(
        &mut self,
        records: &[Arc<Record>],
        claims: &[Claim],
        mut report: Report,
        servers: Option<Servers>,
    ) -> bool {
        let (dns, zone) = (self.dns.clone(), self.zone.clone());
        let zones = dns.zones();
        report.orphans.retain(|orphan| !zones.leaves_to_sibling(&orphan.name, &zone));
        let status = zone_status(&zone, &self.status, &self.default_owner, &report, servers.as_ref());
        let wanted = claims.iter().filter(|claim| matches!(claim.intent, Intent::Publish | Intent::Denied)).count();
        let published = report.outcomes.iter().filter(|outcome| **outcome == Outcome::Published).count();
        let standing = Standing {
            published,
            unpublished: wanted - published,
            ready: status.conditions.iter().all(Condition::is_true),
        };
        dns.metrics.record(&zone.key.name, &report, &standing);

        let finding = |((record, claim), outcome): ((&Arc<Record>, &Claim), Outcome)| {
            let (record_uid, generation) = (record.uid.clone(), record.api.metadata.generation);
            let gaps = report.wildcard_gaps.get(&claim.name).into_iter().flatten().take(GAPS_SHOWN).cloned().collect();
            (record.key.clone(), Finding { record_uid, generation, intent: claim.intent, outcome, gaps })
        };
        let findings: BTreeMap<Key, Finding> = records.iter().zip(claims).zip(report.outcomes).map(finding).collect();
        {
            let mut all = lock(&dns.findings);
            let earlier = all.entry(zone.key.clone()).or_default();
            dns.record_queue
                .extend(findings.iter().filter(|(key, new)| earlier.get(key) != Some(new)).map(|it| it.0.clone()));
            *earlier = findings;
        }

        let (events, about) = (dns.context.runtime.events(), || reference(&DNS_ZONE, &zone.key, &zone.uid));
        for written in &report.written {
            let description = written.description.join("; ");
            if written.repaired_drift {
                events.warning(
                    about(),
                    "DriftRepaired",
                    &format!("{} was changed outside Portico: {description}", written.name),
                );
            } else {
                info!(zone = %zone.key, "{description}");
            }
        }
        if status == self.status {
            return true;
        }
        if let Err(error) = dns.context.writer.apply_status(&DNS_ZONE, &zone.key, &status).await {
            warn!(zone = %zone.key, %error, "cannot write the zone's status; will retry");
            return false;
        }
        for ready in status.conditions.iter().filter(|ready| conditions::is_news(&self.status.conditions, ready)) {
            match ready.reason.as_str() {
                "Progressing" => {}
                _ if ready.is_true() => events.normal(about(), &ready.reason, &ready.message),
                _ => events.warning(about(), &ready.reason, &ready.message),
            }
        }
        if status.orphan_count > self.status.orphan_count {
            let note = format!("Names with Portico's marker and no DNSRecord: {}", status.orphans.join(", "));
            events.warning(about(), "OrphansFound", &note);
        }
        self.status = status;
        true
    }
}
