//! Finds the TLS listeners between which a client may reuse a connection.

use std::collections::{BTreeSet, HashMap};

use portico_crds::Reason;

use super::{ActiveListener, CompiledGateway};
use crate::hostname;
use crate::listeners::Port;
use crate::model::{ListenerId, Secret};
use crate::status::Problem;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Overlap {
    Hostnames,
    Certificates,
}

impl Overlap {
    pub fn warning(self) -> Problem {
        let (reason, field, cause) = match self {
            Self::Hostnames => {
                (Reason::OverlappingHostnames, "hostname", "overlaps that of another listener on this port")
            }
            Self::Certificates => (
                Reason::OverlappingCertificates,
                "tls.certificateRefs",
                "share a name with another listener's on this port",
            ),
        };
        Problem::new(reason, format!("{cause}; a request that comes over the other's connection gets 421")).at(field)
    }
}

pub fn mark(compiled: &mut CompiledGateway) {
    let mut overlaps: HashMap<ListenerId, Overlap> = HashMap::new();
    // Certificates come last, since the spec prefers that reason where both apply.
    overlaps.extend(by_hostname(compiled).into_iter().map(|listener| (listener.clone(), Overlap::Hostnames)));
    overlaps.extend(by_certificate(compiled).into_iter().map(|listener| (listener.clone(), Overlap::Certificates)));
    for member in compiled.members.values_mut() {
        for (listener, result) in member.parent.listeners.iter().zip(&mut member.results) {
            result.overlap = overlaps.get(&listener.id).copied();
        }
    }
}

fn by_hostname(compiled: &CompiledGateway) -> Vec<&ListenerId> {
    let mut overlapping = Vec::new();
    for ((port, pattern), active) in compiled.active_listeners.iter().filter(|(_, active)| active.protocol.is_tls()) {
        for broader in hostname::covering(pattern).skip(1) {
            if let Some(other) = compiled.active_listeners.get(&(*port, broader.into())) {
                overlapping.extend([&active.listener, &other.listener]);
            }
        }
    }
    overlapping
}

fn by_certificate(compiled: &CompiledGateway) -> BTreeSet<&ListenerId> {
    let mut holders: HashMap<(Port, &str), BTreeSet<&ListenerId>> = HashMap::new();
    for ((port, _), active) in &compiled.active_listeners {
        for name in certified_names(compiled, active) {
            holders.entry((*port, name)).or_default().insert(&active.listener);
        }
    }
    let mut overlapping = BTreeSet::new();
    for ((port, name), listeners) in &holders {
        if listeners.len() > 1 {
            overlapping.extend(listeners);
        }
        // A wildcard in a certificate stands for one label only.
        let wildcard = name.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        let others = wildcard.and_then(|wildcard| holders.get(&(*port, &wildcard)).cloned());
        if let Some(others) = others.filter(|others| others != listeners) {
            overlapping.extend(listeners.union(&others));
        }
    }
    overlapping
}

fn certified_names<'a>(compiled: &'a CompiledGateway, active: &'a ActiveListener) -> impl Iterator<Item = &'a str> {
    let certificates = active.termination.iter().flat_map(|termination| &termination.certificates);
    let names = certificates.filter_map(|id| match compiled.secrets.get(id)? {
        Secret::KeyPair(pair) => Some(pair.dns_names()),
        Secret::Authorities(_) | Secret::Text(_) => None,
    });
    names.flatten().map(String::as_str)
}
