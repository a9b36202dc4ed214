//! What a Service should get, decided from the Service, its Namespace and the addresses that others hold.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use k8s_openapi::api::core::v1::{Namespace, Service, ServiceSpec};
use kube::ResourceExt;
use portico_e2e::load_balancer::{ADDRESSES, FAILURE};

const REQUESTED_ADDRESSES: [&str; 2] = ["metallb.io/loadBalancerIPs", "metallb.universe.tf/loadBalancerIPs"];

#[derive(Clone, PartialEq)]
pub enum Decision {
    /// IP addresses and hostnames. None means that the load balancer is pending.
    Grant(Vec<String>),
    /// A requested address cannot be had. As with MetalLB, the Service loses what it held.
    Refuse(String),
    /// The cloud's API fails. As with a cloud controller, the status stays as it is.
    Fail(String),
}

/// `None` for a Service that is not this controller's to serve.
pub fn decide(service: &Service, namespace: &Namespace, is_taken: impl Fn(&str) -> bool) -> Option<Decision> {
    let spec = service.spec.as_ref().filter(|spec| spec.type_.as_deref() == Some("LoadBalancer"))?;
    let annotation = |key: &str| service.annotations().get(key).or_else(|| namespace.annotations().get(key));
    if let Some(message) = annotation(FAILURE) {
        return Some(Decision::Fail(format!("Error syncing load balancer: failed to ensure load balancer: {message}")));
    }
    let cluster_ips = cluster_ips(spec);
    let primary = *cluster_ips.first()?;
    if let Some(list) = annotation(ADDRESSES) {
        return Some(Decision::Grant(entries(list).map(|entry| expand(entry, service, primary)).collect()));
    }
    if spec.load_balancer_class.is_some() {
        return None;
    }
    let requested = REQUESTED_ADDRESSES.iter().find_map(|key| service.annotations().get(*key));
    Some(match requested.or(spec.load_balancer_ip.as_ref()).filter(|list| !list.is_empty()) {
        Some(list) => {
            let addresses = entries(list).map(|entry| check_request(entry, &is_taken));
            addresses.collect::<Result<_, _>>().map_or_else(Decision::Refuse, Decision::Grant)
        }
        None => Decision::Grant(cluster_ips.iter().map(|ip| allocate(*ip, ip.is_ipv6())).collect()),
    })
}

pub fn cluster_ips(spec: &ServiceSpec) -> Vec<IpAddr> {
    spec.cluster_ips.iter().flatten().filter_map(|ip| ip.parse().ok()).collect()
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

fn expand(entry: &str, service: &Service, cluster_ip: IpAddr) -> String {
    match entry {
        "ipv4" => allocate(cluster_ip, false),
        "ipv6" => allocate(cluster_ip, true),
        "elb" => {
            let id: String = service.uid().unwrap_or_default().chars().filter(|c| *c != '-').take(31).collect();
            format!("a{id}-1234567890.us-east-1.elb.amazonaws.com")
        }
        literal => literal.to_owned(),
    }
}

/// Both Service ranges have 16 host bits, so reusing them gives unique and stable addresses without any state.
fn allocate(cluster_ip: IpAddr, ipv6: bool) -> String {
    let host = match cluster_ip {
        IpAddr::V4(ip) => ip.to_bits() as u16,
        IpAddr::V6(ip) => ip.to_bits() as u16,
    };
    let [high, low] = host.to_be_bytes();
    if ipv6 {
        Ipv6Addr::new(0xfd00, 0x201, 0, 0, 0, 0, 0, host).to_string()
    } else {
        Ipv4Addr::new(10, 201, high, low).to_string()
    }
}

fn check_request(address: &str, is_taken: impl Fn(&str) -> bool) -> Result<String, String> {
    let refusal = |why: &str| format!("Failed to allocate IP: {address:?} {why}");
    let ip: IpAddr = address.parse().map_err(|_| refusal("is not an IP address"))?;
    let in_pool = match ip {
        IpAddr::V4(ip) => matches!(ip.octets(), [10, 202, ..]),
        IpAddr::V6(ip) => matches!(ip.segments(), [0xfd00, 0x202, 0, 0, 0, 0, 0, _]),
    };
    match ip.to_string() {
        _ if !in_pool => Err(refusal("is not allowed in config")),
        address if is_taken(&address) => Err(refusal("is already in use by another Service")),
        address => Ok(address),
    }
}
