//! The files of a support archive.

mod archive;
mod redact;

use std::collections::{BTreeMap, BTreeSet};

pub use archive::write_archive;
use k8s_openapi::api::core::v1::Pod;
use portico_routing::{Engine, Kind};
use redact::Redactor;
use serde_json::{Value, json};

use crate::cluster::kinds::Resource;
use crate::cluster::{MetadataExt, RawObject};
use crate::doctor::Report;
use crate::inspect::{Live, Painter};

const LOG_QUERY: &str = "tailLines=5000&limitBytes=4000000";

/// By path. Secrets, ConfigMaps, the xDS resources and the proxies' logs are never among them.
pub async fn files(engine: &Engine, live: &Live, report: &Report) -> anyhow::Result<BTreeMap<String, String>> {
    let mut gaps = Vec::new();
    let mut lists = objects(engine, live, &mut gaps).await;
    let mut redactor = Redactor::new()?;
    lists.values_mut().flatten().for_each(|object| redactor.object(object));
    match live.connections().await {
        Ok(connections) => {
            lists.insert("proxies".to_owned(), connections.iter().map(|connection| json!(connection)).collect());
        }
        Err(cause) => gaps.push(cause),
    }

    let mut files = BTreeMap::new();
    for (name, objects) in lists.into_iter().filter(|(_, objects)| !objects.is_empty()) {
        let mut objects = Value::Array(objects);
        redactor.quotations(&mut objects, "");
        files.insert(format!("objects/{name}.json"), format!("{objects:#}\n"));
    }
    for pod in live.own_pods() {
        let key = pod.metadata.key();
        let mut logs = vec![("log", false)];
        if has_restarted(pod) {
            logs.push(("previous.log", true));
        }
        for (suffix, previous) in logs {
            let path = format!(
                "/api/v1/namespaces/{}/pods/{}/log?{LOG_QUERY}&previous={previous}",
                key.namespace(),
                key.name()
            );
            match live.cluster.text(&path, &format!("read the log of Pod {key}")).await {
                Ok(log) => files.extend(log.map(|log| (format!("logs/{key}.{suffix}"), redactor.text(&log)))),
                Err(failure) => gaps.push(failure.to_string()),
            }
        }
    }
    files.insert("doctor.txt".to_owned(), redactor.text(&report.text(Painter::PLAIN)));
    let about =
        json!({"portico": env!("CARGO_PKG_VERSION"), "collected": jiff::Timestamp::now().to_string(), "missing": gaps});
    files.insert("about.json".to_owned(), redactor.text(&format!("{about:#}\n")));
    Ok(files)
}

fn has_restarted(pod: &Pod) -> bool {
    let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    containers.any(|container| container.restart_count > 0)
}

/// The objects stay JSON, so that the archive has the fields that this release does not know.
async fn objects(engine: &Engine, live: &Live, gaps: &mut Vec<String>) -> BTreeMap<String, Vec<Value>> {
    let mut lists: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    for object in &live.raw {
        let name = match object.kind.as_str() {
            "Deployment" | "DaemonSet" => "workloads".to_owned(),
            kind => Resource::core(kind).plural,
        };
        lists.entry(name).or_default().push(object.to_value());
    }
    // An extension server's kinds may hold anything. Namespaces without a Gateway or route are not Portico's concern.
    let homes: BTreeSet<&str> =
        live.installations.iter().map(|it| it.namespace()).chain(engine.gateways().map(|it| it.namespace())).collect();
    let routed =
        live.ids().filter(|id| id.kind.is_route() || id.kind == Kind::ReferenceGrant).map(|id| id.key.namespace());
    let concerned: BTreeSet<&str> = routed.chain(homes.iter().copied()).collect();
    for id in live.ids().filter(|id| id.kind != Kind::CustomFilter) {
        let namespace = if id.kind == Kind::Namespace { id.key.name() } else { id.key.namespace() };
        if id.kind.group().contains("gateway")
            || id.kind.group() == portico_crds::GROUP
            || concerned.contains(namespace)
        {
            let object = live.json(id).and_then(|json| serde_json::from_str(json.get()).ok());
            lists.entry(Resource::of(id.kind).plural).or_default().extend::<Option<Value>>(object);
        }
    }
    let uids: Vec<Value> = lists.values().flatten().map(|object| object["metadata"]["uid"].clone()).collect();
    let uids: BTreeSet<&str> = uids.iter().filter_map(Value::as_str).collect();
    let events = homes.iter().map(|namespace| (Resource::core("Event"), *namespace));
    for (resource, namespace) in events.chain([(Resource::portico("ControlPlaneRevision"), "")]) {
        match live.cluster.list(&resource, namespace, "").await {
            Ok(found) => {
                let mut found: Vec<Value> = found.iter().map(RawObject::to_value).collect();
                // Other applications' Events may quote anything, such as a probe's output.
                found.retain(|it| {
                    it["kind"] != "Event" || it["involvedObject"]["uid"].as_str().is_some_and(|uid| uids.contains(uid))
                });
                lists.entry(resource.plural).or_default().extend(found);
            }
            Err(failure) => gaps.push(failure.to_string()),
        }
    }
    lists
}
