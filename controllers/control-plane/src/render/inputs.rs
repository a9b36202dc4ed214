//! Follows the objects that bear on a Gateway's configuration but not on its routing.

use std::collections::BTreeSet;
use std::mem::take;

use portico_common::telemetry;
use portico_crds::GatewayParametersSpec;
use portico_routing::api::{EnvoyPatchPolicy, Object, Target};
use portico_routing::kind::Role;
use portico_routing::{Engine, Key, Kind, ObjectId};
use portico_xds::server::Incarnation;
use portico_xds::settings::GatewaySettings;

#[derive(Default)]
pub(super) struct Inputs {
    touched: BTreeSet<ObjectId>,
    patch_policies: BTreeSet<ObjectId>,
    /// The TrafficPolicies with a global rate limit.
    limiting: BTreeSet<ObjectId>,
}

impl Inputs {
    pub fn touch(&mut self, id: &ObjectId) {
        let has_settings = id.kind.role() == Role::Settings;
        if has_settings || [Kind::Gateway, Kind::TrafficPolicy, Kind::EnvoyPatchPolicy].contains(&id.kind) {
            self.touched.insert(id.clone());
        }
    }

    /// The Gateways that the touched objects may concern. `known` are those that were served until now.
    pub fn take_affected<'a>(&mut self, engine: &'a Engine, known: impl Iterator<Item = &'a Key>) -> BTreeSet<Key> {
        let (mut affected, mut all) = (BTreeSet::new(), false);
        let was_limiting = self.needs_rate_limit_service();
        for id in take(&mut self.touched) {
            let object = engine.get(&id);
            if id.kind == Kind::Gateway {
                affected.insert(id.key);
            } else if id.kind == Kind::TrafficPolicy {
                let limits = matches!(object, Some(Object::Policy(policy)) if policy.has_global_rate_limit());
                keep_if(&mut self.limiting, id, limits);
            } else if id.kind == Kind::EnvoyPatchPolicy {
                keep_if(&mut self.patch_policies, id, object.is_some());
                all = true;
            } else {
                all = true;
            }
        }
        if all || was_limiting != self.needs_rate_limit_service() {
            affected.extend(known.chain(engine.gateways()).cloned());
        }
        affected
    }

    pub fn needs_rate_limit_service(&self) -> bool {
        !self.limiting.is_empty()
    }

    pub fn has_patch_policies(&self) -> bool {
        !self.patch_policies.is_empty()
    }

    pub fn patch_policies(&self, engine: &Engine, gateway: &Key) -> Vec<EnvoyPatchPolicy> {
        let on_gateway = |id| match engine.get(id)? {
            Object::EnvoyPatchPolicy(policy) if policy.gateways().any(|key| key == *gateway) => {
                Some((**policy).clone())
            }
            _ => None,
        };
        self.patch_policies.iter().filter_map(on_gateway).collect()
    }
}

fn keep_if(set: &mut BTreeSet<ObjectId>, id: ObjectId, wanted: bool) {
    if wanted {
        set.insert(id)
    } else {
        set.remove(&id)
    };
}

/// What the parameters of a Gateway and its class say.
pub(super) fn telemetry(engine: &Engine, key: &Key) -> Option<GatewaySettings> {
    let Object::Gateway(gateway) = engine.get(&ObjectId::new(Kind::Gateway, key.clone()))? else { return None };
    let class = ObjectId::new(Kind::GatewayClass, Key::global(&gateway.spec.gateway_class_name));
    let Object::GatewayClass(class) = engine.get(&class)? else { return None };
    let find =
        |target: Target<'_>, home: &str| match engine.get(&ObjectId::new(target.known_kind()?, target.key(home)))? {
            Object::GatewayParameters(parameters) => Some(&parameters.spec),
            _ => None,
        };
    let of_class = class.spec.parameters_ref.as_ref().and_then(|reference| find(reference.target(), ""));
    let own = gateway.spec.infrastructure.parameters_ref.as_ref().and_then(|it| find(it.target(), key.namespace()));
    let none = GatewayParametersSpec::default();
    Some(telemetry::settings(key, of_class.unwrap_or(&none), own.unwrap_or(&none)))
}

/// `None` for a Gateway that no API server has stored.
pub fn incarnation(engine: &Engine, gateway: &Key) -> Option<Incarnation> {
    let Object::Gateway(gateway) = engine.get(&ObjectId::new(Kind::Gateway, gateway.clone()))? else { return None };
    let created: jiff::Timestamp = gateway.metadata.creation_timestamp.as_deref()?.parse().ok()?;
    Some(Incarnation { uid: gateway.metadata.uid.as_deref()?.to_owned(), created: created.as_second() })
}
