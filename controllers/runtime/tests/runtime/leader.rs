//! Leader election, on a real API server.

use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::Api;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use portico_api_server::{client, config, create_namespace, eventually};
use portico_runtime::Runtime;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::support::{in_time, replica, replica_with};

const LEASE: &str = "leader";

async fn leases(namespace: &str) -> Api<Lease> {
    create_namespace(namespace).await.unwrap();
    Api::namespaced(client().await.unwrap(), namespace)
}

async fn spec(leases: &Api<Lease>) -> LeaseSpec {
    leases.get(LEASE).await.unwrap().spec.unwrap()
}

async fn wait_until(leading: &mut watch::Receiver<bool>, wanted: bool) {
    in_time(leading.wait_for(|leading| *leading == wanted)).await.unwrap();
}

fn may_work(runtime: &Runtime) -> bool {
    runtime.fence().guard(async {}).now_or_never().is_some()
}

#[tokio::test]
async fn one_replica_leads_until_it_shuts_down_and_hands_over() {
    let leases = leases("handover").await;
    let (first, second) = (replica("handover", "first").await, replica("handover", "second").await);
    let mut first_leads = first.elect(LEASE);
    wait_until(&mut first_leads, true).await;
    let mut second_leads = second.elect(LEASE);
    let before = spec(&leases).await.renew_time;
    eventually("a renewal", async || spec(&leases).await.renew_time != before).await.unwrap();
    assert!(!*second_leads.borrow());
    assert!(may_work(&first));
    assert!(!may_work(&second));

    first.shutdown().cancel();
    first.clone().run().await.unwrap();
    assert!(!*first_leads.borrow());
    assert!(!may_work(&first));
    assert_ne!(
        spec(&leases).await.holder_identity.as_deref(),
        Some("first"),
        "the lease is released, and need not expire"
    );

    wait_until(&mut second_leads, true).await;
    let spec = spec(&leases).await;
    assert_eq!((spec.holder_identity.as_deref(), spec.lease_transitions), (Some("second"), Some(1)));
}

#[tokio::test]
async fn a_silent_holder_is_replaced_only_after_the_leases_duration() {
    let leases = leases("expiry").await;
    let held =
        LeaseSpec { holder_identity: Some("gone".into()), lease_duration_seconds: Some(3), ..Default::default() };
    let lease = Lease { metadata: ObjectMeta { name: Some(LEASE.into()), ..Default::default() }, spec: Some(held) };
    leases.create(&PostParams::default(), &lease).await.unwrap();

    let runtime = replica("expiry", "heir").await;
    let began = Instant::now();
    wait_until(&mut runtime.elect(LEASE), true).await;
    assert!(began.elapsed() >= Duration::from_secs(3));
    assert_eq!(spec(&leases).await.holder_identity.as_deref(), Some("heir"));
}

#[tokio::test]
async fn a_leader_whose_lease_was_taken_stops_and_leaves_it_alone() {
    let leases = leases("taken").await;
    let runtime = replica("taken", "first").await;
    let mut leading = runtime.elect(LEASE);
    wait_until(&mut leading, true).await;

    let taken = Patch::Merge(json!({"spec": {"holderIdentity": "other", "leaseDurationSeconds": 3600}}));
    leases.patch(LEASE, &PatchParams::default(), &taken).await.unwrap();
    wait_until(&mut leading, false).await;
    assert!(!may_work(&runtime));

    runtime.shutdown().cancel();
    runtime.run().await.unwrap();
    assert_eq!(spec(&leases).await.holder_identity.as_deref(), Some("other"));
}

#[tokio::test]
async fn a_leader_that_is_cut_off_stops_before_its_lease_expires() {
    let leases = leases("cut-off").await;
    let mut config = config().await.unwrap();
    let upstream = config.cluster_url.authority().unwrap().to_string();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    config.cluster_url = format!("https://{}", listener.local_addr().unwrap()).parse().unwrap();
    let relay = tokio::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((mut client, _)) = listener.accept().await {
            let mut server = TcpStream::connect(&upstream).await.unwrap();
            connections.spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    let runtime = replica_with(config.try_into().unwrap(), "cut-off", "first").await;
    let mut leading = runtime.elect(LEASE);
    wait_until(&mut leading, true).await;

    relay.abort();
    wait_until(&mut leading, false).await;
    let stopped = jiff::Timestamp::now();
    assert!(!may_work(&runtime));
    let spec = spec(&leases).await;
    let duration = jiff::SignedDuration::from_secs(spec.lease_duration_seconds.unwrap().into());
    assert!(stopped < spec.renew_time.unwrap().0 + duration);
}
