//! IBM Cloud: Internet Services (CIS) for public zones and DNS Services for private ones.
//!
//! Both store single records and have no conditional writes. Each change therefore reads and compares first, and
//! then touches only the ids that it has read.

mod credentials;
mod service;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;

use self::service::{Record, Service};
use super::cloud::{changed_meanwhile, plain_ttl};
use crate::{Applied, Batching, Change, Connection, ErrorKind, Provider, ProviderError, RecordSet};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Settings {
    /// The CRN of a CIS (`internet-svcs`) or DNS Services (`dns-svcs`) instance.
    pub instance_crn: String,
    pub zone_id: String,
    /// The trusted profile that the Pod's token is exchanged for, when the zone names no Secret.
    pub trusted_profile_id: Option<String>,
    pub endpoint: Option<String>,
    /// IAM's URL, without a path.
    pub token_endpoint: Option<String>,
}

pub async fn connect(settings: &Settings, connection: &Connection) -> Result<Arc<dyn Provider>, ProviderError> {
    Ok(Arc::new(IbmDns { service: Service::connect(settings, connection).await? }))
}

struct IbmDns {
    service: Service,
}

#[async_trait]
impl Provider for IbmDns {
    fn batching(&self) -> Batching {
        Batching::Single { concurrency: 4 }
    }

    fn ttl(&self, wanted: u32) -> u32 {
        self.service.ttl(wanted)
    }

    async fn list(&self) -> Result<Vec<RecordSet>, ProviderError> {
        let mut sets: BTreeMap<_, Vec<Record>> = BTreeMap::new();
        for record in self.service.list().await? {
            sets.entry((record.name.clone(), record.record_type.clone())).or_default().push(record);
        }
        Ok(sets.values().filter_map(|records| to_set(records)).collect())
    }

    async fn apply(&self, changes: &[Change]) -> Result<Applied, ProviderError> {
        for change in changes {
            self.make(change).await?;
        }
        Ok(Applied::default())
    }
}

/// One call's worth of a change.
enum Step<'a> {
    Add { set: &'a RecordSet, value: &'a str },
    Update { id: &'a str, set: &'a RecordSet, value: &'a str },
    Remove { id: &'a str },
}

impl IbmDns {
    async fn make(&self, change: &Change) -> Result<(), ProviderError> {
        let subject = change.subject();
        let (stored, has_rival) = self.read(subject).await?;
        let as_expected = to_set(&stored).map(|set| set.data).as_ref() == change.before().map(|set| &set.data);
        let creates = matches!(change, Change::Create(_));
        if !as_expected || (creates && has_rival) {
            return Err(changed_meanwhile(subject));
        }
        let steps = match change {
            Change::Expect(_) => Vec::new(),
            Change::Delete(_) => stored.iter().map(|record| Step::Remove { id: &record.id }).collect(),
            Change::Create(new) | Change::Replace { new, .. } => steps(&stored, new)?,
        };
        let mut added = Vec::new();
        for (done, step) in steps.into_iter().enumerate() {
            let result = match step {
                Step::Add { set, value } => self.service.add(set, value).await.map(|id| added.push(id)),
                Step::Update { id, set, value } => self.service.update(id, set, value).await,
                Step::Remove { id } => self.service.remove(id).await,
            };
            result.map_err(|error| if done == 0 { error } else { half_done(error) })?;
        }
        if creates && !self.keep_if_alone(subject, &added).await.map_err(half_done)? {
            return Err(changed_meanwhile(subject));
        }
        Ok(())
    }

    /// The records of `set`'s name and type, and whether the name has others that they cannot stand beside.
    async fn read(&self, set: &RecordSet) -> Result<(Vec<Record>, bool), ProviderError> {
        let records = self.service.list_at(&set.name).await?;
        let (same, others): (Vec<_>, Vec<_>) =
            records.into_iter().partition(|record| record.record_type == set.record_type);
        Ok((same, others.iter().any(|other| other.record_type.excludes(&set.record_type))))
    }

    /// Takes back the records just added if someone else has written to the name meanwhile. Two such writers may
    /// both give way, but never both stay.
    async fn keep_if_alone(&self, set: &RecordSet, added: &[String]) -> Result<bool, ProviderError> {
        let (stored, has_rival) = self.read(set).await?;
        if !has_rival && stored.iter().all(|record| added.contains(&record.id)) {
            return Ok(true);
        }
        for id in added {
            self.service.remove(id).await?;
        }
        Ok(false)
    }
}

/// The kinds that promise that nothing was written no longer apply.
fn half_done(error: ProviderError) -> ProviderError {
    match error.kind {
        ErrorKind::Conflict | ErrorKind::Throttled { .. } | ErrorKind::Permanent => {
            ProviderError::new(ErrorKind::Retryable, error.message)
        }
        _ => error,
    }
}

/// Rewrites records in place and removes last, so that the name always has an answer.
fn steps<'a>(stored: &'a [Record], set: &'a RecordSet) -> Result<Vec<Step<'a>>, ProviderError> {
    let ttl = plain_ttl(set)?;
    let mut missing: BTreeSet<&str> = set.values().collect();
    let (kept, spare): (Vec<_>, Vec<_>) = stored.iter().partition(|record| missing.remove(record.value.as_str()));
    let retimed = kept.into_iter().filter(|record| record.ttl != ttl);
    let mut steps: Vec<Step> =
        retimed.map(|record| Step::Update { id: &record.id, set, value: &record.value }).collect();
    let mut spare = spare.into_iter();
    for value in missing {
        steps.push(match spare.next() {
            Some(record) => Step::Update { id: &record.id, set, value },
            None => Step::Add { set, value },
        });
    }
    steps.extend(spare.map(|record| Step::Remove { id: &record.id }));
    Ok(steps)
}

/// Joins the records of one name and type. Where their TTLs differ, resolvers go by the lowest.
fn to_set(records: &[Record]) -> Option<RecordSet> {
    let first = records.iter().min_by_key(|record| record.ttl)?;
    let (name, record_type) = (first.name.clone(), first.record_type.clone());
    Some(if records.iter().any(|record| record.is_opaque) {
        RecordSet::opaque(name, record_type)
    } else {
        RecordSet::new(name, record_type, first.ttl, records.iter().map(|record| &record.value))
    })
}
