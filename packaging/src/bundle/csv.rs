//! The ClusterServiceVersion.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSONSchemaProps};
use portico_operator::Installation;
use portico_operator::desired::pod;
use portico_runtime::DEFAULT_NAMESPACE;
use serde::Serialize;
use serde_json::{Value, json};

use super::PACKAGE;
use crate::listing::{KEYWORDS, OLDEST_KUBERNETES, SUMMARY, VERSION};
use crate::objects::{Options, access, operator};
use crate::permissions::Scope;
use crate::schema;
use crate::text::capitalised;

/// OLM makes the account, a ClusterRole with the rules, and their binding.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterPermission {
    pub service_account_name: &'static str,
    rules: Vec<PolicyRule>,
}

pub fn cluster_permissions() -> Vec<ClusterPermission> {
    let all = access::SERVICE_ACCOUNTS.map(|(holder, service_account_name)| ClusterPermission {
        service_account_name,
        rules: access::rules(holder, Scope::Cluster),
    });
    all.into_iter().filter(|permission| !permission.rules.is_empty()).collect()
}

pub fn describe(options: &Options) -> anyhow::Result<Value> {
    let deployment = operator::deployment(options);
    let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
    let Installation { image, envoy_image, .. } = &options.installation;
    let icon = ByteString(include_bytes!("icon.svg").to_vec());
    let metadata = &deployment.metadata;
    Ok(json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "metadata": {
            "name": format!("{PACKAGE}.v{VERSION}"),
            "annotations": annotations(&options.installation)?,
            "labels": {
                "operatorframework.io/arch.amd64": "supported",
                "operatorframework.io/arch.arm64": "supported",
                "operatorframework.io/os.linux": "supported",
            },
        },
        "spec": {
            "displayName": "Portico",
            "description": include_str!("description.md"),
            "version": VERSION,
            "maturity": "alpha",
            "minKubeVersion": OLDEST_KUBERNETES,
            "keywords": KEYWORDS,
            "provider": {"name": "Portico"},
            "icon": [{"base64data": icon, "mediatype": "image/svg+xml"}],
            "installModes": modes.map(|mode| json!({"type": mode, "supported": mode == "AllNamespaces"})),
            "customresourcedefinitions": {"owned": portico_crds::definitions().iter().map(owned).collect::<Value>()},
            "relatedImages": [{"name": "portico", "image": image}, {"name": "envoy", "image": envoy_image}],
            "install": {
                "strategy": "deployment",
                "spec": {
                    "clusterPermissions": cluster_permissions(),
                    "deployments": [{"name": metadata.name, "label": metadata.labels, "spec": deployment.spec}],
                },
            },
        },
    }))
}

fn annotations(installation: &Installation) -> anyhow::Result<BTreeMap<String, String>> {
    let examples: Vec<Value> = serde_saphyr::from_multiple(include_str!("examples.yaml"))?;
    let mut annotations = pod::labels([
        ("alm-examples", &serde_json::to_string_pretty(&examples)?),
        ("capabilities", "Seamless Upgrades"),
        ("categories", "Networking"),
        ("containerImage", &installation.image),
        ("description", SUMMARY),
        ("olm.skipRange", &format!("<{VERSION}")),
        ("operatorframework.io/suggested-namespace", DEFAULT_NAMESPACE),
        ("operators.operatorframework.io/internal-objects", r#"["controlplanerevisions.portico.dev"]"#),
    ]);
    // A disconnected cluster's mirrors answer only for digests.
    let is_pinned = [&installation.image, &installation.envoy_image].iter().all(|image| image.contains("@sha256:"));
    for (feature, has) in [
        ("disconnected", is_pinned),
        ("fips-compliant", false),
        ("proxy-aware", true),
        ("tls-profiles", true),
        ("token-auth-aws", true),
        ("token-auth-azure", true),
        ("token-auth-gcp", true),
    ] {
        annotations.insert(format!("features.operators.openshift.io/{feature}"), has.to_string());
    }
    Ok(annotations)
}

fn owned(crd: &CustomResourceDefinition) -> Value {
    let (kind, root) = (&crd.spec.names.kind, schema::root(crd));
    json!({
        "name": crd.metadata.name,
        "version": crd.spec.versions.first().map(|version| &version.name),
        "kind": kind,
        "displayName": kind,
        "description": root.and_then(|root| root.description.as_ref()),
        "specDescriptors": descriptors(root.and_then(|root| schema::field(root, "spec"))),
        "statusDescriptors": descriptors(root.and_then(|root| schema::field(root, "status"))),
    })
}

/// How the console shows a field.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    path: String,
    display_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(rename = "x-descriptors", skip_serializing_if = "Option::is_none")]
    widgets: Option<[String; 1]>,
}

fn descriptors(part: Option<&JSONSchemaProps>) -> Vec<Descriptor> {
    let describe = |(path, field): (&String, &JSONSchemaProps)| {
        let widget = match (path.as_str(), field.type_.as_deref()) {
            ("conditions", _) => Some("io.kubernetes.conditions"),
            ("replicas", _) => Some("com.tectonic.ui:podCount"),
            ("resources", _) => Some("com.tectonic.ui:resourceRequirements"),
            (_, Some("boolean")) => Some("com.tectonic.ui:booleanSwitch"),
            _ => None,
        };
        Descriptor {
            path: path.clone(),
            display_name: in_words(path),
            description: field.description.as_ref().map(|text| text.replace('\n', " ")),
            widgets: widget.map(|widget| [format!("urn:alm:descriptor:{widget}")]),
        }
    };
    part.into_iter().flat_map(schema::fields).map(describe).collect()
}

/// `Record TTL` for `recordTTL`.
fn in_words(field: &str) -> String {
    let mut words = String::new();
    for letter in field.chars() {
        if letter.is_uppercase() && words.ends_with(char::is_lowercase) {
            words.push(' ');
        }
        words.push(letter);
    }
    capitalised(&words).replace("Dns", "DNS")
}
