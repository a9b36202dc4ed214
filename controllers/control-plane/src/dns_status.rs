//! `DNSReady` on listeners and routes, from their Gateway's DNSRecords. A tenant cannot read those, since they are in
//! the Gateway's namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use portico_common::dns_ready::{Readiness, listener_dns_ready, route_dns_ready};
use portico_common::names;
use portico_crds::{Condition, ConditionType, DNSRecord, Reason};
use portico_routing::api::{Gateway, Listener, Metadata, Object, Route, Text};
use portico_routing::{Engine, Key, Kind, ObjectId};
use portico_runtime::{self as runtime, Cache, Runtime, Source, lock};

use super::gateways::Gateways;
use super::status::{Entry, Shape};

pub struct DnsStatus {
    records: Cache<DNSRecord>,
    by_hostname: Arc<Mutex<BTreeMap<String, BTreeSet<runtime::Key>>>>,
    /// Each hostname with each object that names it.
    named: BTreeSet<(Text, ObjectId)>,
}

fn hostname_of(record: &DNSRecord) -> String {
    record.spec.dns_name.trim_end_matches('.').to_ascii_lowercase()
}

fn hostnames_of(object: Option<&Object>) -> BTreeSet<&str> {
    let listeners: &[Listener] = match object {
        Some(Object::Route(_, route)) => return route.spec.hostnames.iter().map(Text::as_str).collect(),
        Some(Object::Gateway(gateway)) => &gateway.spec.listeners,
        Some(Object::ListenerSet(set)) => &set.spec.listeners,
        _ => &[],
    };
    listeners.iter().filter_map(|listener| listener.hostname.as_deref()).collect()
}

impl DnsStatus {
    /// Calls `changed` with the hostname of each record that changes.
    pub fn watch(runtime: &Runtime, changed: impl Fn(String) + Send + 'static) -> Self {
        let records = Cache::watch(runtime, Source::of::<DNSRecord>().labels(names::GATEWAY_UID_LABEL).optional());
        let status = Self { records, by_hostname: Arc::default(), named: BTreeSet::new() };
        let index = status.by_hostname.clone();
        status.records.on_change(move |key, old, new| {
            let (old, new) = (old.map(hostname_of), new.map(hostname_of));
            let mut index = lock(&index);
            if let Some(old) = old.filter(|old| Some(old) != new.as_ref()) {
                let mut keys = index.remove(&old).unwrap_or_default();
                keys.remove(key);
                if !keys.is_empty() {
                    index.insert(old.clone(), keys);
                }
                changed(old);
            }
            if let Some(new) = new {
                index.entry(new.clone()).or_default().insert(key.clone());
                changed(new);
            }
        });
        for record in status.records.all() {
            lock(&status.by_hostname)
                .entry(hostname_of(&record))
                .or_default()
                .insert(runtime::Key::of(&record.metadata));
        }
        status
    }

    pub fn synced(&self) -> impl Future<Output = ()> + use<> {
        let records = self.records.clone();
        async move { records.synced().await }
    }

    /// Takes note of an object's change. Returns the other objects whose `DNSReady` it may change.
    pub fn observe(&mut self, id: &ObjectId, old: Option<&Object>, new: Option<&Object>) -> Vec<ObjectId> {
        let (old, new) = (hostnames_of(old), hostnames_of(new));
        for hostname in old.difference(&new) {
            self.named.remove(&((*hostname).into(), id.clone()));
        }
        self.named.extend(new.difference(&old).map(|hostname| ((*hostname).into(), id.clone())));
        if id.kind != Kind::Gateway {
            return Vec::new();
        }
        old.symmetric_difference(&new).flat_map(|hostname| self.naming(hostname)).collect()
    }

    pub fn naming(&self, hostname: &str) -> Vec<ObjectId> {
        let first = (Text::from(hostname), ObjectId::new(Kind::GatewayClass, Key::global("")));
        self.named.range(first..).take_while(|(name, _)| name.as_str() == hostname).map(|(_, id)| id.clone()).collect()
    }

