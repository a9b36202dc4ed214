//! Brings one zone in line with its claims, a pass at a time.
//!
//! The zone is read seldom and remembered. That is safe because every write states what it expects to find.

mod report;
mod write;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

pub use report::{Calls, ClaimState, Report, Written};

use crate::{
    Backoff, Claim, ErrorKind, Listing, Name, Plan, Provider, ProviderError, RecordSet, Verdict, ZoneOptions, plan,
};

const ZONE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(400), Duration::from_secs(30));
const CONFIRMATION_BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));

/// A listing may decide about new names until it is this many times as old as it took to read. A zone that is cheap to
/// read is then always read afresh, and a slow one spends a bounded share of its time on it.
const FRESHNESS: u32 = 10;

pub struct ZoneSync {
    provider: Arc<dyn Provider>,
    options: ZoneOptions,
    snapshot: Option<Snapshot>,
    /// Names at which the snapshot may be wrong, since a write met a conflict or got no answer.
    uncertain: BTreeSet<Name>,
    /// Names whose updates failed on their own, and wait so that they hold up no others.
    failed_updates: BTreeMap<Name, FailedUpdate>,
    /// The error that stops all calls for now, and until when.
    outage: Option<(ProviderError, Instant)>,
    backoff: Backoff,
    /// Shrinks while batches fail, until the name at fault is alone.
    names_per_batch: usize,
    unconfirmed: VecDeque<(String, Vec<Name>)>,
    resumed: Option<String>,
    confirmation: Confirmation,
    /// The claims of the last pass, and the names that it found in order.
    last_claims: Vec<Claim>,
    in_order: BTreeSet<Name>,
}

struct Snapshot {
    listing: Listing,
    read_at: Instant,
    took: Duration,
}

struct FailedUpdate {
    /// What was to be written. Anything else is tried at once.
    goal: Vec<RecordSet>,
    error: ProviderError,
    backoff: Backoff,
    until: Instant,
}

struct Confirmation {
    backoff: Backoff,
    due: Option<Instant>,
    error: Option<ProviderError>,
}

/// The state of one call to [`ZoneSync::sync`].
struct Pass {
    epoch: Instant,
    started: Instant,
    calls: Calls,
    written: Vec<Written>,
}

impl Pass {
    fn now(&self) -> Instant {
        self.epoch + self.started.elapsed()
    }
}

impl ZoneSync {
    pub fn new(provider: Arc<dyn Provider>, options: ZoneOptions) -> Self {
        Self {
            provider,
            options,
            snapshot: None,
            uncertain: BTreeSet::new(),
            failed_updates: BTreeMap::new(),
            outage: None,
            backoff: ZONE_BACKOFF,
            names_per_batch: usize::MAX,
            unconfirmed: VecDeque::new(),
            resumed: None,
            confirmation: Confirmation { backoff: CONFIRMATION_BACKOFF, due: None, error: None },
            last_claims: Vec::new(),
            in_order: BTreeSet::new(),
        }
    }

    /// Goes on waiting for a change that an earlier process submitted. A listing shows its records already, so `names`
    /// would otherwise pass for published.
    pub fn resume(&mut self, unconfirmed: String, names: Vec<Name>) {
        self.resumed = Some(unconfirmed.clone());
        self.unconfirmed.push_back((unconfirmed, names));
    }

    /// Makes one pass. `claims` must be complete: a missing older claim would lose its name to a younger one.
    pub async fn sync(&mut self, claims: &[Claim]) -> Report {
        self.sync_at(claims, Instant::now()).await
    }

    /// Makes one pass, taking the time to be `now`.
    pub async fn sync_at(&mut self, claims: &[Claim], now: Instant) -> Report {
        let mut pass = Pass { epoch: now, started: Instant::now(), calls: Calls::default(), written: Vec::new() };
        if self.outage.as_ref().is_none_or(|(_, until)| *until <= now) {
            match self.converge(claims, &mut pass).await {
                Ok(()) => {
                    self.outage = None;
                    self.backoff.reset();
                    self.confirm(&mut pass).await;
                }
                Err(error) => {
                    // Writes that got through show that the service is only slow, not down.
                    if !pass.written.is_empty() {
                        self.backoff.reset();
                    }
                    let asked = match error.kind {
                        ErrorKind::Throttled { retry_after: Some(wait) } => wait.min(Duration::from_secs(600)),
                        _ => Duration::ZERO,
                    };
                    self.outage = Some((error, pass.now() + asked + self.backoff.next_delay()));
                }
            }
        }
        self.report(claims, pass)
    }

