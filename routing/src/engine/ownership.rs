//! Keeps the holders of each Gateway's hostnames in step with its routes, ListenerSets and HostnameClaims.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use super::{Engine, RouteState};
use crate::admission::{Holders, Holding, Use};
use crate::hostname::{self, Hostname};
use crate::key::{Key, Kind, ObjectId};
use crate::listeners::Port;

impl Engine {
    /// Has a Gateway keep the last rules of admission that were read while its parameters are missing or unreadable.
    /// Without this, or where none were ever read, it then admits no other namespace.
    pub fn remember_rules(&mut self) {
        self.remembers_rules = true;
    }

    /// Who holds each hostname of a Gateway, and for how many seconds a holder keeps one that it no longer uses.
    pub fn holders(&self, gateway: &Key) -> Option<(&BTreeMap<Hostname, Holding>, i32)> {
        let state = self.gateways.get(gateway)?;
        Some((state.holders.held(), state.compiled.rules.release_after_seconds()))
    }

    /// Whether the route is attached to the Gateway under exactly this hostname, and so was not refused it.
    pub fn is_attached_under(&self, route: &ObjectId, gateway: &Key, hostname: &str) -> bool {
        let mut attachments = self.routes.get(route).into_iter().flat_map(|state| &state.binding.attachments);
        attachments.any(|it| it.gateway == *gateway && it.hostnames.iter().any(|name| **name == *hostname))
    }

    /// The hostnames of a Gateway's accepted listeners, and of those of its ListenerSets.
    pub fn listener_hostnames<'a>(&'a self, gateway: &Key) -> impl Iterator<Item = &'a Hostname> + use<'a> {
        let active_listeners =
            self.gateways.get(gateway).into_iter().flat_map(|state| state.compiled.active_listeners.keys());
        active_listeners.map(|(_, pattern)| pattern).filter(|pattern| ***pattern != *hostname::ANY)
    }

    /// The ports of those listeners.
    pub fn ports(&self, gateway: &Key) -> BTreeSet<Port> {
        let active_listeners =
            self.gateways.get(gateway).into_iter().flat_map(|state| state.compiled.active_listeners.keys());
        active_listeners.map(|(port, _)| *port).collect()
    }

    pub(super) fn replace_uses(&mut self, id: &ObjectId, old: Option<&RouteState>, new: Option<&RouteState>) {
        let [old, new] = [old, new].map(|route| uses(id, route));
        if old == new {
            return;
        }
        for (versions, is_present) in [(old, false), (new, true)] {
            for (key, used) in versions {
                let Some(gateway) = self.gateways.get_mut(key) else { continue };
                if is_present {
                    gateway.route_uses.insert(used);
                } else {
                    gateway.route_uses.remove(&used);
                }
                self.stale_holders.insert(key.clone());
            }
        }
    }

    /// Marks as stale what a change of holders admits or refuses. Who asks for a name does not depend on who holds it,
    /// so refreshing those objects changes no holder again.
    pub(super) fn review_holders(&mut self) {
        for key in take(&mut self.stale_holders) {
            let Some(gateway) = self.gateways.get_mut(&key) else { continue };
            let (id, rules) = (ObjectId::new(Kind::Gateway, key.clone()), &gateway.compiled.rules);
            let uses = || gateway.compiled.listener_uses.iter().chain(&gateway.route_uses);
            let holders = Holders::assign(rules, self.store.hostname_claims(&id), uses());
            for Use { hostname, user, .. } in uses() {
                let result = |holders: &Holders| {
                    if user.kind.is_parent() {
                        holders.check_listener(rules, hostname, user.key.namespace())
                    } else {
                        holders.check_name(rules, hostname, user.key.namespace())
                    }
                };
                if result(&gateway.holders) != result(&holders) {
                    self.stale.insert(if user.kind == Kind::ListenerSet { id.clone() } else { user.clone() });
                }
            }
            gateway.replace_holders(holders);
            self.changed_gateways.insert(key);
        }
    }
}

fn uses<'a>(id: &ObjectId, route: Option<&'a RouteState>) -> Vec<(&'a Key, Use)> {
    let Some(route) = route else { return Vec::new() };
    let used = |hostname: &Hostname| Use { hostname: hostname.clone(), user: id.clone(), age: route.age.clone() };
    route.binding.uses.iter().map(|(gateway, hostname)| (gateway, used(hostname))).collect()
}
