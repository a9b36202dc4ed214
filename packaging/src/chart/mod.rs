//! The Helm chart: the objects of `portico manifests`, with expressions where a value decides.

mod template;
mod values;

use anyhow::Context;
use serde_json::{Value, json};

use self::template::Template;
use self::values::Setting;
use super::packages::{Files, KEYWORDS, NOTICE, OLDEST_KUBERNETES, SUMMARY, VERSION, document};
use super::{CONTROLLER_ANNOTATION, OPERATOR, Options, definitions, is_network_policy, objects};

pub(super) fn files(options: &Options) -> anyhow::Result<Files> {
    let mut objects = objects(options);
    objects.retain(|object| object["kind"] != "Namespace" && object["kind"] != "CustomResourceDefinition");
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").context("no Deployment")?;
    let settings = values::settings(deployment);

    let mut template = Template::default();
    objects.iter_mut().for_each(|object| open(&mut template, object, &settings));
    let network: Vec<_> = objects.extract_if(.., |it| is_network_policy(it)).collect();
    let (operator, access): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(|it| it["kind"] == "Deployment" || it["kind"] == "PodDisruptionBudget");
    let mut crds = definitions();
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
        ("templates/operator.yaml", notice.clone() + &template.render(&operator)?),
        ("templates/rbac.yaml", notice.clone() + &template.render(&access)?),
        ("templates/network.yaml", switched("networkPolicies", template.render(&network)?)),
        ("templates/crds.yaml", switched("installCrds", template.render(&crds)?)),
    ];
    Ok(files.into_iter().map(|(path, text)| (format!("charts/portico/{path}"), text)).collect())
}

/// Leaves the object in place at `helm uninstall`.
fn keep(object: &mut Value) {
    object["metadata"]["annotations"]["helm.sh/resource-policy"] = json!("keep");
}

/// Replaces what depends on the release or its values.
fn open(template: &mut Template, object: &mut Value, settings: &[Setting]) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
    // What the operator deployed goes on working without it, and so needs its access.
    if name != OPERATOR && super::SERVICE_ACCOUNTS.iter().any(|(_, account)| *account == name) {
        keep(object);
    }
    object["metadata"]["annotations"][CONTROLLER_ANNOTATION] = template.value(".Values.controllerName");
    for pointer in ["/metadata/namespace", "/subjects/0/namespace"] {
        if let Some(namespace) = object.pointer_mut(pointer) {
            *namespace = template.value(".Release.Namespace");
        }
    }
    for pointer in ["/metadata/name", "/roleRef/name"] {
        if let Some(qualified) = object.pointer_mut(pointer).filter(|_| kind.starts_with("Cluster")) {
            *qualified = template.value(&format!(r#"print "{name}" (include "portico.suffix" .)"#));
        }
    }
    if kind == "ServiceAccount" {
        object["imagePullSecrets"] = template.optional("imagePullSecrets");
    }
    if kind == "ServiceAccount" && name == OPERATOR {
        let own = format!(r#"(dict "{CONTROLLER_ANNOTATION}" .Values.controllerName)"#);
        object["metadata"]["annotations"] = template.value(&format!("merge {own} .Values.serviceAccountAnnotations"));
    }
    if kind == "Deployment" {
        object["spec"]["replicas"] = template.value(".Values.replicas");
        open_pod(template, &mut object["spec"]["template"], settings);
    }
}

fn open_pod(template: &mut Template, pod: &mut Value, settings: &[Setting]) {
    pod["metadata"]["labels"] = template.entries(&pod["metadata"]["labels"], "podLabels");
    pod["metadata"]["annotations"] = template.optional("podAnnotations");
    let spec = &mut pod["spec"];
    for field in ["nodeSelector", "tolerations", "affinity", "priorityClassName"] {
        spec[field] = template.optional(field);
    }
    append(&mut spec["volumes"], [template.items("extraVolumes")]);

    let container = &mut spec["containers"][0];
    for field in ["image", "imagePullPolicy", "resources"] {
        container[field] = template.value(&format!(".Values.{field}"));
    }
    append(&mut container["volumeMounts"], [template.items("extraVolumeMounts")]);
    if let Some(variables) = container["env"].as_array_mut() {
        variables.retain(|given| settings.iter().all(|it| it.variable.as_deref() != given["name"].as_str()));
    }
    append(&mut container["env"], settings.iter().filter_map(|setting| variable(template, setting)));
    append(&mut container["env"], [template.items("extraEnv")]);
}

fn variable(template: &mut Template, Setting { name, variable, default, .. }: &Setting) -> Option<Value> {
    let (guard, value) = match default {
        Value::String(text) if text.is_empty() => (Some(format!("with .Values.{name}")), ".".to_owned()),
        // Helm reads numbers as floats, and would print a large one with an exponent.
        Value::Number(_) => (None, format!("int64 .Values.{name} | toString")),
        _ => (None, format!("toString .Values.{name}")),
    };
    Some(template.hole(guard, format!("{{name: {}, value: {{{{ {value} | toJson }}}} }}", variable.as_ref()?)))
}

fn append(list: &mut Value, items: impl IntoIterator<Item = Value>) {
    *list = list.as_array().into_iter().flatten().cloned().chain(items).collect();
}
