//! Resolves GatewayParameters from the caches.

use portico_crds::GatewayParametersSpec;
use portico_routing::FieldError;
use portico_routing::api::GatewayParameters;
use portico_runtime::Key;

use super::Context;
use crate::objects::{Class, Gateway};
use crate::parameters::{Resolved, of_class, of_gateway};

impl Context {
    /// A Gateway's settings, or the field at fault and why.
    pub fn resolve_parameters(&self, gateway: &Gateway) -> Result<Resolved, FieldError> {
        self.check_watched(&gateway.key.namespace)?;
        let class = self.classes.get(&Key::cluster(gateway.class_name()));
        let class = class.as_ref().map(|class| &class.spec);
        of_gateway(gateway, class, &|key| self.stored_parameters(key), &self.cluster_facts())
    }

    pub(crate) fn class_parameters(&self, class: &Class) -> Result<GatewayParametersSpec, FieldError> {
        of_class(&class.spec, &|key| self.stored_parameters(key))
    }

    fn stored_parameters(&self, key: &Key) -> Option<GatewayParameters> {
        self.parameters.get(key).map(|found| found.api.clone())
    }
}
