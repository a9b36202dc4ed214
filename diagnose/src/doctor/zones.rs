//! DNS zones and records, and whether the world can see them.

use futures::StreamExt;
use futures::future::join_all;
use serde_json::Value;

use super::Doctor;
use super::tree::Node;
use crate::cluster::Json;
use crate::inspect::{Finding, conditions};

/// For each Gateway.
const RECORDS_SHOWN: usize = 20;
const RECORDS_LOOKED_UP: usize = 100;
const CONCURRENT_LOOKUPS: usize = 16;

impl Doctor<'_> {
    pub(super) async fn zones(&self) -> Vec<Node> {
        let live = self.live;
        let is_for_scope = |record: &&Value| {
            let is_named =
                |owner: &Value| self.scope.gateway.as_ref().is_none_or(|it| it.name() == owner.text("/name"));
            self.scope.has_namespace(record.namespace())
                && record.items("/metadata/ownerReferences").iter().all(is_named)
        };
        let records: Vec<&Value> = live.records.iter().filter(is_for_scope).collect();
        let used: Vec<&str> =
            records.iter().flat_map(|it| it.items("/status/zones")).map(|it| it.text("/dnsZone/id")).collect();
        let zones = live.zones.iter().filter(|zone| self.scope.is_whole() || used.contains(&zone.name()));
        let mut nodes = join_all(zones.map(|zone| self.zone(zone))).await;
        let by_hand = records
            .into_iter()
            .filter(|it| self.scope.gateway.is_none() && it.items("/metadata/ownerReferences").is_empty());
        nodes.extend(Node::summary("DNSRecords without a Gateway", self.record_nodes(by_hand).await));
        nodes
    }

    async fn zone(&self, zone: &Value) -> Node {
        let mut findings = conditions::failures(&zone["status"]);
        if let Some(names) = self.names.as_ref().filter(|_| findings.is_empty()) {
            findings.extend(names.check_zone(zone).await);
        }
        let orphans = zone.texts("/status/orphans");
        findings.extend(
            (!orphans.is_empty())
                .then(|| Finding::warning("OrphanedNames", format!("no DNSRecord has {}", orphans.join(", ")))),
        );
        Node::new(format!("DNSZone {}: {}", zone.name(), zone.text("/spec/domain")), findings)
    }

    pub(super) async fn records(&self, gateway: &Value) -> Vec<Node> {
        let nodes = self.record_nodes(self.live.records_of(gateway)).await;
        if nodes.len() > RECORDS_SHOWN { Vec::from_iter(Node::summary("DNSRecords", nodes)) } else { nodes }
    }

    async fn record_nodes(&self, records: impl Iterator<Item = &Value>) -> Vec<Node> {
        let node = async |(index, record): (usize, &Value)| {
            let mut findings = conditions::of_record(record);
            if index == RECORDS_LOOKED_UP {
                self.skip(format!("only {RECORDS_LOOKED_UP} names of each Gateway were looked up"));
            } else if findings.is_empty() && index < RECORDS_LOOKED_UP {
                findings.extend(self.look_up(record).await);
            }
            Node::new(format!("DNSRecord {}", conditions::describe_record(record)), findings)
        };
        futures::stream::iter(records.enumerate()).map(node).buffered(CONCURRENT_LOOKUPS).collect().await
    }

    /// Caches and private zones can make a sound record look wrong from here, so this only warns.
    async fn look_up(&self, record: &Value) -> Option<Finding> {
        let names = self.names.as_ref().filter(|_| record["spec"]["visibility"] != "Private")?;
        let name = record.text("/spec/dnsName").trim_end_matches('.').replace('*', "portico-doctor");
        let wrong = names.compare(&name, &names.resolve(&name).await, &record.texts("/spec/targets")).await?;
        let reason = if conditions::is_unmanaged(record) { "UnmanagedDNS" } else { &wrong.reason };
        Some(Finding::warning(reason, &wrong.message))
    }
}
