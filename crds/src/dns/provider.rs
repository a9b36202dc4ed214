//! The settings of each DNS provider.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const URL_PATTERN: &str = "^https?://";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct ZoneProvider {
    /// Amazon Route 53.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub route53: Option<Route53Zone>,
    /// Google Cloud DNS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub google: Option<GoogleZone>,
    /// Azure DNS, public or private.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub azure: Option<AzureZone>,
    /// IBM Cloud Internet Services or DNS Services.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ibm: Option<IbmZone>,
    /// A name server that takes dynamic updates and zone transfers signed with TSIG.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rfc2136: Option<Rfc2136Zone>,
    /// Portico's own name server, to which you delegate the zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub built_in: Option<BuiltInZone>,
    /// A DNSEndpoint object, for external-dns to publish.
    #[serde(default, rename = "externalDNS", skip_serializing_if = "Option::is_none")]
    pub external_dns: Option<ExternalDnsZone>,
}

impl ZoneProvider {
    /// Whether the zone's records stay in DNS when Portico is removed without deleting them.
    pub fn outlives_portico(&self) -> bool {
        // The pattern has no `..`, so a new provider does not compile until it is listed here.
        let Self { route53: _, google: _, azure: _, ibm: _, rfc2136: _, external_dns: _, built_in } = self;
        built_in.is_none()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Route53Zone {
    /// The hosted zone. By default, the one that has the domain, the visibility and all of `tags`.
    #[serde(default, rename = "hostedZoneID", skip_serializing_if = "Option::is_none")]
    pub hosted_zone_id: Option<String>,
    /// Tags that tell the hosted zone from others of the same name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tags: Option<BTreeMap<String, String>>,
    /// Picks the partition and the STS endpoint. The default is `us-east-1`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// A role to assume for every call, for a zone in another account.
    #[serde(default, rename = "assumeRoleARN", skip_serializing_if = "Option::is_none")]
    pub assume_role_arn: Option<String>,
    /// The external ID that the role demands.
    #[serde(default, rename = "externalID", skip_serializing_if = "Option::is_none")]
    pub external_id: Option<String>,
    /// Overrides the URL of the Route 53 API.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), regex(pattern = URL_PATTERN))]
    pub endpoint: Option<String>,
    /// Overrides the URL of STS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), regex(pattern = URL_PATTERN))]
    pub sts_endpoint: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GoogleZone {
    /// The managed zone's name, or `projects/P/managedZones/Z`.
    #[schemars(length(min = 1))]
    pub managed_zone: String,
    /// The project. The default is that of the service-account key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// Overrides the URL of the Cloud DNS API.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), regex(pattern = URL_PATTERN))]
    pub endpoint: Option<String>,
    /// Overrides the whole URL that issues tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), regex(pattern = URL_PATTERN))]
    pub token_endpoint: Option<String>,
    /// Takes tokens from GKE's metadata server when the zone names no Secret.
    #[serde(default)]
    pub metadata_server: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AzureZone {
    /// The zone's whole resource ID.
    #[serde(rename = "zoneID")]
    #[schemars(length(min = 1))]
    pub zone_id: String,
    /// The cloud that the subscription is in.
    #[serde(default)]
    pub cloud: AzureCloud,
    /// Overrides the URL of Resource Manager.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), regex(pattern = URL_PATTERN))]
    pub endpoint: Option<String>,
    /// Overrides the URL of Entra ID. It must be HTTPS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), regex(pattern = URL_PATTERN))]
    pub token_endpoint: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum AzureCloud {
    #[default]
    #[serde(rename = "AzurePublicCloud")]
    Public,
    #[serde(rename = "AzureUSGovernmentCloud")]
    UsGovernment,
    #[serde(rename = "AzureChinaCloud")]
    China,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IbmZone {
    /// The CRN of a CIS (`internet-svcs`) or DNS Services (`dns-svcs`) instance.
    #[serde(rename = "instanceCRN")]
    #[schemars(length(min = 1))]
    pub instance_crn: String,
    /// The zone's ID in that instance.
    #[serde(rename = "zoneID")]
    #[schemars(length(min = 1))]
    pub zone_id: String,
    /// The trusted profile that the Pod's token is exchanged for, when the zone names no Secret.
    #[serde(default, rename = "trustedProfileID", skip_serializing_if = "Option::is_none")]
    pub trusted_profile_id: Option<String>,
    /// Overrides the URL of the service's API.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), regex(pattern = URL_PATTERN))]
    pub endpoint: Option<String>,
    /// Overrides the URL of IAM.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), regex(pattern = URL_PATTERN))]
    pub token_endpoint: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rfc2136Zone {
    /// The primary name server: a host or an address, and a port unless it is 53.
    #[schemars(length(min = 1, max = 260))]
    pub server: String,
    /// The TSIG key's name. Its Base64 secret is the key `secret` of the zone's Secret.
    #[schemars(length(min = 1, max = 254))]
    pub key_name: String,
    /// The TSIG key's algorithm.
    #[serde(default)]
    pub algorithm: TsigAlgorithm,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum TsigAlgorithm {
    #[default]
    #[serde(rename = "hmac-sha256")]
    Sha256,
    #[serde(rename = "hmac-sha384")]
    Sha384,
    #[serde(rename = "hmac-sha512")]
    Sha512,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BuiltInZone {
    /// The names in the zone's NS records. Those inside the zone get the servers' addresses. The default is `ns` in
    /// front of the domain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 8), inner(length(max = 254), regex(pattern = super::NAME_PATTERN)))]
    pub name_servers: Option<Vec<String>>,
    /// The IP addresses at which resolvers reach the servers. The default is those of the Service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16), inner(length(max = 45)))]
    pub addresses: Option<Vec<String>>,
    /// The number of servers. The default is two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub replicas: Option<i32>,
    /// The Service in front of them.
    #[serde(default)]
    pub service: BuiltInService,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BuiltInService {
    /// The Service's type.
    #[serde(default, rename = "type")]
    pub type_: BuiltInServiceType,
    /// Its annotations, for instance to ask for a fixed address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
    /// Its `loadBalancerClass`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub load_balancer_class: Option<String>,
    /// Its `externalIPs`: addresses of Nodes on which to answer at port 53, where there is no load balancer.
    #[serde(default, rename = "externalIPs", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16), inner(length(max = 45)))]
    pub external_ips: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum BuiltInServiceType {
    #[default]
    LoadBalancer,
    NodePort,
    ClusterIP,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExternalDnsZone {
    /// Labels of the DNSEndpoint, for external-dns's `--label-filter`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// Its annotations, for `--annotation-filter`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}
