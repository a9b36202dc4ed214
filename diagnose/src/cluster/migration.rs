//! Reads the objects that `portico migrate` converts.

use portico_migrate::{SOURCE_KINDS, is_istio_restriction};
use serde_json::Value;

use super::kinds::Resource;
use super::{Cluster, Failure};

impl Cluster {
    /// Most of these kinds are other projects', so they stay JSON. An empty `namespace` is all of them.
    pub async fn migration_sources(&self, namespace: &str) -> Result<Vec<Value>, Failure> {
        let mut objects: Vec<Value> = Vec::new();
        for (group, kind) in SOURCE_KINDS {
            // Istio keeps the restrictions on a gateway with its Pods, which may be anywhere.
            let has_istio_gateway = objects.iter().any(|object| object["kind"] == "Gateway");
            let namespace = if has_istio_gateway && is_istio_restriction(kind) { "" } else { namespace };
            let api_version = if group.is_empty() { "v1".to_owned() } else { format!("{group}/v1") };
            for listed in self.list(&Resource::new(group, kind), namespace, "").await? {
                let mut fields = listed.fields();
                fields.insert("apiVersion".to_owned(), api_version.clone().into());
                objects.push(fields.into());
            }
        }
        Ok(objects)
    }
}
