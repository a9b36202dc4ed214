//! The objects that install Portico.

pub(crate) mod access;
mod manifest;
mod network;
pub(crate) mod operator;
mod options;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use portico_operator::desired::pod;

pub use self::manifest::Manifest;
pub use self::options::{CONTROLLER_ANNOTATION, Options, PART_OF};

/// Everything, in an order in which it can be applied.
pub fn all(options: &Options) -> Vec<Manifest> {
    [vec![namespace(options)], definitions(), access::objects(options), network_policies(options), workload(options)]
        .concat()
}

pub fn definitions() -> Vec<Manifest> {
    portico_crds::definitions().into_iter().map(Manifest::from).collect()
}

pub fn network_policies(options: &Options) -> Vec<Manifest> {
    network::policies(options).map(Manifest::from).into()
}

pub(crate) fn workload(options: &Options) -> Vec<Manifest> {
    vec![operator::deployment(options).into(), operator::budget(options).into()]
}

fn namespace(options: &Options) -> Manifest {
    let labels = pod::labels([PART_OF, ("pod-security.kubernetes.io/enforce", "restricted")]);
    let metadata = ObjectMeta { name: Some(options.namespace.clone()), labels: Some(labels), ..Default::default() };
    Namespace { metadata, ..Default::default() }.into()
}