    async fn converge(&mut self, claims: &[Claim], pass: &mut Pass) -> Result<(), ProviderError> {
        if let Some(snapshot) = &self.snapshot
            && self.outage_allows_trust()
            && self.uncertain.is_empty()
        {
            let age = pass.now().saturating_duration_since(snapshot.read_at);
            let is_fresh = age < snapshot.took * FRESHNESS;
            if age < self.options.drift_check {
                let plan = plan(claims, &snapshot.listing, &self.options, &*self.provider);
                if is_fresh || !self.depends_on_others(&plan, claims) {
                    self.write(plan.updates, false, pass).await?;
                    if self.uncertain.is_empty() {
                        return Ok(());
                    }
                }
            }
        }
        let snapshot = self.read(pass).await?;
        let plan = plan(claims, &snapshot.listing, &self.options, &*self.provider);
        self.snapshot = Some(snapshot);
        self.write(plan.updates, true, pass).await?;
        self.flag_repairs(claims, &mut pass.written);
        Ok(())
    }

    /// A name that was in order, and whose claims are as they were, needed a write only because it had drifted.
    fn flag_repairs(&self, claims: &[Claim], written: &mut [Written]) {
        if written.is_empty() {
            return;
        }
        let (earlier, present): (HashSet<_>, HashSet<_>) = (self.last_claims.iter().collect(), claims.iter().collect());
        let changed: BTreeSet<&Name> = earlier.symmetric_difference(&present).map(|claim| &claim.name).collect();
        for change in written {
            change.repaired_drift = self.in_order.contains(&change.name) && !changed.contains(&change.name);
        }
    }

    /// After a failure only a successful call shows that the zone works again. Throttling casts no such doubt.
    fn outage_allows_trust(&self) -> bool {
        self.outage.as_ref().is_none_or(|(error, _)| matches!(error.kind, ErrorKind::Throttled { .. }))
    }

    /// Whether the plan decides about a new claim by what others have in the zone, which no condition can guard.
    fn depends_on_others(&self, plan: &Plan, claims: &[Claim]) -> bool {
        let earlier: HashSet<&Claim> = self.last_claims.iter().collect();
        let mut decided = claims.iter().zip(&plan.verdicts);
        plan.updates.iter().any(|(name, update)| update.acquires && !self.failed_updates.contains_key(name))
            || decided.any(|(claim, verdict)| matches!(verdict, Verdict::Refused(_)) && !earlier.contains(claim))
    }

    async fn read(&mut self, pass: &mut Pass) -> Result<Snapshot, ProviderError> {
        let read_at = pass.now();
        pass.calls.lists += 1;
        let sets = self.provider.list().await.inspect_err(|_| pass.calls.failures += 1)?;
        self.uncertain.clear();
        Ok(Snapshot { listing: sets.into_iter().collect(), read_at, took: pass.now().duration_since(read_at) })
    }

    /// Asks about the oldest changes first, and stops at one that is not through, since the later ones seldom are.
    async fn confirm(&mut self, pass: &mut Pass) {
        if self.confirmation.due.is_some_and(|due| due > pass.now()) {
            return;
        }
        while let Some((id, _)) = self.unconfirmed.front() {
            pass.calls.confirmations += 1;
            let answer = self.provider.is_confirmed(id).await.inspect_err(|_| pass.calls.failures += 1);
            self.confirmation.error = answer.clone().err().filter(|error| !is_throttling(error));
            // A change from an earlier process may have expired, or be another provider's.
            let is_transient = |error: &ProviderError| is_throttling(error) || error.kind == ErrorKind::Retryable;
            let is_forgotten = self.resumed.as_ref() == Some(id) && answer.as_ref().is_err_and(|it| !is_transient(it));
            if answer != Ok(true) && !is_forgotten {
                self.confirmation.due = Some(pass.now() + self.confirmation.backoff.next_delay());
                return;
            }
            self.unconfirmed.pop_front();
        }
        self.confirmation = Confirmation { backoff: CONFIRMATION_BACKOFF, due: None, error: None };
    }

