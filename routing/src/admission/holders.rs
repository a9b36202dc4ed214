//! Which namespace holds each hostname of a Gateway whose ownership is exclusive.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use portico_crds::{HostnameClaimSpec, Reason};

use super::Rules;
use crate::api::{Age, ListenerSet};
use crate::hostname::{self, Hostname};
use crate::key::{Kind, ObjectId};
use crate::status::Problem;

/// A route or ListenerSet that asks for a hostname, and that the [`Rules`] allow to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    pub hostname: Hostname,
    pub user: ObjectId,
    pub age: Age,
}

impl Use {
    /// A listener counts even while it loses a conflict, or else the rival's listener could starve its holder out.
    pub fn of_listeners<'a>(set: &'a ListenerSet, rules: &'a Rules) -> impl Iterator<Item = Use> + 'a {
        let namespace = &set.metadata.namespace;
        let is_tenant = rules.is_exclusive() && !rules.is_gateway_namespace(namespace);
        let listeners = if is_tenant { &*set.spec.listeners } else { &[] };
        listeners.iter().filter_map(move |listener| {
            let (protocol, pattern) = (listener.parse_protocol().ok()?, listener.hostname_pattern());
            let is_allowed = protocol.has_hostnames() && rules.check_listener(listener, protocol, namespace).is_ok();
            (is_allowed && hostname::is_valid(pattern)).then(|| Use {
                hostname: pattern.into(),
                user: ObjectId::new(Kind::ListenerSet, set.metadata.key()),
                age: set.metadata.age(),
            })
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    pub namespace: Arc<str>,
    /// Whether a route or ListenerSet of that namespace asks for the hostname now.
    pub is_used: bool,
}

/// Who holds the names below a wildcard.
#[derive(Debug)]
enum Below {
    One(Arc<str>),
    Several,
}

#[derive(Debug, Default)]
pub struct Holders {
    held: BTreeMap<Hostname, Holding>,
    below: HashMap<String, Below>,
    counts: HashMap<Arc<str>, usize>,
}

impl Holders {
    /// A recorded claim stands. Each other name goes to its oldest user, and among equals a narrower name comes first.
    pub fn assign<'a>(
        rules: &Rules,
        claims: impl Iterator<Item = &'a HostnameClaimSpec>,
        uses: impl Iterator<Item = &'a Use>,
    ) -> Self {
        let mut holders = Self::default();
        if !rules.is_exclusive() {
            return holders;
        }
        for claim in claims {
            if !holders.holds(&claim.hostname) && rules.check_name(&claim.hostname, &claim.holder).is_ok() {
                holders.hold(rules, claim.hostname.as_str().into(), &claim.holder, false);
            }
        }
        let mut unrecorded = Vec::new();
        for used in uses {
            match holders.held.get_mut(&used.hostname) {
                Some(holding) => holding.is_used |= *holding.namespace == *used.user.key.namespace(),
                None => unrecorded.push(used),
            }
        }
        unrecorded.sort_by_key(|used| {
            (&used.age, hostname::is_wildcard(&used.hostname), Reverse(used.hostname.len()), &used.user.key)
        });
        for Use { hostname, user, .. } in unrecorded {
            let namespace = user.key.namespace();
            let is_free = if user.kind.is_parent() {
                holders.check_listener(rules, hostname, namespace).is_ok()
            } else {
                holders.holder(rules, hostname).is_none_or(|holder| holder == namespace)
            };
            if is_free && !holders.holds(hostname) {
                holders.hold(rules, hostname.clone(), namespace, true);
            }
        }
        holders
    }

    /// A name that is reserved has no holder: it belongs to all the namespaces that the reservation lists.
    fn hold(&mut self, rules: &Rules, pattern: Hostname, namespace: &str, is_used: bool) {
        if rules.reserves(&pattern) {
            return;
        }
        let namespace = Arc::<str>::from(namespace);
        for broader in hostname::covering(&pattern).skip(1) {
            if rules.offers(&broader) {
                break;
            }
            let below = self.below.entry(broader).or_insert_with(|| Below::One(namespace.clone()));
            if matches!(below, Below::One(other) if *other != namespace) {
                *below = Below::Several;
            }
        }
        *self.counts.entry(namespace.clone()).or_default() += 1;
        self.held.insert(pattern, Holding { namespace, is_used });
    }

    pub fn held(&self) -> &BTreeMap<Hostname, Holding> {
        &self.held
    }

    /// How many hostnames a namespace holds.
    pub fn count(&self, namespace: &str) -> usize {
        self.counts.get(namespace).copied().unwrap_or_default()
    }

    pub fn holds(&self, pattern: &str) -> bool {
        self.held.contains_key(pattern)
    }

    /// A wildcard holds the names below it only while no other namespace holds one there. Otherwise one team's
    /// catch-all would keep every other team from adding a name.
    fn holder(&self, rules: &Rules, pattern: &str) -> Option<&str> {
        if !rules.is_exclusive() {
            return None;
        }
        for (depth, level) in hostname::covering(pattern).enumerate() {
            if rules.reserves(&level) || (depth > 0 && rules.offers(&level)) {
                return None;
            }
            if let Some(Holding { namespace, .. }) = self.held.get(level.as_str()) {
                return (depth == 0 || !self.has_others_below(&level, namespace)).then_some(namespace);
            }
            if rules.offers(&level) {
                return None;
            }
        }
        None
    }

    fn has_others_below(&self, pattern: &str, namespace: &str) -> bool {
        match self.below.get(pattern) {
            None => false,
            Some(Below::One(only)) => **only != *namespace,
            Some(Below::Several) => true,
        }
    }

    pub fn check_name(&self, rules: &Rules, pattern: &str, namespace: &str) -> Result<(), Problem> {
        if rules.is_gateway_namespace(namespace) || self.holder(rules, pattern).is_none_or(|holder| holder == namespace)
        {
            return Ok(());
        }
        let name = if pattern == hostname::ANY { "the catch-all for every hostname" } else { pattern };
        Err(Problem::new(Reason::HostnameTaken, format!("{name} is held by another namespace on this Gateway")))
    }

    pub fn check_listener(&self, rules: &Rules, pattern: &str, namespace: &str) -> Result<(), Problem> {
        self.check_name(rules, pattern, namespace)?;
        if !rules.is_exclusive() || rules.is_gateway_namespace(namespace) || !self.has_others_below(pattern, namespace)
        {
            return Ok(());
        }
        let message = format!("{pattern} covers a name that is held by another namespace on this Gateway");
        Err(Problem::new(Reason::HostnameTaken, message))
    }
}
