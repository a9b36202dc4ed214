//! GatewayParameters: finding them, and laying a Gateway's over its class's.

mod overrides;
pub mod quantity;
mod validation;

use portico_common::overrides::fields;
use portico_crds::{
    AddressParameters, DnsParameters, GatewayParametersSpec, HostAccess, LoadBalancerParameters, Platform,
    ProxyParameters, Reason, ServiceParameters, ServiceType, WorkloadKind,
};
use portico_routing::FieldError;
use portico_routing::api::{GatewayClassSpec, GatewayParameters, Target};
use portico_routing::status::Problem;
use portico_runtime::Key;
use portico_xds::bootstrap::STATUS_PORT;
use serde_json::{Value, json};
pub use validation::check;

use crate::json::variant;
use crate::objects::Gateway;

/// Fields whose entries combine. Any other is taken whole from the Gateway's parameters, or else the class's.
const COMBINED: [&str; 3] = ["drain", "labels", "annotations"];

/// What defaults depend on.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClusterFacts {
    pub single_node: bool,
    pub platform: Option<Platform>,
}

/// The settings of one Gateway.
#[derive(Clone, Debug, PartialEq)]
pub struct Resolved {
    pub proxy: ProxyParameters,
    pub service: ServiceParameters,
    pub load_balancer: LoadBalancerParameters,
    pub addresses: AddressParameters,
    pub dns: DnsParameters,
    pub scaling: Scaling,
    pub drain_delay_seconds: i32,
    pub drain_timeout_seconds: i32,
    pub status_port: u16,
    pub host_access: HostAccess,
    pub service_type: ServiceType,
    pub platform: Option<Platform>,
}

