//! The compact forms in which the operator holds the objects that it watches.

pub mod live;
pub mod nodes;
pub mod patch;
pub mod placement;
pub mod service;
pub mod stored;
pub mod workload;

use std::sync::LazyLock;

use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};
use portico_common::names;
use portico_crds::Condition;
use portico_routing::api::{self, Metadata, Route, RouteSpec};
use portico_routing::{GATEWAY_GROUP, Kind};
use portico_runtime::{Key, api_resource};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::warn;

use self::placement::Placement;
use crate::json::convert;

pub const APPROVAL_ANNOTATION: &str = "portico.dev/replace-load-balancer";
/// On a Gateway API CRD: the release that Portico installed. Once someone installs another, the CRD is theirs.
pub const INSTALLED_ANNOTATION: &str = "portico.dev/installed";
pub const SERVICE_TYPE_ANNOTATION: &str = "networking.istio.io/service-type";

pub static GATEWAY: LazyLock<ApiResource> = LazyLock::new(|| api_resource(GATEWAY_GROUP, "v1", "Gateway", "gateways"));
pub static GATEWAY_CLASS: LazyLock<ApiResource> =
    LazyLock::new(|| api_resource(GATEWAY_GROUP, "v1", "GatewayClass", "gatewayclasses"));
pub static LISTENER_SET: LazyLock<ApiResource> =
    LazyLock::new(|| api_resource(GATEWAY_GROUP, "v1", "ListenerSet", "listenersets"));

#[derive(Debug, PartialEq)]
pub struct Gateway {
    pub key: Key,
    pub uid: String,
    pub deleting: bool,
    pub placement: Placement,
    pub service_type: Option<String>,
    pub approval: Option<String>,
    pub api: api::Gateway,
    pub status: GatewayStatus,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GatewayStatus {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<Address>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Address {
    /// `IPAddress` or `Hostname`.
    pub r#type: String,
    pub value: String,
}

impl Gateway {
    pub(crate) fn reduce(object: DynamicObject) -> Option<Self> {
        let metadata = &object.metadata;
        let annotation = |key: &str| metadata.annotations.as_ref()?.get(key).cloned();
        Some(Self {
            key: Key::of(metadata),
            uid: metadata.uid.clone()?,
            deleting: metadata.deletion_timestamp.is_some(),
            placement: Placement::of(metadata),
            service_type: annotation(SERVICE_TYPE_ANNOTATION),
            approval: annotation(APPROVAL_ANNOTATION),
            api: api::Gateway {
                metadata: read(&object, &serde_json::to_value(metadata).ok()?)?,
                spec: read(&object, &object.data["spec"])?,
            },
            status: GatewayStatus::deserialize(&object.data["status"]).unwrap_or_default(),
        })
    }

    pub fn generation(&self) -> Option<i64> {
        self.api.metadata.generation
    }

    pub fn class_name(&self) -> &str {
        &self.api.spec.gateway_class_name
    }
}

#[derive(Debug, PartialEq)]
pub struct Class {
    pub key: Key,
    pub uid: String,
    pub generation: Option<i64>,
    pub finalizers: Vec<String>,
    pub uninstalling: bool,
    pub spec: api::GatewayClassSpec,
    pub status: ClassStatus,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClassStatus {
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub supported_features: Vec<Feature>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feature {
    pub name: String,
}

impl Class {
    pub(crate) fn reduce(object: DynamicObject) -> Option<Self> {
        Some(Self {
            key: Key::of(&object.metadata),
            spec: read(&object, &object.data["spec"])?,
            status: ClassStatus::deserialize(&object.data["status"]).unwrap_or_default(),
            uninstalling: object.annotations().contains_key(names::UNINSTALLING_ANNOTATION),
            generation: object.metadata.generation,
            uid: object.metadata.uid?,
            finalizers: object.metadata.finalizers.unwrap_or_default(),
        })
    }
}

/// As much of a route as says where its hostnames go. Its rules play no part, so a mistake in them deletes no record.
#[derive(Debug, PartialEq)]
pub struct RouteOutline {
    pub kind: Kind,
    pub route: Route,
}

impl RouteOutline {
    pub fn reduce(kind: Kind, mut object: DynamicObject) -> Option<Self> {
        let spec = object.data["spec"].as_object_mut()?;
        spec.remove("rules");
        let spec = RouteSpec::deserialize(&object.data["spec"]).ok()?;
        let metadata = Metadata { generation: None, ..convert(&object.metadata).ok()? };
        Some(Self { kind, route: Route { metadata, spec, unreadable: Box::default() } })
    }
}

/// A CustomResourceDefinition, without its schema.
#[derive(Debug, PartialEq)]
pub struct Definition {
    pub name: String,
    pub uid: Option<String>,
    pub generation: Option<i64>,
    pub bundle_version: Option<String>,
    pub channel: Option<String>,
    pub installed_as: Option<String>,
}

impl Definition {
    pub fn of(metadata: &kube::api::ObjectMeta) -> Option<Self> {
        let name = metadata.name.clone()?;
        let annotation = |key: &str| metadata.annotations.as_ref()?.get(&format!("{GATEWAY_GROUP}/{key}")).cloned();
        Some(Self {
            name,
            uid: metadata.uid.clone(),
            generation: metadata.generation,
            bundle_version: annotation("bundle-version"),
            channel: annotation("channel"),
            installed_as: metadata.annotations.as_ref().and_then(|all| all.get(INSTALLED_ANNOTATION).cloned()),
        })
    }

    /// As in `v1.6.3/standard`.
    pub fn release(&self) -> String {
        [&self.bundle_version, &self.channel].map(|part| part.as_deref().unwrap_or("unknown")).join("/")
    }

    pub fn is_gateway_api(&self) -> bool {
        self.name.split_once('.').is_some_and(|(_, group)| group == GATEWAY_GROUP)
    }
}

fn read<'a, T: Deserialize<'a>>(object: &DynamicObject, part: &'a Value) -> Option<T> {
    T::deserialize(part).inspect_err(|error| warn!(object = %Key::of(&object.metadata), %error, "cannot read")).ok()
}
