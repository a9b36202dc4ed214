//! A provider, and a way to see its zone without going through it.

use std::{net::SocketAddr, sync::Arc};

use portico_clouds::Cloud;
use portico_dns::{
    Applied, Batching, Change, Name, Provider, ProviderError, RecordSet, RecordType,
    providers::stored::{Authority, StoredZone},
    server::{Catalog, CatalogStore, Server},
};

use super::moto;
use crate::{
    bind::{Bind, dig},
    clouds::Account,
};

pub const DOMAIN: &str = "example.com";

/// The name `label` in the zone, or the apex for `@`.
pub fn name(label: &str) -> Name {
    if label == "@" { DOMAIN.parse() } else { format!("{label}.{DOMAIN}").parse() }.unwrap()
}

/// A set with a TTL that every provider accepts.
pub fn set(label: &str, record_type: &str, values: &[&str]) -> RecordSet {
    RecordSet::new(name(label), RecordType::parse(record_type), 300, values)
}

pub struct Subject {
    pub provider: Arc<dyn Provider>,
    pub witness: Witness,
}

pub enum Witness {
    Fake(Account),
    Moto { zone_url: String },
    Bind(Bind),
    BuiltIn(SocketAddr),
}

impl Subject {
    pub async fn cloud(cloud: Cloud) -> Self {
        let account = Account::open(cloud).await;
        Self { provider: account.provider().await, witness: Witness::Fake(account) }
    }

    pub async fn bind() -> Self {
        let bind = Bind::start(DOMAIN).await;
        Self { provider: bind.provider().await, witness: Witness::Bind(bind) }
    }

    pub async fn built_in() -> Self {
        let catalog = Catalog::default();
        let server = Server::bind(([127, 0, 0, 1], 0).into(), catalog.clone()).await.unwrap();
        let witness = Witness::BuiltIn(server.local_addr());
        tokio::spawn(server.run());
        let zone = StoredZone::new(name("@"), Arc::new(CatalogStore::new(catalog)));
        let authority = Authority { name_servers: vec!["ns.example.net".parse().unwrap()], ..Authority::default() };
        assert!(zone.set_authority(&authority, Some(&[].into())).await.unwrap());
        Self { provider: Arc::new(zone), witness }
    }

    pub fn is_atomic(&self) -> bool {
        matches!(self.provider.batching(), Batching::Atomic { .. })
    }

    pub async fn apply(&self, change: Change) -> Result<Applied, ProviderError> {
        self.provider.apply(&[change]).await
    }

    pub async fn create(&self, set: &RecordSet) {
        self.apply(Change::Create(set.clone())).await.unwrap();
    }

    /// All sets but the zone's own SOA and NS, in order.
    pub async fn listing(&self) -> Vec<RecordSet> {
        let mut sets = self.provider.list().await.unwrap();
        sets.retain(|set| !matches!(set.record_type.as_str(), "SOA" | "NS"));
        sorted(sets)
    }

    /// The values that the service itself holds, sorted, without quotes and final dots.
    pub async fn served(&self, label: &str, record_type: &str) -> Vec<String> {
        let name = name(label);
        let values = match &self.witness {
            Witness::Fake(account) => account.stored(label, record_type),
            Witness::Moto { zone_url } => moto::stored(zone_url, &name, record_type).await,
            Witness::Bind(Bind { address, .. }) | Witness::BuiltIn(address) => {
                let answer = dig(*address, &format!("+noall +answer {name} {record_type}")).await;
                let value = |line: &str| Some(line.split_once(&format!(" IN {record_type} "))?.1.to_owned());
                answer.lines().filter_map(value).collect()
            }
        };
        let plain = |value: &String| value.replace("\" \"", "").trim_matches(['"', '.']).to_owned();
        let mut values: Vec<_> = values.iter().map(plain).collect();
        values.sort();
        values
    }
}

pub fn sorted(sets: impl IntoIterator<Item = RecordSet>) -> Vec<RecordSet> {
    let mut sets: Vec<_> = sets.into_iter().map(|set| RecordSet { version: None, ..set }).collect();
    sets.sort_by_key(|set| (set.name.clone(), set.record_type.clone()));
    sets
}