impl Resolved {
    /// Where the drain sidecar listens.
    pub fn drain_port(&self) -> u16 {
        self.status_port + 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    Fixed(i32),
    Automatic { min: i32, max: i32, cpu_percent: i32 },
    EveryNode,
}

/// Finds GatewayParameters by their place.
pub(crate) type Lookup<'a> = &'a dyn Fn(&Key) -> Option<GatewayParameters>;

pub(crate) fn of_gateway(
    gateway: &Gateway,
    class: Option<&GatewayClassSpec>,
    lookup: Lookup<'_>,
    cluster: &ClusterFacts,
) -> Result<Resolved, FieldError> {
    let inherited = match class {
        Some(class) => of_class(class, lookup)
            .map_err(|error| FieldError::new(format!("GatewayClass {}: {error}", gateway.class_name())))?,
        None => GatewayParametersSpec::default(),
    };
    let own = match &gateway.api.spec.infrastructure.parameters_ref {
        Some(reference) => find(reference.target(), &gateway.key.namespace, lookup)
            .map_err(|error| error.at(overrides::PARAMETERS_REF))?,
        None => GatewayParametersSpec::default(),
    };
    resolve(gateway, &inherited, &own, cluster)
}

pub(crate) fn of_class(class: &GatewayClassSpec, lookup: Lookup<'_>) -> Result<GatewayParametersSpec, FieldError> {
    let Some(reference) = &class.parameters_ref else { return Ok(GatewayParametersSpec::default()) };
    let namespace = reference.namespace.as_deref().unwrap_or_default();
    find(reference.target(), namespace, lookup).map_err(|error| error.at("spec.parametersRef"))
}

fn find(target: Target<'_>, namespace: &str, lookup: Lookup<'_>) -> Result<GatewayParametersSpec, FieldError> {
    if (target.group, target.kind) != (portico_crds::GROUP, "GatewayParameters") {
        let kind = target.qualified_kind();
        return Err(FieldError::new(format!("{kind} is not supported, only GatewayParameters.portico.dev")));
    }
    if namespace.is_empty() {
        return Err(FieldError::new("namespace is required"));
    }
    let key = Key::new(namespace, target.name);
    let found = lookup(&key).ok_or_else(|| FieldError::new(format!("GatewayParameters {key} does not exist")))?;
    check_stored(&found).map_err(|error| FieldError::new(format!("GatewayParameters {key}: {error}")))?;
    Ok(found.spec)
}

/// A field that is not understood might narrow who reaches the Gateway, so nothing is built without it.
pub fn check_stored(parameters: &GatewayParameters) -> Result<(), FieldError> {
    match parameters.unreadable.as_ref().or(parameters.unknown_field.as_ref()) {
        Some(cause) => Err(FieldError::new(cause.as_str())),
        None => check(&parameters.spec),
    }
}

/// Lays a Gateway's `own` parameters over its class's, as far as the class allows.
pub fn resolve(
    gateway: &Gateway,
    class: &GatewayParametersSpec,
    own: &GatewayParametersSpec,
    cluster: &ClusterFacts,
) -> Result<Resolved, FieldError> {
    overrides::check(gateway, class, own)?;
    let spec = overlay(class, own).map_err(|error| FieldError::new(error.to_string()))?;
    let (proxy, service) = (spec.proxy.unwrap_or_default(), spec.service.unwrap_or_default());
    let load_balancer = spec.load_balancer.unwrap_or_default();
    let host_access = proxy.host_access.unwrap_or(HostAccess::None);
    let default_type = if host_access == HostAccess::None { ServiceType::LoadBalancer } else { ServiceType::ClusterIp };
    let mut service_type = annotated_service_type(gateway)?.or(service.type_).unwrap_or(default_type);
    let mut addresses = spec.addresses.unwrap_or_default();
    // This only narrows what the class exposes, so it needs no permission.
    if gateway.api.is_cluster_only() {
        if host_access != HostAccess::None {
            let cause = "routability Cluster cannot be combined with proxy.hostAccess";
            return Err(FieldError::new(cause).at("spec.addresses"));
        }
        service_type = ServiceType::ClusterIp;
        addresses.advertised = None;
    }
    let drain = proxy.drain.clone().unwrap_or_default();
    Ok(Resolved {
        scaling: scaling(&proxy, cluster.single_node),
        drain_delay_seconds: drain.delay_seconds.unwrap_or(15),
        drain_timeout_seconds: drain.timeout_seconds.unwrap_or(60),
        status_port: proxy.status_port.unwrap_or(STATUS_PORT),
        host_access,
        service_type,
        platform: cluster.platform.or(load_balancer.platform),
        proxy,
        service,
        load_balancer,
        addresses,
        dns: spec.dns.unwrap_or_default(),
    })
}

fn annotated_service_type(gateway: &Gateway) -> Result<Option<ServiceType>, FieldError> {
    let Some(name) = &gateway.service_type else { return Ok(None) };
    let Some(service_type) = variant(name) else {
        let cause = format!("{name:?} is not LoadBalancer, NodePort or ClusterIP");
        return Err(FieldError::new(cause).at(overrides::service_type_field()));
    };
    Ok(Some(service_type))
}

/// A mistake in the parameters, as a condition reports it.
pub fn invalid(error: FieldError) -> Problem {
    Problem { reason: Reason::InvalidParameters, error }
}

/// Works on JSON, so that a new field of GatewayParameters needs no line here.
fn overlay(class: &GatewayParametersSpec, own: &GatewayParametersSpec) -> serde_json::Result<GatewayParametersSpec> {
    let mut spec = json!(class);
    for (section, name, value) in fields(own) {
        let section = &mut spec[&section];
        match (name.as_str(), section[&name].as_object_mut(), value) {
            (name, Some(entries), Value::Object(more)) if COMBINED.contains(&name) => entries.extend(more),
            ("autoscaling", _, value) => {
                section["autoscaling"] = value;
                section["replicas"] = Value::Null;
            }
            (name, _, value) => section[name] = value,
        }
    }
    serde_json::from_value(spec)
}

fn scaling(proxy: &ProxyParameters, single_node: bool) -> Scaling {
    if proxy.kind == Some(WorkloadKind::DaemonSet) {
        return Scaling::EveryNode;
    }
    proxy.replicas.map(Scaling::Fixed).unwrap_or_else(|| {
        let given = proxy.autoscaling.clone().unwrap_or_default();
        let min = given.min_replicas.unwrap_or(if single_node || given.max_replicas == Some(1) { 1 } else { 2 });
        let max = given.max_replicas.unwrap_or(min.max(10));
        Scaling::Automatic { min, max, cpu_percent: given.target_cpu_utilization.unwrap_or(80) }
    })
}
