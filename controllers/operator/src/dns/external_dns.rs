//! Hands a zone's records to external-dns, as one DNSEndpoint.

use portico_common::names;
use portico_crds::ExternalDnsZone;
use portico_dns::ProviderError;
use portico_dns::providers::stored::{Document, Store};
use portico_runtime::apply;
use serde_json::json;

use super::connect::misconfigured;
use super::endpoints::{HOLDERS_ANNOTATION, endpoints, holders};
use super::objects::{DNS_ENDPOINT, Zone};
use super::store::{ConfigMapStore, RESTORED, ZONE_LABEL, api_failure, object_key};
use crate::context::Context;
use crate::json::covers;

/// Makes the DNSEndpoint say what the stored zone does. It has no owner: were it collected along with the DNSZone,
/// external-dns would delete every record.
pub(super) async fn hand_over(context: &Context, zone: &Zone, settings: &ExternalDnsZone) -> Result<(), ProviderError> {
    let key = object_key(context.runtime.namespace(), zone);
    let store = ConfigMapStore::new(context.runtime.client(), &key.namespace, zone);
    let document = match store.load().await? {
        Some((document, version)) if version == RESTORED => store.save(&document, None).await.map(|()| document)?,
        Some((document, _)) => document,
        None => Document::new(zone.domain.clone()),
    };
    let live = context.writer.api(&DNS_ENDPOINT, &key).get_opt(&key.name).await;
    let live = live.map_err(|error| failure("read", &error))?;
    let endpoints = endpoints(&document);

    let zone_label = names::label_value(&zone.key.name);
    let mut labels = settings.labels.clone().unwrap_or_default();
    labels.insert(ZONE_LABEL.to_owned(), zone_label.clone());
    labels.insert(names::MANAGED_BY_LABEL.to_owned(), names::MANAGED_BY.to_owned());
    let mut annotations = settings.annotations.clone().unwrap_or_default();
    // Shows when a label or an annotation is no longer wanted.
    annotations.insert("portico.dev/applied-hash".to_owned(), names::hash(&[&json!(settings).to_string()]));
    annotations.insert(HOLDERS_ANNOTATION.to_owned(), holders(&document));
    let metadata = json!({"labels": labels, "annotations": annotations});
    if let Some(live) = live {
        let live_metadata = json!(live.metadata);
        if live_metadata["labels"][ZONE_LABEL] != zone_label {
            return Err(misconfigured(format!("DNSEndpoint {key} already exists and does not belong to this DNSZone")));
        }
        if live.data["spec"]["endpoints"] == endpoints && covers(&live_metadata, &metadata) {
            return Ok(());
        }
    }
    let wanted = json!({"metadata": metadata, "spec": {"endpoints": endpoints}});
    context.writer.apply(&DNS_ENDPOINT, &key, wanted).await.map(drop).map_err(|error| failure("write", &error))
}

/// There is no DNSEndpoint then, and so nothing for a deletion to wait for.
pub(super) fn not_installed() -> ProviderError {
    misconfigured("the cluster does not serve DNSEndpoint; install external-dns and its CRD")
}

fn failure(verb: &str, error: &kube::Error) -> ProviderError {
    if apply::code(error) == Some(404) {
        not_installed()
    } else {
        api_failure(&format!("{verb} the DNSEndpoint"), error)
    }
}
