//! What a live Service and its Events say about its load balancer.

use k8s_openapi::api::core::v1::{Event, Service, ServiceSpec};
use kube::api::DynamicObject;
use portico_crds::ServiceType;
use serde::Deserialize;

use super::live::Live;
use crate::json;

/// On a Service: addresses in its status that belong to the scope that it had before.
pub const FORMER_ADDRESSES: &str = "portico.dev/former-addresses";

/// Kubernetes and MetalLB warn about Services for reasons with these words, which are no failure of a load balancer.
const UNRELATED_WARNINGS: [&str; 7] =
    ["Endpoint", "Topology", "ClusterIP", "IPAddress", "PortNot", "OwnerRef", "deprecated"];

/// A warning Event on a Service, which is how load-balancer controllers say what went wrong.
#[derive(PartialEq)]
pub struct ServiceWarning {
    pub service_name: String,
    pub service_uid: String,
    pub time: Option<jiff::Timestamp>,
    pub reason: String,
    pub message: String,
}

impl ServiceWarning {
    pub fn reduce(object: DynamicObject) -> Option<Self> {
        let event = Event::deserialize(&object.data).ok()?;
        let repeated = event.series.and_then(|series| series.last_observed_time).map(|time| time.0);
        Some(Self {
            service_name: event.involved_object.name?,
            service_uid: event.involved_object.uid?,
            time: repeated.or(event.last_timestamp.map(|time| time.0)).or(event.event_time.map(|time| time.0)),
            reason: event.reason.filter(|reason| !UNRELATED_WARNINGS.iter().any(|word| reason.contains(word)))?,
            message: event.message.unwrap_or_default(),
        })
    }
}

pub fn service_type(spec: &ServiceSpec) -> Option<ServiceType> {
    json::variant(spec.type_.as_ref()?)
}

impl Live<Service> {
    pub fn load_balancer_addresses(&self) -> Vec<String> {
        let ingress = self.status().load_balancer.and_then(|status| status.ingress).unwrap_or_default();
        let addresses = ingress.into_iter().flat_map(|point| [point.ip, point.hostname]).flatten();
        addresses.filter(|address| !address.is_empty()).collect()
    }

    /// The load balancer's addresses, without those of an earlier scope.
    pub fn current_addresses(&self) -> Vec<String> {
        let former = self.annotation(FORMER_ADDRESSES).unwrap_or_default();
        let mut addresses = self.load_balancer_addresses();
        addresses.retain(|address| !former.split(',').any(|former| former == address));
        addresses
    }
}
