//! Which listeners a route attaches to, and under which hostnames.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use portico_crds::Reason;

use super::gateway::{CompiledListener, Parent};
use crate::admission::Holders;
use crate::api::{Labels, ParentReference, Route};
use crate::hostname::{self, Hostname};
use crate::key::{Key, ObjectId};
use crate::listeners::{self, Port, Protocol};
use crate::model::ListenerId;
use crate::status::Problem;
use crate::store::{Dependency, Reader};

#[derive(Debug, Default, PartialEq)]
pub struct RouteBinding {
    /// One for each reference to a parent of ours.
    pub parents: Box<[ParentResult]>,
    pub attachments: Box<[Attachment]>,
    /// The hostnames that the route asks to hold, on Gateways whose ownership is exclusive.
    pub uses: Box<[(Key, Hostname)]>,
}

#[derive(Debug, PartialEq)]
pub struct ParentResult {
    /// The reference's place in `parentRefs`; `None` for a default Gateway.
    pub reference: Option<usize>,
    pub gateway: Key,
    pub controller: Arc<str>,
    pub refused: Option<Box<Problem>>,
    /// The hostnames that the route is refused, although it is attached.
    pub lost: Option<Box<Problem>>,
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

/// The result of attaching a route to one parent.
pub struct AttachResult {
    pub attachments: Result<Vec<Attachment>, Problem>,
    pub lost: Option<Problem>,
    pub uses: BTreeSet<Hostname>,
}

pub fn bind<'h>(
    reader: &Reader<'_>,
    parents: &HashMap<ObjectId, Arc<Parent>>,
    holders: impl Fn(&Key) -> Option<&'h Holders>,
    (id, route): (&ObjectId, &Route),
) -> RouteBinding {
    if wants_default_gateways(route) {
        reader.note(Dependency::DefaultGateways);
    }
    let defaults = default_references(route, parents.iter().filter(|it| it.1.takes_default_routes).map(|it| it.0));
    let written = route.spec.parent_refs.iter().enumerate().map(|(index, reference)| (Some(index), reference));
    let (mut results, mut attachments, mut uses) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for (index, reference) in written.chain(defaults.iter().map(|reference| (None, reference))) {
        let Some(wanted) = parent_id(reference, route) else { continue };
        let found = parents.get_key_value(&wanted);
        reader.note(Dependency::Parent(found.map_or(&wanted, |(known, _)| known).clone()));
        let Some((parent_id, parent)) = found else { continue };
        let Some(holders) = holders(&parent.gateway) else { continue };
        let labels = |name: &str| reader.namespace_labels(name);
        let result = attach((id, route), reference, (parent_id, parent), holders, labels);
        uses.extend(result.uses.into_iter().map(|hostname| (parent.gateway.clone(), hostname)));
        let refused = match result.attachments {
            Ok(attached) => {
                attachments.extend(attached);
                None
            }
            Err(problem) => Some(Box::new(problem)),
        };
        let (gateway, controller) = (parent.gateway.clone(), parent.controller.clone());
        results.push(ParentResult { reference: index, gateway, controller, refused, lost: result.lost.map(Box::new) });
    }
    RouteBinding {
        parents: results.into(),
        attachments: attachments.into_iter().collect(),
        uses: uses.into_iter().collect(),
    }
}

pub fn parent_id(reference: &ParentReference, route: &Route) -> Option<ObjectId> {
    let target = reference.target();
    let kind = target.known_kind().filter(|kind| kind.is_parent())?;
    Some(ObjectId::new(kind, target.key(&route.metadata.namespace)))
}

fn wants_default_gateways(route: &Route) -> bool {
    route.spec.use_default_gateways.as_deref() == Some("All")
}

/// References to the default Gateways, if the route asks for them, but for those that it names itself.
pub fn default_references<'a>(route: &Route, defaults: impl Iterator<Item = &'a ObjectId>) -> Vec<ParentReference> {
    if !wants_default_gateways(route) {
        return Vec::new();
    }
    let named: Vec<_> = route.spec.parent_refs.iter().filter_map(|reference| parent_id(reference, route)).collect();
    let unnamed = defaults.filter(|id| !named.contains(id));
    let mut references: Vec<_> = unnamed.map(|id| ParentReference::to_gateway(&id.key)).collect();
    references.sort();
    references
}

