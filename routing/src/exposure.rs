//! A Gateway's ports and hostnames, for its Service and for DNS.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use portico_crds::{HostnameClaimSpec, Reason};

use crate::admission::{Admission, Holders, Holding, Rules, Use, parameters_of};
use crate::api::{Gateway, GatewayClassSpec, GatewayParameters, Labels, ListenerSet, ParentReference, Policy, Route};
use crate::compile::attachment::{self, Attachment};
use crate::compile::gateway::{CompiledListener, Parent};
use crate::hostname::{self, Hostname};
use crate::key::{Key, Kind, ObjectId};
use crate::listeners::{self, Member, Port};
use crate::model::ListenerId;

/// Reasons that mean "not yours", as opposed to a mistake that its author will mend.
const NAME_REFUSALS: [Reason; 3] = [Reason::HostnameReserved, Reason::HostnameTaken, Reason::HostnameNotAllowed];

/// What decides a Gateway's exposure. Objects that concern other Gateways are passed over.
pub struct GatewayObjects<'a> {
    pub gateway: &'a Gateway,
    pub class: Option<&'a GatewayClassSpec>,
    pub parameters: Vec<&'a GatewayParameters>,
    pub sets: Vec<&'a ListenerSet>,
    /// Their rules play no part.
    pub routes: Vec<(Kind, &'a Route)>,
    /// Those in the Gateway's namespace.
    pub claims: Vec<&'a HostnameClaimSpec>,
    pub client_policies: Vec<&'a Policy>,
    pub namespace_labels: &'a dyn Fn(&str) -> Option<&'a Labels>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exposure {
    pub ports: BTreeSet<Port>,
    /// Each hostname that a listener or route names, and may.
    pub hostnames: BTreeMap<Hostname, Vec<Mention>>,
    pub is_exclusive: bool,
    pub holders: BTreeMap<Hostname, Holding>,
    /// `None` while the parameters cannot be read, when none of this should be acted on.
    pub release_after_seconds: Option<i32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mention {
    /// The Gateway, ListenerSet or route that names the hostname.
    pub source: ObjectId,
    /// The Gateway or ListenerSet whose listener serves it.
    pub parent: ObjectId,
    /// False for a broken listener, and for a route that fails to attach.
    pub is_served: bool,
    /// The source is a route that asks for default Gateways, and has not chosen this one.
    pub is_by_default: bool,
}

impl GatewayObjects<'_> {
    /// Whether [`routes`](Self::routes) can make a difference to anything but their own hostnames.
    pub fn is_exclusive(&self) -> bool {
        self.rules().is_exclusive()
    }

    fn rules(&self) -> Rules {
        let find = |key: Key| self.parameters.iter().copied().find(|it| it.metadata.key() == key);
        let own = Some(self.gateway.metadata.key());
        let sets: Vec<_> = self.sets.iter().copied().filter(|set| set.gateway() == own).collect();
        Rules::new(self.gateway, &sets, &parameters_of(self.gateway, self.class, find), None)
    }
}

pub fn expose(objects: &GatewayObjects<'_>) -> Exposure {
    let rules = Arc::new(objects.rules());
    let merge = |holders: &Holders| {
        let admission = Admission { rules: &rules, holders };
        listeners::merge(admission, objects.gateway, objects.sets.iter().copied(), objects.namespace_labels)
    };
    let mut members = merge(&Holders::default());
    // Which listeners a parent offers to routes does not depend on whether they are accepted.
    let parent = |member: &Member<'_>| (member.id.clone(), Parent::new(objects.gateway, member, "".into(), &rules));
    let parents: BTreeMap<ObjectId, Parent> = members.iter().map(parent).collect();
    let routes = references(objects, &parents);

    let mut holders = Holders::default();
    if rules.is_exclusive() {
        let mut uses: Vec<Use> = members.iter().flat_map(|member| member.uses.iter().cloned()).collect();
        for reference in &routes {
            let names = reference.attach(objects, &holders).uses.into_iter();
            let (user, age) = (&reference.id, reference.route.metadata.age());
            uses.extend(names.map(|hostname| Use { hostname, user: user.clone(), age: age.clone() }));
        }
        let claims = objects.claims.iter().copied().filter(|it| it.gateway_name == objects.gateway.metadata.name);
        holders = Holders::assign(&rules, claims, uses.iter());
        members = merge(&holders);
    }

    let mut exposure = Exposure {
        ports: listeners::http3_ports(&members, objects.client_policies.iter().copied()),
        hostnames: BTreeMap::new(),
        is_exclusive: rules.is_exclusive(),
        holders: holders.held().clone(),
        release_after_seconds: rules.is_known().then(|| rules.release_after_seconds()),
    };
    let mut accepted = BTreeSet::new();
    for member in &members {
        for (listener, result) in &member.listeners {
            if let Ok(protocol) = result {
                exposure.ports.insert(protocol.port(listener.port));
                accepted.insert(ListenerId::new(&member.id, &listener.name));
            }
            let is_refused = result.as_ref().is_err_and(|problem| NAME_REFUSALS.contains(&problem.reason));
            if let (Some(name), false) = (&listener.hostname, is_refused) {
                let (source, parent) = (member.id.clone(), member.id.clone());
                exposure.mention(name, Mention { source, parent, is_served: result.is_ok(), is_by_default: false });
            }
        }
    }
    let admission = Admission { rules: &rules, holders: &holders };
    for reference in routes.iter().filter(|it| !it.route.spec.hostnames.is_empty()) {
        let attachments = reference.attach(objects, &holders).attachments.unwrap_or_default();
        let is_serving = |it: &&Attachment| it.protocol.has_hostnames() && accepted.contains(&it.listener);
        for name in attachments.iter().filter(is_serving).flat_map(|it| &it.hostnames) {
            exposure.mention(name, reference.mention(true));
        }
        for name in reference.intended_hostnames(objects) {
            if admission.allows(name, reference.id.key.namespace()) {
                exposure.mention(name, reference.mention(false));
            }
        }
    }
    exposure
}

impl Exposure {
    fn mention(&mut self, name: &str, mention: Mention) {
        let mentions = self.hostnames.entry(name.into()).or_default();
        match mentions.last_mut() {
            Some(last) if last.source == mention.source && last.parent == mention.parent => {
                last.is_served |= mention.is_served
            }
            _ => mentions.push(mention),
        }
    }
}

/// One `parentRef` of a route that names the Gateway or one of its ListenerSets.
struct RouteReference<'a> {
    id: ObjectId,
    route: &'a Route,
    reference: ParentReference,
    is_by_default: bool,
    parent_id: &'a ObjectId,
    parent: &'a Parent,
}

