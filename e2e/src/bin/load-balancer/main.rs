//! The dev cluster's stand-in for a cloud's load-balancer controller. It only writes status, Events and
//! hostnames: kube-proxy carries the traffic. `portico_e2e::load_balancer` says how tests steer it.

mod decision;

use std::collections::HashMap;
use std::net::IpAddr;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Event, EventSource, Namespace, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use decision::{Decision, cluster_ips, decide};

const RETRY_DELAY: Duration = Duration::from_secs(1);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let client = Client::try_default().await?;
    let (services, service_writer) = reflector::store::<Service>();
    let (namespaces, namespace_writer) = reflector::store::<Namespace>();
    let service_changes = watcher(Api::all(client.clone()), watcher::Config::default()).reflect(service_writer);
    let namespace_changes = watcher(Api::all(client.clone()), watcher::Config::default()).reflect(namespace_writer);
    let mut changes = stream::select(
        service_changes.default_backoff().map_ok(drop).boxed(),
        namespace_changes.default_backoff().map_ok(drop).boxed(),
    )
    .ready_chunks(1024);

    let mut controller = Controller { client, services, namespaces, carried_out: HashMap::new() };
    loop {
        for error in tokio::time::timeout(RETRY_DELAY, changes.next())
            .await
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(Result::err)
        {
            eprintln!("watch: {error}");
        }
        controller.sync().await;
    }
}

struct Controller {
    client: Client,
    services: Store<Service>,
    namespaces: Store<Namespace>,
    /// By Service UID.
    carried_out: HashMap<String, Decision>,
}

impl Controller {
    async fn sync(&mut self) {
        let services = self.services.state();
        self.carried_out.retain(|uid, _| services.iter().any(|service| service.metadata.uid.as_ref() == Some(uid)));
        for service in &services {
            // Without its Namespace, a Service could get an address that the Namespace's annotations rule out.
            let Some(namespace) = self.namespaces.get(&ObjectRef::new(&service.namespace().unwrap_or_default())) else {
                continue;
            };
            let uid = service.uid().unwrap_or_default();
            let is_taken = |address: &str| {
                self.carried_out.iter().any(|(holder, decision)| {
                    *holder != uid && matches!(decision, Decision::Grant(held) if held.iter().any(|one| one == address))
                })
            };
            let Some(decision) = decide(service, &namespace, is_taken) else {
                self.carried_out.remove(&uid);
                continue;
            };
            if self.carried_out.get(&uid) == Some(&decision) {
                continue;
            }
            match self.carry_out(service, &decision).await {
                Ok(()) => drop(self.carried_out.insert(uid, decision)),
                Err(error) => eprintln!("{}: {error:#}", ObjectRef::from_obj(service.as_ref())),
            }
        }
    }

    async fn carry_out(&self, service: &Service, decision: &Decision) -> Result<()> {
        match decision {
            Decision::Grant(addresses) if addresses.is_empty() => self.write_status(service, &[]).await,
            Decision::Grant(addresses) => {
                self.write_status(service, addresses).await?;
                self.report(service, "Normal", "EnsuredLoadBalancer", "Ensured load balancer").await
            }
            Decision::Refuse(message) => {
                self.write_status(service, &[]).await?;
                self.report(service, "Warning", "AllocationFailed", message).await
            }
            Decision::Fail(message) => self.report(service, "Warning", "SyncLoadBalancerFailed", message).await,
        }
    }

    async fn write_status(&self, service: &Service, addresses: &[String]) -> Result<()> {
        let mut ingress = Vec::new();
        for address in addresses {
            if address.parse::<IpAddr>().is_ok() {
                ingress.push(json!({"ip": address}));
            } else {
                publish_hostname(address, &service.spec.as_ref().map(cluster_ips).unwrap_or_default()).await?;
                ingress.push(json!({"hostname": address}));
            }
        }
        let patch = json!({"metadata": {"uid": service.uid()}, "status": {"loadBalancer": {"ingress": ingress}}});
        let api = Api::<Service>::namespaced(self.client.clone(), &service.namespace().unwrap_or_default());
        api.patch_status(&service.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }

    async fn report(&self, service: &Service, type_: &str, reason: &str, message: &str) -> Result<()> {
        let now = Some(Time(Timestamp::now()));
        let event = Event {
            metadata: ObjectMeta { generate_name: Some(format!("{}-", service.name_any())), ..ObjectMeta::default() },
            involved_object: service.object_ref(&()),
            source: Some(EventSource { component: Some("service-controller".into()), host: None }),
            type_: Some(type_.into()),
            reason: Some(reason.into()),
            message: Some(message.into()),
            count: Some(1),
            first_timestamp: now.clone(),
            last_timestamp: now,
            ..Event::default()
        };
        let api = Api::namespaced(self.client.clone(), &service.namespace().unwrap_or_default());
        api.create(&PostParams::default(), &event).await?;
        Ok(())
    }
}

/// kube-proxy knows nothing of hostnames, so they lead to the Service's cluster IPs.
async fn publish_hostname(hostname: &str, targets: &[IpAddr]) -> Result<()> {
    ensure!(hostname.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)), "{hostname:?} is not a hostname");
    let mut script = format!("update delete {hostname}\n");
    for target in targets {
        script += &format!("update add {hostname} 30 {} {target}\n", if target.is_ipv4() { "A" } else { "AAAA" });
    }
    script += "send\n";
    let key = std::env::var("DEV_CLUSTER_TSIG_KEY").context("DEV_CLUSTER_TSIG_KEY")?;
    let server = std::env::var("DEV_CLUSTER_NODE_IP").context("DEV_CLUSTER_NODE_IP")?;
    let mut nsupdate = Command::new("nsupdate").args(["-k", &key]).stdin(Stdio::piped()).spawn()?;
    nsupdate
        .stdin
        .take()
        .context("no standard input")?
        .write_all(format!("server {server}\n{script}").as_bytes())
        .await?;
    ensure!(nsupdate.wait().await?.success(), "nsupdate failed for {hostname}");
    Ok(())
}
