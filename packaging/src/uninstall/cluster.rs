//! Reads the cluster for an uninstall, and finds the installation in it.

use anyhow::{Context, bail};
use kube::api::{ApiResource, ListParams};
use kube::{Client, Resource};
use portico_common::names;
use portico_common::names::OPERATOR;
use portico_operator::desired::control_plane;
use portico_runtime::{DEFAULT_NAMESPACE, apply};

use super::object::Object;

const PAGE_SIZE: u32 = 250;

pub struct Cluster(pub Client);

pub fn kind<K: Resource<DynamicType = ()>>() -> ApiResource {
    ApiResource::erase::<K>(&())
}

pub fn labelled(selector: &str) -> ListParams {
    ListParams::default().labels(selector)
}

pub fn named(name: &str) -> ListParams {
    ListParams::default().fields(&format!("metadata.name={name}"))
}

impl Cluster {
    /// An empty `namespace` stands for all. A kind that is not served has no objects.
    pub async fn list(
        &self,
        resource: &ApiResource,
        namespace: &str,
        which: ListParams,
    ) -> anyhow::Result<Vec<Object>> {
        let api = apply::api(self.0.clone(), resource, namespace);
        let (mut objects, mut which) = (Vec::new(), which.limit(PAGE_SIZE));
        loop {
            let page = match api.list(&which).await {
                Ok(page) => page,
                Err(error) if apply::code(&error) == Some(404) => return Ok(objects),
                Err(error) => bail!("cannot list {}: {}", resource.plural, apply::describe(&error)),
            };
            objects.extend(page.items.into_iter().map(|item| Object::new(resource.clone(), item)));
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => which = which.continue_token(&token),
                None => return Ok(objects),
            }
        }
    }

    pub async fn all(&self, resource: &ApiResource) -> anyhow::Result<Vec<Object>> {
        self.list(resource, "", ListParams::default()).await
    }

    /// Each kind of an API group, at its most stable version.
    pub async fn kinds_of(&self, group: &str) -> anyhow::Result<Vec<ApiResource>> {
        match kube::discovery::group(&self.0, group).await {
            Ok(found) => {
                let mut kinds: Vec<_> = found.resources_by_stability().into_iter().map(|(kind, _)| kind).collect();
                kinds.sort_by(|a, b| a.kind.cmp(&b.kind));
                Ok(kinds)
            }
            Err(kube::Error::Discovery(kube::error::DiscoveryError::MissingApiGroup(_))) => Ok(Vec::new()),
            // A group stays listed for a moment after its last CRD has gone.
            Err(error) if apply::code(&error) == Some(404) => Ok(Vec::new()),
            Err(error) => Err(error).with_context(|| format!("cannot discover the kinds of {group}")),
        }
    }

    /// The namespace and controller name of each installation that still has its operator or its accounts.
    pub async fn installations(&self) -> anyhow::Result<Vec<(String, String)>> {
        use k8s_openapi::api::{apps::v1::Deployment, core::v1::ServiceAccount};
        let mut traces = self.list(&kind::<Deployment>(), "", named(OPERATOR)).await?;
        traces.extend(self.list(&kind::<ServiceAccount>(), "", named(control_plane::SERVICE_ACCOUNT)).await?);
        Ok(traces.iter().filter_map(|it| Some((it.key.namespace.clone(), it.installed_for()?))).collect())
    }

    /// Where the operator of this name kept its Secrets, for when nothing else tells.
    pub async fn former_namespace(&self, controller_name: &str) -> anyhow::Result<Option<String>> {
        let selector = format!("{}={}", names::CONTROLLER_LABEL, names::controller_label(controller_name));
        let which = named("portico-xds-ca").labels(&selector);
        let found = self.list(&kind::<k8s_openapi::api::core::v1::Secret>(), "", which).await?;
        Ok(found.into_iter().next().map(|secret| secret.key.namespace))
    }
}

/// The controller name that the flags mean, and its namespace if that is given or `known`. Flags that disagree with
/// the cluster are refused, since they would remove halves of two installations.
pub fn choose(
    known: &[(String, String)],
    namespace: Option<&str>,
    controller_name: Option<&str>,
) -> anyhow::Result<(Option<String>, String)> {
    let resident = known.iter().find(|(home, _)| Some(home.as_str()) == namespace).map(|(_, name)| name.as_str());
    let name = match (controller_name, resident, namespace) {
        (Some(name), Some(resident), Some(namespace)) if name != resident => {
            bail!("the installation in namespace {namespace} has the controller name {resident}, not {name}")
        }
        (Some(name), ..) | (None, Some(name), _) => name,
        (None, None, None | Some(DEFAULT_NAMESPACE)) => portico_crds::CONTROLLER_NAME,
        (None, None, Some(namespace)) => {
            bail!("namespace {namespace} has no installation; to clean up after one, pass its --controller-name")
        }
    };
    let home = known.iter().find(|(_, known)| known == name).map(|(home, _)| home.as_str());
    match (namespace, home) {
        (Some(given), Some(home)) if resident.is_none() => {
            bail!("{name} is installed in namespace {home}, not {given}")
        }
        _ => Ok((namespace.or(home).map(str::to_owned), name.to_owned())),
    }
}