fn references<'a>(objects: &'a GatewayObjects<'_>, parents: &'a BTreeMap<ObjectId, Parent>) -> Vec<RouteReference<'a>> {
    let defaults: Vec<_> = parents.iter().filter(|(_, parent)| parent.takes_default_routes).map(|it| it.0).collect();
    let mut found = Vec::new();
    for (kind, route) in &objects.routes {
        let implied = attachment::default_references(route, defaults.iter().copied());
        for (index, reference) in route.spec.parent_refs.iter().cloned().chain(implied).enumerate() {
            let is_by_default = index >= route.spec.parent_refs.len();
            let named = attachment::parent_id(&reference, route).and_then(|id| parents.get_key_value(&id));
            if let Some((parent_id, parent)) = named {
                let id = ObjectId::new(*kind, route.metadata.key());
                found.push(RouteReference { id, route, reference, is_by_default, parent_id, parent });
            }
        }
    }
    found
}

impl RouteReference<'_> {
    fn mention(&self, is_served: bool) -> Mention {
        Mention {
            source: self.id.clone(),
            parent: self.parent_id.clone(),
            is_served,
            is_by_default: self.is_by_default,
        }
    }

    fn attach(&self, objects: &GatewayObjects<'_>, holders: &Holders) -> attachment::AttachResult {
        let parent = (self.parent_id, self.parent);
        attachment::attach((&self.id, self.route), &self.reference, parent, holders, objects.namespace_labels)
    }

    /// The names that the route would have without a slip in its reference or in the listener, so that such a slip
    /// deletes no DNS record. A namespace that no listener admits has none.
    fn intended_hostnames(&self, objects: &GatewayObjects<'_>) -> BTreeSet<&str> {
        let mut candidates: Vec<&CompiledListener> =
            self.parent.listeners.iter().filter(|it| it.is_selected(&self.reference)).collect();
        if candidates.is_empty() {
            candidates.extend(&self.parent.listeners);
        }
        let (home, namespace) = (self.parent_id.key.namespace(), self.id.key.namespace());
        candidates.retain(|listener| {
            listeners::admits(&listener.namespaces, "Same", home, namespace, objects.namespace_labels)
        });
        let mut names = BTreeSet::new();
        for listener in candidates {
            for name in &self.route.spec.hostnames {
                names.insert(hostname::intersect(&listener.hostname, name).unwrap_or(name));
            }
        }
        names
    }
}
