//! What must hold once faults and churn have stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use portico_clouds::Set;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::scene::{PATIENCE, Scene};
use super::until_nothing;
use super::zones::BIND;
use crate::harness::*;

const GENERATED: [&str; 6] = ["Deployment", "Service", "ServiceAccount", "Secret", "PodDisruptionBudget", "DNSRecord"];
const GATEWAY_UID: &str = "portico.dev/gateway-uid";
/// Several drift checks and lease renewals.
const REST: Duration = Duration::from_secs(12);

pub struct Findings {
    pub leaked: Vec<String>,
    pub unconverged: Vec<String>,
    pub writes: Vec<String>,
}

pub async fn examine(scene: &Scene, sabotaged: bool) -> Findings {
    let obstacle = if sabotaged { Some(sabotage(scene).await) } else { None };
    let patience = if sabotaged { REST } else { PATIENCE };
    let leaked = until_nothing(patience, async || leaks(scene).await).await;
    let mut unconverged = until_nothing(patience, async || backlog(scene).await).await;
    until_nothing(patience, async || writes_during(scene, REST / 4).await).await;
    // The retries of the first sabotaged repair may by now be further apart than the time watched.
    let provoke_write = async {
        if sabotaged {
            scene.test.delete("PodDisruptionBudget", &scene.test.proxy_name("victim")).await;
        }
    };
    let (writes, ()) = tokio::join!(biased; writes_during(scene, REST), provoke_write);
    drop(obstacle);

    // Processes that have seen no fault must find nothing to change.
    let before = state(scene).await;
    for role in ["operator", "control-plane"] {
        for pod in scene.portico.pods(&scene.test, role).await {
            scene.test.delete("Pod", &key(&pod)).await;
        }
    }
    unconverged.extend(scene.recover().await);
    until_nothing(patience, async || [leaks(scene).await, backlog(scene).await].concat()).await;
    until_nothing(patience, async || writes_during(scene, REST / 4).await).await;
    let after = state(scene).await;
    let names: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let changed = names.into_iter().filter(|name| before.get(*name) != after.get(*name));
    unconverged
        .extend(changed.map(|name| format!("{name}: {} became {}", json!(before.get(name)), json!(after.get(name)))));
    Findings { leaked, unconverged, writes }
}

async fn writes_during(scene: &Scene, time: Duration) -> Vec<String> {
    scene.front.take_writes();
    let before = scene.zones.writes();
    sleep(time).await;
    [scene.front.take_writes(), vec!["a write to a DNS provider".to_owned(); scene.zones.writes() - before]].concat()
}

async fn leaks(scene: &Scene) -> Vec<String> {
    let (test, mut leaked) = (&scene.test, scene.zones.leftovers());
    let (gateways, wanted) = (test.list("Gateway", "").await, scene.zones.wanted());
    let is_needed = |object: &Value| {
        let name = object["spec"]["dnsName"].as_str().map(|name| name.trim_end_matches('.'));
        gateways.iter().any(|gateway| gateway["metadata"]["uid"] == object["metadata"]["labels"][GATEWAY_UID])
            && name.is_none_or(|name| wanted.contains_key(name) || name.starts_with("taken."))
    };
    for kind in GENERATED {
        let objects = test.list(kind, GATEWAY_UID).await;
        leaked.extend(objects.iter().filter(|it| !is_needed(it)).map(|it| format!("{kind} {}", key(it))));
    }
    let namespaces = test.list("Namespace", "").await;
    leaked.extend(namespaces.iter().map(key).filter(|name| name.contains(&test.expand("$NS-doomed"))));
    leaked
}

/// A page of each control-plane replica's admin endpoint.
async fn admin_pages(scene: &Scene, path: &str) -> Vec<Value> {
    let mut pages = Vec::new();
    for pod in scene.portico.pods(&scene.test, "control-plane").await.iter().filter(|pod| is_ready(pod)) {
        let page = scene.in_network_of(pod, &format!("wget -q -O - http://127.0.0.1:8081{path}")).await;
        pages.push(page.map_or_else(|error| json!([error]), |text| serde_json::from_str(&text).unwrap()));
    }
    pages
}

