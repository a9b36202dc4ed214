//! Feeds a control plane more objects than a real API server on a small machine could take in reasonable time.
//!
//! It lists in pages, watches, and stores what is written. It validates nothing and ignores selectors.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::objects::{self, text};

pub struct Feed {
    pub address: SocketAddr,
    store: Shared,
    _server: JoinSet<std::io::Result<()>>,
}

type Shared = Arc<Mutex<Store>>;

#[derive(Default)]
struct Store {
    collections: HashMap<String, Collection>,
    version: u64,
    route_status_writes: usize,
}

#[derive(Default)]
struct Collection {
    objects: BTreeMap<String, String>,
    watches: Vec<mpsc::UnboundedSender<String>>,
}

impl Feed {
    pub async fn start(objects: impl IntoIterator<Item = Value>) -> anyhow::Result<Self> {
        let store = Shared::default();
        objects.into_iter().for_each(|object| drop(lock(&store).put(object)));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let router = Router::new().fallback(handle).layer(DefaultBodyLimit::disable()).with_state(store.clone());
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).into_future());
        Ok(Self { address, store, _server: server })
    }

    pub fn put(&self, object: Value) {
        lock(&self.store).put(object);
    }

    pub fn route_status_writes(&self) -> usize {
        lock(&self.store).route_status_writes
    }
}

fn lock(store: &Shared) -> MutexGuard<'_, Store> {
    store.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn handle(
    State(store): State<Shared>,
    method: Method,
    uri: Uri,
    Query(query): Query<HashMap<String, String>>,
    body: Bytes,
) -> Response {
    let segments: Vec<&str> =
        uri.path().split('/').skip(if uri.path().starts_with("/apis/") { 4 } else { 3 }).collect();
    let (namespace, segments) = match &segments[..] {
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
        all => ("", all),
    };
    let written = serde_json::from_slice::<Value>(&body).ok().filter(Value::is_object);
    let mut store = lock(&store);
    let reply = match (method, segments, written) {
        (Method::GET, [plural], _) if query.contains_key("watch") => return store.watch(plural),
        (Method::GET, [plural], _) => Some(store.list(plural, &query)),
        (Method::GET, ["customresourcedefinitions", name], _) => Some(definition(name)),
        (Method::GET, [plural, name], _) => store.get(plural, &format!("{namespace}/{name}")).cloned(),
        (Method::PATCH, [plural, name, "status"], Some(patch)) => {
            store.patch_status(plural, &format!("{namespace}/{name}"), patch)
        }
        (_, [_] | [_, _], Some(mut object)) => {
            object["metadata"]["namespace"] = json!(namespace);
            Some(store.put(object))
        }
        _ => None,
    };
    let missing = || json!({"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404}).to_string();
    reply.ok_or_else(|| (StatusCode::NOT_FOUND, missing())).into_response()
}

/// Every CRD exists, and serves `v1`.
fn definition(name: &str) -> String {
    json!({"metadata": {"name": name}, "spec": {"versions": [{"name": "v1", "served": true}]}}).to_string()
}

impl Store {
    fn get(&self, plural: &str, key: &str) -> Option<&String> {
        self.collections.get(plural)?.objects.get(key)
    }

    fn put(&mut self, mut object: Value) -> String {
        self.version += 1;
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = json!(self.version.to_string());
        if text(&metadata["uid"]).is_empty() {
            metadata["uid"] = json!(format!("00000000-0000-4000-8000-{:012x}", self.version));
            metadata["creationTimestamp"] = json!("2026-01-01T00:00:00Z");
            metadata["generation"] = json!(1);
        }
        let (stored, collection) = (object.to_string(), self.collections.entry(objects::plural(&object)).or_default());
        let is_new = collection.objects.insert(objects::key(&object), stored.clone()).is_none();
        let event = if is_new { "ADDED" } else { "MODIFIED" };
        collection
            .watches
            .retain(|watch| watch.send(format!("{{\"type\":\"{event}\",\"object\":{stored}}}\n")).is_ok());
        stored
    }

    fn patch_status(&mut self, plural: &str, key: &str, mut patch: Value) -> Option<String> {
        let mut object: Value = serde_json::from_str(self.get(plural, key)?).ok()?;
        object["status"] = patch["status"].take();
        self.route_status_writes += usize::from(plural == "httproutes");
        Some(self.put(object))
    }

    fn list(&mut self, plural: &str, query: &HashMap<String, String>) -> String {
        let limit = query.get("limit").and_then(|limit| limit.parse().ok()).unwrap_or(usize::MAX);
        let start = query.get("continue").cloned().map_or(Bound::Unbounded, Bound::Included);
        let mut rest = self.collections.entry(plural.into()).or_default().objects.range((start, Bound::Unbounded));
        let items: Vec<&str> = rest.by_ref().take(limit).map(|(_, object)| object.as_str()).collect();
        let metadata =
            json!({"resourceVersion": self.version.to_string(), "continue": rest.next().map(|(key, _)| key)});
        format!("{{\"metadata\":{metadata},\"items\":[{}]}}", items.join(","))
    }

    fn watch(&mut self, plural: &str) -> Response {
        let (sender, events) = mpsc::unbounded_channel();
        self.collections.entry(plural.into()).or_default().watches.push(sender);
        Body::from_stream(UnboundedReceiverStream::new(events).map(Ok::<_, Infallible>)).into_response()
    }
}
