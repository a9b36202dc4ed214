//! Which other objects must be up to date before a change may take effect.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use portico_routing::api::{AllowedNamespaces, Listener, Object};
use portico_routing::kind::Role;
use portico_routing::{Key, Kind, ObjectId};

use super::backends::backends_of;
use super::change::{Change, Objects};
use super::view::Scope;
use crate::requests::is_name;

#[derive(Default)]
pub struct Needs {
    /// The API server must confirm that the watches have delivered all of these.
    pub confirmed: BTreeSet<Scope>,
    /// Earlier changes in these go first, as do those in `confirmed`.
    pub preceding: BTreeSet<Scope>,
    /// The Secrets of the SecurityPolicies on these are read anew.
    pub protected: BTreeSet<ObjectId>,
}

impl Needs {
    /// Where earlier changes go first.
    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.confirmed.iter().chain(&self.preceding)
    }

    fn confirm_object(&mut self, id: &ObjectId) {
        if is_name(id.key.name()) && (!id.kind.is_namespaced() || is_name(id.key.namespace())) {
            self.confirmed.insert(Scope::Object(id.clone()));
        }
    }

    fn confirm_namespace(&mut self, kinds: impl IntoIterator<Item = Kind>, namespace: &str) {
        if is_name(namespace) {
            self.confirmed.extend(kinds.into_iter().map(|kind| Scope::Namespace(kind, namespace.to_owned())));
        }
    }

    /// What decides whether, and how, a backend in that namespace is reached from another.
    fn confirm_foreign(&mut self, namespace: &str) {
        let kinds = Kind::all_where(|kind| [Role::Grant, Role::BackendPolicy].contains(&kind.role()));
        self.confirm_namespace(kinds, namespace);
    }

    /// For a change that only adds a restriction, and so must not wait for the API server.
    pub fn of_new_policy(id: &ObjectId, change: &Change) -> Self {
        let namespaces = change.summary.foreign_namespaces.iter();
        let grants = namespaces.map(|namespace| Scope::Namespace(Kind::ReferenceGrant, namespace.clone()));
        Self { preceding: grants.chain([Scope::Object(id.clone())]).collect(), ..Self::default() }
    }
}

/// Some routes of one kind and namespace ask for this parent.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Attachment {
    parent: ObjectId,
    route_kind: Kind,
    namespace: String,
    /// The other namespaces in which they have backends.
    backend_namespaces: BTreeSet<String>,
}

pub struct Planner<'a> {
    objects: Objects<'a>,
    /// Those of all routes. A change of one route does without.
    attachments: OnceCell<BTreeSet<Attachment>>,
    default_gateways: OnceCell<Vec<ObjectId>>,
    routes_by_backend: OnceCell<BTreeMap<Key, Vec<ObjectId>>>,
}

impl<'a> Planner<'a> {
    pub fn new(objects: Objects<'a>) -> Self {
        Self {
            objects,
            attachments: OnceCell::new(),
            default_gateways: OnceCell::new(),
            routes_by_backend: OnceCell::new(),
        }
    }

    pub fn needs(&self, id: &ObjectId, change: &Change) -> Needs {
        let mut needs = Needs::default();
        needs.preceding.insert(Scope::Object(id.clone()));
        let foreign_namespaces = &change.summary.foreign_namespaces;
        match id.kind.role() {
            Role::Credential | Role::Backend => {
                // Its users may have turned to another one first.
                self.objects.engine.readers(id).into_iter().for_each(|reader| needs.confirm_object(reader));
                return needs;
            }
            Role::Route(_) => {
                self.around_route(id, &mut needs);
                needs.preceding.insert(Scope::Namespace(id.kind, id.key.namespace().to_owned()));
            }
            Role::Parent => self.around_parent(id, &mut needs),
            Role::Settings => {
                for gateway in self.gateways().filter(|gateway| self.settings_of(gateway).contains(id)) {
                    self.around_parent(&gateway, &mut needs);
                }
            }
            // The operator writes one long before it decides anything, so routes need no list of them.
            Role::Claim => {}
            Role::Namespace => self.around_namespace(id.key.name(), &mut needs),
            Role::Grant => {
                // Its users may have turned to a local object first.
                for reader in self.objects.engine.grant_readers(id.key.namespace()) {
                    needs.confirm_namespace([reader.kind], reader.key.namespace());
                }
                for namespace in foreign_namespaces {
                    self.around_routes(|attachment| attachment.namespace == *namespace, &mut needs);
                }
            }
            Role::AttachedPolicy | Role::BackendPolicy => self.around_targets(id, &mut needs),
            // Their changes never wait.
            Role::Endpoints | Role::Extension => {}
        }
        // With nothing to confirm so far, it concerns no Gateway of ours.
        if needs.confirmed.is_empty() {
            return needs;
        }
        needs.confirm_object(id);
        if id.kind.is_policy() {
            needs.confirm_namespace([id.kind], id.key.namespace());
        }
        if id.kind != Kind::ReferenceGrant {
            for namespace in foreign_namespaces {
                needs.confirm_foreign(namespace);
            }
        }
        needs
    }

