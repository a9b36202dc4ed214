//! From a DNSZone to its provider and its rules.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use portico_crds::{AzureCloud, TsigAlgorithm, Visibility, WildcardPolicy, ZoneProvider};
use portico_dns::providers::stored::StoredZone;
use portico_dns::providers::{azure, google, ibm, rfc2136, route53};
use portico_dns::{
    Connection, Credentials, ErrorKind, HttpSettings, Name, OwnerId, Provider, ProviderError, ZoneOptions,
};
use portico_runtime::Key;

use super::objects::{Zone, Zones};
use super::store::ConfigMapStore;

/// The Namespace whose UID identifies a cluster.
pub(super) const IDENTIFYING_NAMESPACE: &str = "kube-system";

pub(super) fn misconfigured(message: impl Into<String>) -> ProviderError {
    ProviderError::new(ErrorKind::Settings, message)
}

pub(super) fn options(zone: &Zone, zones: &Zones, default_owner: &OwnerId) -> Result<ZoneOptions, ProviderError> {
    let spec = &zone.spec;
    Name::parse(&spec.domain).map_err(|error| misconfigured(format!("spec.domain: {error}")))?;
    if let Some(stray) = zone.stray_subdomain() {
        return Err(misconfigured(format!("spec.subdomains: {stray} is not within {}", zone.domain)));
    }
    if let Some(rival) = zones.rival(zone) {
        return Err(misconfigured(format!(
            "spec.provider.rfc2136: the older DNSZone {rival} writes the same zone with the other visibility; \
             each view needs its own server or keyName"
        )));
    }
    let owner = spec.owner_id.as_deref().map(OwnerId::parse).transpose();
    let owner = owner.map_err(|error| misconfigured(format!("spec.ownerID: {error}")))?;
    let take_over = spec.take_over.iter().flatten().map(|entry| (Name::listed(&entry.name), entry.namespace.clone()));
    Ok(ZoneOptions {
        domain: zone.domain.clone(),
        owner: owner.unwrap_or_else(|| zone.default_owner(default_owner)),
        share_wildcards: spec.wildcard_policy == WildcardPolicy::Shared,
        take_over: take_over.collect(),
        is_listed_whole: spec.provider.external_dns.is_none(),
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
            no_proxy: cluster.no_proxy.filter(|_| http.proxy.is_none()),
            proxy: http.proxy.or(cluster.proxy),
            extra_ca: http.ca_bundle.or(cluster.extra_ca),
        },
    };
    match zone.spec.provider.clone() {
        ZoneProvider { route53: Some(given), .. } => {
            let settings = route53::Settings {
                hosted_zone_id: given.hosted_zone_id,
                tags: given.tags.unwrap_or_default(),
                region: given.region,
                assume_role_arn: given.assume_role_arn,
                external_id: given.external_id,
                endpoint: given.endpoint,
                sts_endpoint: given.sts_endpoint,
            };
            route53::connect(&settings, &connection).await
        }
        ZoneProvider { google: Some(given), .. } => {
            let settings = google::Settings {
                managed_zone: given.managed_zone,
                project: given.project,
                endpoint: given.endpoint,
                token_endpoint: given.token_endpoint,
                metadata_server: given.metadata_server,
            };
            google::connect(&settings, &connection).await
        }
        ZoneProvider { azure: Some(given), .. } => {
            let cloud = match given.cloud {
                AzureCloud::Public => azure::Cloud::Public,
                AzureCloud::UsGovernment => azure::Cloud::UsGovernment,
                AzureCloud::China => azure::Cloud::China,
            };
            let (endpoint, token_endpoint) = (given.endpoint, given.token_endpoint);
            azure::connect(&azure::Settings { zone_id: given.zone_id, cloud, endpoint, token_endpoint }, &connection)
                .await
        }
        ZoneProvider { ibm: Some(given), .. } => {
            let settings = ibm::Settings {
                instance_crn: given.instance_crn,
                zone_id: given.zone_id,
                trusted_profile_id: given.trusted_profile_id,
                endpoint: given.endpoint,
                token_endpoint: given.token_endpoint,
            };
            ibm::connect(&settings, &connection).await
        }
        ZoneProvider { rfc2136: Some(_), .. } if connection.credentials.is_empty() => {
            Err(misconfigured("spec.credentialsSecretRef: RFC 2136 needs a Secret with the TSIG secret"))
        }
        ZoneProvider { rfc2136: Some(given), .. } => {
            let algorithm = match given.algorithm {
                TsigAlgorithm::Sha256 => "hmac-sha256",
                TsigAlgorithm::Sha384 => "hmac-sha384",
                TsigAlgorithm::Sha512 => "hmac-sha512",
            };
            let settings =
                rfc2136::Settings { server: given.server, key_name: given.key_name, algorithm: algorithm.into() };
            rfc2136::connect(&settings, &connection).await
        }
        ZoneProvider { built_in: Some(_), .. } | ZoneProvider { external_dns: Some(_), .. } => {
            let store = ConfigMapStore::new(client.clone(), own_namespace, zone);
            Ok(Arc::new(StoredZone::new(zone.domain.clone(), Arc::new(store))))
        }
        _ => Err(misconfigured("spec.provider: it names no provider that this version of Portico knows")),
    }
}
