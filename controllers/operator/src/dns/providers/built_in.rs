//! Runs the servers of a built-in zone.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{Container, PodSpec, Service, ServiceSpec};
use kube::api::ObjectMeta;
use portico_common::endpoints::name_server::{SERVER_PORT, SERVICE_ACCOUNT};
use portico_common::names;
use portico_crds::{BuiltInServiceType, BuiltInZone};
use portico_dns::providers::stored::{Authority, StoredZone};
use portico_dns::{Connection, ErrorKind, Name, Provider, ProviderError, RecordSet};
use portico_routing::FieldError;
use portico_runtime::Key;

use super::store::ConfigMapStore;
use super::{DNS_ZONE, ObjectState, Pass, ProviderConfig, Servers, ZONE_LABEL, ZoneRef, api_failure, invalid};
use crate::context::Context;
use crate::context::owned::{self, Owner};
use crate::desired::pod;
use crate::json::variant_name;

const REQUESTS: [(&str, &str); 2] = [("cpu", "10m"), ("memory", "32Mi")];

#[async_trait]
impl ProviderConfig for BuiltInZone {
    async fn connect(&self, zone: &ZoneRef<'_>, _: &Connection) -> Result<Arc<dyn Provider>, ProviderError> {
        Ok(Arc::new(StoredZone::new(zone.domain.clone(), Arc::new(store(zone)))))
    }

    fn is_external(&self) -> bool {
        false
    }

    fn own_name_servers(&self, domain: &Name) -> Vec<Name> {
        match &self.name_servers {
            Some(chosen) => chosen.iter().map(|server| Name::listed(server)).collect(),
            None => vec![domain.child("ns")],
        }
    }

    async fn reconcile_objects(
        &self,
        context: &Context,
        zone: &ZoneRef<'_>,
        state: &mut ObjectState,
        pass: Pass<'_>,
    ) -> Result<Option<Servers>, ProviderError> {
        let authority = authority(context, zone, self)?;
        let mut servers = Servers {
            is_zone_complete: true,
            any_ready: has_ready_server(context, zone),
            are_located: !authority.addresses.is_empty()
                || !authority.name_servers.iter().any(|name| name.is_within(zone.domain)),
            delegation: authority.record_sets(zone.domain).iter().flat_map(RecordSet::zone_file_lines).collect(),
        };
        if pass.was_accessed || state.authority.as_ref() != Some(&authority) {
            let store = store(zone);
            if state.authority.is_none() {
                let adopted = store.adopt(&context.writer).await;
                adopted.map_err(|error| api_failure("take back the zone's ConfigMap", &error))?;
            }
            let stored = StoredZone::new(zone.domain.clone(), Arc::new(store));
            let is_written = stored.set_authority(&authority, pass.wanted_names).await?;
            servers.is_zone_complete = is_written;
            state.authority = is_written.then_some(authority);
        }
        deploy_servers(context, zone, self).await?;
        Ok(Some(servers))
    }
}

/// The name of the zone's ConfigMap, Deployment, Service and PodDisruptionBudget.
fn object_key(zone: &ZoneRef<'_>) -> Key {
    Key::new(zone.namespace, names::dns_label(&["portico-dns", zone.name]))
}

fn store(zone: &ZoneRef<'_>) -> ConfigMapStore {
    ConfigMapStore::for_built_in(zone, object_key(zone))
}

fn failure(error: owned::Error) -> ProviderError {
    ProviderError::new(ErrorKind::Retryable, error.to_string())
}

