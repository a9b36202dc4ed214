//! The chart's values: one for each flag of the operator, and those that shape its Pods.

use clap::{Arg, Args, Command};
use k8s_openapi::api::core::v1::EnvVar;
use portico_operator::Settings;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::objects::{Options, operator};
use crate::text::{NOTICE, capitalised};

/// Flags that the image or the Pod's spec decides.
const FIXED_FLAGS: [&str; 4] = ["namespace", "pod-name", "health-address", "gateway-api-dir"];

pub struct Setting {
    pub name: String,
    /// The variable that hands it to the operator, if it is a flag.
    pub variable: Option<String>,
    pub default: Value,
    pub schema: Schema,
}

/// As much of JSON Schema as the values need.
#[derive(Default, Serialize)]
pub struct Schema {
    description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pattern: Option<&'static str>,
    #[serde(rename = "enum", skip_serializing_if = "Vec::is_empty")]
    choices: Vec<String>,
    /// The type, and its bounds or members.
    #[serde(flatten)]
    shape: Value,
}

/// The defaults are what `portico manifests` prints for `options`.
pub fn settings(options: &Options) -> Vec<Setting> {
    let container = operator::container(options);
    let variables = container.env.unwrap_or_default();
    let mut command = Settings::augment_args(Command::new("operator"));
    command.build();
    let mut settings: Vec<_> = command.get_arguments().filter_map(|arg| flag(arg, &variables)).collect();

    let object = |properties| json!({"type": "object", "additionalProperties": false, "properties": properties});
    let texts = || json!({"type": "object", "additionalProperties": {"type": "string"}});
    let named = || json!({"type": "array", "items": {"type": "object", "required": ["name"]}});
    let (switch, any) = (|| json!({"type": "boolean"}), || json!({"type": "object"}));
    #[rustfmt::skip]
    let others = [
        ("imagePullSecrets", "Secrets in the release's namespace for pulling Portico's image, each as {name: NAME}", json!([]), named()),
        ("installCrds", "Whether to install and upgrade Portico's own CRDs; false for a second installation", json!(true), switch()),
        ("networkPolicies", "Whether to install NetworkPolicies that open only the ports that Portico's Pods serve on", json!(true), switch()),
        ("replicas", "The number of operator Pods; one leads and the others stand by", json!(options.replicas), json!({"type": "integer", "minimum": 0})),
        ("resources", "Compute resources of each operator Pod", json!(container.resources), any()),
        ("nodeSelector", "Labels of the Nodes that may run the operator", json!({}), texts()),
        ("tolerations", "Taints that the operator tolerates", json!([]), json!({"type": "array", "items": any()})),
        ("affinity", "The affinity of the operator's Pods", json!({}), any()),
        ("priorityClassName", "The PriorityClass of the operator's Pods", json!(""), json!({"type": "string"})),
        ("podLabels", "More labels for the operator's Pods", json!({}), texts()),
        ("podAnnotations", "Annotations for the operator's Pods", json!({}), texts()),
        ("serviceAccountAnnotations", "Annotations for the operator's ServiceAccount, such as a cloud identity", json!({}), texts()),
        ("extraEnv", "More variables for the operator, such as HTTPS_PROXY", json!([]), named()),
        ("extraVolumes", "More volumes for the operator's Pods", json!([]), named()),
        ("extraVolumeMounts", "Where the operator mounts them", json!([]), named()),
        ("monitoring", "PodMonitors and alert rules for the Prometheus operator, their labels, and a Grafana dashboard",
            json!({"enabled": false, "labels": {}, "dashboard": false}), object(json!({"enabled": switch(), "labels": texts(), "dashboard": switch()}))),
    ];
    settings.extend(others.map(|(name, description, default, shape)| {
        let schema = Schema { description: description.to_owned(), shape, ..Schema::default() };
        Setting { name: name.to_owned(), variable: None, default, schema }
    }));
    settings
}

/// `variables` are those that `portico manifests` sets, which win over the flag's own default.
fn flag(arg: &Arg, variables: &[EnvVar]) -> Option<Setting> {
    let long = arg.get_long().filter(|long| !arg.is_hide_set() && !FIXED_FLAGS.contains(long))?;
    let variable = arg.get_env()?.to_str()?;
    let given = variables.iter().find(|it| it.name == variable).and_then(|it| it.value.as_deref());
    let text = given.or_else(|| arg.get_default_values().first()?.to_str()).unwrap_or_default();
    let choices: Vec<String> = arg.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
    let mut schema = Schema { description: arg.get_help()?.to_string(), ..Schema::default() };
    let default = if let Ok(switch) = text.parse::<bool>() {
        schema.shape = json!({"type": "boolean"});
        json!(switch)
    } else if let Ok(number) = text.parse::<u64>() {
        schema.shape = json!({"type": "integer", "minimum": 0});
        json!(number)
    } else {
        schema.shape = json!({"type": "string"});
        if !text.is_empty() {
            schema.choices = choices;
        }
        json!(text)
    };
    // What the flags' parsers check, so that a mistake stops Helm and not the Pod.
    match long {
        "image" | "envoy-image" => schema.pattern = Some(r"^[A-Za-z0-9/._:@\[\]-]+$"),
        "controller-name" => schema.pattern = Some(r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?/[A-Za-z0-9/._~-]+$"),
        "log-level" => schema.choices = ["error", "warn", "info", "debug", "trace"].map(str::to_owned).into(),
        "certificate-days" => schema.shape = json!({"type": "integer", "minimum": 1, "maximum": 3650}),
        _ => {}
    }
    let mut words = long.split('-');
    let first = words.next()?.to_owned();
    let name = words.fold(first, |name, word| name + &capitalised(word));
    Some(Setting { name, variable: Some(variable.to_owned()), default, schema })
}

pub fn defaults(settings: &[Setting]) -> anyhow::Result<String> {
    let mut text = format!("# {NOTICE}\n");
    for Setting { name, default, schema, .. } in settings {
        let description = &schema.description;
        text += &format!("\n# {description}\n{}", serde_saphyr::to_string(&json!({name: default}))?);
    }
    Ok(text)
}

pub fn schema(settings: &[Setting]) -> anyhow::Result<String> {
    let mut properties: Map<_, _> = settings.iter().map(|it| (it.name.clone(), json!(it.schema))).collect();
    properties.insert("global".to_owned(), json!({"type": "object", "description": "Set by a parent chart; unused"}));
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": NOTICE,
        "type": "object",
        "additionalProperties": false,
        "required": settings.iter().map(|setting| &setting.name).collect::<Vec<_>>(),
        "properties": properties,
    });
    Ok(serde_json::to_string_pretty(&schema)? + "\n")
}
