//! The Helm chart: the objects of `portico manifests`, with expressions where a value decides.

mod template;
mod values;

use k8s_openapi::api::apps::v1::Deployment;
use portico_common::names::OPERATOR;
use serde_json::{Value, json};

use self::template::{Edits, Template};
use self::values::Setting;
use crate::listing::{KEYWORDS, OLDEST_KUBERNETES, SUMMARY, VERSION};
use crate::objects::access::{self, SERVICE_ACCOUNTS};
use crate::objects::{self, CONTROLLER_ANNOTATION, Manifest, Options};
use crate::text::{Files, NOTICE, document};

pub(super) fn files(options: &Options) -> anyhow::Result<Files> {
    let settings = values::settings(options);
    let render = |objects: Vec<Manifest>| {
        let mut template = Template::default();
        let objects = objects.into_iter().map(|object| parameterise(&mut template, object, &settings));
        let objects = objects.collect::<anyhow::Result<Vec<_>>>()?;
        template.render(&objects)
    };
    let mut crds = objects::definitions();
    crds.iter_mut().for_each(keep);

    let chart = json!({
        "apiVersion": "v2",
        "name": "portico",
        "description": SUMMARY,
        "type": "application",
        "version": VERSION,
        "appVersion": VERSION,
        // The suffix admits versions such as 1.30.2-eks-1.
        "kubeVersion": format!(">={OLDEST_KUBERNETES}-0"),
        "keywords": KEYWORDS,
    });
    let notice = format!("{{{{/* {NOTICE} */}}}}\n");
    let switched = |value: &str, text: String| format!("{notice}{{{{- if .Values.{value} }}}}\n{text}{{{{- end }}}}\n");
    let files = [
        ("Chart.yaml", document(&chart)?),
        ("values.yaml", values::defaults(&settings)?),
        ("values.schema.json", values::schema(&settings)?),
        ("templates/operator.yaml", notice.clone() + &render(objects::workload(options))?),
        ("templates/rbac.yaml", notice.clone() + &render(access::objects(options))?),
        ("templates/network.yaml", switched("networkPolicies", render(objects::network_policies(options))?)),
        ("templates/crds.yaml", switched("installCrds", Template::default().render(&crds)?)),
    ];
    Ok(files.into_iter().map(|(path, text)| (format!("charts/portico/{path}"), text)).collect())
}

/// Leaves the object in place at `helm uninstall`.
fn keep(object: &mut Manifest) {
    annotate(object, "helm.sh/resource-policy", "keep".to_owned());
}

fn annotate(object: &mut Manifest, key: &str, value: String) {
    object.metadata_mut().annotations.get_or_insert_default().insert(key.to_owned(), value);
}

/// Replaces what depends on the release or its values.
fn parameterise(template: &mut Template, mut object: Manifest, settings: &[Setting]) -> anyhow::Result<Value> {
    let name = object.name().to_owned();
    // What the operator deployed goes on working without it, and so needs its access.
    if name != OPERATOR && SERVICE_ACCOUNTS.iter().any(|(_, account)| *account == name) {
        keep(&mut object);
    }
    annotate(&mut object, CONTROLLER_ANNOTATION, template.value(".Values.controllerName"));

    let namespace = template.value(".Release.Namespace");
    let qualified_name = template.value(&format!(r#"print "{name}" (include "portico.suffix" .)"#));
    for subject in object.subjects_mut() {
        subject.namespace = Some(namespace.clone());
    }
    let metadata = object.metadata_mut();
    if metadata.namespace.is_some() {
        metadata.namespace = Some(namespace);
    } else {
        metadata.name = Some(qualified_name.clone());
    }

    let mut edits = Edits::default();
    match &mut object {
        Manifest::ClusterRoleBinding(binding) => binding.role_ref.name = qualified_name,
        Manifest::ServiceAccount(_) => {
            edits.put("/imagePullSecrets", template.optional("imagePullSecrets"));
            if name == OPERATOR {
                let own = format!(r#"(dict "{CONTROLLER_ANNOTATION}" .Values.controllerName)"#);
                edits.put(
                    "/metadata/annotations",
                    template.value(&format!("merge {own} .Values.serviceAccountAnnotations")),
                );
            }
        }
        Manifest::Deployment(deployment) => edits = parameterise_operator(template, deployment, settings),
        _ => {}
    }
    edits.apply(&object)
}

fn parameterise_operator(template: &mut Template, deployment: &mut Deployment, settings: &[Setting]) -> Edits {
    let pod = &mut deployment.spec.get_or_insert_default().template;
    let labels = pod.metadata.get_or_insert_default().labels.get_or_insert_default();
    let mut edits = Edits::default();
    edits.put("/spec/replicas", template.value(".Values.replicas"));
    edits.put("/spec/template/metadata/labels", template.entries(labels, "podLabels"));
    edits.put("/spec/template/metadata/annotations", template.optional("podAnnotations"));
    for field in ["nodeSelector", "tolerations", "affinity", "priorityClassName"] {
        edits.put(&format!("/spec/template/spec/{field}"), template.optional(field));
    }
    edits.put("/spec/template/spec/volumes/-", template.items("extraVolumes"));

    for container in &mut pod.spec.get_or_insert_default().containers {
        let variables = container.env.get_or_insert_default();
        variables.retain(|given| settings.iter().all(|setting| setting.variable.as_ref() != Some(&given.name)));
    }
    let container = "/spec/template/spec/containers/0";
    for field in ["image", "imagePullPolicy", "resources"] {
        edits.put(&format!("{container}/{field}"), template.value(&format!(".Values.{field}")));
    }
    edits.put(&format!("{container}/volumeMounts/-"), template.items("extraVolumeMounts"));
    for variable in settings.iter().filter_map(|setting| variable(template, setting)) {
        edits.put(&format!("{container}/env/-"), variable);
    }
    edits.put(&format!("{container}/env/-"), template.items("extraEnv"));
    edits
}

fn variable(template: &mut Template, Setting { name, variable, default, .. }: &Setting) -> Option<String> {
    let (guard, value) = match default {
        Value::String(text) if text.is_empty() => (Some(format!("with .Values.{name}")), ".".to_owned()),
        // Helm reads numbers as floats, and would print a large one with an exponent.
        Value::Number(_) => (None, format!("int64 .Values.{name} | toString")),
        _ => (None, format!("toString .Values.{name}")),
    };
    Some(template.hole(guard, format!("{{name: {}, value: {{{{ {value} | toJson }}}} }}", variable.as_ref()?)))
}
