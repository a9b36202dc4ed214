//! The ClusterServiceVersion.

use anyhow::Context;
use k8s_openapi::ByteString;
use portico_operator::Installation;
use portico_runtime::DEFAULT_NAMESPACE;
use serde_json::{Value, json};

use super::PACKAGE;
use crate::packages::{KEYWORDS, OLDEST_KUBERNETES, SUMMARY, VERSION};
use crate::{Options, capitalised};

/// `objects` are those of `portico manifests`.
pub fn describe(options: &Options, objects: &[Value]) -> anyhow::Result<Value> {
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    let deployment = of_kind("Deployment").next().context("no Deployment")?;
    let permissions = of_kind("ClusterRoleBinding").filter_map(|binding| {
        let role = of_kind("ClusterRole").find(|role| role["metadata"]["name"] == binding["roleRef"]["name"])?;
        Some(json!({"serviceAccountName": binding["subjects"][0]["name"], "rules": role["rules"]}))
    });
    let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
    let Installation { image, envoy_image, .. } = &options.installation;
    let icon = ByteString(include_bytes!("icon.svg").to_vec());
    let metadata = &deployment["metadata"];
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
            "customresourcedefinitions": {"owned": of_kind("CustomResourceDefinition").map(owned).collect::<Value>()},
            "relatedImages": [{"name": "portico", "image": image}, {"name": "envoy", "image": envoy_image}],
            "install": {
                "strategy": "deployment",
                "spec": {
                    "clusterPermissions": permissions.collect::<Value>(),
                    "deployments": [{"name": metadata["name"], "label": metadata["labels"], "spec": deployment["spec"]}],
                },
            },
        },
    }))
}

/// Whether OLM makes `object` from the CSV, so that the bundle must not carry it too.
pub fn declares(csv: &Value, object: &Value) -> bool {
    let mut permissions = csv["spec"]["install"]["spec"]["clusterPermissions"].as_array().into_iter().flatten();
    match object["kind"].as_str().unwrap_or_default() {
        "Deployment" | "ClusterRoleBinding" => true,
        "ServiceAccount" | "ClusterRole" => {
            permissions.any(|it| it["serviceAccountName"] == object["metadata"]["name"])
        }
        _ => false,
    }
}

fn annotations(installation: &Installation) -> anyhow::Result<Value> {
    let examples: Vec<Value> = serde_saphyr::from_multiple(include_str!("examples.yaml"))?;
    let mut annotations = json!({
        "alm-examples": serde_json::to_string_pretty(&examples)?,
        "capabilities": "Seamless Upgrades",
        "categories": "Networking",
        "containerImage": installation.image,
        "description": SUMMARY,
        "olm.skipRange": format!("<{VERSION}"),
        "operatorframework.io/suggested-namespace": DEFAULT_NAMESPACE,
        "operators.operatorframework.io/internal-objects": r#"["controlplanerevisions.portico.dev"]"#,
    });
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
        annotations[format!("features.operators.openshift.io/{feature}")] = json!(has.to_string());
    }
    Ok(annotations)
}

fn owned(crd: &Value) -> Value {
    let (kind, version) = (&crd["spec"]["names"]["kind"], &crd["spec"]["versions"][0]);
    let schema = &version["schema"]["openAPIV3Schema"];
    json!({
        "name": crd["metadata"]["name"],
        "version": version["name"],
        "kind": kind,
        "displayName": kind,
        "description": schema["description"],
        "specDescriptors": descriptors(&schema["properties"]["spec"]),
        "statusDescriptors": descriptors(&schema["properties"]["status"]),
    })
}

/// How the console shows the fields of a spec or a status.
fn descriptors(schema: &Value) -> Value {
    let describe = |(path, field): (&String, &Value)| {
        let widget = match (path.as_str(), field["type"].as_str()) {
            ("conditions", _) => Some("io.kubernetes.conditions"),
            ("replicas", _) => Some("com.tectonic.ui:podCount"),
            ("resources", _) => Some("com.tectonic.ui:resourceRequirements"),
            (_, Some("boolean")) => Some("com.tectonic.ui:booleanSwitch"),
            _ => None,
        };
        let mut descriptor = json!({"path": path, "displayName": in_words(path)});
        if let Some(description) = field["description"].as_str() {
            descriptor["description"] = json!(description.replace('\n', " "));
        }
        if let Some(widget) = widget {
            descriptor["x-descriptors"] = json!([format!("urn:alm:descriptor:{widget}")]);
        }
        descriptor
    };
    schema["properties"].as_object().into_iter().flatten().map(describe).collect()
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
