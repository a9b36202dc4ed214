//! The installations of Portico in a cluster.

use super::workloads::Workload;
use crate::cluster::MetadataExt;

pub struct Installation {
    /// The operator's Deployment.
    pub operator: Workload,
    /// Its own name first. It may also serve OpenShift's.
    pub controller_names: Vec<String>,
}

impl Installation {
    /// `generated` are the workloads of all installations. The control plane's arguments have the further names.
    pub(super) fn new(operator: Workload, generated: &[Workload]) -> Self {
        let mut variables = operator.main_container().into_iter().flat_map(|it| it.env.iter().flatten());
        let own_name = match variables.find(|variable| variable.name == "PORTICO_CONTROLLER_NAME") {
            Some(variable) => variable.value.clone().unwrap_or_default(),
            None => portico_crds::default_controller_name(),
        };
        let mut controller_names = vec![own_name];
        let nearby = generated.iter().filter(|workload| workload.metadata.namespace == operator.metadata.namespace);
        let arguments = nearby.filter_map(|workload| workload.main_container()?.args.as_ref()).flatten();
        for name in arguments.filter_map(|argument| argument.strip_prefix("--controller-name=")) {
            if !controller_names.iter().any(|known| known == name) {
                controller_names.push(name.to_owned());
            }
        }
        Self { operator, controller_names }
    }

    pub fn namespace(&self) -> &str {
        self.operator.metadata.namespace()
    }
}