/// What Portico has yet to do.
async fn backlog(scene: &Scene) -> Vec<String> {
    let (test, mut due) = (&scene.test, Vec::new());
    let contents = scene.zones.contents();
    for (hostname, gateway) in scene.zones.wanted() {
        let published = ["A", "AAAA"].map(|kind| contents.get(&(hostname.clone(), kind.to_owned())));
        let published: BTreeSet<String> = published.into_iter().flatten().flatten().cloned().collect();
        let addresses = BTreeSet::from_iter(test.addresses(&gateway).await);
        due.extend((published != addresses).then(|| format!("{hostname} is {published:?}, not {addresses:?}")));
    }
    for (kind, pointer, type_) in [
        ("Gateway", "/status", "Programmed"),
        ("HTTPRoute", "/status/parents/0", "Accepted"),
        ("GRPCRoute", "/status/parents/0", "Accepted"),
        ("SecurityPolicy", "/status/ancestors/0", "Accepted"),
        ("DNSRecord", "/status", "Published"),
    ] {
        for object in test.list(kind, "").await {
            let found = condition(object.pointer(pointer).unwrap_or(&Value::Null), type_);
            let is_refused = object["spec"]["dnsName"].as_str().is_some_and(|name| name.starts_with("taken."));
            let is_right = found["status"] == if is_refused { "False" } else { "True" };
            if !is_right || found["observedGeneration"] != object["metadata"]["generation"] {
                due.push(format!("{kind} {} has {found}", key(&object)));
            }
        }
    }
    let versions = admin_pages(scene, "/gateways").await;
    due.extend((versions.len() != 2 || versions[0] != versions[1]).then(|| format!("replicas have {versions:?}")));
    let proxies = admin_pages(scene, "/proxies").await;
    let in_sync = proxies.iter().flat_map(|page| page.as_array().unwrap()).filter(|proxy| proxy["inSync"] == true);
    due.extend((in_sync.count() != 4).then(|| format!("the proxies are {}", json!(proxies))));
    due
}

async fn state(scene: &Scene) -> BTreeMap<String, Value> {
    let mut state = BTreeMap::from([("xDS".to_owned(), json!(admin_pages(scene, "/gateways").await))]);
    state.extend(scene.zones.contents().into_iter().map(|(key, values)| (format!("{key:?}"), json!(values))));
    for kind in GENERATED.into_iter().chain(["Gateway", "HTTPRoute", "GRPCRoute", "SecurityPolicy"]) {
        let is_generated = GENERATED.contains(&kind);
        for mut object in scene.test.list(kind, if is_generated { GATEWAY_UID } else { "" }).await {
            let name = format!("{kind} {}", key(&object));
            if is_generated && kind != "DNSRecord" {
                object["status"].take();
            }
            // The wait for recovery adds a route and removes it, which may flip a condition.
            let status = without(object["status"].take(), "lastTransitionTime");
            state.insert(name, json!([object["metadata"]["uid"], object["spec"], object["data"], status]));
        }
    }
    state
}

fn without(value: Value, field: &str) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(|item| without(item, field)).collect(),
        Value::Object(fields) => {
            fields.into_iter().filter(|(name, _)| name != field).map(|(name, it)| (name, without(it, field))).collect()
        }
        other => other,
    }
}

/// Does one thing for each check to find.
async fn sabotage(scene: &Scene) -> Rule {
    // Or the checks might find only work that was still under way.
    assert_eq!(until_nothing(PATIENCE, async || [leaks(scene).await, backlog(scene).await].concat()).await, [""; 0]);
    let (test, zones) = (&scene.test, &scene.zones);
    test.patch("EndpointSlice", "grpc", json!({"endpoints": []})).await;
    test.delete("SecurityPolicy", "staff").await;
    zones.fakes[0].state().zone.put(Set::new(&zones.name("moving", 0), "A", 30, ["198.51.100.9"]));
    nsupdate(&format!("update add {} 30 A 198.51.100.9", zones.name("shop", BIND)));
    zones.fakes[0].state().zone.put(Set::new(&zones.name("www", 0), "A", 300, ["198.51.100.9"]));
    zones.fakes[1].state().zone.remove(&zones.name("steady", 1), "A");
    test.apply("{apiVersion: v1, kind: Secret, metadata: {name: stray, labels: {portico.dev/gateway-uid: gone}}}")
        .await;
    let is_repair = |call: &Call| call.is_write() && call.path.contains("/poddisruptionbudgets");
    let obstacle = scene.front.rule(move |call| is_repair(call).then_some(Verdict::Refuse(500)));
    test.delete("PodDisruptionBudget", &test.proxy_name("steady")).await;
    obstacle
}
