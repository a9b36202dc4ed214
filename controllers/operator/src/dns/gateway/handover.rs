//! A name that moves to another Gateway stays in its zone until that Gateway's DNSRecord exists. The record then
//! changes in place, and no resolver caches its absence.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use portico_routing::api::{Listener, ListenerSet};
use portico_runtime::{Key, Requeue, lock};
use tokio::time::Instant;

use super::desired::{desired, is_up_to_date, records_of};
use crate::dns::objects::Record;
use crate::dns::state::Dns;

/// Long enough for the other Gateway to get a load balancer.
const LONGEST_WAIT: Duration = Duration::from_mins(5);
/// An address that its Gateway no longer has may soon be somebody else's.
const LONGEST_WAIT_WITHOUT_ADDRESS: Duration = Duration::from_secs(10);
const CHECK_PERIOD: Duration = Duration::from_secs(2);

/// Releases the Gateway's `unwanted` records, except those whose name is on its way to another Gateway. `staying` are
/// the names for which it still has other records.
pub(super) async fn release(dns: &Dns, from: &Key, unwanted: &[Arc<Record>], staying: &BTreeSet<&str>) -> Requeue {
    let may_move = |record: &&Arc<Record>| {
        record.has_finalizer && !staying.contains(record.hostname()) && !dns.is_released(from, record)
    };
    let leaving: Vec<&Arc<Record>> = unwanted.iter().filter(may_move).collect();
    let awaited = awaited_names(dns, from, &leaving.iter().map(|record| record.hostname()).collect()).await;

    let gateway = dns.context.gateways.get(from).filter(|it| !it.deleting && dns.context.is_ours(it));
    let addresses = gateway.as_ref().map_or(&[][..], |gateway| &gateway.status.addresses);
    let earlier = lock(&dns.handovers).get(from).cloned().unwrap_or_default();
    let mut waiting = BTreeMap::new();
    for record in leaving {
        let has_address = record.api.spec.targets.iter().all(|target| addresses.iter().any(|it| it.value == *target));
        let limit = if has_address { LONGEST_WAIT } else { LONGEST_WAIT_WITHOUT_ADDRESS };
        let since = earlier.get(&record.uid).copied().unwrap_or_else(Instant::now);
        // A Gateway's deletion can arrive ahead of the edits that moved its routes away, since those have other watches.
        let may_be_awaited = gateway.is_none() && since.elapsed() < CHECK_PERIOD;
        if may_be_awaited || (awaited.contains(record.hostname()) && since.elapsed() < limit) {
            waiting.insert(record.uid.clone(), since);
        }
    }
    dns.release(from, unwanted.iter().filter(|record| !waiting.contains_key(&record.uid)));
    if waiting.is_empty() {
        lock(&dns.handovers).remove(from);
        return None;
    }
    lock(&dns.handovers).insert(from.clone(), waiting);
    Some(CHECK_PERIOD)
}

/// Those of `names` that another Gateway is going to publish, and has no record for yet.
async fn awaited_names<'a>(dns: &Dns, from: &Key, names: &BTreeSet<&'a str>) -> BTreeSet<&'a str> {
    let mut awaited = BTreeSet::new();
    if names.is_empty() {
        return awaited;
    }
    for (key, names) in gateways_naming(dns, names).await {
        let Some(gateway) = dns.context.gateways.get(&key) else { continue };
        let is_served = dns.context.our_class(gateway.class_name()).is_some_and(|class| !class.uninstalling);
        if key == *from || gateway.deleting || !is_served {
            continue;
        }
        let Some(desired) = desired(dns, &gateway, &records_of(dns, &key)).await else {
            awaited.extend(names);
            continue;
        };
        if !desired.is_managed {
            continue;
        }
        if gateway.status.addresses.is_empty() {
            awaited.extend(names.iter().filter(|name| desired.hostnames.get(**name).is_some_and(|it| it.is_served)));
        }
        for (name, spec) in &desired.records {
            let record = dns.records.get(&Key::new(&key.namespace, name));
            if !record.is_some_and(|record| !record.is_deleting() && is_up_to_date(&record, &gateway, spec)) {
                awaited.extend(names.get(spec.dns_name.trim_end_matches('.')));
            }
        }
    }
    awaited
}

/// The Gateways that may serve one of `names`, each with those names. It spares working out every Gateway's records.
async fn gateways_naming<'a>(dns: &Dns, names: &BTreeSet<&'a str>) -> BTreeMap<Key, BTreeSet<&'a str>> {
    let context = &dns.context;
    let mut found: BTreeMap<Key, BTreeSet<&str>> = BTreeMap::new();
    let mut note = |gateway: Option<Key>, named: &[&'a str]| {
        if let Some(gateway) = gateway
            && !named.is_empty()
        {
            found.entry(gateway).or_default().extend(named);
        }
    };
    let named_by = |listeners: &[Listener]| -> Vec<&'a str> {
        listeners.iter().filter_map(|listener| names.get(listener.hostname.as_deref()?).copied()).collect()
    };
    let gateway_of = |set: &ListenerSet| set.gateway().map(|key| Key::new(key.namespace(), key.name()));
    for gateway in context.gateways.all() {
        note(Some(gateway.key.clone()), &named_by(&gateway.api.spec.listeners));
    }
    for set in context.listener_sets.all() {
        note(gateway_of(&set), &named_by(&set.spec.listeners));
    }
    let default_gateways = context.gateways.filter(|gateway| gateway.api.spec.default_scope.is_some());
    for cache in context.watched_routes() {
        cache.synced().await;
        for outline in cache.filter(|it| it.route.spec.hostnames.iter().any(|name| names.contains(&**name))) {
            let (spec, namespace) = (&outline.route.spec, &outline.route.metadata.namespace);
            let named: Vec<&str> = spec.hostnames.iter().filter_map(|name| names.get(&**name).copied()).collect();
            for parent in &spec.parent_refs {
                let key = Key::new(parent.namespace.as_deref().unwrap_or(namespace), parent.name.as_str());
                note(context.listener_sets.get(&key).and_then(|set| gateway_of(&set)), &named);
                note(Some(key), &named);
            }
            for gateway in &default_gateways {
                note(Some(gateway.key.clone()), &named);
            }
        }
    }
    found
}
