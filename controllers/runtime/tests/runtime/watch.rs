//! The watch driver and its caches, on a real API server.

use std::time::Duration;

use backon::ExponentialBuilder;
use futures::FutureExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use portico_api_server::{client, create_namespace, eventually, install_gateway_api_crd};
use portico_runtime::apply::Writer;
use portico_runtime::watch::{Collection, Event, Failure, Handler, Version, Watch, list_params, parse_version};
use portico_runtime::{Cache, CacheGroup, Key, Runtime, Source, api_resource};
use serde_json::json;
use tokio::sync::mpsc;

use crate::support::{in_time, replica};

async fn start(namespace: &str) -> (Runtime, Api<ConfigMap>) {
    create_namespace(namespace).await.unwrap();
    (replica(namespace, "test").await, Api::namespaced(client().await.unwrap(), namespace))
}

async fn put(maps: &Api<ConfigMap>, name: &str, colour: &str) -> Version {
    let map = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {"colour": colour}},
        "data": {"colour": colour},
    });
    let stored = maps.patch(name, &PatchParams::apply("test"), &Patch::Apply(map)).await.unwrap();
    parse_version(&stored.resource_version().unwrap())
}

#[tokio::test]
async fn a_cache_lists_every_page_and_follows_what_its_selector_matches() {
    let (runtime, maps) = start("pages").await;
    for number in 0..60 {
        put(&maps, &format!("red-{number}"), "red").await;
    }
    put(&maps, "blue", "blue").await;
    let cache = Cache::<ConfigMap>::watch(&runtime, Source::of::<ConfigMap>().namespace("pages").labels("colour=red"));
    in_time(cache.synced()).await;
    assert_eq!(cache.count(), 60);

    put(&maps, "red-0", "blue").await;
    maps.delete("red-1", &DeleteParams::default()).await.unwrap();
    put(&maps, "green", "green").await;
    put(&maps, "last", "red").await;
    eventually("the last change", async || cache.get(&Key::new("pages", "last")).is_some()).await.unwrap();
    assert_eq!(cache.count(), 59);
    let last = cache.get(&Key::new("pages", "last")).unwrap();
    assert_eq!(last.data.as_ref().unwrap()["colour"], "red");
    assert_eq!(last.metadata.managed_fields, None);
}

#[tokio::test]
async fn a_cache_of_metadata_gets_no_contents() {
    let (runtime, maps) = start("metadata").await;
    put(&maps, "one", "red").await;
    let cache = Cache::watch_with(&runtime, Source::of::<ConfigMap>().namespace("metadata").metadata_only(), Some);
    let object = async |name| {
        eventually("the object", async || cache.get(&Key::new("metadata", name)).is_some()).await.unwrap();
        cache.get(&Key::new("metadata", name)).unwrap()
    };
    let listed = object("one").await;
    put(&maps, "two", "red").await;
    for object in [listed, object("two").await] {
        assert_eq!((&object.types, &object.data), (&None, &json!({})));
        assert_eq!(object.labels()["colour"], "red");
    }
}

#[tokio::test]
async fn a_kind_is_picked_up_when_its_crd_appears() {
    let (runtime, _) = start("late").await;
    let grants = api_resource("gateway.networking.k8s.io", "v1beta1", "ReferenceGrant", "referencegrants");
    let cache = Cache::watch_with(&runtime, Source::new(grants.clone()), |_| Some(()));
    in_time(cache.synced()).await;
    in_time(runtime.relist()).await;

    install_gateway_api_crd("referencegrants").await.unwrap();
    let from = json!({"group": "", "kind": "Service", "namespace": "other"});
    let grant = json!({"spec": {"from": [from], "to": [{"group": "", "kind": "Secret"}]}});
    Writer::new(runtime.client(), "test").apply(&grants, &Key::new("late", "grant"), grant).await.unwrap();
    eventually("the grant", async || cache.count() == 1).await.unwrap();
}

#[tokio::test]
async fn a_group_waits_for_its_own_caches_and_for_no_other() {
    let (runtime, maps) = start("groups").await;
    put(&maps, "one", "red").await;
    let working = Source::of::<ConfigMap>().namespace("groups");
    let failing = working.clone().fields("no.such.field=1");
    let (complete, incomplete) = (CacheGroup::new(&runtime), CacheGroup::new(&runtime));
    let watch = |runtime: &Runtime, source: &Source| Cache::watch_with(runtime, source.clone(), |_| Some(()));
    let members = [watch(complete.runtime(), &working), watch(complete.runtime(), &working)];
    let beside_failing = watch(incomplete.runtime(), &working);
    watch(incomplete.runtime(), &failing);
    watch(&runtime, &failing);

    in_time(complete.synced()).await;
    assert_eq!(members.map(|cache| cache.count()), [1, 1]);
    in_time(beside_failing.synced()).await;
    assert!(incomplete.synced().now_or_never().is_none());
}

/// Tells the test all that the driver does.
struct Recorder {
    client: Client,
    namespace: &'static str,
    first_list_at: Option<Version>,
    log: mpsc::UnboundedSender<String>,
}

impl Handler for Recorder {
    const BACKOFF: ExponentialBuilder =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(10)).without_max_times();

    async fn begin_list(&mut self) -> anyhow::Result<Option<(Collection, ListParams)>> {
        let maps = Collection::whole(self.client.clone(), &ApiResource::erase::<ConfigMap>(&()), Some(self.namespace));
        Ok(Some((maps, list_params(1, self.first_list_at.take()))))
    }

    async fn end_list(&mut self, _: Version) -> anyhow::Result<()> {
        Ok(self.log.send("listed".to_owned())?)
    }

    async fn take(&mut self, event: Event) {
        match event {
            Event::Applied(raw) => self.log.send(format!("applied {}", raw.metadata.name.unwrap())).unwrap(),
            Event::Deleted(raw) => self.log.send(format!("deleted {}", raw.metadata.name.unwrap())).unwrap(),
            Event::Reached(_) => {}
        }
    }

    async fn failed(&mut self, error: &anyhow::Error) -> Failure {
        self.log.send(format!("failed: {error}")).unwrap();
        Failure::Interrupted
    }
}

async fn expect(log: &mut mpsc::UnboundedReceiver<String>, lines: &[&str]) {
    for line in lines {
        assert_eq!(in_time(log.recv()).await.unwrap(), *line);
    }
}

#[tokio::test]
async fn a_watch_goes_on_from_the_version_of_its_list_and_lists_again_on_request() {
    let (runtime, maps) = start("versions").await;
    put(&maps, "a", "red").await;
    let first_list_at = Some(put(&maps, "b", "red").await);
    put(&maps, "c", "red").await;
    maps.delete("a", &DeleteParams::default()).await.unwrap();

    let (sender, mut log) = mpsc::unbounded_channel();
    let recorder = Recorder { client: runtime.client(), namespace: "versions", first_list_at, log: sender };
    let watch = Watch::spawn(&runtime, "test", recorder);
    expect(&mut log, &["applied a", "applied b", "listed", "applied c", "deleted a"]).await;

    watch.restart();
    expect(&mut log, &["applied b", "applied c", "listed"]).await;

    in_time(runtime.relist()).await;
    assert_eq!(log.len(), 3, "the list has ended when the call returns");
    expect(&mut log, &["applied b", "applied c", "listed"]).await;
}
