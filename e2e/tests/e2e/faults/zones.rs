//! Three zones with foreign records in them, and a ledger of what they must hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use kube::runtime::{WatchStreamExt, watcher};
use portico_clouds::{Cloud, Fake, Set, Zone};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::scene::GATEWAY_NAME;
use crate::harness::*;

/// The number of the zone that the node's resolver answers for.
pub const BIND: usize = 2;

/// Label, type and value. The last shares its name with a record of Portico's.
const FOREIGN: [(&str, &str, &str); 3] =
    [("www", "A", "198.51.100.1"), ("taken", "A", "198.51.100.2"), ("steady", "TXT", "\"v=spf1\"")];

/// The values at each name and type.
pub type Contents = BTreeMap<(String, String), BTreeSet<String>>;

#[derive(Default)]
struct Ledger {
    /// Each name that must not leave its zone, with its Gateway.
    wanted: BTreeMap<String, String>,
    /// By domain, as last seen.
    contents: BTreeMap<String, Contents>,
    foreign_changed: BTreeSet<String>,
    lost: Vec<String>,
    /// Every address that a wanted name has had, as the name, its Gateway and the address.
    published: BTreeSet<(String, String, String)>,
    /// Every address that a load balancer has had, after the name of its Gateway.
    assigned: BTreeSet<(String, String)>,
}

impl Ledger {
    fn observe(&mut self, domain: &str, now: Contents) {
        for (label, kind, value) in FOREIGN {
            let key = (format!("{label}.{domain}"), kind.to_owned());
            if now.get(&key) != Some(&BTreeSet::from([value.to_owned()])) {
                self.foreign_changed.insert(format!("{key:?} became {:?}", now.get(&key)));
            }
        }
        let before = self.contents.get(domain).into_iter().flat_map(Contents::keys);
        let gone = before.filter(|key| self.wanted.contains_key(&key.0) && !now.contains_key(key));
        self.lost.extend(gone.map(|key| format!("{} {key:?}", jiff::Timestamp::now())));
        for ((name, kind), values) in &now {
            if let ("A" | "AAAA" | "CNAME", Some(gateway)) = (kind.as_str(), self.wanted.get(name)) {
                self.published.extend(values.iter().map(|value| (name.clone(), gateway.clone(), value.clone())));
            }
        }
        self.contents.insert(domain.to_owned(), now);
    }
}

pub struct Zones {
    /// Those of the fakes, then BIND's.
    domains: [String; 3],
    pub fakes: Vec<Fake>,
    ledger: Arc<Mutex<Ledger>>,
    _followers: JoinSet<()>,
}

impl Zones {
    pub async fn start(test: &Test, portico: &Installation) -> Self {
        let domains = ["$NS.example.org", "$NS.example.net", "$NS.example.com"].map(|it| test.expand(it));
        let (ledger, mut fakes) = (Arc::<Mutex<Ledger>>::default(), Vec::new());
        for (cloud, domain) in [Cloud::Route53, Cloud::AzurePublic].into_iter().zip(&domains) {
            let (fake, ledger) =
                (Fake::start(cloud, node_ip().parse().unwrap(), domain).await.unwrap(), ledger.clone());
            for (label, kind, value) in FOREIGN {
                fake.state().zone.put(Set::new(&format!("{label}.{domain}"), kind, 300, [value]));
            }
            fake.state().after_each_call =
                Some(Box::new(move |zone, _| ledger.lock().unwrap().observe(&zone.domain, contents(zone))));
            store_credentials(test, &fake).await;
            let spec = json!({
                "domain": domain, "provider": fake.provider(), "http": {"caBundle": fake.ca},
                "credentialsSecretRef": {"name": name_for(&fake), "namespace": test.namespace},
                "controllerName": portico.controller_name, "driftCheckSeconds": 5,
            });
            test.any_zone(&format!("$NS-{}", name_for(&fake)), spec).await;
            fakes.push(fake);
        }
        let additions =
            FOREIGN.map(|(label, kind, value)| format!("update add {label}.{} 300 {kind} {value}", domains[BIND]));
        nsupdate(&additions.join("\n"));
        test.bind_zone(json!({"controllerName": portico.controller_name, "driftCheckSeconds": 5})).await;
        let mut followers = JoinSet::new();
        followers.spawn(follow_bind(domains[BIND].clone(), ledger.clone()));
        followers.spawn(follow_addresses(kube::Api::namespaced(test.client.clone(), &test.namespace), ledger.clone()));
        Self { domains, fakes, ledger, _followers: followers }
    }

    pub fn name(&self, label: &str, zone: usize) -> String {
        format!("{label}.{}", self.domains[zone % self.domains.len()])
    }

