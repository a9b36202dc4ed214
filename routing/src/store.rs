//! The input objects, and the one accessor through which derivations read them.

use std::cell::RefCell;
use std::collections::HashMap;

use portico_crds::{HostnameClaimSpec, Reason};

use crate::api::{BackendTlsPolicy, Credentials, EndpointSlice, Labels, ListenerSet, Object, Service, Target};
use crate::field::FieldError;
use crate::index::Index;
use crate::key::{Key, Kind, ObjectId};
use crate::status::Problem;

/// Something that a derivation read. When it changes, the derivation runs again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Dependency {
    /// The object, present or not. For a backend this includes the policies on it, but not its endpoints.
    Object(ObjectId),
    /// The listeners that a Gateway or ListenerSet offers to routes.
    Parent(ObjectId),
    /// The ReferenceGrants of a namespace.
    Grants(Key),
    /// About how many endpoints a backend has.
    EndpointCount(ObjectId),
    DefaultGateways,
}

#[derive(Default)]
pub(crate) struct Store {
    objects: HashMap<ObjectId, Object>,
    /// The objects that speak about another one: slices and policies by backend, ListenerSets and claims by
    /// Gateway, grants by namespace.
    about: Index<ObjectId, ObjectId>,
}

fn namespace_id(name: &str) -> ObjectId {
    ObjectId::new(Kind::Namespace, Key::global(name))
}

impl Store {
    /// Returns the previous object.
    pub fn set(&mut self, id: &ObjectId, object: Option<Object>) -> Option<Object> {
        let previous = self.objects.remove(id);
        for subject in previous.iter().flat_map(Object::subjects) {
            self.about.remove(&subject, id);
        }
        if let Some(object) = object {
            for subject in object.subjects() {
                self.about.insert(self.own_id(subject), id.clone());
            }
            self.objects.insert(id.clone(), object);
        }
        previous
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Object> {
        self.objects.get(id)
    }

    /// The store's own copy of `id`, where it has one, which saves holding the name once more.
    pub fn own_id(&self, id: ObjectId) -> ObjectId {
        self.objects.get_key_value(&id).map_or(id, |(own, _)| own.clone())
    }

    pub fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.objects.keys()
    }

    fn about<'a>(&'a self, subject: &ObjectId, kind: Kind) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.about.get(subject).filter(move |id| id.kind == kind).filter_map(|id| self.objects.get(id))
    }

    pub fn service(&self, id: &ObjectId) -> Option<&Service> {
        if let Object::Service(_, service) = self.get(id)? { Some(service) } else { None }
    }

    pub fn slices<'a>(&'a self, backend: &ObjectId) -> impl Iterator<Item = &'a EndpointSlice> + use<'a> {
        self.about(backend, Kind::EndpointSlice)
            .filter_map(|object| if let Object::EndpointSlice(slice) = object { Some(&**slice) } else { None })
    }

    pub fn tls_policies<'a>(&'a self, backend: &ObjectId) -> impl Iterator<Item = &'a BackendTlsPolicy> + use<'a> {
        self.about(backend, Kind::BackendTlsPolicy)
            .filter_map(|object| if let Object::BackendTlsPolicy(policy) = object { Some(&**policy) } else { None })
    }

    pub fn hostname_claims<'a>(&'a self, gateway: &ObjectId) -> impl Iterator<Item = &'a HostnameClaimSpec> + use<'a> {
        self.about(gateway, Kind::HostnameClaim)
            .filter_map(|object| if let Object::HostnameClaim(claim) = object { Some(&claim.spec) } else { None })
    }

    pub fn listener_sets<'a>(&'a self, gateway: &ObjectId) -> impl Iterator<Item = &'a ListenerSet> + use<'a> {
        self.about(gateway, Kind::ListenerSet)
            .filter_map(|object| if let Object::ListenerSet(set) = object { Some(&**set) } else { None })
    }
}

/// Reads the store on behalf of one object, and remembers what was read.
pub(crate) struct Reader<'a> {
    pub store: &'a Store,
    read: RefCell<Vec<Dependency>>,
}

impl<'a> Reader<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, read: RefCell::default() }
    }

    pub fn note(&self, dependency: Dependency) {
        self.read.borrow_mut().push(dependency);
    }

    pub fn finish(self) -> Box<[Dependency]> {
        let mut read = self.read.into_inner();
        read.sort();
        read.dedup();
        read.into()
    }

    pub fn get(&self, id: &ObjectId) -> Option<&'a Object> {
        self.note(Dependency::Object(self.store.own_id(id.clone())));
        self.store.get(id)
    }

    pub fn namespace_labels(&self, name: &str) -> Option<&'a Labels> {
        if let Object::Namespace(namespace) = self.get(&namespace_id(name))? {
            Some(&namespace.metadata.labels)
        } else {
            None
        }
    }

    /// The object that `referrer` means by `target`, if it may use it and it is one of `kinds`.
    pub fn resolve(
        &self,
        referrer: &ObjectId,
        target: Target<'_>,
        kinds: &[Kind],
        wrong_kind: Reason,
    ) -> Result<ObjectId, Problem> {
        let Some(kind) = target.known_kind().filter(|kind| kinds.contains(kind)) else {
            let wanted: Vec<_> = kinds.iter().map(|kind| kind.name()).collect();
            let message =
                format!("kind {} is not supported here, only {}", target.qualified_kind(), wanted.join(" and "));
            return Err(Problem::new(wrong_kind, message));
        };
        let home = referrer.key.namespace();
        let id = ObjectId::new(kind, target.key(home));
        if id.key.namespace() == home {
            return Ok(id);
        }
        let namespace = namespace_id(id.key.namespace());
        self.note(Dependency::Grants(namespace.key.clone()));
        let mut grants = self.store.about(&namespace, Kind::ReferenceGrant);
        if grants.any(|object| matches!(object, Object::ReferenceGrant(grant) if grant.permits(referrer, &id))) {
            return Ok(id);
        }
        let (theirs, kind) = (id.key.namespace(), referrer.kind);
        let message = format!("no ReferenceGrant in namespace {theirs} lets a {kind} in namespace {home} use {id}");
        Err(Problem::new(Reason::RefNotPermitted, message))
    }

    /// One part of a Secret or ConfigMap; `reason` reports that it is missing or unusable.
    pub fn credential<T: Clone>(
        &self,
        id: &ObjectId,
        part: impl Fn(&Credentials) -> &Result<T, FieldError>,
        reason: Reason,
    ) -> Result<T, Problem> {
        let Some(Object::Credentials(_, credentials)) = self.get(id) else {
            return Err(Problem::new(reason, format!("{id} does not exist")));
        };
        part(credentials).clone().map_err(|cause| Problem::new(reason, format!("{id} cannot be used: {cause}")))
    }
}
