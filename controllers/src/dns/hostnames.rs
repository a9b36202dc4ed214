//! The hostnames that a Gateway publishes.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::DynamicObject;
use portico_crds::DnsParameters;
use portico_routing::api::{Annotations, Gateway, Labels, Listener, ListenerSet, ParentReference};
use portico_routing::listeners::{self, Member, Protocol};
use portico_routing::{Key, Kind, ObjectId, hostname};
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hostname {
    /// Whether a valid listener serves it. A name that only a broken listener or a route that fails to attach names
    /// gets no new record, but is not gone either.
    pub is_served: bool,
    /// The namespace that holds it, on a Gateway whose names are exclusive.
    pub holder: Option<String>,
    /// The Gateway, ListenerSets and routes that name it.
    pub sources: BTreeSet<ObjectId>,
}

/// As much of a route as says where its hostnames go. Its rules play no part, so a mistake in them deletes no record.
#[derive(Debug, PartialEq)]
pub struct RouteHostnames {
    pub kind: Kind,
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub annotations: Annotations,
    pub parents: Box<[ParentReference]>,
    pub hostnames: Box<[Box<str>]>,
}

impl RouteHostnames {
    pub fn reduce(kind: Kind, object: &DynamicObject) -> Option<Self> {
        let spec = &object.data["spec"];
        Some(Self {
            kind,
            namespace: object.metadata.namespace.as_deref()?.into(),
            name: object.metadata.name.as_deref()?.into(),
            annotations: Deserialize::deserialize(serde_json::json!(object.metadata.annotations)).unwrap_or_default(),
            parents: Deserialize::deserialize(&spec["parentRefs"]).ok()?,
            hostnames: Deserialize::deserialize(&spec["hostnames"]).ok()?,
        })
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::new(self.kind, Key::new(&self.namespace, &self.name))
    }

    fn parents_in(&self, member: &Member<'_>) -> impl Iterator<Item = &ParentReference> {
        self.parents.iter().filter(move |parent| {
            parent.name == member.id.key.name()
                && parent.namespace.as_deref().unwrap_or(&self.namespace) == member.id.key.namespace()
                && parent.target().known_kind() == Some(member.id.kind)
        })
    }

    fn suits(&self, listener: &Listener, protocol: Protocol) -> bool {
        let kinds = &listener.allowed_routes.kinds;
        protocol.route_kinds().contains(&self.kind)
            && (kinds.is_empty() || kinds.iter().any(|it| Kind::find(&it.group, &it.kind) == Some(self.kind)))
    }
}

fn selects(parent: &ParentReference, listener: &Listener) -> bool {
    parent.section_name.as_ref().is_none_or(|section| *section == listener.name)
        && parent.port.is_none_or(|port| port == listener.port)
}

pub fn hostnames<'l>(
    gateway: &Gateway,
    sets: &[&ListenerSet],
    routes: &[&RouteHostnames],
    parameters: &DnsParameters,
    namespace_labels: impl Fn(&str) -> Option<&'l Labels>,
) -> BTreeMap<String, Hostname> {
    let mut found: BTreeMap<String, Hostname> = BTreeMap::new();
    let mut note = |name: &str, source: ObjectId, is_served: bool| {
        let hostname = found.entry(name.to_owned()).or_default();
        hostname.is_served |= is_served;
        hostname.sources.insert(source);
    };
    let routes = if parameters.route_hostnames == Some(true) { routes } else { &[] };
    let sets = if parameters.listener_set_hostnames == Some(true) { sets } else { &[] };
    for member in listeners::merge(gateway, sets.iter().copied(), &namespace_labels) {
        for (listener, verdict) in &member.listeners {
            listener.hostname.iter().for_each(|name| note(name, member.id.clone(), verdict.is_ok()));
        }
        let admits = |listener: &Listener, route: &RouteHostnames| {
            let (policy, home) = (&listener.allowed_routes.namespaces, member.id.key.namespace());
            listeners::admits(policy, "Same", home, &route.namespace, &namespace_labels)
        };
        for route in routes {
            for parent in route.parents_in(&member) {
                // A reference that selects no listener may have meant any of them.
                let is_astray = !member.listeners.iter().any(|(listener, _)| selects(parent, listener));
                let meant = member.listeners.iter().filter(|(listener, _)| is_astray || selects(parent, listener));
                for (listener, verdict) in meant.filter(|(listener, _)| admits(listener, route)) {
                    let is_attached = !is_astray && verdict.as_ref().is_ok_and(|it| route.suits(listener, *it));
                    for name in &route.hostnames {
                        match hostname::intersect(listener.hostname_pattern(), name) {
                            Some(shared) => note(shared, route.id(), is_attached),
                            None => note(name, route.id(), false),
                        }
                    }
                }
            }
        }
    }
    found
}
