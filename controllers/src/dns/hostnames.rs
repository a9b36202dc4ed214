//! The hostnames that a Gateway publishes.

use std::collections::BTreeMap;

use kube::api::DynamicObject;
use portico_crds::DnsParameters;
use portico_routing::api::{Gateway, Labels, Listener, ListenerSet, ParentReference};
use portico_routing::listeners::{self, Member, Protocol};
use portico_routing::{Kind, hostname};
use serde::Deserialize;

/// As much of a route as says where its hostnames go. Its rules play no part, so a mistake in them deletes no record.
#[derive(Debug, PartialEq)]
pub struct RouteHostnames {
    pub kind: Kind,
    pub namespace: Box<str>,
    pub parents: Box<[ParentReference]>,
    pub hostnames: Box<[Box<str>]>,
}

impl RouteHostnames {
    pub fn reduce(kind: Kind, object: &DynamicObject) -> Option<Self> {
        let spec = &object.data["spec"];
        Some(Self {
            kind,
            namespace: object.metadata.namespace.as_deref()?.into(),
            parents: Deserialize::deserialize(&spec["parentRefs"]).ok()?,
            hostnames: Deserialize::deserialize(&spec["hostnames"]).ok()?,
        })
    }

    fn names(&self, member: &Member<'_>, listener: &Listener) -> bool {
        self.parents.iter().any(|parent| {
            parent.name == member.id.key.name()
                && parent.namespace.as_deref().unwrap_or(&self.namespace) == member.id.key.namespace()
                && parent.target().known_kind() == Some(member.id.kind)
                && parent.section_name.as_ref().is_none_or(|section| *section == listener.name)
                && parent.port.is_none_or(|port| port == listener.port)
        })
    }

    fn suits(&self, listener: &Listener, protocol: Option<Protocol>) -> bool {
        let kinds = &listener.allowed_routes.kinds;
        protocol.is_none_or(|protocol| protocol.route_kinds().contains(&self.kind))
            && (kinds.is_empty() || kinds.iter().any(|it| Kind::find(&it.group, &it.kind) == Some(self.kind)))
    }
}

/// Each hostname, and whether a valid listener serves it. One that only a broken listener names gets no new record,
/// but is not gone either.
pub fn hostnames<'l>(
    gateway: &Gateway,
    sets: &[&ListenerSet],
    routes: &[&RouteHostnames],
    parameters: &DnsParameters,
    namespace_labels: impl Fn(&str) -> Option<&'l Labels>,
) -> BTreeMap<String, bool> {
    let mut found = BTreeMap::new();
    let routes = if parameters.route_hostnames == Some(true) { routes } else { &[] };
    let sets = if parameters.listener_set_hostnames == Some(true) { sets } else { &[] };
    for member in listeners::merge(gateway, sets.iter().copied(), &namespace_labels) {
        for (listener, verdict) in &member.listeners {
            let (policy, home) = (&listener.allowed_routes.namespaces, member.id.key.namespace());
            let attached = routes.iter().filter(|route| {
                route.names(&member, listener)
                    && route.suits(listener, verdict.as_ref().ok().copied())
                    && listeners::admits(policy, "Same", home, &route.namespace, &namespace_labels)
            });
            let of_routes = attached.flat_map(|route| &route.hostnames);
            let of_routes = of_routes.filter_map(|name| hostname::intersect(listener.hostname_pattern(), name));
            for name in listener.hostname.as_deref().into_iter().chain(of_routes) {
                *found.entry(name.to_owned()).or_default() |= verdict.is_ok();
            }
        }
    }
    found
}