/// A route keeps the hostnames that it may have. Were it refused whole, its requests there would reach broader routes.
pub fn attach<'l>(
    (id, route): (&ObjectId, &Route),
    reference: &ParentReference,
    (parent_id, parent): (&ObjectId, &Parent),
    holders: &Holders,
    namespace_labels: impl Fn(&str) -> Option<&'l Labels>,
) -> AttachResult {
    let mut attachments = match match_listeners(id, route, reference, parent_id, parent, namespace_labels) {
        Ok(attachments) => attachments,
        Err(problem) => return AttachResult { attachments: Err(problem), lost: None, uses: BTreeSet::new() },
    };
    let (rules, namespace) = (&parent.rules, id.key.namespace());
    let (mut refusals, mut uses) = (BTreeMap::new(), BTreeSet::new());
    for attachment in attachments.iter().filter(|it| it.protocol.has_hostnames()) {
        let is_admitted =
            || parent.listeners.iter().any(|listener| listener.id == attachment.listener && listener.is_admitted);
        for pattern in &attachment.hostnames {
            let mut result = rules.check_name(pattern, namespace);
            if result.is_ok() && rules.is_exclusive() && is_admitted() {
                // The administrator's redirect or default route must not take the names of the listeners that it spans.
                if !rules.is_gateway_namespace(namespace) || route.spec.hostnames.iter().any(|name| **name == **pattern)
                {
                    uses.insert(pattern.clone());
                }
                result = holders.check_name(rules, pattern, namespace);
            }
            if let Err(problem) = result {
                refusals.insert(pattern.clone(), problem);
            }
        }
    }
    let Some(first) = refusals.values().next().cloned() else {
        return AttachResult { attachments: Ok(attachments), lost: None, uses };
    };
    attachments.retain_mut(|attachment| {
        attachment.hostnames = attachment.hostnames.iter().filter(|it| !refusals.contains_key(*it)).cloned().collect();
        !attachment.hostnames.is_empty()
    });
    // It is no loss to go without a hostname that the route only inherits from a listener.
    let mut named = Vec::new();
    for (index, name) in route.spec.hostnames.iter().enumerate() {
        named.extend(refusals.get(name.as_str()).map(|it| it.clone().at(format_args!("spec.hostnames[{index}]"))));
    }
    let lost = Problem::join(&named);
    if attachments.is_empty() {
        return AttachResult { attachments: Err(lost.unwrap_or(first)), lost: None, uses };
    }
    AttachResult { attachments: Ok(attachments), lost, uses }
}

fn match_listeners<'l>(
    id: &ObjectId,
    route: &Route,
    reference: &ParentReference,
    parent_id: &ObjectId,
    parent: &Parent,
    namespace_labels: impl Fn(&str) -> Option<&'l Labels>,
) -> Result<Vec<Attachment>, Problem> {
    if !parent.allowed {
        let message = format!("{parent_id} is not allowed by Gateway {}", parent.gateway);
        return Err(Problem::new(Reason::NoMatchingParent, message));
    }
    let mut candidates: Vec<&CompiledListener> =
        parent.listeners.iter().filter(|listener| listener.is_selected(reference)).collect();
    if candidates.is_empty() {
        let name = reference.section_name.as_ref().map(|name| format!(" named {name:?}")).unwrap_or_default();
        let port = reference.port.map(|port| format!(" on port {port}")).unwrap_or_default();
        return Err(Problem::new(Reason::NoMatchingParent, format!("{parent_id} has no listener{name}{port}")));
    }

    let not_allowed = |what: String| {
        Problem::new(Reason::NotAllowedByListeners, format!("no selected listener of {parent_id} allows {what}"))
    };
    candidates.retain(|listener| listener.kinds.contains(&id.kind));
    if candidates.is_empty() {
        return Err(not_allowed(format!("kind {}", id.kind)));
    }
    let (home, namespace) = (parent_id.key.namespace(), id.key.namespace());
    candidates.retain(|listener| listeners::admits(&listener.namespaces, "Same", home, namespace, &namespace_labels));
    if candidates.is_empty() {
        return Err(not_allowed(format!("routes from namespace {namespace}")));
    }

    if let Some((index, name)) = route.spec.hostnames.iter().enumerate().find(|(_, name)| !hostname::is_valid(name)) {
        return Err(Problem::unsupported(format!("{name:?} is not a lower-case DNS name"))
            .at(format_args!("spec.hostnames[{index}]")));
    }
    let attachment = |listener: &&CompiledListener| {
        let (protocol, hostnames) = (listener.protocol?, hostnames(route, listener));
        (!hostnames.is_empty()).then(|| Attachment {
            gateway: parent.gateway.clone(),
            parent: parent_id.clone(),
            listener: listener.id.clone(),
            protocol,
            port: protocol.port(listener.port),
            hostnames,
            narrowed_by: narrowed_by(route, listener),
        })
    };
    let attachments: Vec<_> = candidates.iter().filter_map(attachment).collect();
    if attachments.is_empty() {
        let served: BTreeSet<_> = candidates.iter().map(|listener| &*listener.hostname).collect();
        let served = Vec::from_iter(served).join(", ");
        let message = format!("none matches the listeners of {parent_id}, which serve {served}");
        return Err(Problem::new(Reason::NoMatchingListenerHostname, message).at("spec.hostnames"));
    }
    Ok(attachments)
}

fn hostnames(route: &Route, listener: &CompiledListener) -> Box<[Hostname]> {
    if route.spec.hostnames.is_empty() || listener.protocol.is_some_and(|it| !it.has_hostnames()) {
        return [listener.hostname.clone()].into();
    }
    let narrowed = route.spec.hostnames.iter().filter_map(|name| hostname::intersect(&listener.hostname, name));
    narrowed.collect::<BTreeSet<_>>().into_iter().map(Hostname::from).collect()
}

fn narrowed_by(route: &Route, listener: &CompiledListener) -> usize {
    let is_listed = |pattern: String| route.spec.hostnames.iter().any(|name| *name == pattern);
    hostname::covering(&listener.hostname).position(is_listed).unwrap_or_default()
}
