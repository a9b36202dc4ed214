//! Bringing a live Service to what is wanted, without replacing its load balancer unasked.

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use kube::ResourceExt;
use portico_common::names;
use portico_crds::{Platform, Reason, ServiceType};
use portico_routing::status::Problem;
use portico_runtime::apply;

use super::Proxy;
use crate::context::owned::Error;
use crate::desired::proxy::service::{DesiredService, MADE_WITH};
use crate::objects::APPROVAL_ANNOTATION;
use crate::objects::live::Live;
use crate::objects::patch::SpecPatch;
use crate::objects::service::{FORMER_ADDRESSES, service_type};

impl Proxy<'_> {
    /// A problem that this returns leaves the Service as it was.
    pub(super) async fn ensure_service(
        &self,
        desired: &DesiredService,
        platform: Option<Platform>,
    ) -> anyhow::Result<Option<Problem>> {
        let Self { context, gateway, owner, key, .. } = self;
        let services = &context.owned.services;
        let mut wanted = desired.object.clone();
        wanted.spec.get_or_insert_default().selector = Some(self.selector());
        let live = services.find(key, owner).await?;
        if let Some(live) = &live {
            let current = live.object();
            if let Some(change) = replacing_change(&current, &wanted) {
                // The token fits only this change to this Service, so an approval left in place approves nothing more.
                let token = names::hash(&[&live.uid, &change]);
                if gateway.approval.as_ref() != Some(&token) {
                    let message = format!(
                        "Changing {change} replaces the load balancer and its address. Service {key} stays as it is \
                         until the Gateway is annotated with {APPROVAL_ANNOTATION}={token}"
                    );
                    return Ok(Some(Problem::new(Reason::ReplacementPending, message)));
                }
                self.confirm_versions().await?;
                services.prune(&key.namespace, owner.uid).await?;
                return Err(Error::Terminating { kind: services.resource.kind.clone(), key: key.clone() }.into());
            }
            if let Some(ports) = restored_ports(&current, &wanted) {
                let patch = SpecPatch::new(ServiceSpec { ports: Some(ports), ..Default::default() });
                let merged = context.writer.merge(&services.resource, key, patch).await;
                merged.map_err(|error| services.failed(key, error))?;
            }
            if matches!(platform, Some(Platform::Gcp | Platform::Azure)) {
                let former = former_addresses(live, &wanted);
                // The map is made even if it stays empty, because the applied hash of existing Services counts it.
                let annotations = wanted.metadata.annotations.get_or_insert_default();
                if let Some(former) = former {
                    annotations.insert(FORMER_ADDRESSES.to_owned(), former);
                }
            }
        }
        if services.needs_write(owner, live.as_ref(), wanted.clone()) {
            self.confirm_versions().await?;
        }
        match services.write(key, owner, live.as_ref(), wanted).await {
            Ok(_) => Ok(None),
            Err(Error::Api { error, .. })
                if !desired.expected.is_empty() && apply::describe(&error).contains("spec.ipFamil") =>
            {
                Ok(Some(Problem::new(Reason::AddressNotUsable, apply::describe(&error)).at("spec.addresses")))
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// What differs between `live` and `wanted` and cannot be changed in place. The words are hashed into the token that
/// approves the change.
pub fn replacing_change(live: &Service, wanted: &Service) -> Option<String> {
    if let Some(family) = primary_family(wanted)
        && primary_family(live) != Some(family)
    {
        return Some(format!("the primary IP family to {family:?}"));
    }
    let is_balanced =
        |service: &Service| service.spec.as_ref().and_then(service_type) == Some(ServiceType::LoadBalancer);
    let (before, after) = (made_with(live), made_with(wanted));
    (is_balanced(live) && is_balanced(wanted) && before != after).then(|| format!("{before} to {after}"))
}

fn primary_family(service: &Service) -> Option<&String> {
    service.spec.as_ref()?.ip_families.as_ref()?.first()
}

fn made_with(service: &Service) -> &str {
    service.annotations().get(MADE_WITH).map_or("{}", String::as_str)
}

/// Where the scope changes in place, the status keeps the old addresses for a while. They are noted for as long as
/// it does, so that an internal address is never published to a public zone.
fn former_addresses(live: &Live<Service>, wanted: &Service) -> Option<String> {
    let current = live.load_balancer_addresses();
    let noted = live.annotation(FORMER_ADDRESSES);
    if live.annotation(names::SCOPE_ANNOTATION).as_ref() != wanted.annotations().get(names::SCOPE_ANNOTATION) {
        // Going back before the platform has acted makes the noted addresses the right ones again.
        let is_going_back = noted == Some(current.join(","));
        return (!current.is_empty() && !is_going_back).then(|| current.join(","));
    }
    noted.filter(|noted| noted.split(',').any(|former| current.iter().any(|address| address == former)))
}

/// Ports merge by number and protocol. After either was edited, an apply would add a second port of the same name,
/// and be refused. Returns the live ports with such edits undone, if there are any.
fn restored_ports(live: &Service, wanted: &Service) -> Option<Vec<ServicePort>> {
    let live = live.spec.as_ref()?.ports.as_ref()?;
    let wanted = wanted.spec.as_ref()?.ports.as_ref()?;
    let mut ports = live.clone();
    for port in &mut ports {
        if let Some(original) = wanted.iter().find(|original| original.name == port.name) {
            port.port = original.port;
            port.protocol = original.protocol.clone();
        }
    }
    (ports != *live).then_some(ports)
}
