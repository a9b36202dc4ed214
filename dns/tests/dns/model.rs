//! Two installations and a person edit one zone, while any call may be throttled, lose its reply or be cut off.
//!
//! The zone keeps its own account of who wrote each set, and fails the test when an installation touches another's.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use fastrand::Rng;
use futures::{FutureExt, future::BoxFuture};
use portico_dns::*;

use crate::memory::{ATOMIC, SINGLE, applied, claim, name, options, set};

const NAMES: [&str; 3] = ["example.com", "www.example.com", "*.apps.example.com"];
const OWNERS: [&str; 2] = ["one", "two"];
const TYPES: [RecordType; 3] = [RecordType::A, RecordType::Aaaa, RecordType::Cname];

type Slot = (Name, RecordType);

struct Zone {
    listing: Listing,
    /// The installation whose set is stored in each slot. A person's has no entry.
    authors: BTreeMap<Slot, usize>,
    /// Slots that an installation looks after. What a person writes there is drift, not a foreign record.
    tended: BTreeMap<Slot, usize>,
    faults: Option<Rng>,
    checks_conditions: bool,
    writes: usize,
}

impl Zone {
    fn commit(&mut self, installation: usize, change: &Change) {
        let subject = change.subject();
        let slot = (subject.name.clone(), subject.record_type.clone());
        if matches!(change, Change::Expect(_)) {
            return;
        }
        if change.before().is_some() {
            assert_eq!(self.authors.get(&slot), Some(&installation), "a foreign record was touched: {change}");
        }
        self.writes += 1;
        self.listing.record(change);
        for owners in [&mut self.authors, &mut self.tended] {
            owners.remove(&slot);
            owners.extend(change.after().map(|_| (slot.clone(), installation)));
        }
        let Some(marker) = subject.values().find_map(Marker::parse) else { return };
        for record_type in TYPES {
            let is_empty = self.listing.get(&marker.name, &record_type).is_none();
            let is_held = change.after().is_some() && marker.types.contains(&record_type);
            let slot = (marker.name.clone(), record_type);
            if is_held {
                self.tended.insert(slot, installation);
            } else if is_empty || change.after().is_none() {
                self.tended.remove(&slot);
            }
        }
    }

    fn edit_by_hand(&mut self, rng: &mut Rng) {
        let (name, record_type) = (name(NAMES[rng.usize(..NAMES.len())]), TYPES[rng.usize(..3)].clone());
        let slot = (name.clone(), record_type.clone());
        let value = match record_type {
            RecordType::A => format!("198.51.100.{}", rng.u8(..)),
            RecordType::Aaaa => format!("2001:db8:f::{}", rng.u8(1..)),
            _ => format!("person{}.test", rng.u8(..)),
        };
        let new = set(&format!("{name} {record_type} {value}"));
        if rng.u8(..3) > 0 {
            self.listing.remove(&name, &record_type);
            self.authors.remove(&slot);
        } else if self.listing.get(&name, &record_type).is_some() || self.listing.admits(&Change::Create(new.clone())) {
            self.listing.insert(new);
            self.authors.extend(self.tended.get(&slot).map(|&installation| (slot.clone(), installation)));
        }
    }
}

struct Client {
    zone: Arc<Mutex<Zone>>,
    installation: usize,
    batching: Batching,
}

