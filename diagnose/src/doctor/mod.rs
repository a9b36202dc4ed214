//! Checks a cluster from its CRDs to its DNS records.

mod dangling;
mod gateways;
mod installation;
mod platform;
mod routes;
mod tree;
mod zones;

use std::cell::RefCell;

use portico_routing::{Engine, Key};
pub use tree::Report;

use crate::cluster::Failure;
use crate::inspect::Live;
use crate::inspect::names::Names;

/// What to report on. The cluster and the installations always are.
#[derive(Default)]
pub struct Scope {
    pub namespace: Option<String>,
    pub gateway: Option<Key>,
    /// Whether to check too that the caller could install or upgrade.
    pub preflight: bool,
}

impl Scope {
    fn has_namespace(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|own| own == namespace)
    }

    fn has_gateway(&self, key: &Key) -> bool {
        self.has_namespace(key.namespace()) && self.gateway.as_ref().is_none_or(|own| own == key)
    }

    fn is_whole(&self) -> bool {
        self.namespace.is_none() && self.gateway.is_none()
    }
}

struct Doctor<'a> {
    engine: &'a Engine,
    live: &'a Live,
    scope: &'a Scope,
    names: Option<Names>,
    unchecked: RefCell<Vec<String>>,
}

pub async fn examine(
    engine: &Engine,
    live: &Live,
    scope: &Scope,
    names: anyhow::Result<Names>,
) -> Result<Report, Failure> {
    let mut unchecked = live.refusals.clone();
    unchecked.extend(names.as_ref().err().map(ToString::to_string));
    let doctor = Doctor { engine, live, scope, names: names.ok(), unchecked: unchecked.into() };
    let (platform, installations, classes, zones, dangling) = tokio::join!(
        doctor.platform(),
        doctor.installations(),
        doctor.classes(),
        doctor.zones(),
        doctor.dangling_names()
    );
    let roots = [platform?].into_iter().chain(installations?).chain(classes).chain(zones).chain(dangling?).collect();
    Ok(Report { roots, unchecked: doctor.unchecked.into_inner() })
}

impl Doctor<'_> {
    /// A refusal leaves a check out, and is said once.
    fn if_permitted<T>(&self, outcome: Result<T, Failure>) -> Result<Option<T>, Failure> {
        match outcome {
            Err(refusal @ Failure::Forbidden(_)) => {
                self.skip(refusal.to_string());
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn skip(&self, cause: String) {
        let mut unchecked = self.unchecked.borrow_mut();
        if !unchecked.contains(&cause) {
            unchecked.push(cause);
        }
    }
}
