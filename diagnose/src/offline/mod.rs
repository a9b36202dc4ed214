//! What `check`, `translate` and `run` share: routing's engine fed from files in place of a cluster.

mod claims;
mod findings;
mod parameters;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

pub use findings::{Verdict, failures};
use portico_control_plane::render::{ExtensionFlags, Renderer, installed_rate_limit_service};
use portico_crds::CONTROLLER_NAME;
use portico_routing::api::{GatewayClass, GatewayClassSpec, Metadata, Object};
use portico_routing::{Engine, ObjectId};
use portico_runtime::DEFAULT_NAMESPACE;
use portico_xds::Options;

use self::claims::Claims;
use crate::input::{self, Manifests, Sources, Unreadable};

/// The class that exists unless the files define one of this name.
const ASSUMED_CLASS: &str = "portico";
const OPENSHIFT_CONTROLLER_NAME: &str = "openshift.io/gateway-controller/v1";

#[derive(clap::Args)]
pub struct InputFlags {
    /// YAML or JSON files, folders of them, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,

    /// The controllers whose GatewayClasses are Portico's; may be repeated
    #[arg(long = "controller-name", value_name = "NAME", default_values = [CONTROLLER_NAME, OPENSHIFT_CONTROLLER_NAME])]
    controller_names: Vec<String>,

    #[command(flatten)]
    pub extensions: ExtensionFlags,
}

impl InputFlags {
    pub fn has_paths(&self) -> bool {
        !self.paths.is_empty()
    }

    /// Empty unless the user has chosen.
    pub fn chosen_controller_names(&self) -> &[String] {
        if self.controller_names == [CONTROLLER_NAME, OPENSHIFT_CONTROLLER_NAME] { &[] } else { &self.controller_names }
    }

    pub fn sources(&self) -> Sources {
        Sources::new(self.paths.clone()).with_filter_kinds(self.extensions.kinds().cloned().collect())
    }

    /// One that gives what the proxies of a default installation would get.
    pub fn renderer(&self) -> anyhow::Result<Renderer> {
        Renderer::new(Options::default(), &self.extensions, installed_rate_limit_service(DEFAULT_NAMESPACE))
    }

    pub fn load(&self) -> Result<Workspace, Unreadable> {
        Ok(self.workspace(input::read(&mut self.sources())?))
    }

    pub fn workspace(&self, manifests: Manifests) -> Workspace {
        let name = ASSUMED_CLASS.to_owned();
        let metadata = Metadata {
            name,
            namespace: String::new(),
            uid: None,
            generation: None,
            creation_timestamp: None,
            annotations: Default::default(),
        };
        let controller_name = self.controller_names.first().cloned().unwrap_or_default();
        let spec = GatewayClassSpec { controller_name, parameters_ref: None, description: None };
        let assumed_class = Object::GatewayClass(Box::new(GatewayClass { metadata, spec }));
        let mut engine = self.extensions.engine(&self.controller_names);
        engine.remember_rules();
        let mut workspace = Workspace {
            engine,
            manifests: Manifests::new(),
            assumed_class,
            removed: Vec::new(),
            claims: Claims::default(),
        };
        workspace.replace(manifests);
        workspace
    }
}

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
        self.vet_gateways(|_| None);
        previous
    }

    /// Brings `renderer` up to date, and with it the statuses that depend on patches and on the extension server.
    pub async fn render(&mut self, renderer: &mut Renderer) {
        std::mem::take(&mut self.removed).iter().chain(self.engine.ids()).for_each(|id| renderer.touch(id));
        renderer.update(&mut self.engine).await;
        self.vet_gateways(|gateway| renderer.problem(gateway));
    }
}

/// Reports input that cannot be read, and gives the exit code for it.
pub fn refuse(mistakes: &Unreadable) -> ExitCode {
    eprintln!("{mistakes}");
    ExitCode::from(2)
}

/// Writes to standard output. A reader that stops early, as `head` does, is no error.
pub fn print(text: &str) -> std::io::Result<()> {
    match std::io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn render(self, value: &serde_json::Value) -> anyhow::Result<String> {
        Ok(match self {
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
            Self::Yaml => serde_saphyr::to_string(value)?,
        })
    }
}
