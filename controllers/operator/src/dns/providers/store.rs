//! Keeps a built-in zone, or one for external-dns, in a ConfigMap.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use async_trait::async_trait;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{ApiResource, ListParams, ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use portico_common::endpoints::name_server::{DOCUMENT_KEY, SERVER_PORT};
use portico_common::names;
use portico_dns::providers::stored::{Document, Store};
use portico_dns::server::served_serial;
use portico_dns::{ErrorKind, Name, ProviderError};
use portico_runtime::apply::Writer;
use portico_runtime::{Key, apply};

use super::endpoints::{DNS_ENDPOINT, HOLDERS_ANNOTATION, restore};
use super::{DNS_ZONE, ZONE_LABEL, ZoneRef, api_failure, misconfigured};
use crate::context::adoption;
use crate::objects::patch::MetadataPatch;

/// The version of a document that was read back from its DNSEndpoint, and has no ConfigMap yet.
pub(super) const RESTORED: &str = "restored";

pub(super) struct ConfigMapStore {
    client: Client,
    key: Key,
    domain: Name,
    zone_name: String,
    /// The UID of a built-in zone, whose ConfigMap goes when it does. That of external-dns stays, as a cloud's zone
    /// would.
    owner_uid: Option<String>,
}

impl ConfigMapStore {
    pub fn for_built_in(zone: &ZoneRef<'_>, key: Key) -> Self {
        Self { owner_uid: Some(zone.uid.to_owned()), ..Self::for_external_dns(zone, key) }
    }

    pub fn for_external_dns(zone: &ZoneRef<'_>, key: Key) -> Self {
        let client = zone.client.clone();
        Self { client, key, domain: zone.domain.clone(), zone_name: zone.name.to_owned(), owner_uid: None }
    }

    fn config_maps(&self) -> Api<ConfigMap> {
        Api::namespaced(self.client.clone(), &self.key.namespace)
    }

    /// Makes a built-in zone the owner of the ConfigMap that `--cascade=orphan` left of an earlier one.
    pub async fn adopt(&self, writer: &Writer) -> kube::Result<()> {
        let Some(uid) = &self.owner_uid else { return Ok(()) };
        let Some(found) = self.config_maps().get_metadata_opt(&self.key.name).await? else { return Ok(()) };
        let is_orphan = found.owner_references().is_empty()
            && found.labels().get(ZONE_LABEL) == Some(&names::label_value(&self.zone_name));
        if !is_orphan || !adoption::is_alive(writer, &DNS_ZONE, &Key::cluster(&self.zone_name), uid).await? {
            return Ok(());
        }
        let owner = apply::owner_reference(&DNS_ZONE, &self.zone_name, uid);
        let metadata = ObjectMeta {
            resource_version: found.resource_version(),
            owner_references: Some(vec![owner]),
            ..ObjectMeta::default()
        };
        writer.merge(&ApiResource::erase::<ConfigMap>(&()), &self.key, MetadataPatch { metadata }).await
    }

    /// Starting from an empty zone would have external-dns delete every retained or unmanaged name.
    async fn restore(&self) -> Result<Option<(Document, String)>, ProviderError> {
        let found = apply::api(self.client.clone(), &DNS_ENDPOINT, &self.key.namespace).get_opt(&self.key.name).await;
        let found = match found {
            // The cluster has no such kind.
            Err(error) if apply::code(&error) == Some(404) => None,
            found => found.map_err(|error| api_failure("read the DNSEndpoint", &error))?,
        };
        let ours = found.filter(|found| found.labels().get(ZONE_LABEL) == Some(&names::label_value(&self.zone_name)));
        Ok(ours.map(|found| {
            let holders = found.annotations().get(HOLDERS_ANNOTATION).map_or("", String::as_str);
            (restore(&self.domain, &found.data["spec"]["endpoints"], holders), RESTORED.to_owned())
        }))
    }
}

#[async_trait]
impl Store for ConfigMapStore {
    async fn load(&self) -> Result<Option<(Document, String)>, ProviderError> {
        let key = &self.key;
        let found = self.config_maps().get_opt(&key.name).await;
        let Some(found) = found.map_err(|error| api_failure("read the zone's ConfigMap", &error))? else {
            return if self.owner_uid.is_none() { self.restore().await } else { Ok(None) };
        };
        if found.labels().get(ZONE_LABEL) != Some(&names::label_value(&self.zone_name)) {
            return Err(misconfigured(format!("ConfigMap {key} already exists and does not belong to this DNSZone")));
        }
        if found.owner_references().iter().any(|owner| Some(&owner.uid) != self.owner_uid.as_ref()) {
            return Err(ProviderError::new(ErrorKind::Retryable, format!("ConfigMap {key} is still being deleted")));
        }
        let text = found.data.as_ref().and_then(|data| data.get(DOCUMENT_KEY)).map_or("", String::as_str);
        let document = text
            .parse()
            .map_err(|error| misconfigured(format!("ConfigMap {key}: {error}; delete it to have it rebuilt")))?;
        Ok(Some((document, found.resource_version().unwrap_or_default())))
    }

    async fn save(&self, document: &Document, version: Option<&str>) -> Result<(), ProviderError> {
        let version = version.filter(|version| *version != RESTORED);
        let owner = self.owner_uid.as_ref().map(|uid| apply::owner_reference(&DNS_ZONE, &self.zone_name, uid));
        let config_map = ConfigMap {
            metadata: ObjectMeta {
                name: Some(self.key.name.clone()),
                resource_version: version.map(str::to_owned),
                labels: Some(BTreeMap::from([
                    (ZONE_LABEL.to_owned(), names::label_value(&self.zone_name)),
                    (names::MANAGED_BY_LABEL.to_owned(), names::MANAGED_BY.to_owned()),
                ])),
                owner_references: owner.map(|owner| vec![owner]),
                ..ObjectMeta::default()
            },
            data: Some(BTreeMap::from([(DOCUMENT_KEY.to_owned(), document.to_string())])),
            ..ConfigMap::default()
        };
        let saved = match version {
            Some(_) => self.config_maps().replace(&self.key.name, &PostParams::default(), &config_map).await,
            None => self.config_maps().create(&PostParams::default(), &config_map).await,
        };
        saved.map_err(|error| api_failure("write the zone's ConfigMap", &error))?;
        Ok(())
    }

    /// Asks every server behind the zone's Service.
    async fn has_propagated(&self, serial: u32) -> Result<bool, ProviderError> {
        if self.owner_uid.is_none() {
            return Ok(true);
        }
        let selector = ListParams::default().labels(&format!("kubernetes.io/service-name={}", self.key.name));
        let slices = Api::<EndpointSlice>::namespaced(self.client.clone(), &self.key.namespace).list(&selector).await;
        let slices = slices.map_err(|error| api_failure("find the zone's servers", &error))?;
        let endpoints = slices.items.into_iter().flat_map(|slice| slice.endpoints);
        let ready = endpoints.filter(|endpoint| endpoint.conditions.as_ref().and_then(|is| is.ready) != Some(false));
        let servers =
            ready.filter_map(|endpoint| Some(SocketAddr::new(endpoint.addresses.first()?.parse().ok()?, SERVER_PORT)));
        let ask = |server| async move {
            let failure =
                |error| ProviderError::new(ErrorKind::Retryable, format!("cannot ask the server {server}: {error}"));
            served_serial(server, &self.domain).await.map_err(failure)
        };
        let serials = try_join_all(servers.map(ask)).await?;
        Ok(serials.iter().min().is_some_and(|oldest| *oldest >= serial))
    }
}