    fn around_targets(&self, policy: &ObjectId, needs: &mut Needs) {
        let mut targets = BTreeSet::new();
        for (target, _) in self.objects.versions(policy).flat_map(targets_of) {
            if policy.kind.role() == Role::BackendPolicy {
                targets.extend(self.objects.engine.readers(&target).into_iter().cloned());
                targets.extend(self.routes_to(&target.key).cloned());
            } else {
                targets.insert(target);
            }
        }
        for target in &targets {
            if target.kind.is_route() {
                self.around_route(target, needs);
            } else if target.kind.is_parent() {
                self.around_parent(target, needs);
            } else {
                needs.confirm_object(target);
            }
        }
    }

    fn routes_to(&self, backend: &Key) -> impl Iterator<Item = &ObjectId> + use<'_> {
        let by_backend = self.routes_by_backend.get_or_init(|| {
            let mut by_backend: BTreeMap<Key, Vec<ObjectId>> = BTreeMap::new();
            for route in self.objects.routes() {
                for backend in backends_of(self.objects, route) {
                    by_backend.entry(backend).or_default().push(route.clone());
                }
            }
            by_backend
        });
        by_backend.get(backend).into_iter().flatten()
    }

    fn around_route(&self, route: &ObjectId, needs: &mut Needs) {
        for attachment in self.attachments_of(route) {
            needs.confirm_object(route);
            self.guards_of(&attachment, needs);
            needs.protected.extend(self.gateways_of(&attachment.parent));
            needs.protected.extend([route.clone(), attachment.parent]);
        }
    }

    fn around_parent(&self, parent: &ObjectId, needs: &mut Needs) {
        if !self.is_ours(parent) {
            return;
        }
        self.guards_of_parent(parent, needs);
        let is_below = |other: &ObjectId| other == parent || self.gateways_of(other).contains(parent);
        if parent.kind == Kind::Gateway {
            for set in self.objects.ids(&Scope::Cluster(Kind::ListenerSet)).into_iter().filter(is_below) {
                self.guards_of_parent(&set, needs);
            }
        }
        let is_attached = |attachment: &Attachment| {
            if parent.kind == Kind::Gateway { is_below(&attachment.parent) } else { attachment.parent == *parent }
        };
        self.around_routes(is_attached, needs);
    }

    /// Its labels matter only to selectors.
    fn around_namespace(&self, namespace: &str, needs: &mut Needs) {
        let selects_here = |it: &Attachment| it.namespace == namespace && self.has_selector(&it.parent);
        self.around_routes(selects_here, needs);
        for set in self.objects.ids(&Scope::Namespace(Kind::ListenerSet, namespace.to_owned())) {
            self.around_parent(&set, needs);
        }
    }

    fn around_routes(&self, is_concerned: impl Fn(&Attachment) -> bool, needs: &mut Needs) {
        let all = self.attachments.get_or_init(|| {
            let all: BTreeSet<_> = self.objects.routes().flat_map(|id| self.asked_for(id)).collect();
            all.into_iter().filter(|attachment| self.is_ours(&attachment.parent)).collect()
        });
        for attachment in all.iter().filter(|attachment| is_concerned(attachment)) {
            needs.confirm_namespace([attachment.route_kind], &attachment.namespace);
            self.guards_of(attachment, needs);
        }
    }

    /// All that can restrict the attached routes.
    fn guards_of(&self, attachment: &Attachment, needs: &mut Needs) {
        // A ClientPolicy applies to listeners only.
        let kinds = Kind::all_where(|kind| kind.is_policy() && kind != Kind::ClientPolicy);
        needs.confirm_namespace(kinds, &attachment.namespace);
        for namespace in &attachment.backend_namespaces {
            needs.confirm_foreign(namespace);
        }
        if self.has_selector(&attachment.parent) {
            needs.confirm_object(&namespace_id(&attachment.namespace));
        }
        self.guards_of_parent(&attachment.parent, needs);
    }

    fn guards_of_parent(&self, parent: &ObjectId, needs: &mut Needs) {
        let gateways = self.gateways_of(parent);
        for id in gateways.iter().chain([parent]) {
            needs.confirm_object(id);
            needs.confirm_namespace(Kind::all_where(Kind::is_attached_policy), id.key.namespace());
        }
        for gateway in &gateways {
            needs.preceding.insert(Scope::Namespace(Kind::HostnameClaim, gateway.key.namespace().to_owned()));
            self.settings_of(gateway).iter().for_each(|settings| needs.confirm_object(settings));
            if gateway != parent && self.has_selector(gateway) {
                needs.confirm_object(&namespace_id(parent.key.namespace()));
            }
        }
    }

    fn attachments_of(&self, route: &ObjectId) -> impl Iterator<Item = Attachment> {
        self.asked_for(route).into_iter().filter(|attachment| self.is_ours(&attachment.parent))
    }

    fn asked_for(&self, id: &ObjectId) -> Vec<Attachment> {
        let namespace = id.key.namespace();
        let mut parents = Vec::new();
        for object in self.objects.versions(id) {
            let Object::Route(_, route) = object else { continue };
            for target in route.spec.parent_refs.iter().map(|reference| reference.target()) {
                parents.extend(target.known_kind().map(|kind| ObjectId::new(kind, target.key(namespace))));
            }
            if route.spec.use_default_gateways.is_some() {
                parents.extend_from_slice(self.default_gateways());
            }
        }
        let backends = backends_of(self.objects, id);
        let foreign = backends.iter().map(Key::namespace).filter(|other| *other != namespace);
        let backend_namespaces: BTreeSet<String> = foreign.map(str::to_owned).collect();
        let attachment = |parent| Attachment {
            parent,
            route_kind: id.kind,
            namespace: namespace.to_owned(),
            backend_namespaces: backend_namespaces.clone(),
        };
        parents.into_iter().map(attachment).collect()
    }

    fn gateways(&self) -> impl Iterator<Item = ObjectId> + use<> {
        self.objects.ids(&Scope::Cluster(Kind::Gateway)).into_iter()
    }

    fn default_gateways(&self) -> &[ObjectId] {
        let is_default = |object: &Object| matches!(object, Object::Gateway(it) if it.spec.default_scope.is_some());
        self.default_gateways
            .get_or_init(|| self.gateways().filter(|id| self.objects.versions(id).any(is_default)).collect())
    }

    fn gateways_of(&self, parent: &ObjectId) -> BTreeSet<ObjectId> {
        self.objects.versions(parent).filter_map(gateway_of).collect()
    }

    fn settings_of(&self, gateway: &ObjectId) -> BTreeSet<ObjectId> {
        settings_of(self.objects, gateway)
    }

    fn is_ours(&self, parent: &ObjectId) -> bool {
        let is_our_class = |object: &Object| matches!(object, Object::GatewayClass(it) if self.objects.controller_names.contains(&it.spec.controller_name));
        let mut settings = self.gateways_of(parent).into_iter().flat_map(|gateway| self.settings_of(&gateway));
        settings.any(|id| self.objects.versions(&id).any(is_our_class))
    }

    fn has_selector(&self, parent: &ObjectId) -> bool {
        let selects = |namespaces: &AllowedNamespaces| namespaces.from.as_deref() == Some("Selector");
        let any_selects = |listeners: &[Listener]| listeners.iter().any(|it| selects(&it.allowed_routes.namespaces));
        self.objects.versions(parent).any(|object| match object {
            Object::Gateway(it) => any_selects(&it.spec.listeners) || selects(&it.spec.allowed_listeners.namespaces),
            Object::ListenerSet(set) => any_selects(&set.spec.listeners),
            _ => false,
        })
    }
}