/// Lets the others act, and lets this installation crash.
async fn pause() {
    let mut paused = false;
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut paused, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

impl Client {
    async fn call<T>(
        &self,
        effect: impl FnOnce(&mut Zone, bool) -> Result<T, ProviderError>,
    ) -> Result<T, ProviderError> {
        pause().await;
        let result = {
            let mut zone = self.zone.lock().unwrap();
            let lost = Err(ProviderError::new(ErrorKind::Retryable, "no reply"));
            match zone.faults.as_mut().map(|rng| rng.u8(..16)) {
                Some(0) => Err(ProviderError::new(ErrorKind::Throttled { retry_after: None }, "throttled")),
                Some(1) => lost,
                Some(fault @ (2 | 3)) => effect(&mut zone, fault == 3).and(lost),
                _ => effect(&mut zone, false),
            }
        };
        pause().await;
        result
    }
}

#[async_trait]
impl Provider for Client {
    fn batching(&self) -> Batching {
        self.batching
    }

    async fn list(&self) -> Result<Vec<RecordSet>, ProviderError> {
        self.call(|zone, _| Ok(zone.listing.sets().cloned().collect())).await
    }

    async fn apply(&self, changes: &[Change]) -> Result<Applied, ProviderError> {
        self.call(|zone, cut_short| {
            if zone.checks_conditions {
                applied(&zone.listing, changes)?;
            }
            for change in changes {
                let change = if cut_short && self.batching == SINGLE { half_of(change) } else { change.clone() };
                zone.commit(self.installation, &change);
            }
            Ok(Applied::default())
        })
        .await
    }
}

/// What a service that stores each value on its own has done when it stops after one.
fn half_of(change: &Change) -> Change {
    let whole = change.subject();
    let part = RecordSet::new(whole.name.clone(), whole.record_type.clone(), 30, whole.values().skip(1));
    match change {
        _ if part.values().next().is_none() => change.clone(),
        Change::Create(_) => Change::Create(part),
        Change::Replace { old, .. } | Change::Delete(old) => Change::Replace { old: old.clone(), new: part },
        Change::Expect(_) => change.clone(),
    }
}

struct Operator {
    client: Arc<Client>,
    claims: Vec<Claim>,
    idle: Option<ZoneSync>,
    running: Option<BoxFuture<'static, (ZoneSync, Vec<Claim>, Report)>>,
    now: Instant,
}

impl Operator {
    /// Runs up to the next pause, and returns the report if a pass ended.
    fn step(&mut self, wait: Duration) -> Option<Report> {
        let pass = self.running.get_or_insert_with(|| {
            let options = ZoneOptions { share_wildcards: true, ..options(OWNERS[self.client.installation]) };
            let mut sync = self.idle.take().unwrap_or_else(|| ZoneSync::new(self.client.clone(), options));
            self.now += wait;
            let (claims, now) = (self.claims.clone(), self.now);
            async move {
                let report = sync.sync_at(&claims, now).await;
                (sync, claims, report)
            }
            .boxed()
        });
        let Poll::Ready((sync, claims, report)) = pass.poll_unpin(&mut Context::from_waker(Waker::noop())) else {
            return None;
        };
        (self.idle, self.running) = (Some(sync), None);
        for (claim, outcome) in claims.iter().zip(&report.outcomes) {
            if claim.intent == Intent::Release && *outcome == ClaimState::Absent {
                self.claims.retain(|other| other != claim);
            }
        }
        Some(report)
    }

    fn finish_pass(&mut self) -> Report {
        std::iter::repeat_with(|| self.step(Duration::from_secs(3600))).flatten().next().unwrap()
    }

    fn edit_claims(&mut self, rng: &mut Rng, time: i64) {
        let (by, wanted) = (["a/g", "a/h", "b/g"][rng.usize(..3)], NAMES[rng.usize(..NAMES.len())]);
        let host = self.client.installation * 100 + rng.usize(1..4);
        let data = match rng.u8(..4) {
            0 => format!("A 192.0.2.{host}"),
            1 => format!("A 192.0.2.{host} 192.0.2.{}", host + 10),
            2 => format!("AAAA 2001:db8::{host}"),
            _ if wanted == "example.com" => return,
            _ => format!("CNAME lb{host}.test"),
        };
        let new = claim(by, time, &format!("{wanted} {data}"));
        let is_same = |it: &&mut Claim| (&it.namespace, &it.id, &it.name) == (&new.namespace, &new.id, &new.name);
        match self.claims.iter_mut().find(is_same) {
            None => self.claims.push(new),
            Some(old) if old.intent == Intent::Release || rng.bool() => old.intent = Intent::Release,
            Some(old) => *old = Claim { created: old.created, ..new },
        }
    }
}

fn run(seed: u64, batching: Batching, checks_conditions: bool) -> usize {
    fastrand::seed(seed);
    let mut rng = Rng::with_seed(seed);
    let (authors, tended) = Default::default();
    let listing = [set("example.com TXT v=spf1")].into_iter().collect();
    let zone =
        Arc::new(Mutex::new(Zone { listing, authors, tended, faults: Some(rng.fork()), checks_conditions, writes: 0 }));
    let mut operators = [0, 1].map(|installation| Operator {
        client: Arc::new(Client { zone: zone.clone(), installation, batching }),
        claims: Vec::new(),
        idle: None,
        running: None,
        now: Instant::now(),
    });
    let person_edits = !seed.is_multiple_of(3);
    for time in 0..600 {
        let operator = &mut operators[rng.usize(..2)];
        match rng.u8(..100) {
            0..3 => (operator.idle, operator.running) = (None, None),
            3..13 => operator.edit_claims(&mut rng, time),
            13..23 if person_edits => zone.lock().unwrap().edit_by_hand(&mut rng),
            _ => drop(operator.step(Duration::from_secs(rng.u64(5..30)))),
        }
    }

    zone.lock().unwrap().faults = None;
    let mut settle = |edit: &dyn Fn(&mut Operator)| {
        operators.iter_mut().for_each(edit);
        (0..8).for_each(|turn| drop(operators[turn % 2].finish_pass()));
        let writes = zone.lock().unwrap().writes;
        let reports = operators.each_mut().map(|it| (it.finish_pass(), it.claims.clone()));
        assert_eq!(zone.lock().unwrap().writes, writes, "writes go on at rest");
        assert!(reports.iter().all(|(report, _)| report.is_settled() && report.orphans.is_empty()), "{reports:#?}");
        reports
    };
    let reports = settle(&|_| {});
    check_every_name_is_served(&zone.lock().unwrap().listing, &reports);

    let reports = settle(&|operator| operator.claims.iter_mut().for_each(|claim| claim.intent = Intent::Release));
    assert!(reports.iter().all(|(_, claims)| claims.is_empty()), "a finalizer is stuck");
    let zone = zone.lock().unwrap();
    assert!(zone.listing.sets().all(is_a_persons), "records were left behind: {:?}", zone.listing);
    zone.writes
}

fn is_a_persons(set: &RecordSet) -> bool {
    set.values().all(|value| ["198.51.100.", "2001:db8:f:", "person", "v=spf1"].iter().any(|it| value.starts_with(it)))
}

/// Each claimed name holds exactly the oldest claim of one namespace of one installation, unless a person's record is in the way.
fn check_every_name_is_served(listing: &Listing, reports: &[(Report, Vec<Claim>)]) {
    for name in NAMES.map(name) {
        let sets: Vec<&RecordSet> = listing.at(&name).iter().filter(|set| set.record_type.directs_traffic()).collect();
        let mut winners = 0;
        for (report, claims) in reports {
            let mut rivals: Vec<_> = claims.iter().zip(&report.outcomes).filter(|(it, _)| it.name == name).collect();
            rivals.sort_by_key(|(claim, _)| claim.created);
            for (rank, (claim, _)) in rivals.iter().enumerate().filter(|(_, it)| *it.1 == ClaimState::Published) {
                winners += 1;
                let wanted = RecordSet::new(name.clone(), claim.record_type.clone(), 30, &claim.targets);
                let is_neighbour = |(older, _): &(&Claim, _)| older.namespace == claim.namespace;
                assert!(!rivals[..rank].iter().any(is_neighbour), "a younger claim won {name}");
                assert!(
                    sets.contains(&&wanted) && sets.iter().all(|it| **it == wanted || is_a_persons(it)),
                    "{sets:?}"
                );
            }
        }
        let is_claimed = reports.iter().any(|(_, claims)| claims.iter().any(|claim| claim.name == name));
        let is_blocked = sets.iter().any(|set| is_a_persons(set));
        assert!(winners == usize::from(is_claimed) || (is_blocked && winners == 0), "{name}: {sets:?} {reports:#?}");
    }
}

fn explore(batching: Batching) {
    let seeds = std::env::var("PORTICO_DNS_SEEDS").map_or(60, |count| count.parse().unwrap());
    let run =
        |seed| std::panic::catch_unwind(|| run(seed, batching, true)).unwrap_or_else(|_| panic!("seed {seed} failed"));
    let writes: usize = (0..seeds).map(run).sum();
    assert!(writes > 20 * seeds as usize, "only {writes} writes: the model does too little");
}

#[test]
fn with_atomic_batches_no_foreign_record_changes_and_everything_converges() {
    explore(ATOMIC);
}

#[test]
fn with_separate_calls_no_foreign_record_changes_and_everything_converges() {
    explore(SINGLE);
}

#[test]
#[should_panic(expected = "a foreign record was touched")]
fn the_model_catches_a_provider_that_writes_blindly() {
    for seed in 1..20 {
        run(seed, ATOMIC, false);
    }
}
