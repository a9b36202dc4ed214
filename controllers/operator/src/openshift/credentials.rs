//! The CredentialsRequest, by which OpenShift's cloud credential operator fills the Secret of the cluster's zones.

use portico_common::names::OPERATOR;
use serde_json::{Value, json};

use super::zones::private_zone_role;
use super::{SECRET, TOKEN_DIR};

/// The variables are those that OpenShift's console sets when it installs an operator on a cluster with short-lived
/// tokens.
#[derive(clap::Args, Clone, Debug, Default)]
#[group(id = "cloud-identity")]
pub struct Identity {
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

impl Identity {
    fn audience(&self) -> Option<String> {
        self.gcp_audience.clone().or_else(|| {
            let (project, pool) = (self.gcp_project_number.as_ref()?, self.gcp_pool_id.as_ref()?);
            let pools = format!("//iam.googleapis.com/projects/{project}/locations/global/workloadIdentityPools");
            Some(format!("{pools}/{pool}/providers/{}", self.gcp_provider_id.as_ref()?))
        })
    }
}

/// The request's spec, with the permissions of docs/dns-providers.md. Null stands for an absent field.
pub fn request(platform: &Value, dns: &Value, identity: &Identity, namespace: &str) -> Option<Value> {
    let (kind, mut provider, uses_token) = match platform["type"].as_str()? {
        "AWS" => ("AWS", aws(dns, identity), identity.aws_role_arn.is_some()),
        "GCP" => ("GCP", google(identity), identity.gcp_service_account.is_some()),
        "Azure" => ("Azure", azure(identity), identity.azure_client_id.is_some()),
        "IBMCloud" => ("IBMCloud", ibm(), false),
        "PowerVS" => ("IBMCloudPowerVS", ibm(), false),
        _ => return None,
    };
    provider["apiVersion"] = json!("cloudcredential.openshift.io/v1");
    provider["kind"] = json!(format!("{kind}ProviderSpec"));
    Some(json!({
        "secretRef": {"name": SECRET, "namespace": namespace},
        "serviceAccountNames": [OPERATOR],
        "cloudTokenPath": uses_token.then(|| format!("{TOKEN_DIR}/token")),
        "providerSpec": provider,
    }))
}

fn aws(dns: &Value, identity: &Identity) -> Value {
    let actions = [
        "ChangeResourceRecordSets",
        "GetChange",
        "GetHostedZone",
        "ListHostedZones",
        "ListResourceRecordSets",
        "ListTagsForResources",
    ];
    let allow = |actions: Value, resource: &str| json!({"effect": "Allow", "action": actions, "resource": resource});
    let mut statements = vec![allow(json!(actions.map(|action| format!("route53:{action}"))), "*")];
    statements.extend(private_zone_role(dns).map(|role| allow(json!(["sts:AssumeRole"]), role)));
    json!({"statementEntries": statements, "stsIAMRoleARN": identity.aws_role_arn})
}

fn google(identity: &Identity) -> Value {
    let permissions = [
        "dns.changes.create",
        "dns.changes.get",
        "dns.managedZones.get",
        "dns.resourceRecordSets.create",
        "dns.resourceRecordSets.delete",
        "dns.resourceRecordSets.list",
        "dns.resourceRecordSets.update",
    ];
    json!({
        "permissions": permissions,
        "skipServiceCheck": true,
        "serviceAccountEmail": identity.gcp_service_account,
        "audience": identity.audience(),
    })
}

fn azure(identity: &Identity) -> Value {
    let permissions = ["dnsZones", "privateDnsZones"].map(|zones| {
        ["*/read", "A/*", "AAAA/*", "CNAME/*", "TXT/*"].map(|action| format!("Microsoft.Network/{zones}/{action}"))
    });
    json!({
        "permissions": permissions.concat(),
        "azureClientID": identity.azure_client_id,
        "azureTenantID": identity.azure_tenant_id,
        "azureSubscriptionID": identity.azure_subscription_id,
        // The request is refused without a region, although DNS has none.
        "azureRegion": identity.azure_client_id.as_ref().map(|_| "global"),
    })
}

fn ibm() -> Value {
    let roles = ["Manager", "Reader", "Writer"].map(|role| format!("crn:v1:bluemix:public:iam::::serviceRole:{role}"));
    let policy = |service: &str| json!({"attributes": [{"name": "serviceName", "value": service}], "roles": roles});
    json!({"policies": [policy("internet-svcs"), policy("dns-svcs")]})
}
