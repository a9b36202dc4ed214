//! From Gateways to records in BIND, in moto, in the built-in server and for external-dns.

mod built_in;
mod deletion;
mod external_dns;
mod moves;
mod openshift;
mod publishing;
mod safety;
mod tenants;

use std::process::Command;

use portico_e2e::load_balancer::ADDRESSES;
use serde_json::{Value, json};

use crate::harness::*;

/// A test whose Gateways have addresses but no Pods, which DNS does not need.
async fn start(name: &str) -> Test {
    let test = Test::start(name).await;
    test.patch("GatewayParameters", "class", json!({"spec": {"proxy": {"replicas": 0}}})).await;
    test
}

impl Test {
    /// A DNSZone that is open to all namespaces unless `spec` says otherwise.
    pub async fn any_zone(&self, name: &str, mut spec: Value) {
        if spec["allowedNamespaces"].is_null() {
            spec["allowedNamespaces"] = json!({"from": "All"});
        }
        self.defer(&format!("delete dnszone {name} --ignore-not-found"));
        self.defer("delete gateways,dnsrecords --all --namespace $NS --timeout=30s");
        let zone = json!({"apiVersion": "portico.dev/v1", "kind": "DNSZone", "metadata": {"name": name}, "spec": spec});
        self.apply(&zone.to_string()).await;
    }

    /// The DNSZone `$NS`, for `$NS.example.com` in the cluster's BIND, with `settings` laid over it.
    pub async fn bind_zone(&self, settings: Value) {
        let shared = self.get("DNSZone", "example-com").await["spec"].take();
        let secret = json!({"name": shared["credentialsSecretRef"]["name"], "namespace": "portico-system"});
        let mut spec = json!({
            "domain": "example.com",
            "subdomains": ["$NS.example.com"],
            "provider": shared["provider"],
            "credentialsSecretRef": secret,
            "driftCheckSeconds": 1,
        });
        spec.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        self.any_zone("$NS", spec).await;
    }

    /// A Gateway with a listener for each hostname (empty for any), whose load balancer has `addresses`.
    async fn dns_gateway(&self, name: &str, hostnames: &[&str], addresses: &str, dns: Value) {
        let listener = |(index, hostname): (usize, &&str)| {
            let mut listener = json!({"name": format!("l{index}"), "protocol": "HTTP", "port": 80});
            if !hostname.is_empty() {
                listener["hostname"] = json!(hostname);
            }
            listener
        };
        let listeners: Vec<Value> = hostnames.iter().enumerate().map(listener).collect();
        let mut infrastructure = self.parameters(name, json!({"dns": dns})).await;
        infrastructure["annotations"] = json!({ADDRESSES: addresses});
        let allowed = json!({"namespaces": {"from": "Same"}});
        self.gateway(
            name,
            json!({"listeners": listeners, "infrastructure": infrastructure, "allowedListeners": allowed}),
        )
        .await;
    }

    async fn move_gateway(&self, name: &str, addresses: &str) {
        self.patch("Gateway", name, json!({"spec": {"infrastructure": {"annotations": {ADDRESSES: addresses}}}})).await;
    }

    /// The name of a Gateway's only DNSRecord.
    async fn record_of(&self, gateway: &str) -> String {
        let find = async || check(self.generated("DNSRecord", gateway).await, |records| records.len() == 1);
        eventually("one DNSRecord", find).await[0]["metadata"]["name"].as_str().unwrap().to_owned()
    }

    async fn wait_record(&self, gateway: &str, wanted: &str) -> String {
        self.wait_condition("DNSRecord", &self.record_of(gateway).await, wanted).await
    }

    async fn wait_no_records(&self) {
        eventually("all DNSRecords to go", async || check(self.list("DNSRecord", "").await, Vec::is_empty)).await;
    }

    async fn wait_event(&self, namespace: &str, reason: &str) {
        let is_it = |event: &Value| event["reason"] == reason && event.to_string().contains(&self.namespace);
        let find =
            async || self.list_in(&self.expand(namespace), "Event", "").await.iter().any(is_it).then_some(()).ok_or(());
        eventually(&format!("an Event {reason}"), find).await;
    }

    fn lookup(&self, name: &str, record_type: &str) -> Vec<String> {
        dig(&self.expand(name), record_type)
    }

    /// The records and markers in the cluster's BIND that mention the test's namespace.
    fn bind_records(&self) -> Vec<String> {
        let key = std::env::var("DEV_CLUSTER_TSIG_KEY").unwrap();
        let transfer = Command::new("dig").args(["-k", &key, "example.com", "AXFR"]).output().unwrap().stdout;
        let transfer = String::from_utf8(transfer).unwrap();
        assert!(transfer.contains("SOA"), "{transfer}");
        transfer.lines().filter(|line| line.contains(&self.namespace)).map(str::to_owned).collect()
    }

    async fn wait_lookup(&self, name: &str, record_type: &str, wanted: &[&str]) {
        wait_resolves(&self.expand(name), record_type, wanted).await;
    }
}

const NOTHING: [&str; 0] = [];
