//! Runs the servers of a built-in zone.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::{Container, PodSpec, Service, ServiceSpec};
use kube::api::ObjectMeta;
use portico_common::endpoints::name_server::SERVER_PORT;
use portico_common::names;
use portico_crds::{BuiltInServiceType, BuiltInZone};
use portico_dns::providers::stored::Authority;
use portico_dns::{ErrorKind, Name, ProviderError, RecordSet};
use portico_runtime::Key;

use super::connect::misconfigured;
use super::objects::{DNS_ZONE, Zone};
use super::store::{ZONE_LABEL, object_key};
use crate::context::Context;
use crate::context::owned::{self, Owner};
use crate::desired::pod;
use crate::json::variant_name;

const SERVICE_ACCOUNT: &str = "portico-dns";
const REQUESTS: [(&str, &str); 2] = [("cpu", "10m"), ("memory", "32Mi")];

pub(super) struct Servers {
    pub authority: Authority,
    pub any_ready: bool,
}

impl Servers {
    /// Whether resolvers could find the servers.
    pub fn are_located(&self, domain: &Name) -> bool {
        !self.authority.addresses.is_empty() || !self.authority.name_servers.iter().any(|name| name.is_within(domain))
    }

    /// What the parent zone must hold, as lines of a zone file.
    pub fn delegation(&self, domain: &Name) -> Vec<String> {
        self.authority.record_sets(domain).iter().flat_map(zone_file_lines).collect()
    }
}

pub(super) fn zone_file_lines(set: &RecordSet) -> Vec<String> {
    let dot = if matches!(set.record_type.as_str(), "NS" | "CNAME") { "." } else { "" };
    let ttl = set.ttl().unwrap_or_default();
    set.values().map(|value| format!("{} {ttl} IN {} {value}{dot}", set.name.fqdn(), set.record_type)).collect()
}

fn failure(error: owned::Error) -> ProviderError {
    ProviderError::new(ErrorKind::Retryable, error.to_string())
}

pub(super) async fn deploy(context: &Context, zone: &Zone, settings: &BuiltInZone) -> Result<(), ProviderError> {
    let key = object_key(context.runtime.namespace(), zone);
    let owner = Owner { resource: &DNS_ZONE, name: &zone.key.name, uid: &zone.uid };
    let zone_label = names::label_value(&zone.key.name);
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
pub(super) async fn remove(context: &Context, zone: &Zone) -> Result<(), ProviderError> {
    for kind in [context.owned.services.kind(), &context.owned.deployments, &context.owned.budgets] {
        kind.prune(context.runtime.namespace(), &zone.uid).await.map_err(failure)?;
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

pub(super) fn observe(context: &Context, zone: &Zone, settings: &BuiltInZone) -> Result<Servers, ProviderError> {
    let key = object_key(context.runtime.namespace(), zone);
    let service = context.owned.services.get(&key).filter(|live| live.is_owned_by(&zone.uid));
    let (spec, status) = service.map(|live| (live.spec(), live.status())).unwrap_or_default();
    let ingress = status.load_balancer.and_then(|status| status.ingress).unwrap_or_default();
    let addresses: Vec<&str> = match settings.addresses.as_ref().or(settings.service.external_ips.as_ref()) {
        Some(given) => given.iter().map(String::as_str).collect(),
        None if settings.service.type_ == BuiltInServiceType::ClusterIP => {
            spec.cluster_ips.iter().flatten().map(String::as_str).collect()
        }
        None => ingress.iter().filter_map(|point| point.ip.as_deref()).collect(),
    };
    let parse = |text: &str| {
        text.parse().map_err(|_| misconfigured(format!("spec.provider.builtIn: {text:?} is not an IP address")))
    };
    let addresses: BTreeSet<IpAddr> = addresses.into_iter().map(parse).collect::<Result<_, _>>()?;
    // A load balancer that has only a hostname is itself the name server's name.
    let by_hostname =
        ingress.iter().find_map(|point| point.hostname.as_deref()).filter(|_| addresses.is_empty()).map(Name::listed);
    let name_servers = zone.name_servers().unwrap_or_else(|| vec![by_hostname.unwrap_or(zone.default_name_server())]);
    for server in &name_servers {
        Name::parse(server.as_str()).map_err(|error| misconfigured(format!("spec.provider.builtIn: {error}")))?;
    }
    let deployment = context.owned.deployments.get(&key).filter(|live| live.is_owned_by(&zone.uid));
    let ready = deployment.and_then(|live| live.status().ready_replicas);
    Ok(Servers { authority: Authority { name_servers, addresses }, any_ready: ready > Some(0) })
}
