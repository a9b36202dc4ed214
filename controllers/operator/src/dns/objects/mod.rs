//! DNSZones and DNSRecords as the operator holds them, and which records go to which zones.

mod record;
mod selection;
mod stored;
mod zone;

use kube::api::ObjectMeta;
use portico_crds::DNS_FINALIZER;

pub(super) use self::record::DNS_RECORD;
pub use self::record::Record;
pub use self::selection::Zones;
pub use self::zone::{Denial, Zone};

fn created(metadata: &ObjectMeta) -> i64 {
    metadata.creation_timestamp.as_ref().map_or(i64::MAX, |time| time.0.as_second())
}

fn has_finalizer(metadata: &ObjectMeta) -> bool {
    metadata.finalizers.iter().flatten().any(|finalizer| finalizer == DNS_FINALIZER)
}
