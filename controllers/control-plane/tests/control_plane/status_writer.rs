//! The status writer, on a real API server.

use std::time::Duration;

use clap::{Args, FromArgMatches};
use k8s_openapi::api::events::v1::Event;
use kube::Api;
use kube::api::ListParams;
use portico_api_server::{client, eventually, install_crd};
use portico_control_plane::status::{DesiredStatus, StatusWriter, StatusWrites};
use portico_crds::{ConditionType, Reason};
use portico_routing::api::ParentReference;
use portico_routing::status::{AncestorStatus, Condition, ListenerStatus, ListenersStatus, ParentStatus, Status};
use portico_routing::{Key, Kind};
use portico_runtime::watch::Raw;
use portico_runtime::{Runtime, RuntimeFlags, api_resource};
use serde_json::{Value, json};

use crate::support::{Handle, condition, prepare, resource};

const OURS: &str = "portico.test/writer";
const LONG_AGO: &str = "2020-01-01T00:00:00Z";
/// The entries for this Gateway are another revision's.
const ELSEWHERE: &str = "elsewhere";

struct Rig {
    writer: StatusWriter,
    writes: StatusWrites,
}

impl Rig {
    async fn start(namespace: &str) -> Self {
        prepare(namespace).await;
        let command = RuntimeFlags::augment_args(clap::Command::new("test"));
        let flags = RuntimeFlags::from_arg_matches(&command.get_matches_from(["test", "--health-address=127.0.0.1:0"]));
        let runtime = Runtime::with_client(client().await.unwrap(), "test", &flags.unwrap()).await.unwrap();
        let writes = StatusWrites::default();
        let mut writer = StatusWriter::new(&runtime, &[OURS.to_owned()], writes.clone());
        writer.set_leading(true);
        Self { writer, writes }
    }

    /// Does what the object's watch would.
    async fn observe(&mut self, object: &Handle) {
        let raw: Raw = serde_json::from_str(&object.get().await.to_string()).unwrap();
        self.writer.set_served(object.id.kind, Some(object.resource.clone()));
        self.writer.observe(&object.id, &raw, true);
    }

    async fn run_until(&mut self, desired: &DesiredStatus, is_done: impl Fn(&Self) -> bool) {
        loop {
            self.writer.flush(|_| Some(desired.clone()), |_, reference| reference.name == ELSEWHERE);
            if is_done(self) {
                return;
            }
            tokio::time::timeout(Duration::from_secs(120), self.writer.progress()).await.unwrap();
        }
    }

    async fn reconcile(&mut self, object: &Handle, desired: &DesiredStatus) {
        self.observe(object).await;
        self.run_until(desired, |rig| rig.writer.is_idle()).await;
    }

    fn count(&self, kind: Kind, result: &'static str) -> u64 {
        self.writes.get_or_create(&[("kind", kind.name()), ("result", result)]).get()
    }
}

