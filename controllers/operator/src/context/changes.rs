//! Tells controllers when an answer of the [`Context`] may have changed.

use std::sync::Arc;

use portico_routing::api::ListenerSet;
use portico_runtime::Key;

use super::{Context, INGRESS_OPERATOR_CRD};
use crate::objects::nodes::Node;
use crate::objects::{GATEWAY, Gateway};

impl Context {
    /// Calls `changed` when [`controller_names`](Self::controller_names) may have changed.
    pub fn on_controller_names_change(&self, changed: impl Fn() + Clone + Send + 'static) {
        self.openshift.on_change(changed.clone());
        let deployment_changed = changed.clone();
        self.ingress_operator.on_change(move |_, _, _| deployment_changed());
        self.definitions.on_change(move |key, _, _| {
            if key.name == INGRESS_OPERATOR_CRD {
                changed();
            }
        });
    }

    /// Calls `changed` when [`cluster_facts`](Self::cluster_facts) may have changed.
    pub(crate) fn on_cluster_facts_change(&self, changed: impl Fn() + Clone + Send + 'static) {
        self.openshift.on_change(changed.clone());
        let nodes = self.nodes.clone();
        self.nodes.on_change(move |_, old, new| {
            let platform = |node: Option<&Node>| node.and_then(|node| node.platform);
            if (old.is_some() != new.is_some() && nodes.count() <= 2) || platform(old) != platform(new) {
                changed();
            }
        });
    }

    /// Calls `changed` with each Gateway that has changed, or whose class, parameters, ListenerSets, claims or
    /// Service have.
    pub fn on_gateway_change(&self, changed: impl Fn(Key) + Send + Sync + 'static) {
        let changed = Arc::new(changed);
        let each = {
            let (gateways, changed) = (self.gateways.clone(), changed.clone());
            move |affected: &dyn Fn(&Gateway) -> bool| {
                for gateway in gateways.filter(affected) {
                    changed(gateway.key.clone());
                }
            }
        };
        let itself = changed.clone();
        self.gateways.on_change(move |key, _, _| itself(key.clone()));
        let served = changed.clone();
        self.owned.services.cache.on_change(move |key, old, new| {
            if let Some(name) = new.or(old).and_then(|service| service.owner_name(&GATEWAY.kind)) {
                served(Key::new(&key.namespace, name));
            }
        });
        let claimed = changed.clone();
        self.hostname_claims.on_change(move |key, old, new| {
            for claim in old.into_iter().chain(new) {
                claimed(Key::new(&key.namespace, &claim.spec.gateway_name));
            }
        });
        self.listener_sets.on_change(move |_, old, new| {
            for parent in old.into_iter().chain(new).filter_map(ListenerSet::gateway) {
                changed(Key::new(parent.namespace(), parent.name()));
            }
        });
        let all = each.clone();
        self.http3_policies.on_change(move |_, _, _| all(&|_| true));
        let of_class = each.clone();
        self.classes.on_change(move |key, _, _| of_class(&|gateway| gateway.class_name() == key.name));
        let with_selector = each.clone();
        self.namespaces.on_change(move |_, _, _| {
            with_selector(&|gateway| gateway.api.spec.allowed_listeners.namespaces.selector.is_some());
        });
        let (using, classes) = (each.clone(), self.classes.clone());
        self.parameters.on_change(move |key, _, _| {
            let classes =
                classes.filter(|class| class.spec.parameters_ref.as_ref().is_some_and(|to| to.name == key.name));
            using(&|gateway| {
                gateway.key.namespace == key.namespace
                    || classes.iter().any(|class| class.key.name == gateway.class_name())
            });
        });
        let all = move || each(&|_| true);
        self.on_watched_change(all.clone());
        self.on_controller_names_change(all);
    }
}