    /// Adds `DNSReady` to the listeners or parents in an object's status.
    pub fn add(&self, engine: &Engine, gateways: &Gateways, id: &ObjectId, status: &mut Shape) {
        let (listeners, metadata, statuses): (&[Listener], _, _) = match (engine.get(id), status) {
            (Some(Object::Gateway(it)), Shape::Listeners(status)) => (&it.spec.listeners, &it.metadata, status),
            (Some(Object::ListenerSet(it)), Shape::Listeners(status)) => (&it.spec.listeners, &it.metadata, status),
            (Some(Object::Route(_, route)), Shape::Parents(parents)) => {
                for parent in parents {
                    if let Some(readiness) = self.of_route(engine, gateways, id, route, parent) {
                        parent.conditions.push(condition(readiness, &route.metadata));
                    }
                }
                return;
            }
            _ => return,
        };
        let Some((gateway, uid)) = gateway_of(engine, gateways, id) else { return };
        for (listener, status) in listeners.iter().zip(&mut statuses.listeners) {
            // The record of a name that a ListenerSet was refused is that of whoever has the name.
            if (id.kind == Kind::Gateway || is_accepted(&status.conditions))
                && let Some(hostname) = &listener.hostname
                && let Some(readiness) = self.of_hostname(gateway, uid, id.kind, metadata, hostname)
            {
                status.conditions.push(condition(readiness, metadata));
            }
        }
    }

    fn of_route(
        &self,
        engine: &Engine,
        gateways: &Gateways,
        id: &ObjectId,
        route: &Route,
        parent: &Entry,
    ) -> Option<Readiness> {
        if !is_accepted(&parent.conditions) {
            return None;
        }
        let has_lost_names =
            Condition::find(&parent.conditions, ConditionType::Conflicted).is_some_and(Condition::is_true);
        let target = parent.reference().target();
        let parent = ObjectId::new(target.known_kind()?, target.key(&route.metadata.namespace));
        let (gateway, uid) = gateway_of(engine, gateways, &parent)?;
        let mut each = Vec::new();
        for hostname in route.spec.hostnames.iter().map(Text::as_str) {
            if has_lost_names && !engine.is_attached_under(id, &gateway.metadata.key(), hostname) {
                continue;
            }
            // The Gateway reports on the names of its own listeners.
            if !gateway.spec.listeners.iter().any(|listener| listener.hostname.as_deref() == Some(hostname)) {
                each.extend(
                    self.of_hostname(gateway, uid, id.kind, &route.metadata, hostname).map(|it| (hostname, it)),
                );
            }
        }
        route_dns_ready(&each)
    }

    /// `kind` and `source` are those of the object that names the hostname.
    fn of_hostname(
        &self,
        gateway: &Gateway,
        uid: &str,
        kind: Kind,
        source: &Metadata,
        name: &str,
    ) -> Option<Readiness> {
        let keys = lock(&self.by_hostname).get(name).cloned().unwrap_or_default();
        let is_relevant = |record: &Arc<DNSRecord>| {
            let label = record.metadata.labels.as_ref().and_then(|labels| labels.get(names::GATEWAY_UID_LABEL));
            record.metadata.namespace.as_ref() == Some(&gateway.metadata.namespace)
                && label.is_some_and(|label| label == uid)
                && (kind == Kind::Gateway
                    || record.spec.published_for.as_ref().is_none_or(|it| *it == source.namespace))
        };
        let records: Vec<_> = keys.iter().filter_map(|key| self.records.get(key)).filter(is_relevant).collect();
        let readiness = listener_dns_ready(name, &records.iter().map(AsRef::as_ref).collect::<Vec<&DNSRecord>>());
        if !readiness.is_because(Reason::RecordNotFound) {
            return Some(readiness);
        }
        // The names of ListenerSets and routes are published only on request, so a missing record is no fault there.
        let is_fault = kind == Kind::Gateway || portico_domain::Name::parse(name).is_err();
        let is_excluded = [&gateway.metadata, source].iter().any(|it| it.annotations.excludes_from_dns(name));
        (is_fault && !is_excluded).then_some(readiness)
    }
}

fn is_accepted(conditions: &[Condition]) -> bool {
    Condition::find(conditions, ConditionType::Accepted).is_some_and(Condition::is_true)
}

fn condition(readiness: Readiness, about: &Metadata) -> Condition {
    let condition = Condition::new(ConditionType::DNSReady, readiness.status, readiness.reason, readiness.message);
    Condition { observed_generation: Some(about.generation()), ..condition }
}

/// The Gateway that a Gateway or a ListenerSet stands for, and its UID.
fn gateway_of<'a>(engine: &'a Engine, gateways: &'a Gateways, member: &ObjectId) -> Option<(&'a Gateway, &'a str)> {
    let key = engine.gateway_of(member)?;
    let Object::Gateway(gateway) = engine.get(&ObjectId::new(Kind::Gateway, key.clone()))? else { return None };
    Some((gateway, gateways.uid(key)?))
}
