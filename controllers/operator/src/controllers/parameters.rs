//! The status of GatewayParameters.

use std::sync::Arc;

use kube::api::ApiResource;
use portico_crds::{Condition, ConditionType, GatewayParameters, GatewayParametersStatus, Reason};
use portico_runtime::{Key, Queue, Requeue, conditions};

use crate::context::Context;
use crate::parameters::check_stored;

/// Reports on the parameters that this installation's classes and Gateways use.
pub fn start(context: &Arc<Context>) {
    let queue = Queue::default();
    let (pending, classes) = (queue.clone(), context.clone());
    context.classes.on_change(move |_, _, _| pending.extend(classes.parameters.keys()));
    let pending = queue.clone();
    context.parameters.on_change(move |key, _, _| pending.push(key.clone()));
    let pending = queue.clone();
    context.gateways.on_change(move |key, _, new| {
        let reference = new.and_then(|gateway| gateway.api.spec.infrastructure.parameters_ref.as_ref());
        pending.extend(reference.map(|reference| Key::new(&key.namespace, &reference.name)));
    });
    context.control("parameters", &queue, |context| context.parameters.keys(), reconcile);
}

async fn reconcile(context: Arc<Context>, key: Key) -> anyhow::Result<Requeue> {
    let Some(parameters) = context.parameters.get(&key) else { return Ok(None) };
    if !is_used(&context, &key) {
        return Ok(None);
    }
    let accepted = match check_stored(&parameters.api) {
        Ok(()) => Condition::new(ConditionType::Accepted, true, Reason::Accepted, "The parameters are valid"),
        Err(error) => Condition::new(ConditionType::Accepted, false, Reason::Invalid, error.to_string()),
    };
    let conditions = conditions::merge(&parameters.status.conditions, [accepted], parameters.api.metadata.generation);
    let status = GatewayParametersStatus { conditions };
    if status != parameters.status {
        context.writer.apply_status(&ApiResource::erase::<GatewayParameters>(&()), &key, &status).await?;
    }
    Ok(None)
}

fn is_used(context: &Context, key: &Key) -> bool {
    let by_class = context.classes.keys().iter().filter_map(|class| context.our_class(&class.name)).any(|class| {
        class
            .spec
            .parameters_ref
            .as_ref()
            .is_some_and(|to| to.name == key.name && to.namespace.as_ref() == Some(&key.namespace))
    });
    by_class
        || context.gateways.in_namespace(&key.namespace).iter().any(|gateway| {
            let reference = gateway.api.spec.infrastructure.parameters_ref.as_ref();
            reference.is_some_and(|to| to.name == key.name) && context.is_ours(gateway)
        })
}
