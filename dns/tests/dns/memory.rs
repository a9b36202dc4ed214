//! A strict zone in memory, and shorthand for claims.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use portico_dns::*;

pub const ATOMIC: Batching = Batching::Atomic { max_records: 1000, max_bytes: 32_000 };
pub const SINGLE: Batching = Batching::Single { concurrency: 3 };

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// A set written as `name TYPE value...`.
pub fn set(text: &str) -> RecordSet {
    let mut words = text.split(' ');
    RecordSet::new(Name::listed(words.next().unwrap()), RecordType::parse(words.next().unwrap()), 30, words)
}

/// A claim by `namespace/claimant`, made at `created`, for a set written as for [`set`].
pub fn claim(by: &str, created: i64, wanted: &str) -> Claim {
    let (namespace, claimant) = by.split_once('/').unwrap();
    let wanted = set(wanted);
    Claim {
        namespace: namespace.into(),
        via: None,
        claimant: claimant.into(),
        id: claimant.into(),
        created,
        targets: wanted.values().map(Into::into).collect(),
        name: wanted.name,
        record_type: wanted.record_type,
        ttl: 30,
        intent: Intent::Publish,
    }
}

pub fn with(intent: Intent, claim: &Claim) -> Claim {
    Claim { intent, ..claim.clone() }
}

pub fn options(owner: &str) -> ZoneOptions {
    ZoneOptions::new(name("example.com"), OwnerId::parse(owner).unwrap())
}

/// Applies `changes` to a copy of `listing`, as an atomic service does.
pub fn applied(listing: &Listing, changes: &[Change]) -> Result<Listing, ProviderError> {
    let mut listing = listing.clone();
    for (index, change) in changes.iter().enumerate() {
        let subject = |change: &Change| (change.subject().name.clone(), change.subject().record_type.clone());
        assert!(changes[..index].iter().all(|other| subject(other) != subject(change)), "{change} is in a batch twice");
        if !listing.admits(change) {
            return Err(ProviderError::new(ErrorKind::Conflict, format!("cannot {change}")));
        }
        listing.record(change);
    }
    Ok(listing)
}

#[derive(Default)]
pub struct State {
    pub listing: Listing,
    pub writes: usize,
    pub lists: usize,
    pub list_error: Option<ErrorKind>,
    /// The fate of the next writes.
    pub script: VecDeque<Option<ErrorKind>>,
    /// Every batch with this name in it fails in this way.
    pub poison: Option<(Name, ErrorKind)>,
    /// While set, changes stay unconfirmed.
    pub propagating: bool,
}

pub struct Memory {
    batching: Batching,
    state: Mutex<State>,
}

impl Memory {
    pub fn new(batching: Batching, sets: &[&str]) -> Arc<Self> {
        let listing = sets.iter().map(|text| set(text)).collect();
        Arc::new(Self { batching, state: Mutex::new(State { listing, ..State::default() }) })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// All but the markers, written as for [`set`].
    pub fn records(&self) -> Vec<String> {
        let text = |set: &RecordSet| match &set.data {
            RecordData::Alias { target, .. } => format!("{} {} alias:{target}", set.name, set.record_type),
            _ => format!("{} {} {}", set.name, set.record_type, set.values().collect::<Vec<_>>().join(" ")),
        };
        self.state().listing.sets().filter(|set| !set.name.as_str().contains("._portico.")).map(text).collect()
    }

    pub fn markers(&self) -> Vec<Marker> {
        self.state().listing.sets().flat_map(|set| set.values().filter_map(Marker::parse)).collect()
    }
}

#[async_trait]
impl Provider for Memory {
    fn batching(&self) -> Batching {
        self.batching
    }

    fn alias(&self, name: &Name, target: &Name) -> Option<Vec<RecordSet>> {
        let data = RecordData::Alias { target: target.clone(), zone: "Z".into(), evaluate_health: false };
        let alias = |record_type| RecordSet { name: name.clone(), record_type, data: data.clone(), version: None };
        target.as_str().ends_with(".elb.test").then(|| vec![alias(RecordType::A), alias(RecordType::Aaaa)])
    }

    async fn list(&self) -> Result<Vec<RecordSet>, ProviderError> {
        let mut state = self.state();
        state.lists += 1;
        match state.list_error {
            Some(kind) => Err(ProviderError::new(kind, "the list failed")),
            None => Ok(state.listing.sets().cloned().collect()),
        }
    }

    async fn apply(&self, changes: &[Change]) -> Result<Applied, ProviderError> {
        let sets = changes.iter().flat_map(|change| change.before().into_iter().chain(change.after()));
        let values: Vec<&str> = sets.flat_map(RecordSet::values).collect();
        match self.batching {
            Batching::Atomic { max_records, max_bytes } => {
                assert!(values.len() <= max_records && values.concat().len() <= max_bytes, "the batch is too large");
            }
            Batching::Single { .. } => assert_eq!(changes.len(), 1),
        }
        let mut state = self.state();
        state.writes += 1;
        let poison = state.poison.clone().filter(|(name, _)| changes.iter().any(|it| it.subject().name == *name));
        if let Some(kind) = state.script.pop_front().flatten().or(poison.map(|(_, kind)| kind)) {
            return Err(ProviderError::new(kind, "the write failed"));
        }
        state.listing = applied(&state.listing, changes)?;
        Ok(Applied { stored: Vec::new(), pending: state.propagating.then(|| state.writes.to_string()) })
    }

    async fn is_confirmed(&self, _pending: &str) -> Result<bool, ProviderError> {
        Ok(!self.state().propagating)
    }
}

/// An installation with a clock of its own, so that no test waits.
pub struct Installation {
    sync: ZoneSync,
    now: Instant,
}

impl Installation {
    pub fn new(provider: Arc<dyn Provider>, options: ZoneOptions) -> Self {
        Self { sync: ZoneSync::new(provider, options), now: Instant::now() }
    }

    /// One pass, `seconds` after the last.
    pub async fn pass_after(&mut self, seconds: f64, claims: &[Claim]) -> Report {
        self.now += Duration::from_secs_f64(seconds);
        self.sync.sync_at(claims, self.now).await
    }

    /// One pass, late enough for the zone to be read again.
    pub async fn pass(&mut self, claims: &[Claim]) -> Vec<ClaimState> {
        self.pass_after(3600.0, claims).await.outcomes
    }
}

#[track_caller]
pub fn assert_refused(outcome: &ClaimState, cause: &str) {
    assert!(matches!(outcome, ClaimState::Refused(refusal) if refusal.to_string().contains(cause)), "{outcome:?}");
}
