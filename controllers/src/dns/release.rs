//! Only its Gateway gives up a generated record's name. A DNSRecord that someone else deletes is made anew, and the
//! name must not be missing from the zone in between.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Namespace;
use kube::api::ApiResource;
use portico_crds::DeletionPolicy;
use portico_dns::{Claim, Intent, RecordType};
use serde_json::json;

use super::Dns;
use super::objects::{DNS_RECORD, Record};
use crate::operator::objects::{GATEWAY, GATEWAY_CLASS, Gateway};
use crate::runtime::{Key, lock};
use crate::uninstall::UNINSTALLING_ANNOTATION;

/// For each Gateway, the UIDs of the records that it has no more use for.
pub(super) type Released = Mutex<BTreeMap<Key, BTreeSet<String>>>;

impl Dns {
    /// Whether the record is being deleted, and its Gateway has yet to agree.
    pub(super) fn awaits_release(&self, record: &Record) -> bool {
        let Some((name, uid)) = record.gateway.as_ref().filter(|_| record.is_deleting()) else { return false };
        let key = Key::new(&record.key.namespace, name);
        self.context.gateways.get(&key).is_some_and(|gateway| gateway.uid == *uid && !gateway.deleting)
            && !lock(&self.released).get(&key).is_some_and(|uids| uids.contains(&record.uid))
    }

    pub(super) fn release<'a>(&self, gateway: &Key, records: impl IntoIterator<Item = &'a Arc<Record>>) {
        let uids: BTreeSet<String> = records.into_iter().map(|record| record.uid.clone()).collect();
        let mut released = lock(&self.released);
        let before = released.remove(gateway).unwrap_or_default();
        let is_news = !uids.is_subset(&before);
        released.extend(Some((gateway.clone(), uids)).filter(|(_, uids)| !uids.is_empty()));
        if is_news {
            self.changes.send_replace(());
        }
    }

    /// A name's A record would displace its AAAA record, or the reverse, for as long as the other's DNSRecord is missing.
    /// These claims keep the place of each that a Gateway's addresses call for.
    pub(super) fn stand_ins(&self, claims: &[Claim]) -> Vec<Claim> {
        let present: BTreeSet<_> =
            claims.iter().map(|it| (&it.namespace, &it.claimant, &it.name, &it.record_type)).collect();
        let stand_in = |claim: &Claim| {
            let (record_type, is_ipv4) = match claim.record_type {
                RecordType::A => (RecordType::Aaaa, false),
                RecordType::Aaaa => (RecordType::A, true),
                _ => return None,
            };
            let gateway = self.context.gateways.get(&Key::new(&claim.namespace, &claim.claimant))?;
            let mut addresses = gateway.status.addresses.iter().filter_map(|it| it.value.parse::<IpAddr>().ok());
            let is_missing = addresses.any(|address| address.is_ipv4() == is_ipv4)
                && !present.contains(&(&claim.namespace, &claim.claimant, &claim.name, &record_type));
            is_missing.then(|| Claim { record_type, intent: Intent::Unmanaged, ..claim.clone() })
        };
        claims.iter().filter(|claim| claim.intent == Intent::Publish).filter_map(stand_in).collect()
    }

    /// Lets a deleted record go without its name.
    pub(super) async fn retain(&self, record: &Record) -> kube::Result<()> {
        if record.api.spec.deletion_policy == Some(DeletionPolicy::Retain) {
            return Ok(());
        }
        let patch = json!({"metadata": {"uid": record.uid}, "spec": {"deletionPolicy": DeletionPolicy::Retain}});
        self.writer.merge(&DNS_RECORD, &record.key, patch).await
    }

    /// Asks the API server, since the deletion of a record may be the first that the caches show of a larger one.
    pub(super) async fn is_staying(&self, gateway: &Gateway) -> kube::Result<bool> {
        for (resource, key) in [
            (&*GATEWAY, gateway.key.clone()),
            (&ApiResource::erase::<Namespace>(&()), Key::cluster(&gateway.key.namespace)),
            (&*GATEWAY_CLASS, Key::cluster(gateway.class_name())),
        ] {
            let Some(live) = self.writer.api(resource, &key).get_metadata_opt(&key.name).await? else {
                return Ok(false);
            };
            // A class that is being deleted goes on working.
            let is_leaving = match resource.kind == GATEWAY_CLASS.kind {
                true => live.metadata.annotations.is_some_and(|it| it.contains_key(UNINSTALLING_ANNOTATION)),
                false => live.metadata.deletion_timestamp.is_some(),
            };
            if is_leaving {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
