//! Installs the Gateway API CRDs that are absent, and upgrades those that Portico installed. It never deletes one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context as _;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, PostParams};
use portico_runtime::{Key, Queue, Requeue, apply};
use tokio::sync::watch;
use tracing::{info, warn};

use crate::context::Context;
use crate::objects::{Definition, INSTALLED_ANNOTATION};

/// It runs on the leader even while the other controllers are switched off.
pub(crate) fn start(context: &Arc<Context>, leading: watch::Receiver<bool>) {
    let queue = Queue::default();
    let key = || Key::cluster("gateway-api");
    let pending = queue.clone();
    context.definitions.on_any_change(move || pending.push(key()));
    let pending = queue.clone();
    context.on_controller_names_change(move || pending.push(key()));
    let shared = context.clone();
    queue.spawn(&context.runtime, "gateway-api-crds", leading, move || vec![key()], move |_| reconcile(shared.clone()));
}

async fn reconcile(context: Arc<Context>) -> anyhow::Result<Requeue> {
    if !context.manages_crds() {
        return Ok(None);
    }
    let installed = context.definitions.filter(Definition::is_gateway_api);
    let (folder, known) = (context.settings.gateway_api_dir.clone(), installed.clone());
    let due = match tokio::task::spawn_blocking(move || due(&folder, &known)).await? {
        Ok(due) => due,
        Err(error) if installed.is_empty() => return Err(error.context("the Gateway API CRDs are absent")),
        Err(error) => {
            warn!("cannot check the Gateway API CRDs: {error:#}");
            return Ok(None);
        }
    };
    // Upgrades get a dry run, so that a CRD which the API server refuses does not leave two releases side by side.
    let upgrades = due.iter().filter(|crd| installed.iter().any(|live| live.name == crd.name_any()));
    for (crd, dry_run) in upgrades.map(|crd| (crd, true)).chain(due.iter().map(|crd| (crd, false))).collect::<Vec<_>>()
    {
        write(&context, crd, dry_run).await.with_context(|| format!("cannot install {}", crd.name_any()))?;
    }
    Ok(None)
}

/// Goes by the API server's copy, since the cache may not show yet that someone has taken the CRD over.
async fn write(context: &Context, crd: &DynamicObject, dry_run: bool) -> anyhow::Result<()> {
    let api = apply::api(context.runtime.client(), &ApiResource::erase::<CustomResourceDefinition>(&()), "");
    let carried = Definition::of(&crd.metadata).context("it has no name")?;
    let parameters = PostParams { dry_run, field_manager: Some(context.writer.manager().to_owned()) };
    let mut wanted = crd.clone();
    wanted.annotations_mut().insert(INSTALLED_ANNOTATION.to_owned(), carried.release());
    match api.get_metadata_opt(&carried.name).await? {
        None => api.create(&parameters, &wanted).await?,
        Some(live) if Definition::of(&live.metadata).is_some_and(|live| is_upgrade(&carried, &live)) => {
            let ours = std::mem::replace(&mut wanted.metadata, live.metadata);
            wanted.annotations_mut().extend(ours.annotations.unwrap_or_default());
            wanted.labels_mut().extend(ours.labels.unwrap_or_default());
            api.replace(&carried.name, &parameters, &wanted).await?
        }
        Some(_) => return Ok(()),
    };
    if !dry_run {
        info!(name = carried.name, version = carried.bundle_version, "installed a Gateway API CRD");
    }
    Ok(())
}

/// The CRDs in `folder` to create or upgrade.
pub fn due(folder: &Path, installed: &[Arc<Definition>]) -> anyhow::Result<Vec<DynamicObject>> {
    let (mut due, mut release) = (Vec::new(), None);
    for path in yaml_files(folder)? {
        let is_current = |name: &str, release: &Option<String>| {
            installed.iter().any(|crd| crd.name == name && Some(crd.release()) == *release)
        };
        // Upstream names each file <group>_<plural>.yaml, which spares parsing a megabyte at each start.
        let stem = path.file_stem().and_then(|stem| stem.to_str()?.split_once('_'));
        if stem.is_some_and(|(group, plural)| is_current(&format!("{plural}.{group}"), &release)) {
            continue;
        }
        for object in read(&path)? {
            let Some(carried) = Definition::of(&object.metadata).filter(Definition::is_gateway_api) else { continue };
            // Kinds of different releases do not mix, so all of them follow or none does.
            if !installed.iter().all(|crd| crd.release() == carried.release() || is_upgrade(&carried, crd)) {
                return Ok(Vec::new());
            }
            release = Some(carried.release());
            if !is_current(&carried.name, &release) {
                due.push(object);
            }
        }
    }
    Ok(due)
}

fn is_upgrade(carried: &Definition, live: &Definition) -> bool {
    let numbers = |crd: &Definition| -> Option<Vec<u32>> {
        crd.bundle_version.as_ref()?.strip_prefix('v')?.split('.').map(|number| number.parse().ok()).collect()
    };
    live.installed_as == Some(live.release())
        && live.channel == carried.channel
        && numbers(live).zip(numbers(carried)).is_some_and(|(live, carried)| live < carried)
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
