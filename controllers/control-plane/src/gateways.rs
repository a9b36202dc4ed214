//! What the operator and the proxies say about each Gateway.

use std::collections::{BTreeSet, HashMap};

use portico_crds::{Condition, ConditionStatus, Reason};
use portico_routing::api::{EndpointSlice, Text};
use portico_routing::status::Problem;
use portico_routing::{Health, Key, Rejection};
use portico_runtime::watch::Raw;
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Default)]
pub struct Gateways {
    facts: HashMap<Key, Facts>,
    /// The slices that list a ready proxy, each with its Gateway's UID.
    ready_slices: HashMap<Key, Text>,
    changed: BTreeSet<Key>,
}

struct Facts {
    uid: String,
    has_address: bool,
    load_balancer_failure: Option<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OperatorStatus {
    addresses: Vec<IgnoredAny>,
    conditions: Vec<Condition>,
}

impl Gateways {
    pub fn observe_gateway(&mut self, key: &Key, raw: Option<&Raw>) {
        self.changed.insert(key.clone());
        let Some(raw) = raw else {
            self.facts.remove(key);
            return;
        };
        let status: OperatorStatus =
            raw.status.as_ref().and_then(|status| serde_json::from_str(status.get()).ok()).unwrap_or_default();
        let load_balancer = Condition::find(&status.conditions, "LoadBalancerReady");
        let facts = Facts {
            uid: raw.metadata.uid.clone().unwrap_or_default(),
            has_address: !status.addresses.is_empty(),
            load_balancer_failure: load_balancer
                .filter(|condition| condition.status == ConditionStatus::False)
                .cloned(),
        };
        self.facts.insert(key.clone(), facts);
    }

    pub fn observe_slice(&mut self, key: &Key, slice: Option<&EndpointSlice>) {
        let ready = slice.filter(|slice| slice.endpoints().iter().any(|endpoint| endpoint.conditions.is_ready()));
        let uid = ready.and_then(|slice| slice.metadata.labels.gateway_uid.clone());
        let previous = match &uid {
            Some(uid) => self.ready_slices.insert(key.clone(), uid.clone()),
            None => self.ready_slices.remove(key),
        };
        if previous != uid {
            let affected: Vec<_> = previous.iter().chain(&uid).filter_map(|uid| self.with_uid(uid).cloned()).collect();
            self.changed.extend(affected);
        }
    }

    pub fn with_uid(&self, uid: &str) -> Option<&Key> {
        self.facts.iter().find(|(_, facts)| facts.uid == uid).map(|(key, _)| key)
    }

    pub fn uid(&self, key: &Key) -> Option<&str> {
        self.facts.get(key).map(|facts| facts.uid.as_str())
    }

    pub fn touch_all(&mut self) {
        self.changed.extend(self.facts.keys().cloned());
    }

    /// The Gateways whose [`health`](Self::health) may have changed.
    pub fn take_changed(&mut self) -> BTreeSet<Key> {
        std::mem::take(&mut self.changed)
    }

    pub fn health(&self, key: &Key, rejections: Vec<Rejection>) -> Option<Health> {
        let facts = self.facts.get(key)?;
        let failure =
            facts.load_balancer_failure.as_ref().map(|failure| (Reason::parse(&failure.reason), &failure.message));
        let has_proxy =
            self.ready_slices.iter().any(|(slice, uid)| *uid == facts.uid && slice.namespace() == key.namespace());
        let waiting = match failure {
            Some((Some(reason @ (Reason::AddressNotUsable | Reason::NameCollision)), message)) => {
                Some(Problem::new(reason, message))
            }
            Some((_, message)) if !facts.has_address => Some(Problem::new(Reason::AddressNotAssigned, message)),
            None if !facts.has_address => Some(Problem::new(Reason::AddressNotAssigned, "it has no address yet")),
            _ => (!has_proxy).then(|| Problem::new(Reason::NoResources, "none of its proxy Pods is ready")),
        };
        let invalid = failure.filter(|(reason, _)| *reason == Some(Reason::InvalidParameters));
        Some(Health {
            invalid: invalid.map(|(_, message)| Problem::new(Reason::InvalidParameters, message)),
            waiting,
            rejections,
        })
    }
}
