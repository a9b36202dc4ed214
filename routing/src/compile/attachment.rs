//! Which listeners a route attaches to, and under which hostnames.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::gateway::{Offer, Parent};
use crate::api::{ParentReference, Route};
use crate::hostname::{self, Hostname};
use crate::key::{Key, Kind, ObjectId};
use crate::listeners::{self, Port, Protocol};
use crate::model::ListenerId;
use crate::reservations;
use crate::status::Problem;
use crate::store::{Dependency, Reader};

#[derive(Debug, Default, PartialEq)]
pub struct Binding {
    /// One for each reference to a parent of ours.
    pub outcomes: Box<[Outcome]>,
    pub attachments: Box<[Attachment]>,
}

#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// Its place in `parentRefs`; `None` for a default Gateway.
    pub reference: Option<usize>,
    pub gateway: Key,
    pub controller: Arc<str>,
    pub refused: Option<Box<Problem>>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attachment {
    pub gateway: Key,
    pub parent: ObjectId,
    pub listener: ListenerId,
    pub protocol: Protocol,
    pub port: Port,
    /// The route's hostnames, narrowed to the listener's.
    pub hostnames: Box<[Hostname]>,
    /// How much broader than the listener's hostname the route's closest one was, before it was narrowed to that.
    pub narrowed_by: usize,
}

pub fn bind(reader: &Reader<'_>, parents: &HashMap<ObjectId, Arc<Parent>>, id: &ObjectId, route: &Route) -> Binding {
    let defaults = default_gateways(reader, parents, route);
    let written = route.spec.parent_refs.iter().enumerate().map(|(index, reference)| (Some(index), reference));
    let (mut outcomes, mut attachments) = (Vec::new(), BTreeSet::new());
    for (index, reference) in written.chain(defaults.iter().map(|reference| (None, reference))) {
        let Some(wanted) = parent_id(reference, route) else { continue };
        let found = parents.get_key_value(&wanted);
        reader.note(Dependency::Parent(found.map_or(&wanted, |(known, _)| known).clone()));
        let Some((parent_id, parent)) = found else { continue };
        let refused = match attach(reader, id, route, reference, parent_id, parent) {
            Ok(attached) => {
                attachments.extend(attached);
                None
            }
            Err(problem) => Some(Box::new(problem)),
        };
        let (gateway, controller) = (parent.gateway.clone(), parent.controller.clone());
        outcomes.push(Outcome { reference: index, gateway, controller, refused });
    }
    Binding { outcomes: outcomes.into(), attachments: attachments.into_iter().collect() }
}

fn parent_id(reference: &ParentReference, route: &Route) -> Option<ObjectId> {
    let target = reference.target();
    let kind = target.known_kind().filter(|kind| matches!(kind, Kind::Gateway | Kind::ListenerSet))?;
    Some(ObjectId::new(kind, target.key(&route.metadata.namespace)))
}

/// References to the default Gateways that the route asks for and does not name itself.
fn default_gateways(
    reader: &Reader<'_>,
    parents: &HashMap<ObjectId, Arc<Parent>>,
    route: &Route,
) -> Vec<ParentReference> {
    if route.spec.use_default_gateways.as_deref() != Some("All") {
        return Vec::new();
    }
    reader.note(Dependency::DefaultGateways);
    let named: Vec<_> = route.spec.parent_refs.iter().filter_map(|reference| parent_id(reference, route)).collect();
    let defaults = parents.iter().filter(|(id, parent)| parent.takes_default_routes && !named.contains(id));
    let mut references: Vec<_> = defaults.map(|(id, _)| ParentReference::to_gateway(&id.key)).collect();
    references.sort();
    references
}

