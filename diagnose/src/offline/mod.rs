//! What `check`, `translate` and `run` share: routing's engine fed from files in place of a cluster.

mod claims;
mod findings;
mod parameters;

pub use findings::{CheckResult, Finding, failures};
use portico_control_plane::render::{ExtensionFlags, Renderer};
use portico_routing::api::{GatewayClass, GatewayClassSpec, Metadata, Object};
use portico_routing::{Engine, ObjectId};

use self::claims::Claims;
use crate::input::Manifests;

/// The class that exists unless the files define one of this name.
const ASSUMED_CLASS: &str = "portico";

/// The objects in the files, and an engine that has settled on them.
pub struct Workspace {
    pub engine: Engine,
    pub manifests: Manifests,
    assumed_class: Object,
    /// Since the last [`render`](Self::render).
    removed: Vec<ObjectId>,
    claims: Claims,
}

impl Workspace {
    /// The assumed class belongs to the first of `controller_names`.
    pub fn new(manifests: Manifests, controller_names: &[String], extensions: &ExtensionFlags) -> Self {
        let name = ASSUMED_CLASS.to_owned();
        let metadata = Metadata {
            name,
            namespace: String::new(),
            uid: None,
            generation: None,
            creation_timestamp: None,
            annotations: Default::default(),
        };
        let controller_name = controller_names.first().cloned().unwrap_or_default();
        let spec = GatewayClassSpec { controller_name, parameters_ref: None, description: None };
        let assumed_class = Object::GatewayClass(Box::new(GatewayClass { metadata, spec }));
        let mut engine = extensions.engine(controller_names);
        engine.remember_rules();
        let mut workspace =
            Self { engine, manifests: Manifests::new(), assumed_class, removed: Vec::new(), claims: Claims::default() };
        workspace.replace(manifests);
        workspace
    }

    /// Gives the manifests that it held before.
    pub fn replace(&mut self, manifests: Manifests) -> Manifests {
        let gone = self.manifests.keys().filter(|id| !manifests.contains_key(id));
        for id in gone {
            self.engine.remove(id);
            self.removed.push(id.clone());
        }
        let assumed = (!manifests.contains_key(&self.assumed_class.id())).then_some(&self.assumed_class);
        for object in manifests.values().map(|manifest| &manifest.object).chain(assumed) {
            self.engine.apply(object.clone());
        }
        self.engine.settle();
        self.claims.renew(&mut self.engine);
        let previous = std::mem::replace(&mut self.manifests, manifests);
        self.check_gateways(|_| None);
        previous
    }

    /// Brings `renderer` up to date, and with it the statuses that depend on patches and on the extension server.
    pub async fn render(&mut self, renderer: &mut Renderer) {
        std::mem::take(&mut self.removed).iter().chain(self.engine.ids()).for_each(|id| renderer.touch(id));
        renderer.update(&mut self.engine).await;
        self.check_gateways(|gateway| renderer.problem(gateway));
    }
}
