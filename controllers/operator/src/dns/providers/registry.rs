//! The list of providers, and the settings of those that `portico-dns` implements whole.

use std::sync::Arc;

use async_trait::async_trait;
use portico_crds::{AzureCloud, AzureZone, GoogleZone, IbmZone, Rfc2136Zone, Route53Zone, ZoneProvider};
use portico_dns::providers::{azure, google, ibm, rfc2136, route53};
use portico_dns::{Connection, Name, Provider, ProviderError};
use portico_routing::FieldError;

use super::{ProviderConfig, View, ZoneRef, invalid};
use crate::json::variant_name;

type Connected = Result<Arc<dyn Provider>, ProviderError>;

/// The one provider that the CRD lets a DNSZone set.
#[deny(unused_variables)]
pub(crate) fn config(provider: &ZoneProvider) -> &dyn ProviderConfig {
    fn erase(config: &Option<impl ProviderConfig>) -> Option<&dyn ProviderConfig> {
        Some(config.as_ref()?)
    }
    // The pattern has no `..`, so a provider that is added to the CRD does not compile until it is listed here.
    let ZoneProvider { route53, google, azure, ibm, rfc2136, built_in, external_dns } = provider;
    let all =
        [erase(route53), erase(google), erase(azure), erase(ibm), erase(rfc2136), erase(built_in), erase(external_dns)];
    all.into_iter().flatten().next().unwrap_or(&Unknown)
}

/// A provider from a newer release's CRD.
struct Unknown;

pub(crate) fn unknown_provider() -> FieldError {
    FieldError::new("it names no provider that this version of Portico knows").at("spec.provider")
}

#[async_trait]
impl ProviderConfig for Unknown {
    async fn connect(&self, _: &ZoneRef<'_>, _: &Connection) -> Connected {
        Err(invalid(unknown_provider()))
    }
}

#[async_trait]
impl ProviderConfig for Route53Zone {
    async fn connect(&self, _: &ZoneRef<'_>, connection: &Connection) -> Connected {
        let Self { hosted_zone_id, tags, region, assume_role_arn, external_id, endpoint, sts_endpoint } = self.clone();
        let tags = tags.unwrap_or_default();
        let settings =
            route53::Settings { hosted_zone_id, tags, region, assume_role_arn, external_id, endpoint, sts_endpoint };
        route53::connect(&settings, connection).await
    }
}

#[async_trait]
impl ProviderConfig for GoogleZone {
    async fn connect(&self, _: &ZoneRef<'_>, connection: &Connection) -> Connected {
        let Self { managed_zone, project, endpoint, token_endpoint, metadata_server } = self.clone();
        let settings = google::Settings { managed_zone, project, endpoint, token_endpoint, metadata_server };
        google::connect(&settings, connection).await
    }
}

#[async_trait]
impl ProviderConfig for AzureZone {
    async fn connect(&self, _: &ZoneRef<'_>, connection: &Connection) -> Connected {
        let Self { zone_id, cloud, endpoint, token_endpoint } = self.clone();
        let cloud = match cloud {
            AzureCloud::Public => azure::Cloud::Public,
            AzureCloud::UsGovernment => azure::Cloud::UsGovernment,
            AzureCloud::China => azure::Cloud::China,
        };
        azure::connect(&azure::Settings { zone_id, cloud, endpoint, token_endpoint }, connection).await
    }
}

#[async_trait]
impl ProviderConfig for IbmZone {
    async fn connect(&self, _: &ZoneRef<'_>, connection: &Connection) -> Connected {
        let Self { instance_crn, zone_id, trusted_profile_id, endpoint, token_endpoint } = self.clone();
        let settings = ibm::Settings { instance_crn, zone_id, trusted_profile_id, endpoint, token_endpoint };
        ibm::connect(&settings, connection).await
    }
}

#[async_trait]
impl ProviderConfig for Rfc2136Zone {
    async fn connect(&self, _: &ZoneRef<'_>, connection: &Connection) -> Connected {
        if connection.credentials.is_empty() {
            let error = FieldError::new("RFC 2136 needs a Secret with the TSIG secret");
            return Err(invalid(error.at("spec.credentialsSecretRef")));
        }
        let Self { server, key_name, algorithm } = self.clone();
        rfc2136::connect(&rfc2136::Settings { server, key_name, algorithm: variant_name(algorithm) }, connection).await
    }

    fn view(&self) -> Option<View> {
        let host = self.server.strip_suffix(":53").unwrap_or(&self.server).trim_matches(['[', ']']);
        let identity = vec![Name::listed(host), Name::listed(&self.key_name)];
        Some(View { identity, field: "spec.provider.rfc2136", settings: "server or keyName" })
    }
}