async fn deploy_servers(context: &Context, zone: &ZoneRef<'_>, settings: &BuiltInZone) -> Result<(), ProviderError> {
    let key = object_key(zone);
    let owner = Owner { resource: &DNS_ZONE, name: zone.name, uid: zone.uid };
    let zone_label = names::label_value(zone.name);
    let selector = pod::labels([("app.kubernetes.io/name", "portico-dns"), (ZONE_LABEL, &zone_label)]);
    let port = |name: &str| pod::service_port(name, &name.to_uppercase(), 53, SERVER_PORT);
    let service = Service {
        metadata: ObjectMeta { annotations: settings.service.annotations.clone(), ..pod::metadata(&selector) },
        spec: Some(ServiceSpec {
            type_: Some(variant_name(settings.service.type_)),
            load_balancer_class: settings.service.load_balancer_class.clone(),
            external_ips: settings.service.external_ips.clone(),
            ip_family_policy: Some("PreferDualStack".into()),
            selector: Some(selector.clone()),
            ports: Some(vec![port("udp"), port("tcp")]),
            ..Default::default()
        }),
        status: None,
    };
    let replicas = settings.replicas.unwrap_or(if context.is_single_node() { 1 } else { 2 });
    let deployment = pod::deployment(&selector, replicas, pod_spec(context, &key));
    let owned = &context.owned;
    owned.deployments.ensure(&key, &owner, deployment).await.map_err(failure)?;
    owned.budgets.ensure(&key, &owner, pod::budget(&selector)).await.map_err(failure)?;
    owned.services.ensure(&key, &owner, service).await.map_err(failure)
}

/// Removes the servers of a zone that has moved to another provider.
pub(super) async fn remove_servers(context: &Context, zone: &ZoneRef<'_>) -> Result<(), ProviderError> {
    for kind in [context.owned.services.kind(), &context.owned.deployments, &context.owned.budgets] {
        kind.prune(zone.namespace, zone.uid).await.map_err(failure)?;
    }
    Ok(())
}

fn pod_spec(context: &Context, key: &Key) -> PodSpec {
    let installation = &context.settings.installation;
    let mut args = vec!["dns".to_owned(), format!("--zone-config-map={}", key.name)];
    args.extend(pod::log_args(&context.settings.runtime.log));
    let container = Container {
        resources: Some(pod::resources(None, REQUESTS)),
        ..pod::role_container("dns", &installation.image, &installation.image_pull_policy, args, Vec::new())
    };
    PodSpec {
        service_account_name: Some(SERVICE_ACCOUNT.into()),
        security_context: Some(pod::security()),
        containers: vec![container],
        ..Default::default()
    }
}

/// The zone's name servers and their addresses.
fn authority(context: &Context, zone: &ZoneRef<'_>, settings: &BuiltInZone) -> Result<Authority, ProviderError> {
    let key = object_key(zone);
    let service = context.owned.services.get(&key).filter(|live| live.is_owned_by(zone.uid));
    let (spec, status) = service.map(|live| (live.spec(), live.status())).unwrap_or_default();
    let ingress = status.load_balancer.and_then(|status| status.ingress).unwrap_or_default();
    let addresses: Vec<&str> = match settings.addresses.as_ref().or(settings.service.external_ips.as_ref()) {
        Some(given) => given.iter().map(String::as_str).collect(),
        None if settings.service.type_ == BuiltInServiceType::ClusterIP => {
            spec.cluster_ips.iter().flatten().map(String::as_str).collect()
        }
        None => ingress.iter().filter_map(|point| point.ip.as_deref()).collect(),
    };
    let refused = |cause: String| invalid(FieldError::new(cause).at("spec.provider.builtIn"));
    let parse = |text: &str| text.parse().map_err(|_| refused(format!("{text:?} is not an IP address")));
    let addresses: BTreeSet<IpAddr> = addresses.into_iter().map(parse).collect::<Result<_, _>>()?;
    let name_servers = match ingress.iter().find_map(|point| point.hostname.as_deref()) {
        // A load balancer that has only a hostname is itself the name server's name.
        Some(hostname) if addresses.is_empty() && settings.name_servers.is_none() => vec![Name::listed(hostname)],
        _ => settings.own_name_servers(zone.domain),
    };
    for server in &name_servers {
        Name::parse(server.as_str()).map_err(|error| refused(error.to_string()))?;
    }
    Ok(Authority { name_servers, addresses })
}

fn has_ready_server(context: &Context, zone: &ZoneRef<'_>) -> bool {
    let deployment = context.owned.deployments.get(&object_key(zone));
    deployment.is_some_and(|live| live.is_owned_by(zone.uid) && live.status().ready_replicas > Some(0))
}
