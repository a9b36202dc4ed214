//! Keeps one zone in line with its DNSRecords, and writes the zone's status.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use portico_common::dns_ready::is_published;
use portico_crds::{Condition, DNSZoneStatus, Reason};
use portico_dns::{Backoff, Claim, ClaimState, Credentials, Intent, OwnerId, ProviderError, Report, ZoneSync};
use portico_runtime::{conditions, lock, reference};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};

use super::child_zones::ChildNames;
use super::connect;
use super::rebuild::Rebuild;
use super::status::zone_status;
use crate::dns::objects::{Record, Zone};
use crate::dns::providers::{DNS_ZONE, ObjectState, Pass, Servers};
use crate::dns::state::metrics::ZoneSummary;
use crate::dns::state::{Dns, RecordResult};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(400), Duration::from_secs(30));
/// Names that trickle in during this pause share their next batch.
const PAUSE_AFTER_WRITING: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(50);
const GAPS_SHOWN: usize = 5;

pub(super) struct Worker {
    dns: Arc<Dns>,
    zone: Arc<Zone>,
    default_owner: OwnerId,
    changes: watch::Receiver<()>,
    /// What was last written to the zone's status.
    status: DNSZoneStatus,
    object_state: ObjectState,
    child_names: ChildNames,
    rebuild: Rebuild,
}

impl Worker {
    pub fn new(dns: Arc<Dns>, zone: Arc<Zone>, default_owner: OwnerId) -> Self {
        let (changes, status) = (dns.changes.subscribe(), zone.status.clone());
        Self {
            dns,
            zone,
            default_owner,
            changes,
            status,
            object_state: ObjectState::default(),
            child_names: ChildNames::default(),
            rebuild: Rebuild::default(),
        }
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
                let outcomes = vec![ClaimState::Unread(error.clone()); claims.len()];
                let report = Report { outcomes, error: Some(error.clone()), ..Report::default() };
                self.report_pass(&records, &claims, report, None).await;
                if !self.wait(PAUSE, retry).await {
                    break;
                }
            }
        };

        if let Some(change) = self.status.unconfirmed_change.clone() {
            let unconfirmed = self.claims().0.into_iter().filter(|record| !is_published(&record.api));
            sync.resume(change, unconfirmed.filter_map(|record| record.name.clone().ok()).collect());
        }

        let mut objects_failed = false;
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
            let was_accessed = report.error.is_none() && report.calls.lists + report.calls.writes > 0;
            let wanted_names = self.rebuild.wanted_names(&report);
            let pass = Pass { was_accessed: was_accessed || objects_failed, wanted_names };
            let servers = self.reconcile_objects(pass).await;
            objects_failed = servers.is_err();
            if let Ok(Some(servers)) = &servers
                && self.rebuild.end_pass(servers.is_zone_complete)
            {
                due = Instant::now();
            }
            if let Err(error) = &servers {
                report.error.get_or_insert_with(|| error.clone());
            }
            let pause = if report.calls.writes > 0 { PAUSE_AFTER_WRITING } else { PAUSE };
            self.hold_back_for_objects(&mut report, &servers);
            if self.report_pass(&records, &claims, report, servers.ok().flatten()).await && !objects_failed {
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
        let mut ours: Vec<(Arc<Record>, Claim)> = Vec::new();
        let mut below = Vec::new();
        for record in self.dns.records.all() {
            if zones.is_selected(&record, &self.zone) {
                ours.extend(with_claim(record));
            } else if zones.is_above(&record, &self.zone) {
                below.extend(with_claim(record));
            }
        }
        self.rebuild.begin_pass();
        for (record, claim) in &mut ours {
            if self.dns.only_holds(record, &released)
                && self.dns.with_labels(record.tenant(), |labels| self.zone.restores(record, labels))
            {
                self.rebuild.restore(claim);
            }
        }
        ours.extend(self.child_names.claims(&self.zone, &zones, below));
        let (records, mut claims): (Vec<_>, Vec<_>) = ours.into_iter().unzip();
        // They come last, where no record is paired with them.
        claims.extend(self.dns.placeholder_claims(&claims));
        (records, claims)
    }

    async fn reconcile_objects(&mut self, pass: Pass<'_>) -> Result<Option<Servers>, ProviderError> {
        if self.zone.spec.dry_run {
            return Ok(None);
        }
        let context = &self.dns.context;
        let zone = self.zone.reference(context.runtime.client(), context.runtime.namespace());
        self.zone.provider().reconcile_objects(context, &zone, &mut self.object_state, pass).await
    }

    /// A change to the zone counts for nothing until the zone's objects in the cluster have it too.
    fn hold_back_for_objects(&self, report: &mut Report, servers: &Result<Option<Servers>, ProviderError>) {
        for outcome in &mut report.outcomes {
            match (&*outcome, servers) {
                (ClaimState::Published, Ok(Some(servers))) if !servers.any_ready => *outcome = ClaimState::Pending,
                (ClaimState::Published, Err(error)) => *outcome = ClaimState::Unread(error.clone()),
                (ClaimState::Absent, Err(error)) if self.zone.provider().delays_deletion(error) => {
                    *outcome = ClaimState::Failed(error.clone())
                }
                _ => {}
            }
        }
    }

    /// Stores each record's result, and queues the records whose result has changed.
    fn share_results(&self, records: &[Arc<Record>], claims: &[Claim], report: &Report) {
        let mut results = BTreeMap::new();
        for ((record, claim), state) in records.iter().zip(claims).zip(&report.outcomes) {
            let result = RecordResult {
                record_uid: record.uid.clone(),
                generation: record.api.metadata.generation,
                intent: claim.intent,
                state: state.clone(),
                gaps: report.wildcard_gaps.get(&claim.name).into_iter().flatten().take(GAPS_SHOWN).cloned().collect(),
            };
            results.insert(record.key.clone(), result);
        }
        let mut all = lock(&self.dns.results);
        let earlier = all.entry(self.zone.key.clone()).or_default();
        let changed = results.iter().filter(|(key, result)| earlier.get(*key) != Some(*result));
        self.dns.record_queue.extend(changed.map(|(key, _)| key.clone()));
        *earlier = results;
    }

    /// Tells the record controller, the metrics and the zone's status. Returns whether that is up to date.
    async fn report_pass(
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
        let published = report.outcomes.iter().filter(|outcome| **outcome == ClaimState::Published).count();
        let summary = ZoneSummary {
            published,
            unpublished: wanted - published,
            ready: status.conditions.iter().all(Condition::is_true),
        };
        dns.metrics.record(&zone.key.name, &report, &summary);

        self.share_results(records, claims, &report);

        let events = dns.context.runtime.events();
        let about = || reference(&DNS_ZONE, &zone.key, &zone.uid);
        for written in &report.written {
            let description = written.description.join("; ");
            if written.repaired_drift {
                let note = format!("{} was changed outside Portico: {description}", written.name);
                events.warning(about(), Reason::DriftRepaired.as_str(), &note);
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
            if ready.is_true() {
                events.normal(about(), &ready.reason, &ready.message);
            } else if ready.reason != Reason::Progressing {
                events.warning(about(), &ready.reason, &ready.message);
            }
        }
        if status.orphan_count > self.status.orphan_count {
            let note = format!("Names with Portico's marker and no DNSRecord: {}", status.orphans.join(", "));
            events.warning(about(), Reason::OrphansFound.as_str(), &note);
        }
        self.status = status;
        true
    }
}
