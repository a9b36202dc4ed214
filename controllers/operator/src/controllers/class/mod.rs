//! The status and finalizer of GatewayClasses.

pub mod features;

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ApiResource;
use portico_crds::{Condition, ConditionType, Reason};
use portico_runtime::{Key, Queue, Requeue, apply, conditions, reference};
use tokio::sync::Mutex;

use crate::context::Context;
use crate::objects::{Class, ClassStatus, Definition, Feature, GATEWAY_CLASS};

pub const FINALIZER: &str = "gateway-exists-finalizer.gateway.networking.k8s.io";
pub const SUPPORTED_RELEASES: [&str; 5] = ["v1.2.", "v1.3.", "v1.4.", "v1.5.", "v1.6."];

/// The features of the CRDs that were last read.
#[derive(Default)]
struct FeatureCache {
    definitions: Vec<Arc<Definition>>,
    features: Vec<Feature>,
}

pub(crate) fn start(context: &Arc<Context>) {
    let queue = Queue::default();
    let all = {
        let (pending, classes) = (queue.clone(), context.classes.clone());
        move || pending.extend(classes.keys())
    };
    let pending = queue.clone();
    context.classes.on_change(move |key, _, _| pending.push(key.clone()));
    let pending = queue.clone();
    context.gateways.on_change(move |_, old, new| {
        let (old, new) = (old.map(|old| old.class_name()), new.map(|new| new.class_name()));
        if old != new {
            pending.extend(old.into_iter().chain(new).map(Key::cluster));
        }
    });
    context.on_controller_names_change(all.clone());
    context.parameters.on_any_change(all.clone());
    context.definitions.on_any_change(all);

    let feature_cache = Arc::new(Mutex::default());
    context.control(
        "class",
        &queue,
        |context| context.classes.keys(),
        move |context, key| reconcile(context, feature_cache.clone(), key),
    );
}

async fn reconcile(
    context: Arc<Context>,
    feature_cache: Arc<Mutex<FeatureCache>>,
    key: Key,
) -> anyhow::Result<Requeue> {
    let Some(class) = context.our_class(&key.name) else { return Ok(None) };
    let in_use = !context.gateways.filter(|gateway| gateway.class_name() == key.name).is_empty();
    if in_use != class.finalizers.iter().any(|finalizer| finalizer == FINALIZER) {
        context.writer.set_finalizer(&GATEWAY_CLASS, &key, FINALIZER, in_use).await?;
    }

    let definitions = context.definitions.filter(Definition::is_gateway_api);
    let wanted = [accepted(&context, &class), supported_version(&definitions)];
    let stored = &class.status;
    let status = ClassStatus {
        conditions: conditions::merge(&stored.conditions, wanted, class.generation),
        supported_features: feature_cache.lock().await.features(&context, definitions).await?,
    };
    let unchanged = status.conditions.iter().all(|condition| stored.conditions.contains(condition));
    if !unchanged || status.supported_features != stored.supported_features {
        context.writer.apply_status(&GATEWAY_CLASS, &key, &status).await?;
        for condition in
            status.conditions.iter().filter(|it| !it.is_true() && conditions::is_news(&stored.conditions, it))
        {
            let about = reference(&GATEWAY_CLASS, &key, &class.uid);
            context.runtime.events().warning(about, &condition.reason, &condition.message);
        }
    }
    Ok(None)
}

fn accepted(context: &Context, class: &Class) -> Condition {
    match context.class_parameters(class) {
        Ok(_) => Condition::new(ConditionType::Accepted, true, Reason::Accepted, "Portico serves this class"),
        Err(error) => Condition::new(ConditionType::Accepted, false, Reason::InvalidParameters, error.to_string()),
    }
}

fn supported_version(definitions: &[Arc<Definition>]) -> Condition {
    let found: BTreeSet<&str> =
        definitions.iter().map(|crd| crd.bundle_version.as_deref().unwrap_or("unknown")).collect();
    let supported = found.iter().all(|version| SUPPORTED_RELEASES.iter().any(|release| version.starts_with(release)));
    let message =
        format!("The Gateway API CRDs are {}; Portico supports v1.2 to v1.6", Vec::from_iter(found).join(", "));
    Condition::new(
        ConditionType::SupportedVersion,
        supported,
        if supported { Reason::SupportedVersion } else { Reason::UnsupportedVersion },
        message,
    )
}

impl FeatureCache {
    async fn features(&mut self, context: &Context, definitions: Vec<Arc<Definition>>) -> kube::Result<Vec<Feature>> {
        if self.definitions != definitions {
            let api = apply::api(context.runtime.client(), &ApiResource::erase::<CustomResourceDefinition>(&()), "");
            let (mut names, mut listed) = (BTreeSet::new(), false);
            for definition in &definitions {
                if let Some(crd) = api.get_opt(&definition.name).await? {
                    names.extend(features::of(&crd.data));
                    listed |= features::has_feature_list(&crd.data);
                }
            }
            if !listed {
                names.clear();
            }
            let features = names.into_iter().map(|name| Feature { name: name.to_owned() }).collect();
            *self = Self { definitions, features };
        }
        Ok(self.features.clone())
    }
}
