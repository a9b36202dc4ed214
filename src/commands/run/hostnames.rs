//! What `--dns` answers.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use portico_dns::Name;
use portico_routing::api::Object;
use portico_routing::{Key, Kind, ObjectId, listeners};

use crate::offline::Workspace;

/// The same names that the operator would publish.
pub fn of_listeners(Workspace { engine, .. }: &Workspace) -> Vec<Name> {
    let labels = |namespace: &str| match engine.get(&ObjectId::new(Kind::Namespace, Key::global(namespace)))? {
        Object::Namespace(namespace) => Some(&namespace.metadata.labels),
        _ => None,
    };
    let mut names = Vec::new();
    for key in engine.gateways() {
        let Some(Object::Gateway(gateway)) = engine.get(&ObjectId::new(Kind::Gateway, key.clone())) else { continue };
        let sets = engine.members(key).filter_map(|member| match engine.get(member)? {
            Object::ListenerSet(set) => Some(&**set),
            _ => None,
        });
        names.extend(listeners::exposure(gateway, sets, labels).hostnames.keys().flat_map(|name| Name::parse(name)));
    }
    names
}

/// Nobody can connect to the unspecified address, so loopback stands in for it.
pub fn addresses(bind: IpAddr) -> Vec<IpAddr> {
    match bind {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => vec![Ipv4Addr::LOCALHOST.into()],
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        _ => vec![bind],
    }
}
