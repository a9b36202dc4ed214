//! The CredentialsRequest, by which OpenShift's cloud credential operator fills the Secret of the cluster's zones.

use portico_common::names::OPERATOR;
use serde::Serialize;
use serde_json::{Value, json};

use super::zones::private_zone_role;
use super::{SECRET, TOKEN_DIR};
use crate::settings::CloudIdentity;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ProviderSpec {
    api_version: &'static str,
    kind: String,
    #[serde(flatten)]
    settings: Value,
}

/// The request's spec, with the permissions of docs/dns-providers.md. Null stands for an absent field.
pub fn request(platform: &Value, dns: &Value, identity: &CloudIdentity, namespace: &str) -> Option<Value> {
    let (kind, settings, uses_token) = match platform["type"].as_str()? {
        "AWS" => ("AWS", aws(dns, identity), identity.aws_role_arn.is_some()),
        "GCP" => ("GCP", google(identity), identity.gcp_service_account.is_some()),
        "Azure" => ("Azure", azure(identity), identity.azure_client_id.is_some()),
        "IBMCloud" => ("IBMCloud", ibm(), false),
        "PowerVS" => ("IBMCloudPowerVS", ibm(), false),
        _ => return None,
    };
    let kind = format!("{kind}ProviderSpec");
    let provider = ProviderSpec { api_version: "cloudcredential.openshift.io/v1", kind, settings };
    Some(json!({
        "secretRef": {"name": SECRET, "namespace": namespace},
        "serviceAccountNames": [OPERATOR],
        "cloudTokenPath": uses_token.then(|| format!("{TOKEN_DIR}/token")),
        "providerSpec": provider,
    }))
}

fn aws(dns: &Value, identity: &CloudIdentity) -> Value {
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

fn google(identity: &CloudIdentity) -> Value {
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

fn azure(identity: &CloudIdentity) -> Value {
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