fn accepted(reason: Reason) -> Vec<Condition> {
    let status = reason == Reason::Accepted;
    vec![Condition { r#type: ConditionType::Accepted, status, reason, message: "why".into(), observed_generation: 1 }]
}

fn reference(gateway: &str) -> ParentReference {
    ParentReference::to_gateway(&Key::new("edge", gateway))
}

fn on_parents(gateways: &[&str], reason: Reason) -> DesiredStatus {
    let parent = |gateway: &&str| ParentStatus {
        parent_ref: reference(gateway),
        controller_name: OURS.to_owned(),
        conditions: accepted(reason),
    };
    DesiredStatus::of(Status::Route { parents: gateways.iter().map(parent).collect() }).unwrap()
}

fn stored_condition(type_: &str) -> Value {
    json!({
        "type": type_, "status": "True", "reason": type_, "message": "why", "observedGeneration": 1,
        "lastTransitionTime": LONG_AGO,
    })
}

fn stored_entry(field: &str, gateway: &str, controller: &str) -> Value {
    json!({field: reference(gateway), "controllerName": controller, "conditions": [stored_condition("Accepted")]})
}

async fn route(namespace: &str) -> Handle {
    Handle::create(Kind::HttpRoute, namespace, "site", json!({"spec": {}})).await
}

#[tokio::test]
async fn entries_of_other_controllers_stay_exactly_as_they_are() {
    let mut rig = Rig::start("foreign").await;
    // Like a CRD of a later release, it keeps fields that Portico does not know.
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let names = json!({"kind": "Later", "plural": "laters"});
    let spec = json!({"group": "example.com", "names": names, "scope": "Namespaced", "versions": [version]});
    let crd = json!({"metadata": {"name": "laters.example.com"}, "spec": spec});
    install_crd(&serde_json::from_value(crd).unwrap()).await.unwrap();
    let later = api_resource("example.com", "v1", "Later", "laters");

    let ancestor = AncestorStatus {
        ancestor_ref: reference("web"),
        controller_name: OURS.into(),
        conditions: accepted(Reason::Accepted),
    };
    let on_ancestor = DesiredStatus::of(Status::Policy { ancestors: vec![ancestor] }).unwrap();
    for (kind, list, field, desired) in [
        (Kind::HttpRoute, "parents", "parentRef", on_parents(&["web"], Reason::Accepted)),
        (Kind::SecurityPolicy, "ancestors", "ancestorRef", on_ancestor),
    ] {
        let novel = json!({
            field: {"name": "web", "novel": 1}, "controllerName": "example.com/other", "novel": {"deep": [true]},
            "conditions": [{"type": "Odd", "status": "Maybe", "lastTransitionTime": "2020-01-01T01:00:00.5+01:00"}],
        });
        let malformed = json!({"controllerName": 7});
        let object = Handle::create_as(later.clone(), kind, "foreign", list, json!({})).await;
        object.apply_status(json!({list: [novel, stored_entry(field, "former", OURS), malformed], "novel": 1})).await;
        rig.reconcile(&object, &desired).await;

        let status = object.status().await;
        assert_eq!(status["novel"], 1);
        let [first, second, own] = status[list].as_array().unwrap().as_slice() else { panic!("{status}") };
        assert_eq!([first, second], [&novel, &malformed]);
        assert_eq!([&own[field], &own["controllerName"]], [&json!(reference("web")), &json!(OURS)]);
        assert_eq!(condition(own, "Accepted"), "True/Accepted");
    }
}

#[tokio::test]
async fn a_status_that_is_right_is_not_written_and_keeps_its_time_until_it_flips() {
    let mut rig = Rig::start("at-rest").await;
    let route = route("at-rest").await;
    route.apply_status(json!({"parents": [stored_entry("parentRef", "web", OURS)]})).await;
    let time = async || route.status().await["parents"][0]["conditions"][0]["lastTransitionTime"].take();

    rig.reconcile(&route, &on_parents(&["web"], Reason::Accepted)).await;
    assert_eq!(rig.count(Kind::HttpRoute, "written"), 0);
    rig.reconcile(&route, &on_parents(&["web", "second"], Reason::Accepted)).await;
    assert_eq!((rig.count(Kind::HttpRoute, "written"), time().await), (1, json!(LONG_AGO)));
    rig.reconcile(&route, &on_parents(&["web"], Reason::NoMatchingParent)).await;
    assert_ne!(time().await, LONG_AGO);
}

#[tokio::test]
async fn a_write_from_an_old_version_loses_no_entry() {
    let mut rig = Rig::start("conflict").await;
    let (route, desired) = (route("conflict").await, on_parents(&["web"], Reason::Accepted));
    rig.observe(&route).await;
    let foreign = stored_entry("parentRef", "theirs", "example.com/other");
    route.apply_status(json!({"parents": [foreign]})).await;
    rig.run_until(&desired, |rig| rig.count(Kind::HttpRoute, "conflict") > 0).await;
    assert_eq!(route.status().await["parents"], json!([foreign]));

    rig.reconcile(&route, &desired).await;
    let parents = route.status().await["parents"].take();
    assert_eq!([&parents[0], &parents[1]["controllerName"]], [&foreign, &json!(OURS)]);
}

#[tokio::test]
async fn another_revisions_entry_stays_and_own_entries_give_way_to_the_limit() {
    let mut rig = Rig::start("limit").await;
    let route = route("limit").await;
    let foreign = |number| stored_entry("parentRef", &format!("theirs-{number}"), "example.com/other");
    let mut stored: Vec<Value> = (0..30).map(foreign).collect();
    stored.push(stored_entry("parentRef", ELSEWHERE, OURS));
    route.apply_status(json!({"parents": stored})).await;
    rig.reconcile(&route, &on_parents(&[ELSEWHERE, "first", "second"], Reason::NoMatchingParent)).await;

    let status = route.status().await;
    let (last, others) = status["parents"].as_array().unwrap().split_last().unwrap();
    assert_eq!((others, &last["parentRef"]["name"]), (stored.as_slice(), &json!("first")));
}

#[tokio::test]
async fn only_the_leader_writes_and_a_new_failure_gets_an_event() {
    let mut rig = Rig::start("standby").await;
    let (route, desired) = (route("standby").await, on_parents(&["web"], Reason::NoMatchingParent));
    rig.writer.set_leading(false);
    rig.reconcile(&route, &desired).await;
    assert_eq!(route.status().await, Value::Null);

    rig.writer.set_leading(true);
    rig.run_until(&desired, |rig| rig.writer.is_idle()).await;
    assert_eq!(condition(&route.status().await["parents"][0], "Accepted"), "False/NoMatchingParent");

    // The same failure is no news. Events are published in order, so the last one shows that none came between.
    rig.reconcile(&route, &on_parents(&["web", "second"], Reason::NoMatchingParent)).await;
    rig.reconcile(&route, &on_parents(&["web"], Reason::NotAllowedByListeners)).await;
    let events = Api::<Event>::namespaced(client().await.unwrap(), "standby");
    let reasons = async || {
        let events = events.list(&ListParams::default()).await.unwrap();
        let mut reasons: Vec<String> = events.into_iter().filter_map(|event| event.reason).collect();
        reasons.sort();
        reasons
    };
    eventually("the last Event", async || reasons().await.contains(&"NotAllowedByListeners".into())).await.unwrap();
    assert_eq!(reasons().await, ["NoMatchingParent", "NotAllowedByListeners"]);
}

#[tokio::test]
async fn a_gateway_keeps_the_operators_share_of_its_status() {
    let mut rig = Rig::start("shared").await;
    let spec = json!({"gatewayClassName": "none", "listeners": [{"name": "http", "protocol": "HTTP", "port": 80}]});
    let gateway = Handle::create(Kind::Gateway, "shared", "web", json!({"spec": spec})).await;
    let addresses = json!([{"type": "IPAddress", "value": "192.0.2.1"}]);
    gateway.apply_status(json!({"addresses": addresses, "conditions": [stored_condition("LoadBalancerReady")]})).await;

    let mut conditions = accepted(Reason::Accepted);
    conditions.push(Condition {
        r#type: ConditionType::Programmed,
        reason: Reason::Programmed,
        ..conditions[0].clone()
    });
    let listener = ListenerStatus {
        name: "http".into(),
        supported_kinds: vec![],
        attached_routes: 3,
        conditions: conditions.clone(),
    };
    let status = ListenersStatus { conditions, listeners: vec![listener], attached_listener_sets: Some(2) };
    let desired = DesiredStatus::of(Status::Listeners(status)).unwrap();
    rig.reconcile(&gateway, &desired).await;
    rig.reconcile(&gateway, &desired).await;
    assert_eq!(rig.count(Kind::Gateway, "written"), 1);

    let status = gateway.status().await;
    assert_eq!([&status["addresses"], &status["listeners"][0]["attachedRoutes"]], [&addresses, &json!(3)]);
    assert_eq!(condition(&status, "LoadBalancerReady"), "True/LoadBalancerReady");
    assert_eq!(condition(&status, "Programmed"), "True/Programmed");
    assert_eq!(status["attachedListenerSets"], Value::Null, "a CRD from before ListenerSet would refuse it");

    rig.writer.set_served(Kind::ListenerSet, Some(resource(Kind::ListenerSet)));
    rig.reconcile(&gateway, &desired).await;
    assert_eq!(gateway.status().await["attachedListenerSets"], 2);
}