fn attach(
    reader: &Reader<'_>,
    id: &ObjectId,
    route: &Route,
    reference: &ParentReference,
    parent_id: &ObjectId,
    parent: &Parent,
) -> Result<Vec<Attachment>, Problem> {
    if !parent.allowed {
        let message = format!("{parent_id} is not allowed by Gateway {}", parent.gateway);
        return Err(Problem::new("NoMatchingParent", message));
    }
    let mut offers: Vec<&Offer> = parent.listeners.iter().collect();
    offers.retain(|offer| reference.section_name.as_ref().is_none_or(|name| *name == offer.name));
    offers.retain(|offer| reference.port.is_none_or(|port| port == offer.port));
    if offers.is_empty() {
        let name = reference.section_name.as_ref().map(|name| format!(" named {name:?}")).unwrap_or_default();
        let port = reference.port.map(|port| format!(" on port {port}")).unwrap_or_default();
        return Err(Problem::new("NoMatchingParent", format!("{parent_id} has no listener{name}{port}")));
    }

    let not_allowed = |what: String| {
        Problem::new("NotAllowedByListeners", format!("no selected listener of {parent_id} allows {what}"))
    };
    offers.retain(|offer| offer.kinds.contains(&id.kind));
    if offers.is_empty() {
        return Err(not_allowed(format!("kind {}", id.kind)));
    }
    let (home, namespace) = (parent_id.key.namespace(), id.key.namespace());
    offers.retain(|offer| {
        listeners::admits(&offer.namespaces, "Same", home, namespace, |name| reader.namespace_labels(name))
    });
    if offers.is_empty() {
        return Err(not_allowed(format!("routes from namespace {namespace}")));
    }

    if let Some((index, name)) = route.spec.hostnames.iter().enumerate().find(|(_, name)| !hostname::is_valid(name)) {
        return Err(Problem::unsupported(format!("spec.hostnames[{index}]: {name:?} is not a lower-case DNS name")));
    }
    let attachment = |offer: &&Offer| {
        let (protocol, hostnames) = (offer.protocol?, hostnames(route, offer));
        (!hostnames.is_empty()).then(|| Attachment {
            gateway: parent.gateway.clone(),
            parent: parent_id.clone(),
            listener: offer.id.clone(),
            protocol,
            port: protocol.port(offer.port),
            hostnames,
            narrowed_by: narrowed_by(route, offer),
        })
    };
    let mut attachments: Vec<_> = offers.iter().filter_map(attachment).collect();
    if attachments.is_empty() {
        let served: BTreeSet<_> = offers.iter().map(|offer| &*offer.hostname).collect();
        let served = Vec::from_iter(served).join(", ");
        let message = format!("spec.hostnames: none matches the listeners of {parent_id}, which serve {served}");
        return Err(Problem::new("NoMatchingListenerHostname", message));
    }
    leave_reserved(&mut attachments, route, parent)?;
    Ok(attachments)
}

/// A route that asks for another's hostname is refused. One that only inherits it from a listener goes without.
fn leave_reserved(attachments: &mut Vec<Attachment>, route: &Route, parent: &Parent) -> Result<(), Problem> {
    let namespace = &route.metadata.namespace;
    let is_taken = |pattern: &&Hostname| !parent.reservations.allows(pattern, namespace);
    let taken: Vec<Hostname> = attachments.iter().flat_map(|it| &it.hostnames).filter(is_taken).cloned().collect();
    let Some(first) = taken.first() else { return Ok(()) };
    if let Some(index) = route.spec.hostnames.iter().position(|name| taken.iter().any(|it| **it == **name)) {
        let problem = reservations::refusal(&route.spec.hostnames[index], namespace);
        return Err(problem.at(format_args!("spec.hostnames[{index}]")));
    }
    attachments.retain_mut(|attachment| {
        attachment.hostnames = attachment.hostnames.iter().filter(|it| !taken.contains(it)).cloned().collect();
        !attachment.hostnames.is_empty()
    });
    if attachments.is_empty() { Err(reservations::refusal(first, namespace)) } else { Ok(()) }
}

fn hostnames(route: &Route, offer: &Offer) -> Box<[Hostname]> {
    if route.spec.hostnames.is_empty() || matches!(offer.protocol, Some(Protocol::Tcp | Protocol::Udp)) {
        return [offer.hostname.clone()].into();
    }
    let narrowed = route.spec.hostnames.iter().filter_map(|name| hostname::intersect(&offer.hostname, name));
    narrowed.collect::<BTreeSet<_>>().into_iter().map(Hostname::from).collect()
}

fn narrowed_by(route: &Route, offer: &Offer) -> usize {
    let is_listed = |pattern: String| route.spec.hostnames.iter().any(|name| *name == pattern);
    hostname::covering(&offer.hostname).position(is_listed).unwrap_or_default()
}
