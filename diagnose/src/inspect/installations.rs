//! The installations of Portico in a cluster.

use serde_json::Value;

use crate::cluster::Json;

pub struct Installation {
    /// The operator's Deployment.
    pub operator: Value,
    /// Its own name first. It may also serve OpenShift's.
    pub controller_names: Vec<String>,
}

impl Installation {
    pub fn namespace(&self) -> &str {
        self.operator.namespace()
    }
}

pub(super) fn find(operators: Vec<Value>, generated: &[Value]) -> Vec<Installation> {
    const CONTAINER: &str = "/spec/template/spec/containers/0";
    let installation = |operator: Value| {
        let variables = operator.items(&format!("{CONTAINER}/env"));
        let own = variables.iter().find(|it| it["name"] == "PORTICO_CONTROLLER_NAME").map(|it| it.text("/value"));
        let mut controller_names = vec![own.unwrap_or(portico_crds::CONTROLLER_NAME).to_owned()];
        let nearby = generated.iter().filter(|workload| workload.namespace() == operator.namespace());
        let arguments = nearby.flat_map(|workload| workload.texts(&format!("{CONTAINER}/args")));
        for name in arguments.filter_map(|argument| argument.strip_prefix("--controller-name=")) {
            if !controller_names.iter().any(|known| known == name) {
                controller_names.push(name.to_owned());
            }
        }
        Installation { operator, controller_names }
    };
    operators.into_iter().map(installation).collect()
}
