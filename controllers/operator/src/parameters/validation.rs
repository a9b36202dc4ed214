//! What the schema of GatewayParameters cannot check.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::net::IpAddr;

use portico_crds::{
    AddressParameters, Autoscaling, DisruptionBudget, GatewayParametersSpec, HostnameParameters, NAMESPACE_PLACEHOLDER,
    ProxyParameters, Resources, ServiceParameters, WorkloadKind,
};
use portico_routing::FieldError;
use portico_routing::hostname;

use super::overrides::check_reserved;
use super::quantity;

/// The first field at fault, and why.
pub fn check(spec: &GatewayParametersSpec) -> Result<(), FieldError> {
    if let Some(proxy) = &spec.proxy {
        check_proxy(proxy)?;
    }
    if let Some(service) = &spec.service {
        check_service(service)?;
    }
    portico_common::telemetry::check(spec)?;
    if let Some(hostnames) = &spec.hostnames {
        check_hostnames(hostnames)?;
    }
    if let Some(addresses) = &spec.addresses {
        check_addresses(addresses)?;
    }
    Ok(())
}

fn check_proxy(proxy: &ProxyParameters) -> Result<(), FieldError> {
    if let Some(Autoscaling { min_replicas: Some(min), max_replicas: Some(max), .. }) = proxy.autoscaling
        && min > max
    {
        return Err(FieldError::new(format!("{min} is more than maxReplicas")).at("spec.proxy.autoscaling.minReplicas"));
    }
    if proxy.kind == Some(WorkloadKind::DaemonSet) && (proxy.replicas.is_some() || proxy.autoscaling.is_some()) {
        return Err(FieldError::new("a DaemonSet has neither replicas nor autoscaling").at("spec.proxy.kind"));
    }
    if let Some(DisruptionBudget { min_available: Some(_), max_unavailable: Some(_), .. }) = proxy.disruption_budget {
        return Err(FieldError::new("set minAvailable or maxUnavailable, not both").at("spec.proxy.disruptionBudget"));
    }
    if let Some(key) = repeated(proxy.spread.iter().flatten().map(|spread| &spread.topology_key)) {
        return Err(listed_twice(key).at("spec.proxy.spread"));
    }
    check_reserved("spec.proxy.labels", proxy.labels.iter().flat_map(|all| all.keys()))?;
    check_reserved("spec.proxy.annotations", proxy.annotations.iter().flat_map(|all| all.keys()))?;
    proxy.resources.as_ref().map_or(Ok(()), check_resources)
}

/// Finds what the API server would refuse on a container.
fn check_resources(resources: &Resources) -> Result<(), FieldError> {
    for (list, quantities) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        for (name, given) in quantities {
            let field = format!("spec.proxy.resources.{list}.{name}");
            let known = ["cpu", "memory", "ephemeral-storage"].contains(&name.as_str());
            if !known && !name.starts_with("hugepages-") && !name.contains('/') {
                return Err(FieldError::new("not a resource of containers").at(field));
            }
            let Some(amount) = quantity::amount(given).filter(|amount| *amount >= 0.0) else {
                return Err(FieldError::new(format!("{given} is not a quantity of zero or more")).at(field));
            };
            // The margin absorbs rounding between spellings of one amount, such as 0.3 and 300m.
            let limit = resources.limits.get(name).and_then(quantity::amount);
            if limit.is_some_and(|limit| amount > limit * (1.0 + 1e-12)) {
                return Err(FieldError::new(format!("{} is more than its limit", quantity::text(given))).at(field));
            }
        }
    }
    Ok(())
}

fn check_service(service: &ServiceParameters) -> Result<(), FieldError> {
    if let Some(range) = service.source_ranges.iter().flatten().find(|range| !is_cidr(range)) {
        let cause = format!("{range:?} is not a range such as 192.0.2.0/24");
        return Err(FieldError::new(cause).at("spec.service.sourceRanges"));
    }
    if matches!(service.ip_families.as_deref(), Some([first, second]) if first == second) {
        return Err(listed_twice("a family").at("spec.service.ipFamilies"));
    }
    let fixed = || service.node_ports.iter().flatten();
    if let Some(port) = repeated(fixed().map(|it| it.port)).or_else(|| repeated(fixed().map(|it| it.node_port))) {
        return Err(listed_twice(port).at("spec.service.nodePorts"));
    }
    check_reserved("spec.service.annotations", service.annotations.iter().flat_map(|all| all.keys()))
}

fn check_hostnames(hostnames: &HostnameParameters) -> Result<(), FieldError> {
    if let Some(name) = repeated(hostnames.reserved.iter().flatten().map(|entry| &entry.hostname)) {
        return Err(listed_twice(name).at("spec.hostnames.reserved"));
    }
    for (index, pattern) in hostnames.allowed.iter().flatten().enumerate() {
        if !hostname::is_valid(&pattern.replace(NAMESPACE_PLACEHOLDER, "a")) {
            let cause = format!(
                "{pattern:?} is not a lower-case hostname or wildcard, in which only {NAMESPACE_PLACEHOLDER} may stand \
                 for a name"
            );
            return Err(FieldError::new(cause).at(format!("spec.hostnames.allowed[{index}]")));
        }
    }
    Ok(())
}

fn check_addresses(addresses: &AddressParameters) -> Result<(), FieldError> {
    for address in addresses.advertised.iter().flatten() {
        if address.parse::<IpAddr>().is_err() && !is_hostname(address) {
            let cause = format!("{address:?} is not an IP address or a lower-case hostname");
            return Err(FieldError::new(cause).at("spec.addresses.advertised"));
        }
    }
    Ok(())
}

fn listed_twice(entry: impl Display) -> FieldError {
    FieldError::new(format!("{entry} is listed twice"))
}

fn repeated<T: Ord + Copy>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let mut seen = BTreeSet::new();
    items.find(|item| !seen.insert(*item))
}

fn is_cidr(range: &str) -> bool {
    range.contains('/') && portico_routing::cidr::parse(range).is_some()
}

/// A name of digits and dots is a mistyped address.
fn is_hostname(name: &str) -> bool {
    hostname::is_valid(name) && !name.contains('*') && name.contains(|c: char| c.is_ascii_lowercase())
}
