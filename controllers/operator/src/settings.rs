//! The operator's own flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args};
use portico_common::names;
use portico_runtime::RuntimeFlags;

pub const DEFAULT_ENVOY_IMAGE: &str = "docker.io/envoyproxy/envoy:distroless-v1.40.2";

#[derive(Args, Clone, Debug)]
pub struct Settings {
    #[command(flatten)]
    pub installation: Installation,
    /// The folder of Gateway API CRDs to install where they are absent
    #[arg(long, env = "PORTICO_GATEWAY_API_DIR", default_value = "/usr/share/portico/gateway-api")]
    pub gateway_api_dir: PathBuf,
    /// Whether to install the Gateway API CRDs, and upgrade those that Portico installed
    #[arg(long, env = "PORTICO_MANAGE_GATEWAY_API_CRDS", default_value_t = true, action = ArgAction::Set)]
    pub manage_gateway_api_crds: bool,
    /// Whether to serve GatewayClasses; if not, the operator only manages the CRDs, and what runs stays as it is
    #[arg(long, env = "PORTICO_CLASS_CONTROLLER", default_value_t = true, action = ArgAction::Set)]
    pub class_controller: bool,
    /// How long xDS certificates are valid; their CA lasts ten times as long
    #[arg(long, env = "PORTICO_CERTIFICATE_DAYS", default_value_t = 365)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=3650))]
    pub certificate_days: u16,
    #[command(flatten)]
    pub openshift: OpenShiftSettings,
    #[command(flatten)]
    pub runtime: RuntimeFlags,
}

/// What `portico manifests` hands on to the operator.
#[derive(Args, Clone, Debug)]
pub struct Installation {
    /// The controllerName of the GatewayClasses to serve
    #[arg(long, env = "PORTICO_CONTROLLER_NAME", default_value = portico_crds::CONTROLLER_NAME)]
    #[arg(value_parser = controller_name)]
    pub controller_name: String,
    /// Portico's own image
    #[arg(long, env = "PORTICO_IMAGE", default_value = concat!("localhost/portico:", env!("CARGO_PKG_VERSION")))]
    #[arg(value_parser = image)]
    pub image: String,
    /// The image of the proxies
    #[arg(long, env = "PORTICO_ENVOY_IMAGE", default_value = DEFAULT_ENVOY_IMAGE, value_parser = image)]
    pub envoy_image: String,
    /// The pull policy of both images
    #[arg(long, env = "PORTICO_IMAGE_PULL_POLICY", default_value = "IfNotPresent")]
    #[arg(value_parser = ["Always", "IfNotPresent", "Never"])]
    pub image_pull_policy: String,
}

#[derive(Args, Clone, Debug)]
#[group(id = "openshift")]
pub struct OpenShiftSettings {
    /// On OpenShift, whether to make DNSZones for the cluster's zones and to ask for cloud credentials
    #[arg(long, env = "PORTICO_OPENSHIFT_DNS", default_value_t = true, action = ArgAction::Set)]
    pub openshift_dns: bool,
    #[command(flatten)]
    pub identity: CloudIdentity,
}

/// The variables are those that OpenShift's console sets when it installs an operator on a cluster with short-lived
/// tokens.
#[derive(Args, Clone, Debug, Default)]
#[group(id = "cloud-identity")]
pub struct CloudIdentity {
    /// On OpenShift with AWS STS, the role that the operator assumes
    #[arg(long, env = "ROLEARN")]
    pub aws_role_arn: Option<String>,
    /// On OpenShift with Entra Workload ID, the client ID of the operator's managed identity
    #[arg(long, env = "CLIENTID")]
    pub azure_client_id: Option<String>,
    /// That identity's tenant
    #[arg(long, env = "TENANTID")]
    pub azure_tenant_id: Option<String>,
    /// That identity's subscription
    #[arg(long, env = "SUBSCRIPTIONID")]
    pub azure_subscription_id: Option<String>,
    /// On OpenShift with Google's Workload Identity, the service account that the operator impersonates
    #[arg(long, env = "SERVICE_ACCOUNT_EMAIL")]
    pub gcp_service_account: Option<String>,
    /// The identity pool's provider, as //iam.googleapis.com/projects/N/locations/global/workloadIdentityPools/P/providers/I
    #[arg(long, env = "AUDIENCE")]
    pub gcp_audience: Option<String>,
    #[arg(long, env = "PROJECT_NUMBER", hide = true)]
    pub gcp_project_number: Option<String>,
    #[arg(long, env = "POOL_ID", hide = true)]
    pub gcp_pool_id: Option<String>,
    #[arg(long, env = "PROVIDER_ID", hide = true)]
    pub gcp_provider_id: Option<String>,
}

impl CloudIdentity {
    pub(crate) fn audience(&self) -> Option<String> {
        self.gcp_audience.clone().or_else(|| {
            let (project, pool) = (self.gcp_project_number.as_ref()?, self.gcp_pool_id.as_ref()?);
            let pools = format!("//iam.googleapis.com/projects/{project}/locations/global/workloadIdentityPools");
            Some(format!("{pools}/{pool}/providers/{}", self.gcp_provider_id.as_ref()?))
        })
    }
}

impl Settings {
    pub fn certificate_lifetime(&self) -> Duration {
        Duration::from_hours(24 * u64::from(self.certificate_days))
    }
}

impl Installation {
    pub fn has_default_name(&self) -> bool {
        self.controller_name == portico_crds::CONTROLLER_NAME
    }

    /// `name`, made distinct from that of other installations. For cluster-wide names and field managers.
    pub fn qualify(&self, name: &str) -> String {
        if self.has_default_name() { name.to_owned() } else { names::hashed(&[name, &self.controller_name]) }
    }

    /// Portico's image at another tag.
    pub fn image_at(&self, tag: &str) -> String {
        let named = self.image.split_once('@').map_or(self.image.as_str(), |(named, _digest)| named);
        let repository = named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(named, |split| split.0);
        format!("{repository}:{tag}")
    }
}

fn controller_name(text: &str) -> Result<String, &'static str> {
    let valid = text.split_once('/').is_some_and(|(domain, path)| {
        domain.split('.').all(|label| !label.is_empty() && !label.starts_with('-') && !label.ends_with('-'))
            && domain.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
            && !path.is_empty()
            && path.chars().all(|c| c.is_ascii_alphanumeric() || "/-._~".contains(c))
    });
    if valid && text.len() <= 253 {
        Ok(text.to_owned())
    } else {
        Err("expected a domain and a path, as in example.com/gateways")
    }
}

fn image(text: &str) -> Result<String, &'static str> {
    let valid = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/-._:@[]".contains(c));
    if valid { Ok(text.to_owned()) } else { Err("expected an image, as in registry.example.com/portico:1.0") }
}
