//! Resolves GatewayParameters from the caches.

use std::sync::Arc;

use portico_crds::GatewayParametersSpec;
use portico_routing::FieldError;
use portico_routing::api::GatewayParameters;
use portico_runtime::Key;

use super::Context;
use crate::objects::stored::Parameters;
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

    /// The class's GatewayParameters and then the Gateway's, as far as they exist.
    pub(super) fn parameters_of(&self, gateway: &Gateway, class: Option<&Class>) -> Vec<Arc<Parameters>> {
        let of_class = class.and_then(|class| class.spec.parameters_ref.as_ref());
        let of_class = of_class.map(|it| Key::new(it.namespace.as_deref().unwrap_or_default(), &it.name));
        let own = gateway.api.spec.infrastructure.parameters_ref.as_ref();
        let own = own.map(|reference| Key::new(&gateway.key.namespace, &reference.name));
        [of_class, own].into_iter().flatten().filter_map(|key| self.parameters.get(&key)).collect()
    }

    fn stored_parameters(&self, key: &Key) -> Option<GatewayParameters> {
        self.parameters.get(key).map(|found| found.api.clone())
    }
}
