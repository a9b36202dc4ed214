//! Hands a zone's records to external-dns, as one DNSEndpoint.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta};
use portico_common::names;
use portico_crds::ExternalDnsZone;
use portico_dns::providers::stored::{Document, Store, StoredZone};
use portico_dns::{Connection, Provider, ProviderError};
use portico_runtime::{Key, apply};
use serde_json::json;

use super::endpoints::{DNS_ENDPOINT, HOLDERS_ANNOTATION, endpoints, holders};
use super::store::{ConfigMapStore, RESTORED};
use super::{ObjectState, Pass, ProviderConfig, Servers, ZONE_LABEL, ZoneRef, api_failure, built_in, misconfigured};
use crate::context::Context;
use crate::json::sorted_text;
use crate::objects::live::APPLIED_HASH;

#[async_trait]
impl ProviderConfig for ExternalDnsZone {
    async fn connect(&self, zone: &ZoneRef<'_>, _: &Connection) -> Result<Arc<dyn Provider>, ProviderError> {
        Ok(Arc::new(StoredZone::new(zone.domain.clone(), Arc::new(store(zone)))))
    }

    fn delegate(&self) -> Option<&'static str> {
        Some("external-dns")
    }

    async fn reconcile_objects(
        &self,
        context: &Context,
        zone: &ZoneRef<'_>,
        _: &mut ObjectState,
        pass: Pass<'_>,
    ) -> Result<Option<Servers>, ProviderError> {
        if pass.was_accessed {
            write_endpoint(context, zone, self).await?;
        }
        built_in::remove_servers(context, zone).await?;
        Ok(None)
    }

    /// Without the CRD there is no DNSEndpoint, and so nothing for a deletion to wait for.
    fn delays_deletion(&self, error: &ProviderError) -> bool {
        *error != not_installed()
    }
}

/// The name of the zone's ConfigMap and DNSEndpoint.
fn object_key(zone: &ZoneRef<'_>) -> Key {
    Key::new(zone.namespace, names::dns_label(&["portico-external-dns", zone.name]))
}

fn store(zone: &ZoneRef<'_>) -> ConfigMapStore {
    ConfigMapStore::for_external_dns(zone, object_key(zone))
}

/// Makes the DNSEndpoint say what the stored zone does. It has no owner: were it collected along with the DNSZone,
/// external-dns would delete every record.
async fn write_endpoint(
    context: &Context,
    zone: &ZoneRef<'_>,
    settings: &ExternalDnsZone,
) -> Result<(), ProviderError> {
    let key = object_key(zone);
    let store = store(zone);
    let document = match store.load().await? {
        Some((document, version)) => {
            if version == RESTORED {
                store.save(&document, None).await?;
            }
            document
        }
        None => Document::new(zone.domain.clone()),
    };
    let live = context.writer.api(&DNS_ENDPOINT, &key).get_opt(&key.name).await;
    let live = live.map_err(|error| failure("read", &error))?;
    let endpoints = endpoints(&document);

    let mut labels = settings.labels.clone().unwrap_or_default();
    labels.insert(ZONE_LABEL.to_owned(), names::label_value(zone.name));
    labels.insert(names::MANAGED_BY_LABEL.to_owned(), names::MANAGED_BY.to_owned());
    let mut annotations = settings.annotations.clone().unwrap_or_default();
    // The hash shows when a label or an annotation is no longer wanted.
    annotations.insert(APPLIED_HASH.to_owned(), names::hash(&[&sorted_text(settings)]));
    annotations.insert(HOLDERS_ANNOTATION.to_owned(), holders(&document));
    if let Some(live) = live {
        if live.labels().get(ZONE_LABEL) != labels.get(ZONE_LABEL) {
            return Err(misconfigured(format!("DNSEndpoint {key} already exists and does not belong to this DNSZone")));
        }
        if live.data["spec"]["endpoints"] == endpoints
            && has_all(live.labels(), &labels)
            && has_all(live.annotations(), &annotations)
        {
            return Ok(());
        }
    }
    let desired = DynamicObject {
        types: None,
        metadata: ObjectMeta { labels: Some(labels), annotations: Some(annotations), ..ObjectMeta::default() },
        data: json!({"spec": {"endpoints": endpoints}}),
    };
    context.writer.apply(&DNS_ENDPOINT, &key, desired).await.map_err(|error| failure("write", &error))?;
    Ok(())
}

fn has_all(live: &BTreeMap<String, String>, desired: &BTreeMap<String, String>) -> bool {
    desired.iter().all(|(key, value)| live.get(key) == Some(value))
}

fn not_installed() -> ProviderError {
    misconfigured("the cluster does not serve DNSEndpoint; install external-dns and its CRD")
}

fn failure(verb: &str, error: &kube::Error) -> ProviderError {
    if apply::code(error) == Some(404) {
        not_installed()
    } else {
        api_failure(&format!("{verb} the DNSEndpoint"), error)
    }
}
