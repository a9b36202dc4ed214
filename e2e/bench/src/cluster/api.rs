//! The API server, with objects as JSON.

use std::collections::HashSet;

use anyhow::{Context, bail};
use futures::{AsyncBufRead, StreamExt, TryStreamExt};
use http::Method;
use serde_json::Value;

use crate::objects::{self, GATEWAY_API, LABEL, text};
use crate::timing::progress;

const CONCURRENT_WRITES: usize = 12;
const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// An API version and a plural.
pub type Kind = (&'static str, &'static str);
pub const ROUTES: Kind = (GATEWAY_API, "httproutes");
pub const GATEWAYS: Kind = (GATEWAY_API, "gateways");
pub const SERVICES: Kind = ("v1", "services");
pub const SLICES: Kind = ("discovery.k8s.io/v1", "endpointslices");
pub const PODS: Kind = ("v1", "pods");
pub const NAMESPACES: Kind = ("v1", "namespaces");

#[derive(Clone)]
pub struct Api(kube::Client);

/// An empty namespace stands for all, or for none.
pub fn collection((api_version, plural): (&str, &str), namespace: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    format!("/{root}/{api_version}{scope}/{plural}")
}

pub fn path(kind: (&str, &str), object: &Value) -> String {
    format!("{}/{}", collection(kind, text(&object["metadata"]["namespace"])), text(&object["metadata"]["name"]))
}

impl Api {
    pub async fn connect() -> anyhow::Result<Self> {
        Ok(Self(kube::Client::try_default().await?))
    }

    pub async fn get_text(&self, path: &str) -> anyhow::Result<String> {
        self.call(Method::GET, path, ("accept", "*/*"), None).await
    }

    pub async fn get(&self, path: &str) -> anyhow::Result<Value> {
        Ok(serde_json::from_str(&self.get_text(path).await?)?)
    }

    pub async fn list(&self, kind: Kind, namespace: &str, selector: &str) -> anyhow::Result<Vec<Value>> {
        items(&self.get_text(&format!("{}?labelSelector={selector}", collection(kind, namespace))).await?)
    }

    /// The metadata of the benchmark's objects of this kind and set.
    pub async fn list_set(&self, kind: Kind, set: &str) -> anyhow::Result<Vec<Value>> {
        let path = format!("{}?labelSelector={LABEL}={set}", collection(kind, ""));
        items(&self.call(Method::GET, &path, ("accept", METADATA_LIST), None).await?)
    }

    /// One event to a line, from now on.
    pub async fn watch(&self, kind: Kind, namespace: &str) -> anyhow::Result<impl AsyncBufRead + use<>> {
        let path = collection(kind, namespace);
        let newest = self.get(&format!("{path}?limit=1")).await?;
        let path = format!("{path}?watch=true&resourceVersion={}", text(&newest["metadata"]["resourceVersion"]));
        Ok(self.0.request_stream(http::Request::get(path).body(Vec::new())?).await?)
    }

    pub async fn create(&self, object: &Value) -> anyhow::Result<()> {
        let kind = (text(&object["apiVersion"]), &*objects::plural(object));
        let path = collection(kind, text(&object["metadata"]["namespace"]));
        self.call(Method::POST, &path, ("content-type", JSON), Some(object)).await.map(drop)
    }

    /// Gives the stored object these fields.
    pub async fn update(&self, object: &Value) -> anyhow::Result<()> {
        let path = path((text(&object["apiVersion"]), &objects::plural(object)), object);
        self.call(Method::PATCH, &path, ("content-type", "application/merge-patch+json"), Some(object)).await.map(drop)
    }

    pub async fn delete(&self, kind: Kind, object: &Value) -> anyhow::Result<()> {
        self.call(Method::DELETE, &path(kind, object), ("accept", JSON), None).await.map(drop)
    }

    /// Creates those of `wanted` that are missing, and deletes the set's other objects of this kind.
    pub async fn converge(&self, kind: Kind, set: &str, wanted: &[Value]) -> anyhow::Result<()> {
        let stored = self.list_set(kind, set).await?;
        let (surplus, missing) = (without(&stored, wanted), without(wanted, &stored));
        if surplus.len() + missing.len() >= 500 {
            progress(format!("  {}: deleting {} and creating {}", kind.1, surplus.len(), missing.len()));
        }
        let deletions = futures::stream::iter(surplus).map(|object| self.delete(kind, object));
        deletions.buffer_unordered(CONCURRENT_WRITES).try_collect::<()>().await?;
        let creations = futures::stream::iter(missing).map(|object| self.create(object));
        creations.buffer_unordered(CONCURRENT_WRITES).try_collect().await
    }

    /// Requests to write the status of a Gateway API object since the server started, whatever came of them.
    pub async fn status_writes(&self) -> anyhow::Result<f64> {
        let metrics = self.get_text("/metrics").await?;
        let is_status_write = |line: &&str| {
            line.starts_with("apiserver_request_total{")
                && line.contains(r#"group="gateway.networking.k8s.io""#)
                && line.contains(r#"subresource="status""#)
                && !line.contains(r#"verb="GET""#)
        };
        let count = |line: &str| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<f64>()?);
        metrics.lines().filter(is_status_write).map(count).sum()
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        (header, value): (&str, &str),
        body: Option<&Value>,
    ) -> anyhow::Result<String> {
        let request = http::Request::builder().method(&method).uri(path).header(header, value);
        let request = request.body(body.map(serde_json::to_vec).transpose()?.unwrap_or_default())?;
        self.0.request_text(request).await.with_context(|| format!("{method} {path}"))
    }
}

pub fn without<'a>(objects: &'a [Value], others: &[Value]) -> Vec<&'a Value> {
    let others: HashSet<String> = others.iter().map(objects::key).collect();
    objects.iter().filter(|object| !others.contains(&objects::key(object))).collect()
}

fn items(list: &str) -> anyhow::Result<Vec<Value>> {
    match serde_json::from_str::<Value>(list)?.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => Ok(items),
        Some(Value::Null) => Ok(Vec::new()),
        _ => bail!("the API server's answer is no list"),
    }
}
