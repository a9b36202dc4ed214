//! Names that Portico published and that now lead to an address which no Gateway has. Whoever gets that address next
//! gets their traffic.

use std::collections::BTreeSet;
use std::net::IpAddr;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use portico_crds::Reason;
use portico_operator::dns::left_behind;

use super::Doctor;
use super::tree::Node;
use crate::cluster::kinds::Resource;
use crate::cluster::{Failure, MetadataExt};
use crate::inspect::Finding;
use crate::inspect::names::Names;

const NAMES_LOOKED_UP: usize = 500;
const CONCURRENT_LOOKUPS: usize = 16;

/// A name that no DNSZone keeps up to date any longer.
struct Abandoned {
    name: String,
    /// What it was last published with, where that is known.
    targets: Vec<String>,
    origin: String,
}

impl Doctor<'_> {
    pub(super) async fn dangling_names(&self) -> Result<Option<Node>, Failure> {
        let Some(names) = &self.names else { return Ok(None) };
        if !self.scope.is_whole() {
            return Ok(None);
        }
        let mut in_use = self.addresses_in_use();
        let mut abandoned = self.left_by_deleted_zones().await?;
        abandoned.retain(|it| !it.targets.iter().any(|target| in_use.contains(target)));
        for zone in &self.live.zones {
            let origin = format!("it is an orphan in DNSZone {}", zone.metadata.name());
            for name in zone.status.iter().flat_map(|status| &status.orphans) {
                abandoned.push(Abandoned { name: name.clone(), targets: Vec::new(), origin: origin.clone() });
            }
        }
        let mut seen = BTreeSet::new();
        abandoned.retain(|it| seen.insert((it.name.clone(), it.targets.clone())));
        if abandoned.is_empty() {
            return Ok(None);
        }
        if abandoned.len() > NAMES_LOOKED_UP {
            self.skip(format!("only {NAMES_LOOKED_UP} of the names that may dangle were looked up"));
            abandoned.truncate(NAMES_LOOKED_UP);
        }

        // An alias record shows only the IPs of the load balancer that it names.
        let balancers: Vec<String> = in_use.iter().filter(|it| it.parse::<IpAddr>().is_err()).cloned().collect();
        let lookups = futures::stream::iter(&balancers).map(|hostname| names.resolve(hostname));
        let behind: Vec<_> = lookups.buffered(CONCURRENT_LOOKUPS).collect().await;
        in_use.extend(behind.into_iter().flatten().flatten());

        let lookups = futures::stream::iter(&abandoned).map(|it| self.look_up_abandoned(names, it, &in_use));
        let answers: Vec<_> = lookups.buffered(CONCURRENT_LOOKUPS).collect().await;
        let (mut reported, mut findings) = (BTreeSet::new(), Vec::new());
        for (Abandoned { name, origin, .. }, answer) in abandoned.iter().zip(answers) {
            if let Some(answer) = answer
                && reported.insert(name)
            {
                let message = format!("{name} leads to {answer}, which no Gateway has; {origin}");
                findings.push(Finding::warning(Reason::DanglingName, message));
            }
        }
        Ok((!findings.is_empty()).then(|| Node::new("Names left in DNS", findings)))
    }

    fn addresses_in_use(&self) -> BTreeSet<String> {
        let mut in_use = BTreeSet::new();
        for gateway in self.live.gateways() {
            in_use.extend(gateway.status.addresses().into_iter().map(str::to_owned));
        }
        for record in self.live.records.iter().filter(|record| record.metadata.owners().is_empty()) {
            in_use.extend(record.spec.targets.iter().cloned());
        }
        in_use
    }

    async fn left_by_deleted_zones(&self) -> Result<Vec<Abandoned>, Failure> {
        let (kind, query) = (Resource::core("ConfigMap"), format!("labelSelector={}", left_behind::LABEL));
        let mut abandoned = Vec::new();
        for installation in &self.live.installations {
            let notes = self.if_permitted(self.live.cluster.list(&kind, installation.namespace(), &query).await)?;
            for note in self.readable::<ConfigMap>(&notes.unwrap_or_default()) {
                let origin = format!("a deleted DNSZone left it, according to ConfigMap {}", note.metadata.key());
                let names = note.data.unwrap_or_default().remove(left_behind::KEY).unwrap_or_default();
                for line in names.lines() {
                    let mut words = line.split_whitespace().map(str::to_owned);
                    let Some(name) = words.next() else { continue };
                    abandoned.push(Abandoned { name, targets: words.collect(), origin: origin.clone() });
                }
            }
        }
        Ok(abandoned)
    }

    /// What the name leads to, if it dangles.
    async fn look_up_abandoned(&self, names: &Names, it: &Abandoned, in_use: &BTreeSet<String>) -> Option<String> {
        let name = it.name.replace('*', "portico-doctor");
        let answer = names.resolve(&name).await;
        // A name that somebody has pointed elsewhere since is theirs.
        let targets: Vec<&str> = it.targets.iter().map(String::as_str).collect();
        let has_moved = names.compare(&name, &answer, &targets).await.is_some();
        let Ok(answer) = answer else {
            self.skip("some names that may dangle could not be looked up".to_owned());
            return None;
        };
        (!has_moved && answer.is_disjoint(in_use)).then(|| Vec::from_iter(answer).join(", "))
    }
}
