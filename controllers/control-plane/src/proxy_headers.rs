//! Which Gateways' load balancers send PROXY protocol headers, as a label on their Services says.

use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use kube::api::DynamicObject;
use portico_common::names;
use portico_routing::Key;
use portico_runtime::{Cache, Runtime, Source};
use portico_xds::ProxyHeader;

#[derive(Clone)]
pub struct ProxyHeaders(Cache<(Key, ProxyHeader)>);

impl ProxyHeaders {
    pub fn watch(runtime: &Runtime, changed: impl Fn(Key) + Send + 'static) -> Self {
        let source = Source::of::<Service>().labels(names::PROXY_PROTOCOL_LABEL).metadata_only();
        let services = Cache::watch_with(runtime, source, reduce);
        services
            .on_change(move |_, old, new| old.into_iter().chain(new).for_each(|(gateway, _)| changed(gateway.clone())));
        Self(services)
    }

    /// Waits for the first list.
    pub async fn synced(&self) {
        self.0.synced().await;
    }

    pub fn gateways(&self) -> Vec<Key> {
        self.0.all().iter().map(|service| service.0.clone()).collect()
    }

    pub fn of(&self, gateway: &Key) -> Option<ProxyHeader> {
        self.0.find_map(|(owner, header)| (owner == gateway).then_some(*header))
    }
}

fn reduce(service: DynamicObject) -> Option<(Key, ProxyHeader)> {
    let owner = service.owner_references().iter().find(|owner| owner.kind == "Gateway")?;
    let header = match service.labels().get(names::PROXY_PROTOCOL_LABEL)?.as_str() {
        "Optional" => ProxyHeader::Optional,
        "Required" => ProxyHeader::Required,
        _ => return None,
    };
    Some((Key::new(&service.namespace()?, &owner.name), header))
}
