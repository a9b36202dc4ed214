//! DNSZones and DNSRecords as the operator holds them, and which records go to which zones.

mod record;
mod selection;
mod zone;

use kube::api::{DynamicObject, ObjectMeta};
use portico_crds::DNS_FINALIZER;
use portico_runtime::Key;
use serde::de::DeserializeOwned;
use tracing::warn;

pub(super) use self::record::DNS_RECORD;
pub use self::record::Record;
pub use self::selection::Zones;
pub use self::zone::{Denial, Zone};

pub(super) fn parse<K: kube::Resource + DeserializeOwned>(object: DynamicObject) -> Option<K> {
    let key = Key::of(&object.metadata);
    object.try_parse().inspect_err(|error| warn!(object = %key, %error, "cannot read a DNS object")).ok()
}

fn created(metadata: &ObjectMeta) -> i64 {
    metadata.creation_timestamp.as_ref().map_or(i64::MAX, |time| time.0.as_second())
}

fn has_finalizer(metadata: &ObjectMeta) -> bool {
    metadata.finalizers.iter().flatten().any(|finalizer| finalizer == DNS_FINALIZER)
}
