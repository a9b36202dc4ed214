//! From a DNSZone to its provider and its rules.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use portico_crds::{Visibility, WildcardPolicy};
use portico_dns::{
    Connection, Credentials, ErrorKind, HttpSettings, Name, OwnerId, Provider, ProviderError, ZoneOptions,
};
use portico_routing::FieldError;
use portico_runtime::Key;

use crate::dns::objects::{Zone, Zones};
use crate::dns::providers::invalid;

/// The Namespace whose UID identifies a cluster.
pub(super) const IDENTIFYING_NAMESPACE: &str = "kube-system";

pub fn options(zone: &Zone, zones: &Zones, default_owner: &OwnerId) -> Result<ZoneOptions, ProviderError> {
    if let Some(fault) = &zone.fault {
        return Err(invalid(fault.clone()));
    }
    let spec = &zone.spec;
    Name::parse(&spec.domain).map_err(|error| invalid(FieldError::new(error.to_string()).at("spec.domain")))?;
    if let Some(subdomain) = zone.subdomain_outside_domain() {
        let error = FieldError::new(format!("{subdomain} is not within {}", zone.domain));
        return Err(invalid(error.at("spec.subdomains")));
    }
    if let Some(older) = zones.conflicting(zone)
        && let Some(view) = zone.provider().view()
    {
        return Err(view.conflict(older));
    }
    let owner = spec.owner_id.as_deref().map(OwnerId::parse).transpose();
    let owner = owner.map_err(|error| invalid(FieldError::new(error.to_string()).at("spec.ownerID")))?;
    let take_over = spec.take_over.iter().flatten().map(|entry| (Name::listed(&entry.name), entry.namespace.clone()));
    Ok(ZoneOptions {
        domain: zone.domain.clone(),
        owner: owner.unwrap_or_else(|| zone.default_owner(default_owner)),
        share_wildcards: spec.wildcard_policy == WildcardPolicy::Shared,
        take_over: take_over.collect(),
        is_listed_whole: zone.provider().delegate().is_none(),
        dry_run: spec.dry_run,
        drift_check: Duration::from_secs(spec.drift_check_seconds.unsigned_abs().max(1).into()),
    })
}

pub(super) fn secret_key(zone: &Zone, own_namespace: &str) -> Option<Key> {
    let reference = zone.spec.credentials_secret_ref.as_ref()?;
    Some(Key::new(reference.namespace.as_deref().unwrap_or(own_namespace), &reference.name))
}

/// A missing or empty Secret is an error, lest the zone fall back on the Pod's own identity.
pub(super) fn credentials(key: &Key, secret: Option<Secret>) -> Result<Credentials, ProviderError> {
    let refused = |cause: &str| ProviderError::new(ErrorKind::Credentials, format!("Secret {key} {cause}"));
    let data = secret.ok_or_else(|| refused("does not exist"))?.data.unwrap_or_default();
    let credentials: Credentials = data.into_iter().map(|(key, value)| (key, value.0)).collect();
    if credentials.is_empty() { Err(refused("is empty")) } else { Ok(credentials) }
}

/// Changes nothing, in the cluster or at the provider. `cluster` applies where the zone's `http` is silent.
pub(super) async fn connect(
    client: &Client,
    own_namespace: &str,
    zone: &Zone,
    credentials: Credentials,
    cluster: HttpSettings,
) -> Result<Arc<dyn Provider>, ProviderError> {
    let http = zone.spec.http.clone().unwrap_or_default();
    let connection = Connection {
        domain: zone.domain.clone(),
        private: zone.spec.visibility == Visibility::Private,
        credentials,
        http: HttpSettings {
            no_proxy: if http.proxy.is_none() { cluster.no_proxy } else { None },
            proxy: http.proxy.or(cluster.proxy),
            extra_ca: http.ca_bundle.or(cluster.extra_ca),
        },
    };
    zone.provider().connect(&zone.reference(client.clone(), own_namespace), &connection).await
}
