//! Reads from a cluster for the commands that an administrator runs. Every failure is one line.

pub mod access;
mod forward;
pub mod kinds;

use std::time::Duration;

use kinds::Resource;
use portico_runtime::{ClusterFlags, apply};
use serde::Deserialize;
use serde_json::Value;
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
        (config.connect_timeout, config.read_timeout) = (Some(CONNECT_TIMEOUT), Some(READ_TIMEOUT));
        let (server, default_namespace) = (config.cluster_url.to_string(), config.default_namespace.clone());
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
    pub async fn list(&self, resource: &Resource, namespace: &str, query: &str) -> Result<Vec<Box<RawValue>>, Failure> {
        self.list_as(resource, namespace, query, "application/json").await
    }

    async fn list_as(
        &self,
        resource: &Resource,
        namespace: &str,
        query: &str,
        accept: &str,
    ) -> Result<Vec<Box<RawValue>>, Failure> {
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
                return Ok(list.items.unwrap_or_default());
            }
        }
        Ok(Vec::new())
    }

    /// [`list`](Self::list) as trees, each with its `kind`.
    pub async fn values(&self, resource: &Resource, namespace: &str, query: &str) -> Result<Vec<Value>, Failure> {
        let with_kind = |raw: &RawValue| {
            let mut object = parse(raw);
            object.as_object_mut()?.insert("kind".to_owned(), resource.kind.clone().into());
            Some(object)
        };
        Ok(self.list(resource, namespace, query).await?.iter().filter_map(|raw| with_kind(raw)).collect())
    }

    pub async fn metadata(&self, resource: &Resource) -> Result<Vec<Value>, Failure> {
        Ok(self.list_as(resource, "", "", METADATA_ONLY).await?.iter().map(|raw| parse(raw)).collect())
    }
}

pub fn parse(raw: &RawValue) -> Value {
    serde_json::from_str(raw.get()).unwrap_or_default()
}

/// Shorthands for objects that are held as JSON. What is absent is empty.
pub trait Json {
    fn text(&self, pointer: &str) -> &str;
    fn items(&self, pointer: &str) -> &[Value];

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn key(&self) -> portico_routing::Key {
        portico_routing::Key::new(self.namespace(), self.name())
    }

    fn texts(&self, pointer: &str) -> Vec<&str> {
        self.items(pointer).iter().filter_map(Value::as_str).collect()
    }

    fn label(&self, key: &str) -> &str {
        self.text(&format!("/metadata/labels/{}", key.replace('/', "~1")))
    }

    fn condition(&self, name: &str) -> Option<&Value> {
        self.items("/status/conditions").iter().find(|condition| condition["type"] == name)
    }
}

impl Json for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}
