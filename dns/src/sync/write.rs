//! Carries out a plan's updates, so that one bad name fails alone.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use futures::{StreamExt, stream};

use super::{FailedUpdate, Pass, Written, ZoneSync};
use crate::{Applied, Backoff, Batching, Change, ErrorKind, Name, Provider, ProviderError, RecordData, Update};

const TRANSIENT_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));
/// A rejection is retried too, if seldom: quotas are raised and policies change.
const REJECTION_BACKOFF: Backoff = Backoff::new(Duration::from_secs(120), Duration::from_secs(900));

type Job = (Name, Update);

impl ZoneSync {
    /// `just_read` says that the plan comes from a listing made in this pass, so that reading again would not explain
    /// a conflict. An error stops the whole zone.
    pub(super) async fn write(
        &mut self,
        updates: BTreeMap<Name, Update>,
        just_read: bool,
        pass: &mut Pass,
    ) -> Result<(), ProviderError> {
        if self.options.dry_run {
            return Ok(());
        }
        let now = pass.now();
        self.failed_updates.retain(|name, failed| updates.get(name).is_some_and(|update| update.goal == failed.goal));
        let is_due = |(name, _): &Job| self.failed_updates.get(name).is_none_or(|failed| failed.until <= now);
        let mut jobs: Vec<Job> = updates.into_iter().filter(is_due).collect();
        // Names that are in use go first: their traffic is waiting.
        jobs.sort_by_key(|(name, update)| (self.failed_updates.contains_key(name), update.acquires));
        match self.provider.batching() {
            Batching::Atomic { max_records, max_bytes } => {
                self.write_batches(jobs.into(), (max_records, max_bytes), just_read, pass).await
            }
            Batching::Single { concurrency } => self.write_singly(jobs, concurrency, just_read, pass).await,
        }
    }

    async fn write_batches(
        &mut self,
        mut queue: VecDeque<Job>,
        limits: (usize, usize),
        just_read: bool,
        pass: &mut Pass,
    ) -> Result<(), ProviderError> {
        let mut halves: Vec<Vec<Job>> = Vec::new();
        while let Some(mut batch) = halves.pop().or_else(|| self.next_batch(&mut queue, limits)) {
            let changes: Vec<Change> = batch.iter().flat_map(|(_, update)| update.changes.iter().cloned()).collect();
            pass.calls.writes += 1;
            let error = match self.provider.apply(&changes).await {
                Ok(applied) => {
                    self.names_per_batch = self.names_per_batch.saturating_mul(2);
                    self.remember(&changes, applied, &batch);
                    batch.iter().for_each(|job| self.finish(job, pass));
                    continue;
                }
                Err(error) => error,
            };
            pass.calls.failures += 1;
            let is_poisoned = error.kind == ErrorKind::Permanent || (error.kind == ErrorKind::Conflict && just_read);
            if is_poisoned || error.kind == ErrorKind::Retryable {
                // Should the pass be cut short, the search for the name at fault goes on from here.
                let is_found = is_poisoned && batch.len() == 1;
                self.names_per_batch = if is_found { usize::MAX } else { batch.len().div_ceil(2) };
            }
            if is_poisoned && batch.len() > 1 {
                halves.push(batch.split_off(batch.len() / 2));
                halves.push(batch);
                continue;
            }
            self.fail(&batch, error, just_read, pass)?;
        }
        Ok(())
    }

    /// Takes as many names as fit in a batch. A name that failed before goes alone.
    fn next_batch(&self, queue: &mut VecDeque<Job>, (max_records, max_bytes): (usize, usize)) -> Option<Vec<Job>> {
        let (mut records, mut bytes) = (0, 0);
        let fits = |(name, update): &&Job| {
            for size in update.changes.iter().flat_map(record_sizes) {
                records += 1;
                bytes += size;
            }
            records <= max_records && bytes <= max_bytes && !self.failed_updates.contains_key(name)
        };
        let count = queue.iter().take(self.names_per_batch).take_while(fits).count();
        (!queue.is_empty()).then(|| queue.drain(..count.max(1)).collect())
    }

