//! Nodes, the proxies on them, and the platform that they run on.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{NodeSpec, NodeStatus};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use kube::api::DynamicObject;
use portico_common::names;
use portico_crds::{NodeAddressType, Platform};
use serde::Deserialize;

use crate::json::variant;

/// A Node, without all that changes at each heartbeat.
#[derive(Debug, PartialEq)]
pub struct Node {
    pub name: String,
    pub ready: bool,
    pub labels: BTreeMap<String, String>,
    pub addresses: Vec<(NodeAddressType, String)>,
    pub platform: Option<Platform>,
}

impl Node {
    pub fn reduce(object: DynamicObject) -> Option<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Parts {
            spec: NodeSpec,
            status: NodeStatus,
        }
        let Parts { spec, status } = Parts::deserialize(&object.data).unwrap_or_default();
        let mut conditions = status.conditions.iter().flatten();
        let ready = conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True");
        let addresses = status.addresses.into_iter().flatten();
        let scheme = spec.provider_id.as_ref().and_then(|id| id.split_once(':'));
        Some(Self {
            ready: ready && object.metadata.deletion_timestamp.is_none(),
            addresses: addresses.filter_map(|entry| Some((variant(&entry.type_)?, entry.address))).collect(),
            platform: scheme.and_then(|(scheme, _)| match scheme {
                "aws" => Some(Platform::Aws),
                "gce" => Some(Platform::Gcp),
                "azure" => Some(Platform::Azure),
                "ibm" | "ibmpowervs" => Some(Platform::IbmCloud),
                _ => None,
            }),
            name: object.metadata.name?,
            labels: object.metadata.labels.unwrap_or_default(),
        })
    }

    pub fn matches(&self, selector: Option<&BTreeMap<String, String>>) -> bool {
        selector.into_iter().flatten().all(|(key, value)| self.labels.get(key) == Some(value))
    }
}

/// The Nodes on which one EndpointSlice lists a ready proxy.
#[derive(PartialEq)]
pub struct ProxyNodes {
    pub gateway_uid: String,
    pub nodes: BTreeSet<String>,
}

impl ProxyNodes {
    pub fn reduce(object: DynamicObject) -> Option<Self> {
        let slice = EndpointSlice::deserialize(&object.data).unwrap_or_default();
        // An endpoint that does not say counts as ready.
        let is_ready = |endpoint: &Endpoint| endpoint.conditions.as_ref().and_then(|it| it.ready).unwrap_or(true);
        Some(Self {
            nodes: slice.endpoints.into_iter().filter(is_ready).filter_map(|endpoint| endpoint.node_name).collect(),
            gateway_uid: object.metadata.labels?.remove(names::GATEWAY_UID_LABEL)?,
        })
    }
}
