//! Amazon Route53. A batch is atomic and a deletion must match exactly, so deleting the old set and creating the new
//! one is a compare-and-swap.

mod credentials;
mod load_balancers;
mod quota;
mod records;
mod session;
mod transport;
mod zone;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use aws_sdk_route53::types::{ChangeInfo, ChangeStatus};

use self::{quota::Access, session::Session};
use crate::{
    Applied, Batching, Change, Connection, ErrorKind, Name, Provider, ProviderError, RecordData, RecordSet, RecordType,
};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Settings {
    /// Without it, the one hosted zone that has the domain, the visibility and all of `tags`.
    pub hosted_zone_id: Option<String>,
    pub tags: BTreeMap<String, String>,
    /// Picks the partition and the STS endpoint.
    pub region: Option<String>,
    /// A role to assume for every Route53 call, for a zone in another account.
    pub assume_role_arn: Option<String>,
    pub external_id: Option<String>,
    pub endpoint: Option<String>,
    pub sts_endpoint: Option<String>,
}

pub async fn connect(settings: &Settings, connection: &Connection) -> Result<Arc<dyn Provider>, ProviderError> {
    let session = Session::new(settings, connection).await?;
    let zone_id = zone::find(&session, settings, connection).await?;
    Ok(Arc::new(Route53 { session, zone_id }))
}

struct Route53 {
    session: Session,
    zone_id: String,
}

#[async_trait]
impl Provider for Route53 {
    fn batching(&self) -> Batching {
        Batching::Atomic { max_records: 1_000, max_bytes: 32_000 }
    }

    fn alias(&self, name: &Name, target: &Name) -> Option<Vec<RecordSet>> {
        let zone = load_balancers::alias_zone(self.session.region(), target)?;
        let data = RecordData::Alias { target: target.clone(), zone: zone.to_owned(), evaluate_health: false };
        let set = |record_type| RecordSet { name: name.clone(), record_type, data: data.clone(), version: None };
        Some(vec![set(RecordType::A), set(RecordType::Aaaa)])
    }

    async fn list(&self) -> Result<Vec<RecordSet>, ProviderError> {
        let mut sets = BTreeMap::new();
        let (mut name, mut record_type, mut identifier) = (None, None, None);
        loop {
            let page = self.session.read(|client| {
                let request = client.list_resource_record_sets().hosted_zone_id(&self.zone_id);
                let request = request.set_start_record_name(name.clone()).set_start_record_type(record_type.clone());
                request.set_start_record_identifier(identifier.clone()).send()
            });
            let page = page.await?;
            // Weighted sets and their like come once for each identifier.
            for set in page.resource_record_sets.into_iter().map(records::read) {
                sets.insert((set.name.clone(), set.record_type.clone()), set);
            }
            if !page.is_truncated {
                return Ok(sets.into_values().collect());
            }
            if page.next_record_name.is_none() {
                return Err(incomplete("where its listing continues"));
            }
            (name, record_type, identifier) =
                (page.next_record_name, page.next_record_type, page.next_record_identifier);
        }
    }

    async fn apply(&self, changes: &[Change]) -> Result<Applied, ProviderError> {
        let batch = records::batch(changes)?;
        let reply = self.session.call(Access::Write, |client| {
            client.change_resource_record_sets().hosted_zone_id(&self.zone_id).change_batch(batch.clone()).send()
        });
        Ok(Applied { stored: Vec::new(), pending: pending(reply.await?.change_info)? })
    }

    async fn is_confirmed(&self, change: &str) -> Result<bool, ProviderError> {
        let reply = self.session.read(|client| client.get_change().id(change).send()).await?;
        Ok(pending(reply.change_info)?.is_none())
    }
}

fn pending(change: Option<ChangeInfo>) -> Result<Option<String>, ProviderError> {
    let change = change.ok_or_else(|| incomplete("what became of the change"))?;
    Ok((change.status != ChangeStatus::Insync).then_some(change.id))
}

fn incomplete(missing: &str) -> ProviderError {
    ProviderError::new(ErrorKind::Retryable, format!("Route53 did not say {missing}"))
}
