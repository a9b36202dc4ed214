//! The hostnames of a Gateway that are kept for some namespaces.

use std::collections::BTreeMap;

use portico_crds::GatewayParametersSpec;

use crate::hostname::{self, Hostname};
use crate::status::Problem;

/// Each reserved pattern with the namespaces that may serve it.
#[derive(Debug, Default, PartialEq)]
pub struct Reservations(BTreeMap<Hostname, Vec<String>>);

impl Reservations {
    /// `home` is the Gateway's namespace. Of two entries for one hostname, the first counts.
    pub fn new<'a>(home: &str, parameters: impl IntoIterator<Item = &'a GatewayParametersSpec>) -> Self {
        let mut reserved = BTreeMap::new();
        for entry in parameters.into_iter().filter_map(|spec| spec.hostnames.as_ref()?.reserved.as_ref()).flatten() {
            let holders = || entry.namespaces.iter().cloned().chain([home.to_owned()]).collect();
            reserved.entry(entry.hostname.as_str().into()).or_insert_with(holders);
        }
        Self(reserved)
    }

    pub fn patterns(&self) -> impl Iterator<Item = &Hostname> {
        self.0.keys()
    }

    pub fn lists(&self, pattern: &str) -> bool {
        self.0.contains_key(pattern)
    }

    /// The most specific entry that covers `pattern`.
    fn governing(&self, pattern: &str) -> Option<(&Hostname, &Vec<String>)> {
        if self.0.is_empty() {
            return None;
        }
        hostname::covering(pattern).find_map(|broader| self.0.get_key_value(broader.as_str()))
    }

    pub fn allows(&self, pattern: &str, namespace: &str) -> bool {
        self.governing(pattern).is_none_or(|(_, holders)| holders.iter().any(|holder| holder == namespace))
    }

    /// A listener takes every name that it covers, with a certificate and policies of its own. So unless its hostname
    /// is reserved for its namespace, it may cover nobody else's either.
    pub fn check_listener(&self, pattern: &str, namespace: &str) -> Result<(), Problem> {
        let taken = match self.governing(pattern) {
            Some((reserved, _)) => Some(reserved).filter(|_| !self.allows(pattern, namespace)),
            None if !hostname::is_wildcard(pattern) => None,
            None => self.patterns().find(|it| hostname::covers(pattern, it) && !self.allows(it, namespace)),
        };
        taken.map_or(Ok(()), |reserved| Err(refusal(reserved, namespace).at("hostname")))
    }
}

pub fn refusal(pattern: &str, namespace: &str) -> Problem {
    Problem::new(
        "HostnameReserved",
        format!("{pattern} is reserved on this Gateway, and not for namespace {namespace}"),
    )
}
