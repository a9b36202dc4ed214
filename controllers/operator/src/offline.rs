//! What the operator would hold against a class or a Gateway, worked out from files.

use std::collections::BTreeSet;

use kube::api::DynamicObject;
use portico_crds::{Platform, Reason};
use portico_routing::api::{GatewayClassSpec, GatewayParameters, Object};
use portico_routing::listeners::Port;
use portico_routing::status::Problem;
use portico_routing::{Health, Kind, ObjectId};
use portico_runtime::Key;
use serde::Deserialize;
use serde_json::Value;

use crate::desired::proxy;
use crate::objects::Gateway;
use crate::parameters::{self, ClusterFacts, invalid};

const PLATFORMS: [Platform; 5] =
    [Platform::Aws, Platform::Gcp, Platform::Azure, Platform::IbmCloud, Platform::BareMetal];

/// The objects in the files.
pub struct Files<'a> {
    /// An object as routing reads it.
    pub find: &'a dyn Fn(&ObjectId) -> Option<&'a Object>,
    /// A Gateway's ports, as routing has decided them.
    pub ports: &'a dyn Fn(&portico_routing::Key) -> BTreeSet<Port>,
}

impl<'a> Files<'a> {
    pub fn class_problem(&self, class: &GatewayClassSpec) -> Option<Problem> {
        parameters::of_class(class, &|key| self.parameters(key)).err().map(invalid)
    }

    pub fn health(&self, gateway: &Value) -> Health {
        match self.gateway_problem(gateway) {
            Some(problem) if problem.reason == Reason::InvalidParameters => {
                let waiting = Problem::new(Reason::AddressNotAssigned, problem.message());
                Health { invalid: Some(problem), waiting: Some(waiting), ..Health::default() }
            }
            Some(problem) if problem.reason == Reason::AddressNotUsable => {
                Health { waiting: Some(problem), ..Health::default() }
            }
            other => Health {
                waiting: other.map(|it| Problem::new(Reason::AddressNotAssigned, it.message())),
                ..Health::default()
            },
        }
    }

    fn gateway_problem(&self, gateway: &Value) -> Option<Problem> {
        let mut object = DynamicObject::deserialize(gateway).ok()?;
        object.metadata.uid.get_or_insert_default();
        let gateway = Gateway::reduce(object)?;
        let class = match self.get(Kind::GatewayClass, "", gateway.class_name()) {
            Some(Object::GatewayClass(class)) => Some(&class.spec),
            _ => None,
        };
        let mut resolved =
            match parameters::of_gateway(&gateway, class, &|key| self.parameters(key), &ClusterFacts::default()) {
                Ok(resolved) => resolved,
                Err(error) => return Some(invalid(error)),
            };
        let labels = |name: &str| match self.get(Kind::Namespace, "", name) {
            Some(Object::Namespace(namespace)) => Some(&namespace.metadata.labels),
            _ => None,
        };
        let ports = (self.ports)(&gateway.api.metadata.key());
        let own_labels = labels(&gateway.key.namespace);
        // Files seldom say which platform they are for, so only what none of them would take is a mistake.
        let platforms = resolved.platform.map_or(PLATFORMS.to_vec(), |platform| vec![platform]);
        let mut problem = None;
        for platform in platforms {
            resolved.platform = Some(platform);
            problem = Some(proxy::validate(&gateway, &resolved, &ports, own_labels).err()?);
        }
        problem
    }

    fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<&'a Object> {
        (self.find)(&ObjectId::new(kind, portico_routing::Key::new(namespace, name)))
    }

    fn parameters(&self, key: &Key) -> Option<GatewayParameters> {
        match self.get(Kind::GatewayParameters, &key.namespace, &key.name)? {
            Object::GatewayParameters(parameters) => Some((**parameters).clone()),
            _ => None,
        }
    }
}
