//! Compiles one stale object again, and marks what its change makes stale in turn.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Engine, RouteState, limits};
use crate::admission::Holders;
use crate::api::Object;
use crate::compile::backend::Backends;
use crate::compile::gateway::{CompiledGateway, GatewayContext};
use crate::compile::{self, attachment, backend_tls, route_policies};
use crate::key::{Key, Kind, ObjectId};
use crate::store::{Dependency, Reader};

impl Engine {
    pub(super) fn refresh_policy(&mut self, id: ObjectId) {
        let reader = Reader::new(&self.store);
        let (mut targets, mut changed) = (Vec::new(), false);
        if let Some(object @ Object::BackendTlsPolicy(policy)) = self.store.get(&id) {
            let compiled = backend_tls::compile(&reader, &id, policy);
            changed = self.policies.get(&id.key) != Some(&compiled);
            targets = object.subjects();
            self.policies.insert(id.key.clone(), compiled);
        } else {
            self.policies.remove(&id.key);
        }
        self.record_reads(&id, reader.finish());
        if changed {
            for backend in &targets {
                self.tls_policies_changed(backend);
            }
        }
        self.changed_statuses.insert(id);
    }

    pub(super) fn controller_of(&self, class: Option<&Object>) -> Option<&Arc<str>> {
        let Object::GatewayClass(class) = class? else { return None };
        self.controller_names.iter().find(|name| ***name == *class.spec.controller_name)
    }

    pub(super) fn refresh_gateway(&mut self, id: ObjectId) {
        let reader = Reader::new(&self.store);
        let mut compiled = None;
        if let Some(Object::Gateway(gateway)) = self.store.get(&id) {
            let class = reader.get(&ObjectId::new(Kind::GatewayClass, Key::global(&gateway.spec.gateway_class_name)));
            if let (Some(controller), Some(Object::GatewayClass(class))) = (self.controller_of(class), class) {
                let (state, nobody) = (self.gateways.get(&id.key), Holders::default());
                let context = GatewayContext {
                    class,
                    controller: controller.clone(),
                    attached: &self.attached,
                    tls_policies: &self.policies,
                    holders: state.map_or(&nobody, |state| &state.holders),
                    last_rules: state.map(|state| &state.compiled.rules),
                    remembers_rules: self.remembers_rules,
                };
                compiled = Some(compile::gateway::compile(&reader, &id, gateway, &context));
            }
        }
        self.record_reads(&id, reader.finish());

        let mut state = self.gateways.remove(&id.key);
        let nothing = CompiledGateway::default();
        self.replace_members(
            state.as_ref().map_or(&nothing, |state| &state.compiled),
            compiled.as_ref().unwrap_or(&nothing),
        );
        match (compiled, state.take()) {
            (Some(compiled), state) => {
                let mut state = state.unwrap_or_default();
                if state.compiled.rules != compiled.rules || state.compiled.listener_uses != compiled.listener_uses {
                    self.stale_holders.insert(id.key.clone());
                }
                self.changed_statuses.extend(state.replace(compiled));
                self.gateways.insert(id.key.clone(), state);
                self.changed_gateways.insert(id.key.clone());
            }
            (None, Some(state)) => {
                state.release_backends(&id.key, &mut self.backend_users);
                self.removed_gateways.insert(id.key.clone());
            }
            (None, None) => {}
        }
        self.changed_statuses.insert(id);
    }

    fn replace_members(&mut self, old: &CompiledGateway, new: &CompiledGateway) {
        self.policy_results.replace(&old.policy_results, &new.policy_results, &mut self.changed_statuses);
        let gone = old.members.keys().filter(|id| !new.members.contains_key(id));
        for id in gone.chain(new.members.keys()) {
            let (before, after) = (old.members.get(id), new.members.get(id));
            if before != after || old.invalid != new.invalid {
                self.changed_statuses.insert(id.clone());
            }
            let (before, after) = (before.map(|member| &member.parent), after.map(|member| &member.parent));
            if before == after {
                continue;
            }
            match after {
                Some(parent) => {
                    self.parents.insert(id.clone(), parent.clone());
                }
                // A ListenerSet that moved may already belong to its new Gateway.
                None if self.parents.get(id) == before => {
                    self.parents.remove(id);
                }
                None => {}
            }
            self.invalidate(&Dependency::Parent(id.clone()));
            if before.zip(after).is_some_and(|(before, after)| before.controller != after.controller) {
                self.changed_statuses.extend(self.policy_results.policies().cloned());
            }
            if before.into_iter().chain(after).any(|parent| parent.takes_default_routes) {
                self.invalidate(&Dependency::DefaultGateways);
            }
        }
    }

    pub(super) fn refresh_route(&mut self, id: ObjectId) {
        let reader = Reader::new(&self.store);
        let mut state = None;
        if let Some(Object::Route(_, route)) = self.store.get(&id) {
            let holders = |gateway: &Key| self.gateways.get(gateway).map(|state| &state.holders);
            let binding = attachment::bind(&reader, &self.parents, holders, (&id, route));
            if !binding.parents.is_empty() {
                let backends = || Backends::new(&id, &reader, &self.policies);
                let compiled = compile::route::compile(route, &binding.attachments, &[], backends());
                let applied = route_policies::apply(&self.attached, &self.parents, (&id, route), &binding, backends);
                let (age, demand) = (route.metadata.age(), limits::RouteDemand::default());
                let fresh = RouteState { age, binding, compiled, applied, demand, is_closed: false };
                self.budgets.admit(&reader, &id, state.insert(fresh));
            }
        }
        self.record_reads(&id, reader.finish());

        if self.routes.get(&id) != state.as_ref() {
            let previous = self.routes.remove(&id);
            self.replace_uses(&id, previous.as_ref(), state.as_ref());
            let [old, new] = [&previous, &state].map(|route| route.as_ref().map(|route| &route.demand));
            self.budgets.replace(&id, old, new);
            let [old, new] =
                [&previous, &state].map(|route| route.as_ref().map_or(&[][..], RouteState::policy_results));
            self.policy_results.replace(old, new, &mut self.changed_statuses);
            let gateways: BTreeSet<_> = previous.iter().chain(&state).flat_map(RouteState::gateways).collect();
            for key in gateways {
                let Some(gateway) = self.gateways.get_mut(key) else { continue };
                let recounted =
                    gateway.replace_route(key, &id, previous.as_ref(), state.as_ref(), &mut self.backend_users);
                self.changed_statuses.extend(recounted);
                self.changed_gateways.insert(key.clone());
            }
            self.routes.extend(state.map(|state| (id.clone(), state)));
        }
        self.changed_statuses.insert(id);
    }
}
