//! Checks a cluster from its CRDs to its DNS records.

// A check that nothing calls must not compile.
#![deny(dead_code)]

mod dangling;
mod gateways;
mod installation;
mod platform;
mod routes;
mod tree;
mod zones;

use std::cell::RefCell;

use anyhow::{Context, ensure};
use portico_routing::{Engine, Key};
use serde::de::DeserializeOwned;
pub use tree::Report;

use crate::cluster::{Failure, RawObject, parse_all};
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
    /// One Gateway. The installations that do not serve its class are removed from `live`.
    pub fn of_gateway(key: Key, live: &mut Live) -> anyhow::Result<Self> {
        let gateway = live.gateway(&key).with_context(|| format!("Gateway {key} does not exist"))?;
        if let Some(class) = live.class(&gateway.spec.gateway_class_name) {
            let name = class.spec.controller_name.clone();
            ensure!(live.controller_names.contains(&name), "Gateway {key} belongs to another controller, {name}");
            live.installations.retain(|installation| installation.controller_names.contains(&name));
        }
        Ok(Self { namespace: Some(key.namespace().to_owned()), gateway: Some(key), preflight: false })
    }

    fn has_namespace(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|own| own == namespace)
    }

    fn has_gateway(&self, key: &Key) -> bool {
        self.has_namespace(key.namespace()) && self.gateway.as_ref().is_none_or(|own| own == key)
    }

    fn has_whole_namespace(&self, namespace: &str) -> bool {
        self.gateway.is_none() && self.has_namespace(namespace)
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
    unchecked.extend_from_slice(&live.unreadable);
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
    fn if_permitted<T>(&self, result: Result<T, Failure>) -> Result<Option<T>, Failure> {
        match result {
            Err(refusal @ Failure::Forbidden(_)) => {
                self.skip(refusal.to_string());
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// An object that cannot be parsed is left out, and the report names it.
    fn readable<T: DeserializeOwned>(&self, objects: &[RawObject]) -> Vec<T> {
        parse_all(objects, &mut self.unchecked.borrow_mut())
    }

    fn skip(&self, cause: String) {
        let mut unchecked = self.unchecked.borrow_mut();
        if !unchecked.contains(&cause) {
            unchecked.push(cause);
        }
    }
}
