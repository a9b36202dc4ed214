//! Where a Gateway's generated objects are, and which Service its addresses belong to.

use k8s_openapi::api::core::v1::Service;
use portico_common::names;
use portico_crds::{Condition, ConditionType, Reason, ServiceType};
use portico_runtime::Key;
use portico_runtime::apply::Writer;

use super::Context;
use super::owned::OwnedKind;
use crate::objects::live::Live;
use crate::objects::service::service_type;
use crate::objects::{GATEWAY, Gateway};
use crate::parameters::Resolved;

impl Context {
    /// Where a Gateway's Service, Deployment and their companions are.
    pub(crate) fn object_key(&self, gateway: &Gateway) -> Key {
        existing_or_usual_key(&[&self.owned.services, &self.owned.service_accounts], gateway, &[])
    }

    pub(crate) fn secret_key(&self, gateway: &Gateway) -> Key {
        existing_or_usual_key(&[&self.owned.secrets], gateway, &["xds"])
    }

    pub(crate) fn live_service(&self, gateway: &Gateway) -> Option<Live<Service>> {
        let service = self.owned.services.get(&self.object_key(gateway));
        service.filter(|service| service.is_owned_by(&gateway.uid) && !service.is_deleting())
    }

    /// The Service that a Gateway's addresses belong to, which tells whether they are internal. It is empty if there is
    /// no Service, and `None` while the Gateway's status still shows the addresses of an earlier Service or scope.
    pub fn service_behind_addresses(&self, gateway: &Gateway, parameters: &Resolved) -> Option<Service> {
        let published = &gateway.status.addresses;
        let Some(live) = self.live_service(gateway) else { return published.is_empty().then(Service::default) };
        let service = live.object();
        let ready = Condition::find(&gateway.status.conditions, ConditionType::LoadBalancerReady);
        let reason = ready.and_then(|ready| Reason::parse(&ready.reason));
        let is_balanced = service.spec.as_ref().and_then(service_type) == Some(ServiceType::LoadBalancer)
            && reason != Some(Reason::NodePortFallback);
        let from_load_balancer = reason == Some(Reason::LoadBalancerProvisioned)
            || (is_balanced && parameters.addresses.advertised.is_none());
        let current = live.current_addresses();
        let outdated = from_load_balancer && published.iter().any(|address| !current.contains(&address.value));
        (!outdated).then_some(service)
    }
}

/// Objects keep their name when the Gateway moves to another class, since a new Service has a new address.
fn existing_or_usual_key(kinds: &[&OwnedKind], gateway: &Gateway, suffix: &[&str]) -> Key {
    let namespace = &gateway.key.namespace;
    let usual = Key::new(namespace, names::dns_label(&[&[&gateway.key.name, gateway.class_name()], suffix].concat()));
    // Trying the usual name first spares most Gateways a search of their namespace.
    let likely = kinds.first().and_then(|kind| kind.cache.get(&usual));
    let nearby = kinds.iter().flat_map(|kind| kind.cache.in_namespace(namespace));
    let kept = likely.into_iter().chain(nearby).find(|live| live.is_owned_by(&gateway.uid));
    kept.map_or(usual, |kept| kept.key.clone())
}

/// Other controllers write a condition of the same type, so only the field managers can tell.
pub(crate) async fn has_written(writer: &Writer, gateway: &Gateway, condition: impl AsRef<str>) -> kube::Result<bool> {
    if Condition::find(&gateway.status.conditions, condition).is_none() {
        return Ok(false);
    }
    let live = writer.api(&GATEWAY, &gateway.key).get_metadata_opt(&gateway.key.name).await?;
    let mut managers = live.into_iter().flat_map(|live| live.metadata.managed_fields).flatten();
    Ok(managers.any(|entry| {
        entry.manager.as_deref() == Some(writer.manager()) && entry.subresource.as_deref() == Some("status")
    }))
}
