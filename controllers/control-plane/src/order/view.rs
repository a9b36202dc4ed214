//! What the watches have delivered, whether or not it has reached the engine.

use std::collections::{BTreeMap, HashMap, HashSet};

use kube::api::ApiResource;
use portico_routing::{Key, Kind, ObjectId};
use portico_runtime::watch::Version;

/// Some objects of one kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Object(ObjectId),
    Namespace(Kind, String),
    Cluster(Kind),
}

impl Scope {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Object(id) => id.kind,
            Self::Namespace(kind, _) | Self::Cluster(kind) => *kind,
        }
    }

    /// `None` for all namespaces, and for a kind that has none.
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Object(id) if id.kind.is_namespaced() => Some(id.key.namespace()),
            Self::Namespace(_, namespace) => Some(namespace),
            _ => None,
        }
    }

    /// Itself, and then each scope that includes it.
    pub fn with_wider(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |scope| match scope {
            Self::Object(id) if id.kind.is_namespaced() => {
                Some(Self::Namespace(id.kind, id.key.namespace().to_owned()))
            }
            Self::Object(_) | Self::Namespace(..) => Some(Self::Cluster(scope.kind())),
            Self::Cluster(_) => None,
        })
    }

    /// The entries that lie in it, of a map that holds objects of its kind.
    pub fn select<'a, V>(&'a self, objects: &'a BTreeMap<Key, V>) -> impl Iterator<Item = (&'a Key, &'a V)> {
        let from_first = match self {
            Self::Object(id) => objects.range::<Key, _>(&id.key..),
            Self::Namespace(_, namespace) => objects.range(Key::new(namespace, "")..),
            Self::Cluster(_) => objects.range::<Key, _>(..),
        };
        from_first.take_while(move |(key, _)| match self {
            Self::Object(id) => id.key == **key,
            Self::Namespace(_, namespace) => key.namespace() == namespace,
            Self::Cluster(_) => true,
        })
    }
}

/// What the API server held in some scope at one version.
#[derive(Default)]
pub struct Listing {
    pub version: Version,
    pub objects: BTreeMap<Key, Version>,
}

#[derive(Default)]
pub struct KindView {
    /// `None` where the cluster does not serve the kind.
    pub resource: Option<ApiResource>,
    pub definition: Option<String>,
    /// Every change up to this version has been delivered.
    pub reached: Version,
    pub objects: BTreeMap<Key, Version>,
    /// While a list is under way, the objects that it has yet to confirm.
    pub unconfirmed: Option<HashSet<Key>>,
    pub has_listed: bool,
}

impl KindView {
    pub fn is_listed(&self) -> bool {
        self.has_listed && self.unconfirmed.is_none()
    }

    /// Whether the watch has delivered all that `listing` shows of `scope`.
    pub fn agrees_with(&self, listing: &Listing, scope: &Scope) -> bool {
        let none_is_outdated = scope
            .select(&self.objects)
            .all(|(key, seen)| *seen > listing.version || listing.objects.get(key) == Some(seen));
        // An undelivered route exposes nothing, and those outside the watched namespaces are never delivered.
        let none_is_missing =
            !scope.kind().is_guard() || scope.select(&listing.objects).all(|(key, _)| self.objects.contains_key(key));
        none_is_outdated && none_is_missing
    }
}

#[derive(Default)]
pub struct View(HashMap<Kind, KindView>);

impl View {
    pub fn of(&self, kind: Kind) -> Option<&KindView> {
        self.0.get(&kind)
    }

    pub fn of_mut(&mut self, kind: Kind) -> &mut KindView {
        self.0.entry(kind).or_default()
    }

    pub fn is_served(&self, kind: Kind) -> bool {
        self.of(kind).is_some_and(|view| view.resource.is_some())
    }

    pub fn ids<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = ObjectId> + 'a {
        let objects = self.of(scope.kind()).into_iter().flat_map(|view| scope.select(&view.objects));
        objects.map(|(key, _)| ObjectId::new(scope.kind(), key.clone()))
    }
}
