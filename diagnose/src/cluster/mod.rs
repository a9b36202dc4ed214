//! Reads from a cluster for the commands that an administrator runs. Every failure is one line.

pub mod access;
mod forward;
pub mod kinds;
mod migration;
mod objects;

use std::time::Duration;

use kinds::Resource;
pub use objects::{Head, MetadataExt, RawObject, parse_all};
use portico_routing::{ObjectId, hostname};
use portico_runtime::{ClusterFlags, apply};
use serde::Deserialize;
use serde_json::value::RawValue;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("you have no permission to {0}")]
    Forbidden(String),
    #[error("{0}")]
    Other(String),
}

pub struct Cluster {
    client: kube::Client,
    server: String,
    /// That of the kubeconfig's context.
    pub default_namespace: String,
}

impl Cluster {
    pub async fn connect(flags: &ClusterFlags) -> anyhow::Result<Self> {
        let mut config = flags.config().await?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.read_timeout = Some(READ_TIMEOUT);
        let server = config.cluster_url.to_string();
        let default_namespace = config.default_namespace.clone();
        Ok(Self { client: config.try_into()?, server, default_namespace })
    }

    /// `None` for what does not exist. `action` completes "cannot".
    async fn send(
        &self,
        request: http::request::Builder,
        body: Vec<u8>,
        action: &str,
    ) -> Result<Option<String>, Failure> {
        let request = request.body(body).map_err(|error| Failure::Other(format!("cannot {action}: {error}")))?;
        let error = match self.client.request_text(request).await {
            Ok(text) => return Ok(Some(text)),
            Err(error) => error,
        };
        Err(match apply::code(&error) {
            Some(404) => return Ok(None),
            Some(403) => Failure::Forbidden(action.to_owned()),
            Some(401) => Failure::Other(format!("the cluster at {} does not accept your credentials", self.server)),
            Some(_) => Failure::Other(format!("cannot {action}: {}", apply::describe(&error))),
            None => {
                let error = anyhow::Error::from(error);
                Failure::Other(format!("cannot reach the cluster at {}: {}", self.server, error.root_cause()))
            }
        })
    }

    pub async fn text(&self, path: &str, action: &str) -> Result<Option<String>, Failure> {
        self.send(http::Request::get(path), Vec::new(), action).await
    }

    /// Empty if the cluster does not have the kind. An empty `namespace` is all of them.
    pub async fn list(&self, resource: &Resource, namespace: &str, query: &str) -> Result<Vec<RawObject>, Failure> {
        self.list_as(resource, namespace, query, "application/json").await
    }

    async fn list_as(
        &self,
        resource: &Resource,
        namespace: &str,
        query: &str,
        accept: &str,
    ) -> Result<Vec<RawObject>, Failure> {
        #[derive(Deserialize)]
        struct List {
            items: Option<Vec<Box<RawValue>>>,
        }
        let place =
            if namespace.is_empty() { "across the cluster".to_owned() } else { format!("in namespace {namespace}") };
        let action = format!("list {} {place}", resource.plural);
        for path in resource.paths(namespace) {
            let request = http::Request::get(format!("{path}?{query}")).header("accept", accept);
            if let Some(text) = self.send(request, Vec::new(), &action).await? {
                let list: List =
                    serde_json::from_str(&text).map_err(|error| Failure::Other(format!("cannot {action}: {error}")))?;
                let items = list.items.into_iter().flatten();
                return Ok(items.map(|json| RawObject { kind: resource.kind.clone(), json }).collect());
            }
        }
        Ok(Vec::new())
    }

    /// The items parse as [`Head`].
    pub async fn list_metadata(&self, resource: &Resource) -> Result<Vec<RawObject>, Failure> {
        self.list_as(resource, "", "", METADATA_ONLY).await
    }

    /// The JSON of a namespaced object, or `None` if it does not exist.
    pub async fn get(&self, id: &ObjectId) -> Result<Option<String>, Failure> {
        // The identity comes from a reference, which may hold text that no object has as its name.
        let is_name = |text: &str| hostname::is_valid(text) && !text.contains('*');
        if !is_name(id.key.namespace()) || !is_name(id.key.name()) {
            return Ok(None);
        }
        let Some(path) = Resource::of(id.kind).paths(id.key.namespace()).next() else { return Ok(None) };
        self.text(&format!("{path}/{}", id.key.name()), &format!("read {id}")).await
    }
}