    async fn write_singly(
        &mut self,
        jobs: Vec<Job>,
        concurrency: usize,
        just_read: bool,
        pass: &mut Pass,
    ) -> Result<(), ProviderError> {
        let provider = self.provider.clone();
        let stop = AtomicBool::new(false);
        let attempts: Vec<_> = jobs.into_iter().map(|job| step_through(&*provider, job, &stop)).collect();
        let mut attempts = stream::iter(attempts).buffer_unordered(concurrency.max(1));
        let mut outcome = Ok(());
        while let Some(Attempt { job, done, error }) = attempts.next().await {
            let is_complete = done.len() == job.1.changes.len();
            let job = [job];
            for (change, applied) in done {
                pass.calls.writes += 1;
                self.remember(&[change], applied, &job);
            }
            if let Some(error) = error {
                pass.calls.writes += 1;
                pass.calls.failures += 1;
                if let Err(error) = self.fail(&job, error, just_read, pass) {
                    stop.store(true, Ordering::Relaxed);
                    outcome = outcome.and(Err(error));
                }
            } else if is_complete {
                self.finish(&job[0], pass);
            }
        }
        outcome
    }

    fn remember(&mut self, changes: &[Change], applied: Applied, jobs: &[Job]) {
        if let Some(snapshot) = &mut self.snapshot {
            changes.iter().for_each(|change| snapshot.listing.record(change));
            applied.stored.into_iter().for_each(|set| snapshot.listing.insert(set));
        }
        if let Some(id) = applied.pending {
            self.unconfirmed.push_back((id, jobs.iter().map(|(name, _)| name.clone()).collect()));
        }
    }

    fn finish(&mut self, (name, update): &Job, pass: &mut Pass) {
        self.failed_updates.remove(name);
        pass.written.push(Written { name: name.clone(), description: update.describe(name), repaired_drift: false });
    }

    /// Books a failed write, and passes the error on if it concerns the whole zone.
    fn fail(&mut self, jobs: &[Job], error: ProviderError, just_read: bool, pass: &Pass) -> Result<(), ProviderError> {
        if matches!(error.kind, ErrorKind::Conflict | ErrorKind::Retryable) {
            self.uncertain.extend(jobs.iter().map(|(name, _)| name.clone()));
        }
        let backoff = match error.kind {
            ErrorKind::Permanent => Some(REJECTION_BACKOFF),
            ErrorKind::Conflict if just_read => Some(TRANSIENT_BACKOFF),
            ErrorKind::Retryable => Some(TRANSIENT_BACKOFF),
            _ => None,
        };
        let mut is_known_to_fail = false;
        if let ([(name, update)], Some(backoff)) = (jobs, backoff) {
            let earlier = self.failed_updates.remove(name).filter(|earlier| earlier.error.kind == error.kind);
            is_known_to_fail = earlier.is_some();
            let mut backoff = earlier.map_or(backoff, |earlier| earlier.backoff);
            let until = pass.now() + backoff.next_delay();
            self.failed_updates
                .insert(name.clone(), FailedUpdate { goal: update.goal.clone(), error: error.clone(), backoff, until });
        }
        match error.kind {
            ErrorKind::Conflict | ErrorKind::Permanent => Ok(()),
            ErrorKind::Retryable if is_known_to_fail => Ok(()),
            _ => Err(error),
        }
    }
}

/// The size of each record in `change`, as [`Batching::Atomic`] counts it.
fn record_sizes(change: &Change) -> impl Iterator<Item = usize> {
    change.before().into_iter().chain(change.after()).flat_map(|set| {
        let alias = match &set.data {
            RecordData::Alias { target, .. } => Some(target.as_str()),
            RecordData::Values { .. } | RecordData::Opaque => None,
        };
        set.values().chain(alias).map(|value| set.name.as_str().len() + value.len() + 16)
    })
}

struct Attempt {
    job: Job,
    done: Vec<(Change, Applied)>,
    error: Option<ProviderError>,
}

/// Makes one name's changes in order, up to the first failure.
async fn step_through(provider: &dyn Provider, job: Job, stop: &AtomicBool) -> Attempt {
    let mut done: Vec<(Change, Applied)> = Vec::new();
    if stop.load(Ordering::Relaxed) {
        return Attempt { job, done, error: None };
    }
    for mut change in job.1.changes.clone() {
        // A set that is written twice must be named the second time by the version that the first write made.
        if let Change::Replace { old, .. } | Change::Delete(old) = &mut change {
            let mut stored = done.iter().rev().flat_map(|(_, applied)| &applied.stored);
            if let Some(set) = stored.find(|set| set.name == old.name && set.record_type == old.record_type) {
                *old = set.clone();
            }
        }
        match provider.apply(std::slice::from_ref(&change)).await {
            Ok(applied) => done.push((change, applied)),
            Err(error) => return Attempt { job, done, error: Some(error) },
        }
    }
    Attempt { job, done, error: None }
}
