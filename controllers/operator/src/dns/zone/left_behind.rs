//! A note of the names that a deleted DNSZone left in DNS. Once their Gateways are gone too, nothing else in the
//! cluster could tell `portico doctor` that they dangle.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, ObjectMeta};
use portico_common::names;
use portico_runtime::Key;

use crate::context::Context;
use crate::dns::objects::{Record, Zone};
use crate::dns::providers::ZONE_LABEL;

/// On the ConfigMaps that hold such notes, in the operator's namespace.
pub const LABEL: &str = "portico.dev/left-in-dns";
/// Its value has a line for each record: the name, and then its targets.
pub const KEY: &str = "names";
/// A ConfigMap holds 1 MiB.
const MAX_BYTES: usize = 1_000_000;

pub(super) async fn note(context: &Context, zone: &Zone, records: &[Arc<Record>]) -> kube::Result<()> {
    let mut text = String::new();
    // The targets of a hand-written record are not Portico's to give up.
    for record in records.iter().filter(|record| record.labelled_for.is_some()) {
        let line = format!("{} {}\n", record.hostname(), record.api.spec.targets.join(" "));
        if text.len() + line.len() <= MAX_BYTES {
            text.push_str(&line);
        }
    }
    if text.is_empty() {
        return Ok(());
    }
    let labels = BTreeMap::from([
        (LABEL.to_owned(), "true".to_owned()),
        (ZONE_LABEL.to_owned(), names::label_value(&zone.key.name)),
        (names::MANAGED_BY_LABEL.to_owned(), names::MANAGED_BY.to_owned()),
    ]);
    let config_map = ConfigMap {
        metadata: ObjectMeta { labels: Some(labels), ..ObjectMeta::default() },
        data: Some(BTreeMap::from([(KEY.to_owned(), text)])),
        ..ConfigMap::default()
    };
    let name = names::dns_label(&["portico-left-in-dns", &zone.key.name, &names::hash(&[&zone.uid])]);
    let key = Key::new(context.runtime.namespace(), name);
    context.writer.apply(&ApiResource::erase::<ConfigMap>(&()), &key, config_map).await?;
    Ok(())
}
