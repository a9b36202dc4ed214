//! Nodes, the proxies on them, and the platform that they run on.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::NodeStatus;
use kube::api::DynamicObject;
use portico_common::names;
use portico_crds::{NodeAddressType, Platform};
use serde::Deserialize;
use serde_json::{Value, json};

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
        let status = NodeStatus::deserialize(&object.data["status"]).unwrap_or_default();
        let ready = status.conditions.iter().flatten().any(|is| is.type_ == "Ready" && is.status == "True");
        let addresses = status.addresses.into_iter().flatten();
        let scheme = object.data["spec"]["providerID"].as_str().and_then(|id| id.split_once(':'));
        Some(Self {
            ready: ready && object.metadata.deletion_timestamp.is_none(),
            addresses: addresses
                .filter_map(|it| Some((serde_json::from_value(json!(it.type_)).ok()?, it.address)))
                .collect(),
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
pub(super) struct ProxyNodes {
    pub gateway_uid: String,
    pub nodes: BTreeSet<String>,
}

impl ProxyNodes {
    pub fn reduce(object: DynamicObject) -> Option<Self> {
        let endpoints = object.data["endpoints"].as_array().into_iter().flatten();
        let ready = endpoints.filter(|endpoint| endpoint["conditions"]["ready"] != false);
        Some(Self {
            nodes: ready.map(|endpoint| &endpoint["nodeName"]).filter_map(Value::as_str).map(str::to_owned).collect(),
            gateway_uid: object.metadata.labels?.remove(names::GATEWAY_UID_LABEL)?,
        })
    }
}
