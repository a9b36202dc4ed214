//! What the schema of GatewayParameters cannot check.

use std::collections::BTreeSet;
use std::net::IpAddr;

use portico_crds::{
    Autoscaling, GatewayParametersSpec, NAMESPACE_PLACEHOLDER, ProxyParameters, Resources, ServiceParameters,
    WorkloadKind,
};
use portico_routing::hostname;

use super::overrides::check_reserved;
use super::quantity;

/// The first field at fault, and why.
pub fn check(spec: &GatewayParametersSpec) -> Result<(), String> {
    spec.proxy.iter().try_for_each(check_proxy).map_err(|cause| format!("spec.proxy.{cause}"))?;
    spec.service.iter().try_for_each(check_service).map_err(|cause| format!("spec.service.{cause}"))?;
    portico_common::telemetry::check(spec)?;
    let reserved = spec.hostnames.iter().flat_map(|hostnames| hostnames.reserved.iter().flatten());
    if let Some(name) = repeated(reserved.map(|entry| &entry.hostname)) {
        return Err(format!("spec.hostnames.reserved: {name} is listed twice"));
    }
    let allowed = spec.hostnames.iter().flat_map(|hostnames| hostnames.allowed.iter().flatten());
    for (index, pattern) in allowed.enumerate() {
        if !hostname::is_valid(&pattern.replace(NAMESPACE_PLACEHOLDER, "a")) {
            return Err(format!(
                "spec.hostnames.allowed[{index}]: {pattern:?} is not a lower-case hostname or wildcard, in which only \
                 {NAMESPACE_PLACEHOLDER} may stand for a name"
            ));
        }
    }
    let mut advertised = spec.addresses.iter().flat_map(|addresses| addresses.advertised.iter().flatten());
    match advertised.find(|address| address.parse::<IpAddr>().is_err() && !is_hostname(address)) {
        Some(bad) => Err(format!("spec.addresses.advertised: {bad:?} is not an IP address or a lower-case hostname")),
        None => Ok(()),
    }
}

fn check_proxy(proxy: &ProxyParameters) -> Result<(), String> {
    if let Some(Autoscaling { min_replicas: Some(min), max_replicas: Some(max), .. }) = proxy.autoscaling
        && min > max
    {
        return Err(format!("autoscaling.minReplicas: {min} is more than maxReplicas"));
    }
    if proxy.kind == Some(WorkloadKind::DaemonSet) && (proxy.replicas.is_some() || proxy.autoscaling.is_some()) {
        return Err("kind: a DaemonSet has neither replicas nor autoscaling".to_owned());
    }
    if proxy.disruption_budget.as_ref().is_some_and(|it| it.min_available.is_some() && it.max_unavailable.is_some()) {
        return Err("disruptionBudget: set minAvailable or maxUnavailable, not both".to_owned());
    }
    if let Some(key) = repeated(proxy.spread.iter().flatten().map(|spread| &spread.topology_key)) {
        return Err(format!("spread: {key} is listed twice"));
    }
    check_reserved("labels", proxy.labels.iter().flat_map(|all| all.keys()))?;
    check_reserved("annotations", proxy.annotations.iter().flat_map(|all| all.keys()))?;
    proxy.resources.iter().try_for_each(check_resources).map_err(|cause| format!("resources.{cause}"))
}

/// The first thing in `resources` that the API server would refuse on a container.
fn check_resources(resources: &Resources) -> Result<(), String> {
    for (list, quantities) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        for (name, quantity) in quantities {
            let known = ["cpu", "memory", "ephemeral-storage"].contains(&name.as_str());
            if !known && !name.starts_with("hugepages-") && !name.contains('/') {
                return Err(format!("{list}.{name}: not a resource of containers"));
            }
            let Some(value) = quantity::amount(quantity).filter(|value| *value >= 0.0) else {
                return Err(format!("{list}.{name}: {quantity} is not a quantity of zero or more"));
            };
            // The margin absorbs rounding between spellings of one amount, such as 0.3 and 300m.
            if resources.limits.get(name).and_then(quantity::amount).is_some_and(|limit| value > limit * (1.0 + 1e-12))
            {
                return Err(format!("{list}.{name}: {} is more than its limit", quantity::text(quantity)));
            }
        }
    }
    Ok(())
}

fn check_service(service: &ServiceParameters) -> Result<(), String> {
    if let Some(range) = service.source_ranges.iter().flatten().find(|range| !is_cidr(range)) {
        return Err(format!("sourceRanges: {range:?} is not a range such as 192.0.2.0/24"));
    }
    if matches!(service.ip_families.as_deref(), Some([first, second]) if first == second) {
        return Err("ipFamilies: a family is listed twice".to_owned());
    }
    let fixed = || service.node_ports.iter().flatten();
    if let Some(port) = repeated(fixed().map(|it| it.port)).or_else(|| repeated(fixed().map(|it| it.node_port))) {
        return Err(format!("nodePorts: {port} is listed twice"));
    }
    check_reserved("annotations", service.annotations.iter().flat_map(|all| all.keys()))
}

fn repeated<T: Ord + Copy>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let mut seen = BTreeSet::new();
    items.find(|item| !seen.insert(*item))
}

fn is_cidr(range: &str) -> bool {
    let parsed = range.split_once('/').and_then(|(ip, bits)| ip.parse::<IpAddr>().ok().zip(bits.parse::<u8>().ok()));
    parsed.is_some_and(|(ip, bits)| bits <= if ip.is_ipv4() { 32 } else { 128 })
}

/// A name of digits and dots is a mistyped address.
fn is_hostname(name: &str) -> bool {
    hostname::is_valid(name) && !name.contains('*') && name.contains(|c: char| c.is_ascii_lowercase())
}
