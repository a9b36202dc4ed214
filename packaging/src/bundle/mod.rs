//! The OLM bundle, in the `registry+v1` format, and a file-based catalog with that one bundle.

mod csv;

use serde_json::{Value, json};

use crate::listing::{SUMMARY, VERSION};
use crate::objects::{self, Manifest, Options, access, operator};
use crate::text::{Files, NOTICE, document, to_yaml};

const PACKAGE: &str = "portico";
const CHANNEL: &str = "stable";
const ANNOTATIONS: [(&str, &str); 6] = [
    ("operators.operatorframework.io.bundle.mediatype.v1", "registry+v1"),
    ("operators.operatorframework.io.bundle.manifests.v1", "manifests/"),
    ("operators.operatorframework.io.bundle.metadata.v1", "metadata/"),
    ("operators.operatorframework.io.bundle.package.v1", PACKAGE),
    ("operators.operatorframework.io.bundle.channels.v1", CHANNEL),
    ("operators.operatorframework.io.bundle.channel.default.v1", CHANNEL),
];

pub(super) fn files(options: &Options, image: Option<&str>) -> anyhow::Result<Files> {
    let csv = csv::describe(options)?;
    let mut files = Files::new();
    for mut object in beside_csv(options) {
        // OLM picks the namespace. A RoleBinding's subject without one is in the binding's own.
        object.metadata_mut().namespace = None;
        for subject in object.subjects_mut() {
            subject.namespace = None;
        }
        let file = format!("{}.{}.yaml", object.name(), object.kind().to_lowercase());
        files.insert(format!("bundle/manifests/{file}"), document(&object)?);
    }
    let annotations: Value = ANNOTATIONS.into_iter().collect();
    let labels: String = ANNOTATIONS.iter().map(|(key, value)| format!("LABEL {key}={value}\n")).collect();
    let beside_portico = format!("{}-bundle:v{VERSION}", options.installation.image_at("").trim_end_matches(':'));
    let others = [
        ("manifests/portico.clusterserviceversion.yaml", document(&csv)?),
        ("metadata/annotations.yaml", document(&json!({"annotations": annotations}))?),
        (
            "Containerfile",
            format!("# {NOTICE}\nFROM scratch\n{labels}COPY manifests /manifests/\nCOPY metadata /metadata/\n"),
        ),
        ("catalog/portico.yaml", format!("# {NOTICE}\n{}", to_yaml(&catalog(&csv, image.unwrap_or(&beside_portico)))?)),
    ];
    files.extend(others.map(|(path, text)| (format!("bundle/{path}"), text)));
    Ok(files)
}

/// What OLM does not make from the CSV. Roles stay outside the CSV, since OLM would widen those inside it to all
/// namespaces. NetworkPolicies are left out, since older releases of OLM refuse a bundle with one.
fn beside_csv(options: &Options) -> Vec<Manifest> {
    let declared = csv::cluster_permissions();
    let mut objects = access::objects(options);
    objects.retain(|object| match object {
        Manifest::ClusterRoleBinding(_) => false,
        Manifest::ServiceAccount(_) | Manifest::ClusterRole(_) => {
            declared.iter().all(|permission| permission.service_account_name != object.name())
        }
        _ => true,
    });
    objects.extend(objects::definitions());
    objects.push(operator::budget(options).into());
    objects
}

fn catalog(csv: &Value, image: &str) -> [Value; 3] {
    let (metadata, spec) = (&csv["metadata"], &csv["spec"]);
    let mut shown = json!({
        "annotations": metadata["annotations"],
        "labels": metadata["labels"],
        "crdDescriptions": spec["customresourcedefinitions"],
    });
    for field in ["description", "displayName", "installModes", "keywords", "maturity", "minKubeVersion", "provider"] {
        shown[field] = spec[field].clone();
    }
    let property = |type_: &str, value: Value| json!({"type": type_, "value": value});
    let owned = spec["customresourcedefinitions"]["owned"].as_array().into_iter().flatten();
    let kinds = owned.map(|crd| json!({"group": portico_crds::GROUP, "kind": crd["kind"], "version": crd["version"]}));
    let mut properties: Vec<Value> = kinds.map(|kind| property("olm.gvk", kind)).collect();
    properties.push(property("olm.package", json!({"packageName": PACKAGE, "version": VERSION})));
    properties.push(property("olm.csv.metadata", shown));
    let mut images = spec["relatedImages"].as_array().cloned().unwrap_or_default();
    images.push(json!({"name": "bundle", "image": image}));
    let entry = json!({"name": metadata["name"], "skipRange": metadata["annotations"]["olm.skipRange"]});
    [
        json!({"schema": "olm.package", "name": PACKAGE, "defaultChannel": CHANNEL, "description": SUMMARY, "icon": spec["icon"][0]}),
        json!({"schema": "olm.channel", "name": CHANNEL, "package": PACKAGE, "entries": [entry]}),
        json!({
            "schema": "olm.bundle",
            "name": metadata["name"],
            "package": PACKAGE,
            "image": image,
            "properties": properties,
            "relatedImages": images,
        }),
    ]
}
