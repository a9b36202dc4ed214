//! The files of a support archive.

mod redact;

use std::collections::{BTreeMap, BTreeSet};

use portico_routing::{Engine, Kind};
use redact::Redactor;
use serde_json::{Value, json};

use crate::cluster::Json;
use crate::cluster::kinds::Resource;
use crate::doctor::Report;
use crate::inspect::{Live, Painter};

const LOG_QUERY: &str = "tailLines=5000&limitBytes=4000000";

/// By path. Secrets, ConfigMaps, the xDS resources and the proxies' logs are never among them.
pub async fn files(engine: &Engine, live: &Live, report: &Report) -> anyhow::Result<BTreeMap<String, String>> {
    let mut gaps = Vec::new();
    let mut lists = objects(engine, live, &mut gaps).await;
    let mut redactor = Redactor::new()?;
    lists.values_mut().flatten().for_each(|object| redactor.object(object));
    lists.insert("proxies".to_owned(), live.connections().await.map_err(|cause| gaps.push(cause)).unwrap_or_default());

    let mut files = BTreeMap::new();
    for (name, objects) in lists.into_iter().filter(|(_, objects)| !objects.is_empty()) {
        let mut objects = Value::Array(objects);
        redactor.quotations(&mut objects, "");
        files.insert(format!("objects/{name}.json"), format!("{objects:#}\n"));
    }
    for pod in live.own_pods() {
        let has_restarted =
            pod.items("/status/containerStatuses").iter().any(|it| it["restartCount"].as_u64() > Some(0));
        for (suffix, previous) in
            [("log", false), ("previous.log", true)].into_iter().filter(|it| has_restarted || !it.1)
        {
            let path = format!(
                "/api/v1/namespaces/{}/pods/{}/log?{LOG_QUERY}&previous={previous}",
                pod.namespace(),
                pod.name()
            );
            match live.cluster.text(&path, &format!("read the log of Pod {}", pod.key())).await {
                Ok(log) => files.extend(log.map(|log| (format!("logs/{}.{suffix}", pod.key()), redactor.text(&log)))),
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

async fn objects(engine: &Engine, live: &Live, gaps: &mut Vec<String>) -> BTreeMap<String, Vec<Value>> {
    let operators = live.installations.iter().map(|installation| installation.operator.clone());
    let mut lists = BTreeMap::from([
        ("workloads".to_owned(), operators.chain(live.workloads.clone()).collect()),
        ("pods".to_owned(), live.pods.clone().unwrap_or_default()),
        ("controlplanes".to_owned(), live.control_planes.clone()),
        ("dnszones".to_owned(), live.zones.clone()),
        ("dnsrecords".to_owned(), live.records.clone()),
    ]);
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
            lists.entry(Resource::of(id.kind).plural).or_default().push(live.object(id));
        }
    }
    let uids: BTreeSet<String> =
        lists.values().flatten().map(|object| object.text("/metadata/uid").to_owned()).collect();
    let events = homes.iter().map(|namespace| (Resource::core("Event"), *namespace));
    for (resource, namespace) in events.chain([(Resource::portico("ControlPlaneRevision"), "")]) {
        match live.cluster.values(&resource, namespace, "").await {
            Ok(mut found) => {
                // Other applications' Events may quote anything, such as a probe's output.
                found.retain(|it| it["kind"] != "Event" || uids.contains(it.text("/involvedObject/uid")));
                lists.entry(resource.plural).or_default().extend(found);
            }
            Err(failure) => gaps.push(failure.to_string()),
        }
    }
    lists
}