    /// From now until [`release`](Self::release), a record at this name that goes is lost.
    pub fn want(&self, hostname: &str, gateway: &str) {
        self.ledger.lock().unwrap().wanted.insert(hostname.to_owned(), gateway.to_owned());
    }

    pub fn release(&self, hostname: &str) {
        self.ledger.lock().unwrap().wanted.remove(hostname);
    }

    pub fn wanted(&self) -> BTreeMap<String, String> {
        self.ledger.lock().unwrap().wanted.clone()
    }

    pub fn has(&self, hostname: &str) -> bool {
        self.contents().contains_key(&(hostname.to_owned(), "A".to_owned()))
    }

    pub fn contents(&self) -> Contents {
        self.ledger.lock().unwrap().contents.values().flatten().map(|(key, set)| (key.clone(), set.clone())).collect()
    }

    /// Records and markers for names that nobody wants.
    pub fn leftovers(&self) -> Vec<String> {
        let wanted = self.wanted();
        let is_needed = |(name, kind): &(String, String), values: &BTreeSet<String>| {
            let marks = |hostname: &String| values.iter().any(|value| value.contains(&format!("name={hostname},")));
            ["SOA", "NS"].contains(&kind.as_str())
                || FOREIGN.iter().any(|foreign| name.starts_with(&format!("{}.", foreign.0)) && kind == foreign.1)
                || wanted.contains_key(name)
                || wanted.keys().any(marks)
        };
        self.contents().iter().filter(|(key, values)| !is_needed(key, values)).map(|it| format!("{it:?}")).collect()
    }

    /// Grows with every write to the fakes.
    pub fn writes(&self) -> usize {
        self.fakes.iter().map(|fake| fake.state().writes()).sum()
    }

    /// The foreign records that were changed, and the records that were lost.
    pub fn damage(&self) -> (Vec<String>, Vec<String>) {
        let ledger = self.ledger.lock().unwrap();
        (ledger.foreign_changed.iter().cloned().collect(), ledger.lost.clone())
    }

    /// The wanted names that ever pointed at an address that their Gateway never had.
    pub fn misdirected(&self) -> Vec<String> {
        let ledger = self.ledger.lock().unwrap();
        let mut found = Vec::new();
        for (name, gateway, address) in &ledger.published {
            if !ledger.assigned.contains(&(gateway.clone(), address.clone())) {
                found.push(format!("{name} pointed at {address}, which is not Gateway {gateway}'s"));
            }
        }
        found
    }
}

fn name_for(fake: &Fake) -> String {
    format!("{:?}", fake.cloud).to_lowercase()
}

pub async fn store_credentials(test: &Test, fake: &Fake) {
    let metadata: Value = json!({"name": name_for(fake)});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": fake.secret()});
    test.try_apply(&secret).await.unwrap();
}

fn contents(zone: &Zone) -> Contents {
    let values = |set: &Set| set.values().into_iter().map(str::to_owned).collect();
    zone.sets().map(|set| ((set.name.clone(), set.kind.clone()), values(set))).collect()
}

async fn follow_addresses(services: kube::Api<Service>, ledger: Arc<Mutex<Ledger>>) {
    let mut changes = watcher(services, watcher::Config::default().labels(GATEWAY_NAME)).touched_objects().boxed();
    while let Some(change) = changes.next().await {
        let Ok(service) = change else {
            // The API server is restarting.
            tokio::time::sleep(Duration::from_millis(500)).await;
            continue;
        };
        let gateway = service.labels()[GATEWAY_NAME].clone();
        let ingress = service.status.and_then(|status| status.load_balancer?.ingress).unwrap_or_default();
        let addresses = ingress.into_iter().filter_map(|entry| entry.ip);
        ledger.lock().unwrap().assigned.extend(addresses.map(|address| (gateway.clone(), address)));
    }
}

/// BIND cannot report each change, so its zone is read every second. Other tests have names in it too.
async fn follow_bind(domain: String, ledger: Arc<Mutex<Ledger>>) {
    let key = std::env::var("DEV_CLUSTER_TSIG_KEY").unwrap();
    loop {
        let listing = run(&format!("dig -k {key} +noall +answer @{} example.com AXFR", node_ip())).await.unwrap();
        let mut now = Contents::new();
        for line in listing.lines().filter(|line| line.contains(&domain)) {
            let fields: Vec<&str> = line.split_whitespace().collect();
            let key = (fields[0].trim_end_matches('.').to_owned(), fields[3].to_owned());
            now.entry(key).or_default().insert(fields[4..].join(" "));
        }
        ledger.lock().unwrap().observe(&domain, now);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
