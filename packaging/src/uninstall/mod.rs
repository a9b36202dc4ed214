//! Removes an installation, in an order that leaves no name pointing at an address that has been given up.
//!
//! Each step finds what is left of it in the cluster, so an uninstall that was interrupted can simply be run again.

mod cluster;
mod find;
mod object;
mod published;
mod target;

use std::time::{Duration, Instant};

use anyhow::bail;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::Deployment;
use kube::Client;
use portico_common::names::{OPERATOR, UNINSTALLING_ANNOTATION};
use portico_runtime::DEFAULT_NAMESPACE;
use portico_runtime::apply::{self, Writer};

pub use self::cluster::choose;
use self::cluster::{Cluster, kind, named};
use self::object::Object;
pub use self::published::{StayingNames, names_that_stay};
pub use self::target::Target;

const POLL: Duration = Duration::from_millis(500);
const CALLS_AT_ONCE: usize = 8;

#[derive(clap::Args, Clone, Debug)]
#[group(id = "removal")]
pub struct Options {
    /// The namespace that Portico is installed in [default: that of the controller name]
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// The installation's controller name [default: that of the namespace, or portico.dev/gateway-controller]
    #[arg(long)]
    pub controller_name: Option<String>,
    /// Leave the published records in their zones
    #[arg(long)]
    pub keep_dns: bool,
    /// Leave Portico's CRDs, and so your GatewayParameters and policies
    #[arg(long)]
    pub keep_crds: bool,
    /// How long to wait for each step
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    pub timeout: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Dns,
    /// It would replace whatever goes after it.
    Operator,
    LoadBalancers,
    Workloads,
    Statuses,
    Settings,
    Installation,
}

impl Step {
    pub fn title(self) -> &'static str {
        match self {
            Self::Dns => "DNS records",
            Self::Operator => "The operator",
            Self::LoadBalancers => "Load balancers and Services",
            Self::Workloads => "Proxies and the control plane",
            Self::Statuses => "Your Gateways and routes, which stay",
            Self::Settings => "Zones and classes",
            Self::Installation => "Permissions and CRDs",
        }
    }
}

pub struct Removal {
    cluster: Cluster,
    options: Options,
    pub namespace: String,
    pub controller_name: String,
    /// The controller names whose classes are this installation's.
    answers_to: Vec<String>,
    operator: Option<Object>,
    shares_cluster: bool,
}

impl Removal {
    /// Changes nothing.
    pub async fn prepare(client: Client, options: Options) -> anyhow::Result<Self> {
        let cluster = Cluster(client);
        let known = cluster.installations().await?;
        let (namespace, name) = choose(&known, options.namespace.as_deref(), options.controller_name.as_deref())?;
        let namespace = match namespace {
            Some(namespace) => namespace,
            None => cluster.former_namespace(&name).await?.unwrap_or_else(|| DEFAULT_NAMESPACE.to_owned()),
        };
        // With no trace of this installation, the default namespace may be another's.
        let is_taken = known.iter().any(|(home, other)| *home == namespace && *other != name);
        let namespace = if is_taken { String::new() } else { namespace };
        let mut removal = Self {
            shares_cluster: known.iter().any(|(_, other)| *other != name) || find::has_others(&cluster, &name).await?,
            answers_to: find::controller_names(&cluster, &name).await?,
            operator: None,
            controller_name: name,
            namespace,
            cluster,
            options,
        };
        removal.operator = removal.at_home(&kind::<Deployment>(), named(OPERATOR)).await?.pop();
        Ok(removal)
    }

    /// Only a running operator has the credentials and the network path to a DNS provider.
    fn removes_dns(&self) -> bool {
        let ready = self.operator.as_ref().and_then(|operator| operator.parse::<Deployment>()?.status?.ready_replicas);
        !self.options.keep_dns && ready > Some(0)
    }

    pub fn steps(&self) -> Vec<Step> {
        use Step::{Dns, Installation, LoadBalancers, Operator, Settings, Statuses, Workloads};
        let all = [Dns, Operator, LoadBalancers, Workloads, Statuses, Settings, Installation];
        all.into_iter().filter(|step| *step != Dns || self.removes_dns()).collect()
    }

    /// What stays behind, and why.
    pub async fn remarks(&self) -> anyhow::Result<Vec<String>> {
        let mut remarks = Vec::new();
        let staying = self.names_that_stay().await?;
        if !staying.certain.is_empty() {
            let cause = match (self.removes_dns(), self.options.keep_dns) {
                (true, _) => "their deletionPolicy is Retain",
                (false, true) => "of --keep-dns",
                (false, false) => "no operator is running to remove them",
            };
            let names = Vec::from_iter(staying.certain).join(", ");
            remarks.push(format!("These names stay in DNS because {cause}, and their addresses are given up: {names}"));
        }
        if !staying.possible.is_empty() {
            let names = Vec::from_iter(staying.possible).join(", ");
            remarks.push(format!("These names may stay in DNS, since this release cannot read their objects: {names}"));
        }
        if self.shares_cluster && !self.options.keep_crds {
            remarks.push("Portico's CRDs stay, since another installation uses them.".to_owned());
        }
        let namespace = &self.namespace;
        if let Some(release) = self.operator.as_ref().and_then(|it| it.annotation("meta.helm.sh/release-name")) {
            remarks.push(format!("Afterwards, run: helm uninstall {release} --namespace {namespace}"));
        }
        if !namespace.is_empty() {
            remarks.push(format!("The namespace {namespace} and the Gateway API CRDs stay."));
        }
        Ok(remarks)
    }

    /// Returns once nothing is left of `step`.
    pub async fn run(&self, step: Step) -> anyhow::Result<()> {
        let writer = &Writer::new(self.cluster.0.clone(), "portico-uninstall");
        let deadline = Instant::now() + Duration::from_secs(self.options.timeout.into());
        let mut targets = self.targets(step).await?;
        while !targets.is_empty() {
            let act = |target| async move {
                match Target::act(target, writer).await {
                    Err(error) if !Target::is_race(&error) => bail!("cannot {target}: {}", apply::describe(&error)),
                    _ => Ok(()),
                }
            };
            // One kind after another: an owner has to go before what it would make again.
            for of_kind in targets.chunk_by(|a, b| a.kind() == b.kind()) {
                stream::iter(of_kind).map(act).buffer_unordered(CALLS_AT_ONCE).try_collect::<()>().await?;
            }
            targets = self.targets(step).await?;
            match targets.first() {
                Some(first) if Instant::now() >= deadline => return Err(stuck(step, first, targets.len())),
                Some(_) => tokio::time::sleep(POLL).await,
                None => {}
            }
        }
        Ok(())
    }
}

fn stuck(step: Step, first: &Target, count: usize) -> anyhow::Error {
    let object = &first.object;
    let cause = if step == Step::Dns {
        let message = object.status.conditions.first().and_then(|condition| condition.message.as_deref());
        format!("It says: {}\nFix that and run this again, or pass --keep-dns", message.unwrap_or("no status"))
    } else if object.finalizers().is_empty() {
        "It may be slow to stop, or a tool such as Argo CD may be restoring it".to_owned()
    } else {
        format!("It waits for the finalizers {}", serde_json::json!(object.finalizers()))
    };
    anyhow::anyhow!("timed out with {count} left, the first being to {first}. {cause}")
}
