//! Runs the servers of a built-in zone.

use std::collections::BTreeSet;
use std::net::IpAddr;

use portico_common::endpoints::name_server::SERVER_PORT;
use portico_common::names;
use portico_crds::{BuiltInServiceType, BuiltInZone};
use portico_dns::providers::stored::Authority;
use portico_dns::{ErrorKind, Name, ProviderError, RecordSet};
use portico_runtime::Key;
use serde_json::{Value, json};

use super::connect::misconfigured;
use super::objects::{DNS_ZONE, Zone};
use super::store::{ZONE_LABEL, object_key};
use crate::owned::{self, Owner};
use crate::{Context, pod};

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
    let selector = json!({"app.kubernetes.io/name": "portico-dns", ZONE_LABEL: names::label_value(&zone.key.name)});
    let metadata = json!({"labels": selector});
    let port =
        |name: &str| json!({"name": name, "protocol": name.to_uppercase(), "port": 53, "targetPort": SERVER_PORT});
    let service = json!({
        "metadata": {"labels": selector, "annotations": settings.service.annotations},
        "spec": {
            "type": settings.service.type_,
            "loadBalancerClass": settings.service.load_balancer_class,
            "externalIPs": settings.service.external_ips,
            "ipFamilyPolicy": "PreferDualStack",
            "selector": selector,
            "ports": [port("udp"), port("tcp")],
        },
    });
    let replicas = settings.replicas.unwrap_or(if context.is_single_node() { 1 } else { 2 });
    let deployment = pod::deployment_spec(&selector, Some(replicas), metadata.clone(), pod_spec(context, &key));
    let owned = &context.owned;
    for (kind, wanted) in [
        (&owned.deployments, json!({"metadata": metadata, "spec": deployment})),
        (&owned.budgets, json!({"metadata": metadata, "spec": pod::budget_spec(&selector)})),
        (&owned.services, service),
    ] {
        kind.ensure(&key, &owner, wanted).await.map_err(failure)?;
    }
    Ok(())
}

/// Removes the servers of a zone that has moved to another provider.
pub(super) async fn remove(context: &Context, zone: &Zone) -> Result<(), ProviderError> {
    for kind in [&context.owned.services, &context.owned.deployments, &context.owned.budgets] {
        kind.prune(context.runtime.namespace(), &zone.uid).await.map_err(failure)?;
    }
    Ok(())
}

fn pod_spec(context: &Context, key: &Key) -> Value {
    let (installation, log) = (&context.settings.installation, &context.settings.runtime.log);
    let args = [
        "dns".to_owned(),
        format!("--zone-config-map={}", key.name),
        format!("--log-level={}", log.log_level.as_str().to_lowercase()),
        format!("--log-format={}", log.log_format.as_str()),
    ];
    let mut container = pod::role_container("dns", &installation.image, &installation.image_pull_policy, &args, &[]);
    container["resources"] = pod::resources(None, REQUESTS);
    json!({"serviceAccountName": SERVICE_ACCOUNT, "securityContext": pod::security(), "containers": [container]})
}

pub(super) fn observe(context: &Context, zone: &Zone, settings: &BuiltInZone) -> Result<Servers, ProviderError> {
    let key = object_key(context.runtime.namespace(), zone);
    let live = |kind: &owned::Owned| kind.cache.get(&key).filter(|live| live.is_owned_by(&zone.uid));
    let (service, status) = live(&context.owned.services).map(|live| (live.body(), live.status())).unwrap_or_default();
    let ingress = |field: &'static str| {
        status["loadBalancer"]["ingress"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(move |entry| entry[field].as_str())
    };
    let addresses: Vec<&str> = match settings.addresses.as_ref().or(settings.service.external_ips.as_ref()) {
        Some(given) => given.iter().map(String::as_str).collect(),
        None if settings.service.type_ == BuiltInServiceType::ClusterIP => {
            service["spec"]["clusterIPs"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
        }
        None => ingress("ip").collect(),
    };
    let parse = |text: &str| {
        text.parse().map_err(|_| misconfigured(format!("spec.provider.builtIn: {text:?} is not an IP address")))
    };
    let addresses: BTreeSet<IpAddr> = addresses.into_iter().map(parse).collect::<Result<_, _>>()?;
    // A load balancer that has only a hostname is itself the name server's name.
    let by_hostname = ingress("hostname").next().filter(|_| addresses.is_empty()).map(Name::listed);
    let name_servers = zone.name_servers().unwrap_or_else(|| vec![by_hostname.unwrap_or(zone.default_name_server())]);
    for server in &name_servers {
        Name::parse(server.as_str()).map_err(|error| misconfigured(format!("spec.provider.builtIn: {error}")))?;
    }
    let ready = live(&context.owned.deployments).and_then(|live| live.status()["readyReplicas"].as_i64());
    Ok(Servers { authority: Authority { name_servers, addresses }, any_ready: ready > Some(0) })
}
