//! The part of a status that in a cluster comes from the operator.

use portico_crds::ConditionType;
use portico_operator::offline::Files;
use portico_routing::api::Object;
use portico_routing::status::{Problem, Status};
use portico_routing::{Engine, Key, Kind, ObjectId};

use super::Workspace;
use crate::input::Manifests;

impl Workspace {
    /// `waiting` says what else keeps a Gateway from being programmed.
    pub(super) fn check_gateways(&mut self, waiting: impl Fn(&Key) -> Option<Problem>) {
        for (id, gateway) in self.manifests.iter().filter(|(id, _)| id.kind == Kind::Gateway) {
            let mut health = with_files(&self.manifests, &self.engine, |files| files.health(&gateway.json));
            health.waiting = health.waiting.or_else(|| waiting(&id.key));
            self.engine.set_health(&id.key, Some(health));
        }
    }

    pub(super) fn status(&self, id: &ObjectId) -> Option<Status> {
        let mut status = self.engine.status(id)?;
        if let (Status::Class { conditions }, Some(Object::GatewayClass(class))) = (&mut status, self.engine.get(id))
            && let Some(accepted) = conditions.iter_mut().find(|it| it.r#type == ConditionType::Accepted && it.status)
            && let Some(problem) = with_files(&self.manifests, &self.engine, |files| files.class_problem(&class.spec))
        {
            accepted.status = false;
            accepted.reason = problem.reason;
            accepted.message = problem.message().into();
        }
        Some(status)
    }
}

fn with_files<T>(manifests: &Manifests, engine: &Engine, then: impl FnOnce(&Files<'_>) -> T) -> T {
    let find = |id: &ObjectId| manifests.get(id).map(|manifest| &manifest.object);
    then(&Files { find: &find, ports: &|gateway| engine.ports(gateway) })
}
