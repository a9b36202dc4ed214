//! What DNS really answers.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::{RData, RecordType};
use hickory_resolver::{Resolver, TokioResolver};
use portico_crds::{DNSZone, Reason, Visibility};

use super::Finding;

const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Names(TokioResolver);

impl Names {
    pub fn new(server: Option<SocketAddr>) -> anyhow::Result<Self> {
        let mut builder = match server {
            None => Resolver::builder_tokio()
                .map_err(|error| anyhow::anyhow!("no name server is set up ({error}); pass --resolver"))?,
            Some(server) => {
                let mut config = NameServerConfig::udp_and_tcp(server.ip());
                config.connections.iter_mut().for_each(|connection| connection.port = server.port());
                let config = ResolverConfig::from_name_servers(vec![config]);
                let mut builder = Resolver::builder_with_config(config, TokioRuntimeProvider::default());
                builder.options_mut().use_hosts_file = ResolveHosts::Never;
                builder
            }
        };
        builder.options_mut().timeout = TIMEOUT;
        builder.options_mut().attempts = 1;
        Ok(Self(builder.build()?))
    }

    /// The addresses, name servers and aliases in the answer. A name that does not exist has none.
    async fn ask(&self, name: &str, record_type: RecordType) -> Result<BTreeSet<String>, String> {
        let value = |data: &RData| match data {
            RData::A(_) | RData::AAAA(_) | RData::CNAME(_) | RData::NS(_) => {
                Some(data.to_string().trim_end_matches('.').to_ascii_lowercase())
            }
            _ => None,
        };
        match self.0.lookup(format!("{}.", name.trim_end_matches('.')), record_type).await {
            Ok(lookup) => Ok(lookup.answers().iter().filter_map(|record| value(&record.data)).collect()),
            Err(error) if error.is_no_records_found() => Ok(BTreeSet::new()),
            Err(error) => Err(error.to_string()),
        }
    }

    /// A name's addresses, and the aliases on the way to them.
    pub async fn resolve(&self, name: &str) -> Result<BTreeSet<String>, String> {
        match tokio::join!(self.ask(name, RecordType::A), self.ask(name, RecordType::AAAA)) {
            (Err(error), Err(_)) => Err(error),
            (four, six) => Ok(four.into_iter().chain(six).flatten().collect()),
        }
    }

    /// Whether `answer`, which is `name`'s, leads to one of `addresses`. An alias record shows only its target's IPs.
    pub async fn compare(
        &self,
        name: &str,
        answer: &Result<BTreeSet<String>, String>,
        addresses: &[&str],
    ) -> Option<Finding> {
        let answer = match answer {
            Err(cause) => {
                return Some(Finding::broken(Reason::NameNotResolved, format!("the lookup of {name} failed: {cause}")));
            }
            Ok(answer) if answer.is_empty() => {
                return Some(Finding::broken(Reason::NameNotResolved, format!("DNS has no address for {name}")));
            }
            Ok(answer) => answer,
        };
        for address in addresses.iter().map(|address| address.trim_end_matches('.')) {
            let is_alias_of = async || self.resolve(address).await.is_ok_and(|behind| !behind.is_disjoint(answer));
            if answer.contains(address) || (address.parse::<IpAddr>().is_err() && is_alias_of().await) {
                return None;
            }
        }
        let found = Vec::from_iter(answer.iter().map(String::as_str)).join(", ");
        let message = format!("DNS answers {found} for {name}, not {}", addresses.join(", "));
        (!addresses.is_empty()).then(|| Finding::broken(Reason::NameLeadsElsewhere, message))
    }

    /// Whether the resolver finds a public DNSZone.
    pub async fn check_zone(&self, zone: &DNSZone) -> Option<Finding> {
        if zone.spec.visibility == Visibility::Private {
            return None;
        }
        let apex = &zone.spec.domain;
        let mut message = match self.ask(apex, RecordType::NS).await {
            Ok(servers) if servers.is_empty() => format!("DNS knows no name server for {apex}"),
            Ok(_) => return None,
            Err(cause) => format!("the lookup of the name servers of {apex} failed: {cause}"),
        };
        if let Some(status) = &zone.status
            && !status.delegation.is_empty()
        {
            message += &format!("; the parent zone needs {}", status.delegation.join(" and "));
        }
        Some(Finding::broken(Reason::ZoneNotDelegated, message))
    }
}
