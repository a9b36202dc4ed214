//! What `--dns` answers.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use portico_dns::Name;

use crate::offline::Workspace;

/// The same names that the operator would publish.
pub fn of_listeners(Workspace { engine, .. }: &Workspace) -> Vec<Name> {
    let hostnames: BTreeSet<_> = engine.gateways().flat_map(|gateway| engine.listener_hostnames(gateway)).collect();
    hostnames.into_iter().flat_map(|name| Name::parse(name)).collect()
}

/// Nobody can connect to the unspecified address, so loopback stands in for it.
pub fn addresses(bind: IpAddr) -> Vec<IpAddr> {
    match bind {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => vec![Ipv4Addr::LOCALHOST.into()],
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        _ => vec![bind],
    }
}
