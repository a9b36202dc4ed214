//! What an administrator chooses at installation.

use clap::Args;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use portico_operator::Installation;
use portico_operator::desired::pod;
use portico_runtime::{DEFAULT_NAMESPACE, LogFlags};

/// Says which installation an object is part of, for `portico uninstall`.
pub const CONTROLLER_ANNOTATION: &str = "portico.dev/controller-name";
pub const PART_OF: (&str, &str) = ("app.kubernetes.io/part-of", "portico");

#[derive(Args, Clone, Debug)]
pub struct Options {
    /// The namespace to create and install into
    #[arg(long, env = "PORTICO_NAMESPACE", default_value = DEFAULT_NAMESPACE, value_parser = namespace)]
    pub namespace: String,
    #[command(flatten)]
    pub installation: Installation,
    /// A Secret in that namespace for pulling Portico's image; may be repeated
    #[arg(long, value_name = "NAME")]
    pub image_pull_secret: Vec<String>,
    /// The number of operator Pods; one leads and the others stand by
    #[arg(long, env = "PORTICO_REPLICAS", default_value_t = 2)]
    pub replicas: u8,
    #[command(flatten)]
    pub log: LogFlags,
}

impl Options {
    /// The metadata of an object in the installation's namespace.
    pub(super) fn namespaced(&self, name: &str) -> ObjectMeta {
        ObjectMeta { name: Some(name.to_owned()), namespace: Some(self.namespace.clone()), ..self.marks() }
    }

    /// The metadata of a cluster-scoped object, with a name that no other installation uses.
    pub(super) fn cluster_wide(&self, name: &str) -> ObjectMeta {
        ObjectMeta { name: Some(self.installation.qualify(name)), ..self.marks() }
    }

    fn marks(&self) -> ObjectMeta {
        ObjectMeta {
            labels: Some(pod::labels([PART_OF])),
            annotations: Some(pod::labels([(CONTROLLER_ANNOTATION, &self.installation.controller_name)])),
            ..Default::default()
        }
    }
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let valid = (1..=63).contains(&text.len())
        && text.trim_matches('-') == text
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if valid { Ok(text.to_owned()) } else { Err("expected up to 63 lower-case letters, digits and inner dashes") }
}