    fn report(&mut self, claims: &[Claim], pass: Pass) -> Report {
        let now = pass.now();
        // Brief throttling is part of normal work, and no news to anyone.
        let error = self.outage.as_ref().map(|(error, _)| error.clone());
        let error = error.filter(|error| !is_throttling(error) || self.backoff.failures() > 5);
        let mut report = Report { error, calls: pass.calls, written: pass.written, ..Report::default() };
        report.unconfirmed = self.unconfirmed.back().map(|(id, _)| id.clone());
        let Some(snapshot) = &self.snapshot else {
            report.outcomes = vec![report.error.clone().map_or(ClaimState::Pending, ClaimState::Unread); claims.len()];
            report.retry_after = self.next_pass(now);
            return report;
        };

        let plan = plan(claims, &snapshot.listing, &self.options, &*self.provider);
        self.failed_updates.retain(|name, _| plan.updates.contains_key(name));
        let unconfirmed: BTreeSet<&Name> = self.unconfirmed.iter().flat_map(|(_, names)| names).collect();
        let waiting = |error: Option<&ProviderError>| error.cloned().map_or(ClaimState::Pending, ClaimState::Failed);
        let outcome = |(claim, verdict): (&Claim, &Verdict)| {
            let name = if let Verdict::Covered(wildcard) = verdict { wildcard } else { &claim.name };
            let update = if *verdict == Verdict::Ignore { None } else { plan.updates.get(name) };
            match (verdict, update) {
                (Verdict::Refused(refusal), _) => ClaimState::Refused(refusal.clone()),
                (_, Some(update)) if self.options.dry_run => ClaimState::Planned(update.describe(name)),
                _ if update.is_some() || self.uncertain.contains(name) => {
                    waiting(self.failed_updates.get(name).map(|failed| &failed.error).or(report.error.as_ref()))
                }
                (Verdict::Publish | Verdict::Covered(_), _) if unconfirmed.contains(name) => {
                    waiting(self.confirmation.error.as_ref())
                }
                (Verdict::Publish | Verdict::Covered(_), _) => ClaimState::Published,
                (Verdict::Release | Verdict::Ignore, _) => ClaimState::Absent,
            }
        };
        let outcomes: Vec<ClaimState> = claims.iter().zip(&plan.verdicts).map(outcome).collect();
        let published = claims.iter().zip(&outcomes).filter(|(_, outcome)| **outcome == ClaimState::Published);
        let names = published.map(|(claim, _)| &claim.name);
        self.in_order = names.filter(|name| !snapshot.listing.at(name).is_empty()).cloned().collect();
        if self.in_order.iter().any(Name::is_wildcard) {
            report.wildcard_gaps = plan::wildcard::gaps(&snapshot.listing);
        }
        if self.last_claims != claims {
            self.last_claims = claims.to_vec();
        }
        for (claim, verdict) in claims.iter().zip(&plan.verdicts) {
            let failure = self.failed_updates.get(&claim.name).map(|failed| failed.error.kind);
            if *verdict == Verdict::Publish && failure != Some(ErrorKind::Permanent) {
                report.wanted_names.insert(claim.name.clone());
            }
        }
        report.is_read = true;
        report.outcomes = outcomes;
        report.planned = plan.updates.iter().flat_map(|(name, update)| update.describe(name)).collect();
        report.orphans = plan.orphans;
        // One name's update can clear the way for another's, as a deleted wildcard does.
        let is_unblocked = plan.updates.keys().any(|name| !self.failed_updates.contains_key(name));
        let go_on = self.outage.is_none() && !self.options.dry_run && is_unblocked;
        report.retry_after = if go_on { Duration::from_millis(100) } else { self.next_pass(now) };
        report
    }

    fn next_pass(&self, now: Instant) -> Duration {
        let drift_check = self.snapshot.as_ref().map(|snapshot| snapshot.read_at + self.options.drift_check);
        let retries = self.failed_updates.values().map(|failed| failed.until);
        let due = match &self.outage {
            Some((_, until)) => Some(*until),
            None => retries.chain(drift_check).chain(self.confirmation.due).min(),
        };
        due.map_or(Duration::ZERO, |due| due.saturating_duration_since(now))
    }
}

fn is_throttling(error: &ProviderError) -> bool {
    matches!(error.kind, ErrorKind::Throttled { .. })
}
