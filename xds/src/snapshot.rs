//! One Gateway's whole configuration at one moment.

use std::sync::Arc;

use envoy_types::pb::google::protobuf::Any;

/// In the order in which a proxy needs them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ResourceType {
    Secret,
    Cluster,
    Endpoints,
    Listener,
    Filters,
    Scope,
    Routes,
}

impl ResourceType {
    pub const ALL: [Self; 7] =
        [Self::Secret, Self::Cluster, Self::Endpoints, Self::Listener, Self::Filters, Self::Scope, Self::Routes];

    pub fn url(self) -> &'static str {
        match self {
            Self::Secret => "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret",
            Self::Cluster => "type.googleapis.com/envoy.config.cluster.v3.Cluster",
            Self::Endpoints => "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
            Self::Listener => "type.googleapis.com/envoy.config.listener.v3.Listener",
            Self::Filters => "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig",
            Self::Scope => "type.googleapis.com/envoy.config.route.v3.ScopedRouteConfiguration",
            Self::Routes => "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
        }
    }

    pub fn from_url(url: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.url() == url)
    }
}

/// Encoded once and shared by all proxies. The encoding is deterministic, so its hash serves as the version on every
/// replica.
#[derive(Clone)]
pub(crate) struct Resource {
    hash: u128,
    body: Arc<[u8]>,
}

impl PartialEq for Resource {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Resource {
    pub fn new(body: Vec<u8>) -> Self {
        Self { hash: xxhash_rust::xxh3::xxh3_128(&body), body: body.into() }
    }

    pub fn body(&self) -> &[u8] {
        &self.body
    }

    pub fn version(&self) -> String {
        format!("{:032x}", self.hash)
    }

    pub fn to_any(&self, kind: ResourceType) -> Any {
        Any { type_url: kind.url().to_owned(), value: self.body.to_vec() }
    }
}

pub(crate) type Resources = imbl::OrdMap<Arc<str>, Resource>;

/// The map's own copy of `name`, where it has one, which saves holding the name once more.
pub(crate) fn own_name(resources: &Resources, name: &str) -> Arc<str> {
    resources.get_key_value(name).map_or_else(|| name.into(), |(own, _)| own.clone())
}

/// Snapshots share structure: cloning one is free, and comparing two costs only as much as they differ.
#[derive(Clone, Default, PartialEq)]
pub struct Snapshot {
    resources: [Resources; ResourceType::ALL.len()],
}

impl Snapshot {
    /// By name. Secrets hold their private keys.
    pub fn resources(&self, kind: ResourceType) -> impl Iterator<Item = (&str, Any)> {
        self.of(kind).iter().map(move |(name, resource)| (&**name, resource.to_any(kind)))
    }

    /// What was added, changed or removed since `earlier`.
    pub fn changes_since(&self, earlier: &Self) -> Vec<(ResourceType, String)> {
        use imbl::ordmap::DiffItem::{Add, Remove, Update};
        let changes = |kind| {
            earlier.of(kind).diff(self.of(kind)).map(move |change| match change {
                Add(name, _) | Remove(name, _) | Update { new: (name, _), .. } => (kind, name.to_string()),
            })
        };
        ResourceType::ALL.into_iter().flat_map(changes).collect()
    }

    pub(crate) fn of(&self, kind: ResourceType) -> &Resources {
        &self.resources[kind as usize]
    }

    /// Whether both are the same snapshot, and not merely equal.
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.resources.iter().zip(&other.resources).all(|(own, other)| own.ptr_eq(other))
    }

    pub(crate) fn insert(&mut self, kind: ResourceType, name: Arc<str>, resource: Resource) {
        self.resources[kind as usize].insert(name, resource);
    }

    /// Returns whether anything changed.
    pub(crate) fn set(&mut self, kind: ResourceType, name: &Arc<str>, body: Option<Vec<u8>>) -> bool {
        let resources = &mut self.resources[kind as usize];
        let hash = body.as_deref().map(xxhash_rust::xxh3::xxh3_128);
        if resources.get(name).map(|resource| resource.hash) == hash {
            return false;
        }
        match hash.zip(body) {
            Some((hash, body)) => resources.insert(name.clone(), Resource { hash, body: body.into() }),
            None => resources.remove(name),
        };
        true
    }
}

impl std::fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let versions = self.resources.iter().flatten().map(|(name, resource)| (name, resource.version()));
        f.debug_map().entries(versions).finish()
    }
}
