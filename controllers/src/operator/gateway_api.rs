//! Installs the Gateway API CRDs that are absent. It only ever creates: nothing installed is changed or deleted.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context as _;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, PostParams};
use tracing::{info, warn};

use super::Context;
use super::objects::Definition;
use crate::runtime::{Key, Queue, Requeue, apply};

pub(super) fn start(context: &Arc<Context>) {
    let queue = Queue::default();
    let key = || Key::cluster("gateway-api");
    let pending = queue.clone();
    context.definitions.on_any_change(move || pending.push(key()));
    let pending = queue.clone();
    context.on_controller_names_change(move || pending.push(key()));
    context.control("gateway-api-crds", &queue, move |_| vec![key()], |context, _| reconcile(context));
}

async fn reconcile(context: Arc<Context>) -> anyhow::Result<Requeue> {
    if context.beside_ingress_operator() {
        return Ok(None);
    }
    let installed = context.definitions.filter(Definition::is_gateway_api);
    let folder = &context.settings.gateway_api_dir;
    let files = match yaml_files(folder) {
        Ok(files) => files,
        Err(error) if installed.is_empty() => return Err(error.context("the Gateway API CRDs are absent")),
        Err(error) => {
            warn!("cannot check for missing Gateway API CRDs: {error:#}");
            return Ok(None);
        }
    };
    let api = apply::api(context.runtime.client(), &ApiResource::erase::<CustomResourceDefinition>(&()), "");
    for path in files {
        // Upstream names each file <group>_<plural>.yaml, which spares parsing a megabyte at each start.
        let stem = path.file_stem().and_then(|stem| stem.to_str()?.split_once('_'));
        if stem.is_some_and(|(group, plural)| installed.iter().any(|crd| crd.name == format!("{plural}.{group}"))) {
            continue;
        }
        for object in tokio::task::spawn_blocking(move || read(&path)).await?? {
            let Some(carried) = Definition::of(&object.metadata).filter(|crd| belongs_beside(crd, &installed)) else {
                continue;
            };
            match api.create(&PostParams::default(), &object).await {
                Ok(_) => info!(name = carried.name, version = carried.bundle_version, "installed a Gateway API CRD"),
                Err(error) if apply::code(&error) == Some(409) => {}
                Err(error) => return Err(error).with_context(|| format!("cannot install {}", carried.name)),
            }
        }
    }
    Ok(None)
}

/// Whether `carried` is missing from a set of its own release and channel. Kinds of different releases do not mix.
pub fn belongs_beside(carried: &Definition, installed: &[Arc<Definition>]) -> bool {
    carried.is_gateway_api()
        && installed.iter().all(|crd| {
            crd.name != carried.name && crd.bundle_version == carried.bundle_version && crd.channel == carried.channel
        })
}

fn yaml_files(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml"));
    anyhow::ensure!(!files.is_empty(), "{} holds no YAML file", folder.display());
    files.sort();
    Ok(files)
}

fn read(path: &Path) -> anyhow::Result<Vec<DynamicObject>> {
    let parse = || -> anyhow::Result<_> {
        let mut documents: Vec<serde_json::Value> = serde_saphyr::from_multiple(&std::fs::read_to_string(path)?)?;
        documents.retain(|document| document["kind"] == "CustomResourceDefinition");
        Ok(documents.into_iter().map(serde_json::from_value).collect::<Result<_, _>>()?)
    };
    parse().with_context(|| format!("cannot read {}", path.display()))
}