pub fn namespace_id(name: &str) -> ObjectId {
    ObjectId::new(Kind::Namespace, Key::global(name))
}

/// What a policy applies to, each with its section.
pub fn targets_of(object: &Object) -> Vec<(ObjectId, Option<&str>)> {
    match object {
        Object::Policy(policy) => policy.targets().collect(),
        Object::BackendTlsPolicy(policy) => policy.targets().collect(),
        Object::GatewayClass(_)
        | Object::Gateway(_)
        | Object::ListenerSet(_)
        | Object::Route(..)
        | Object::ReferenceGrant(_)
        | Object::GatewayParameters(_)
        | Object::HostnameClaim(_)
        | Object::EnvoyPatchPolicy(_)
        | Object::CustomFilter(_)
        | Object::Namespace(_)
        | Object::Service(..)
        | Object::EndpointSlice(_)
        | Object::Credentials(..) => Vec::new(),
    }
}

/// The Gateway that the object is, or that it asks to join.
pub fn gateway_of(object: &Object) -> Option<ObjectId> {
    match object {
        Object::Gateway(_) => Some(object.id()),
        Object::ListenerSet(set) => Some(ObjectId::new(Kind::Gateway, set.gateway()?)),
        _ => None,
    }
}

/// A Gateway's class, and the GatewayParameters of both.
pub fn settings_of(objects: Objects<'_>, gateway: &ObjectId) -> BTreeSet<ObjectId> {
    let mut settings = BTreeSet::new();
    for object in objects.versions(gateway) {
        let Object::Gateway(object) = object else { continue };
        let class = ObjectId::new(Kind::GatewayClass, Key::global(&object.spec.gateway_class_name));
        let own = object.spec.infrastructure.parameters_ref.iter().map(|it| (it.target(), gateway.key.namespace()));
        let of_class = objects.versions(&class).filter_map(|class| match class {
            Object::GatewayClass(class) => Some((class.spec.parameters_ref.as_ref()?.target(), "")),
            _ => None,
        });
        for (target, home) in own.chain(of_class) {
            if target.known_kind() == Some(Kind::GatewayParameters) {
                settings.insert(ObjectId::new(Kind::GatewayParameters, target.key(home)));
            }
        }
        settings.insert(class);
    }
    settings
}
