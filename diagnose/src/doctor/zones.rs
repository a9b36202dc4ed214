//! DNS zones and records, and whether the world can see them.

use futures::StreamExt;
use futures::future::join_all;
use portico_crds::{DNSRecord, DNSZone, Reason, Visibility};

use super::Doctor;
use super::tree::Node;
use crate::cluster::MetadataExt;
use crate::inspect::{Finding, StoredGateway, conditions, records};

/// For each Gateway.
const RECORDS_SHOWN: usize = 20;
const RECORDS_LOOKED_UP: usize = 100;
const CONCURRENT_LOOKUPS: usize = 16;

fn orphaned_names(zone: &DNSZone) -> Option<Finding> {
    let orphans = &zone.status.as_ref()?.orphans;
    if orphans.is_empty() {
        return None;
    }
    Some(Finding::warning(Reason::OrphanedNames, format!("no DNSRecord has {}", orphans.join(", "))))
}

impl Doctor<'_> {
    pub(super) async fn zones(&self) -> Vec<Node> {
        let mut records: Vec<&DNSRecord> = self.live.records.iter().filter(|it| self.is_in_scope(it)).collect();
        let used: Vec<&str> = records.iter().flat_map(|record| records::zone_names(record)).collect();
        let zones = self.live.zones.iter().filter(|zone| self.scope.is_whole() || used.contains(&zone.metadata.name()));
        let mut nodes = join_all(zones.map(|zone| self.zone(zone))).await;
        if self.scope.gateway.is_none() {
            records.retain(|record| record.metadata.owners().is_empty());
            nodes.extend(Node::summary("DNSRecords without a Gateway", self.record_nodes(records).await));
        }
        nodes
    }

    fn is_in_scope(&self, record: &DNSRecord) -> bool {
        let owners = record.metadata.owners();
        self.scope.has_namespace(record.metadata.namespace())
            && self.scope.gateway.as_ref().is_none_or(|gateway| owners.iter().all(|owner| owner.name == gateway.name()))
    }

    async fn zone(&self, zone: &DNSZone) -> Node {
        let mut findings = conditions::failures(zone.status.as_ref().map_or(&[], |status| &status.conditions));
        if findings.is_empty()
            && let Some(names) = &self.names
        {
            findings.extend(names.check_zone(zone).await);
        }
        findings.extend(orphaned_names(zone));
        Node::new(format!("DNSZone {}: {}", zone.metadata.name(), zone.spec.domain), findings)
    }

    pub(super) async fn records(&self, gateway: StoredGateway<'_>) -> Vec<Node> {
        let nodes = self.record_nodes(self.live.records_of(gateway)).await;
        if nodes.len() > RECORDS_SHOWN { Vec::from_iter(Node::summary("DNSRecords", nodes)) } else { nodes }
    }

    async fn record_nodes(&self, records: Vec<&DNSRecord>) -> Vec<Node> {
        let node = async |(index, record): (usize, &DNSRecord)| {
            let mut findings = records::failures(record);
            if index == RECORDS_LOOKED_UP {
                self.skip(format!("only {RECORDS_LOOKED_UP} names of each Gateway were looked up"));
            } else if findings.is_empty() && index < RECORDS_LOOKED_UP {
                findings.extend(self.look_up(record).await);
            }
            Node::new(format!("DNSRecord {}", records::describe(record)), findings)
        };
        futures::stream::iter(records).enumerate().map(node).buffered(CONCURRENT_LOOKUPS).collect().await
    }

    /// Caches and private zones can make a sound record look wrong from here, so this only warns.
    async fn look_up(&self, record: &DNSRecord) -> Option<Finding> {
        if record.spec.visibility == Visibility::Private {
            return None;
        }
        let names = self.names.as_ref()?;
        let name = record.spec.dns_name.trim_end_matches('.').replace('*', "portico-doctor");
        let targets: Vec<&str> = record.spec.targets.iter().map(String::as_str).collect();
        let wrong = names.compare(&name, &names.resolve(&name).await, &targets).await?;
        if records::is_unmanaged(record) {
            Some(Finding::warning(Reason::UnmanagedDNS, wrong.message))
        } else {
            Some(wrong.softened())
        }
    }
}
