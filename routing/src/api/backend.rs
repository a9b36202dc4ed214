//! Service, ServiceImport and EndpointSlice.

use std::net::IpAddr;

use serde::{Deserialize, Deserializer};

use super::{Metadata, Text, defaults};
use crate::key::{Key, Kind, ObjectId};

defaults! {
    default_namespace: Text = "default";
}

/// A Service, or a ServiceImport, which has the same shape as far as routing reads it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Service {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: ServiceSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    pub r#type: Option<Text>,
    pub ports: Box<[ServicePort]>,
    pub ip_families: Box<[AddressType]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServicePort {
    #[serde(default)]
    pub name: Text,
    pub port: u16,
    #[serde(default)]
    pub protocol: PortProtocol,
    pub app_protocol: Option<Text>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum PortProtocol {
    #[default]
    Tcp,
    Udp,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum AddressType {
    IPv4,
    IPv6,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EndpointSlice {
    pub metadata: SliceMetadata,
    pub address_type: AddressType,
    // The API server writes `null` for both lists when they are empty.
    pub endpoints: Option<Box<[Endpoint]>>,
    pub ports: Option<Box<[EndpointPort]>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct SliceMetadata {
    pub name: Text,
    #[serde(default = "default_namespace")]
    pub namespace: Text,
    #[serde(default)]
    pub labels: SliceLabels,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct SliceLabels {
    #[serde(rename = "kubernetes.io/service-name")]
    pub service: Option<Text>,
    #[serde(rename = "multicluster.kubernetes.io/service-name")]
    pub service_import: Option<Text>,
    /// Set where the slice lists a Gateway's proxies.
    #[serde(rename = "portico.dev/gateway-uid")]
    pub gateway_uid: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Endpoint {
    /// Kubernetes gives no meaning to any address but the first. `None` where that is a name.
    #[serde(rename = "addresses", deserialize_with = "first_ip")]
    pub address: Option<IpAddr>,
    #[serde(default)]
    pub conditions: EndpointConditions,
    pub zone: Option<Text>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct EndpointConditions {
    pub ready: Option<bool>,
    pub serving: Option<bool>,
    pub terminating: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct EndpointPort {
    #[serde(default)]
    pub name: Text,
    pub port: Option<u16>,
    #[serde(default)]
    pub protocol: PortProtocol,
}

fn first_ip<'de, D: Deserializer<'de>>(addresses: D) -> Result<Option<IpAddr>, D::Error> {
    Ok(Vec::<Text>::deserialize(addresses)?.first().and_then(|address| address.parse().ok()))
}

impl EndpointSlice {
    pub fn key(&self) -> Key {
        Key::new(&self.metadata.namespace, &self.metadata.name)
    }

    /// The Service and the ServiceImport that it lists endpoints for.
    pub fn owners(&self) -> impl Iterator<Item = ObjectId> {
        let SliceMetadata { namespace, labels, .. } = &self.metadata;
        [(Kind::Service, &labels.service), (Kind::ServiceImport, &labels.service_import)]
            .into_iter()
            .filter_map(|(kind, name)| Some(ObjectId::new(kind, Key::new(namespace, name.as_ref()?))))
    }

    pub fn endpoints(&self) -> &[Endpoint] {
        self.endpoints.as_deref().unwrap_or_default()
    }
}

impl EndpointConditions {
    /// Kubernetes reads an absent `ready` as true.
    pub fn is_ready(self) -> bool {
        self.ready.unwrap_or(true)
    }

    pub fn serves_while_terminating(self) -> bool {
        self.terminating == Some(true) && self.serving.unwrap_or(true)
    }
}
