//! Where the API server keeps each kind.

use portico_routing::Kind;
use portico_runtime::served::{VERSIONS, plural};

pub struct Resource {
    pub group: String,
    pub kind: String,
    pub plural: String,
    /// Most wanted first.
    pub versions: Vec<String>,
}

impl Resource {
    pub fn new(group: &str, kind: &str) -> Self {
        Self {
            group: group.into(),
            kind: kind.into(),
            plural: plural(kind),
            versions: VERSIONS.map(String::from).into(),
        }
    }

    pub fn core(kind: &str) -> Self {
        Self::new("", kind)
    }

    pub fn portico(kind: &str) -> Self {
        Self::new(portico_crds::GROUP, kind)
    }

    pub fn of(kind: Kind) -> Self {
        Self { plural: kind.plural().into(), ..Self::new(kind.group(), kind.name()) }
    }

    pub fn paths(&self, namespace: &str) -> impl Iterator<Item = String> {
        let root = if self.group.is_empty() { "/api".to_owned() } else { format!("/apis/{}", self.group) };
        let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        self.versions.iter().map(move |version| format!("{root}/{version}{scope}/{}", self.plural))
    }
}
