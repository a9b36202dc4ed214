//! The addresses behind a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use super::backend::{Backend, Upstream};
use crate::api::{AddressType, EndpointConditions, PortProtocol, Text};
use crate::model::{ClusterSettings, Endpoint, UpstreamProtocol};
use crate::store::Store;

/// What the weights of a cluster's endpoints add up to, before they are reduced.
const TOTAL_WEIGHT: u64 = 1 << 30;

/// Each backend's share is spread evenly over its addresses.
pub fn of(store: &Store, upstream: &Upstream) -> Vec<Endpoint> {
    let total: u64 = upstream.shares.iter().map(|(weight, _)| u64::from(*weight)).sum();
    let mut weights: BTreeMap<Option<SocketAddr>, (u64, usize)> = BTreeMap::new();
    for (index, (weight, backend)) in upstream.shares.iter().enumerate() {
        let mut addresses: Vec<_> = backend.iter().flat_map(|backend| addresses(store, backend)).map(Some).collect();
        if addresses.is_empty() {
            addresses.push(None);
        }
        let each = (TOTAL_WEIGHT * u64::from(*weight) / (total * addresses.len() as u64).max(1)).max(1);
        for address in addresses {
            weights.entry(address).or_insert((0, index)).0 += each;
        }
    }
    if weights.keys().all(Option::is_none) {
        return Vec::new();
    }
    let divisor = weights.values().fold(0, |divisor, (weight, _)| greatest_common_divisor(divisor, *weight));
    let zones = zones(store, upstream);
    let endpoint = |(address, (weight, backend)): (Option<SocketAddr>, _)| Endpoint {
        address,
        weight: u32::try_from(weight / divisor).unwrap_or(u32::MAX),
        backend,
        zone: address.and_then(|address| zones.get(&address.ip()).copied().cloned()),
    };
    weights.into_iter().map(endpoint).collect()
}

fn zones<'a>(store: &'a Store, upstream: &Upstream) -> BTreeMap<IpAddr, &'a Text> {
    match (upstream.settings.as_deref(), &*upstream.shares) {
        (Some(ClusterSettings::Tuned(settings)), [(_, Some(backend))]) if settings.prefers_same_zone => {
            let endpoints = store.slices(&backend.id).flat_map(|slice| slice.endpoints());
            endpoints.filter_map(|endpoint| endpoint.address.zip(endpoint.zone.as_ref())).collect()
        }
        _ => BTreeMap::new(),
    }
}

fn greatest_common_divisor(left: u64, right: u64) -> u64 {
    if right == 0 { left } else { greatest_common_divisor(right, left % right) }
}

/// One family only, so that a dual-stack Pod counts once. Terminating Pods that still serve are the last resort.
fn addresses(store: &Store, backend: &Backend) -> BTreeSet<SocketAddr> {
    let primary = store.service(&backend.id).and_then(|service| service.spec.ip_families.first());
    let families = match primary {
        Some(AddressType::IPv6) => [AddressType::IPv6, AddressType::IPv4],
        _ => [AddressType::IPv4, AddressType::IPv6],
    };
    [EndpointConditions::is_ready, EndpointConditions::serves_while_terminating]
        .into_iter()
        .flat_map(|usable| families.map(|family| (usable, family)))
        .map(|(usable, family)| select(store, backend, family, usable))
        .find(|addresses| !addresses.is_empty())
        .unwrap_or_default()
}

fn select(
    store: &Store,
    backend: &Backend,
    family: AddressType,
    usable: fn(EndpointConditions) -> bool,
) -> BTreeSet<SocketAddr> {
    let transport = if backend.protocol == UpstreamProtocol::Udp { PortProtocol::Udp } else { PortProtocol::Tcp };
    let mut addresses = BTreeSet::new();
    for slice in store.slices(&backend.id).filter(|slice| slice.address_type == family) {
        let mut ports = slice.ports.iter().flatten();
        let port = ports.find(|port| *port.name == *backend.port_name && port.protocol == transport);
        let Some(port) = port.and_then(|port| port.port) else { continue };
        let endpoints = slice.endpoints().iter().filter(|endpoint| usable(endpoint.conditions));
        addresses.extend(endpoints.filter_map(|endpoint| Some(SocketAddr::new(endpoint.address?, port))));
    }
    addresses
}
