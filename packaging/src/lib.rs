//! The objects that install Portico.

mod bundle;
mod chart;
mod network;
pub mod packages;
pub mod permissions;
mod reference;
mod troubleshooting;
pub mod uninstall;

use clap::Args;
use k8s_openapi::api::core::v1::{
    PodSpec, ProjectedVolumeSource, ServiceAccountTokenProjection, Volume, VolumeProjection,
};
use permissions::{Holder, RULES, Scope};
use portico_common::json::remove_nulls;
use portico_common::names::OPERATOR;
use portico_operator::Installation;
use portico_operator::desired::openshift::TOKEN_DIR;
use portico_operator::desired::{control_plane, pod};
use portico_runtime::{DEFAULT_NAMESPACE, LogFlags};
use serde_json::{Value, json};

/// Says which installation an object is part of, for `portico uninstall`.
pub const CONTROLLER_ANNOTATION: &str = "portico.dev/controller-name";
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
const SERVICE_ACCOUNTS: [(Holder, &str); 4] = [
    (Holder::Operator, OPERATOR),
    (Holder::ControlPlane, control_plane::SERVICE_ACCOUNT),
    (Holder::DnsServer, "portico-dns"),
    (Holder::RateLimiter, "portico-ratelimit"),
];

#[derive(Args, Clone, Debug)]
pub struct Options {
    /// The namespace to create and install into
    #[arg(long, env = "PORTICO_NAMESPACE", default_value = DEFAULT_NAMESPACE, value_parser = namespace)]
    pub namespace: String,
    #[command(flatten)]
    pub installation: Installation,
    /// A Secret in that namespace for pulling Portico's image; may be repeated
    #[arg(long, value_name = "NAME")]
    pub image_pull_secret: Vec<String>,
    /// The number of operator Pods; one leads and the others stand by
    #[arg(long, env = "PORTICO_REPLICAS", default_value_t = 2)]
    pub replicas: u8,
    #[command(flatten)]
    pub log: LogFlags,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let valid = (1..=63).contains(&text.len())
        && text.trim_matches('-') == text
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if valid { Ok(text.to_owned()) } else { Err("expected up to 63 lower-case letters, digits and inner dashes") }
}

pub fn definitions() -> Vec<Value> {
    portico_crds::definitions().iter().map(|definition| json!(definition)).collect()
}

/// Everything, in an order in which it can be applied.
pub fn objects(options: &Options) -> Vec<Value> {
    let mut namespace = object("v1", "Namespace", &options.namespace, None);
    namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = json!("restricted");
    let pull_secrets: Vec<Value> = options.image_pull_secret.iter().map(|name| json!({"name": name})).collect();
    let mut objects = Vec::new();
    for (holder, account) in SERVICE_ACCOUNTS {
        let mut service_account = object("v1", "ServiceAccount", account, Some(&options.namespace));
        service_account["imagePullSecrets"] = json!(Some(&pull_secrets).filter(|secrets| !secrets.is_empty()));
        objects.push(service_account);
        objects.extend(
            [Scope::Cluster, Scope::OwnNamespace].into_iter().flat_map(|scope| grant(options, holder, account, scope)),
        );
    }
    objects.push(aggregated_role(options, Holder::Viewers, "portico-view", &["view", "edit", "admin"]));
    objects.push(aggregated_role(options, Holder::Editors, "portico-edit", &["edit", "admin"]));
    objects.extend(network::policies(&options.namespace));
    objects.extend(operator(options));
    for object in &mut objects {
        object["metadata"]["annotations"][CONTROLLER_ANNOTATION] = json!(options.installation.controller_name);
    }
    let mut objects = [vec![namespace], definitions(), objects].concat();
    objects.iter_mut().for_each(remove_nulls);
    objects
}

pub fn is_network_policy(object: &Value) -> bool {
    object["kind"] == network::KIND
}

/// A YAML stream.
pub fn to_yaml(objects: &[Value]) -> anyhow::Result<String> {
    objects.iter().map(|object| Ok(format!("---\n{}", serde_saphyr::to_string(object)?))).collect()
}

fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

fn object(api_version: &str, kind: &str, name: &str, namespace: Option<&str>) -> Value {
    let metadata = json!({"name": name, "namespace": namespace, "labels": {"app.kubernetes.io/part-of": "portico"}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

fn rules(holder: Holder, scope: Scope) -> Vec<Value> {
    let held = RULES.iter().filter(|rule| rule.holder == holder && rule.scope == scope);
    held.map(|rule| {
        let names = Some(rule.names).filter(|names| !names.is_empty());
        json!({"apiGroups": [rule.group], "resources": rule.resources, "resourceNames": names, "verbs": rule.verbs})
    })
    .collect()
}

/// A role and its binding, or nothing if there are no rules.
fn grant(options: &Options, holder: Holder, account: &str, scope: Scope) -> Vec<Value> {
    let rules = rules(holder, scope);
    if rules.is_empty() {
        return Vec::new();
    }
    let (kind, name, namespace) = match scope {
        Scope::Cluster => ("ClusterRole", options.installation.qualify(account), None),
        Scope::OwnNamespace => ("Role", account.to_owned(), Some(options.namespace.as_str())),
    };
    let mut role = object(&format!("{RBAC_GROUP}/v1"), kind, &name, namespace);
    role["rules"] = json!(rules);
    let mut binding = object(&format!("{RBAC_GROUP}/v1"), &format!("{kind}Binding"), &name, namespace);
    binding["roleRef"] = json!({"apiGroup": RBAC_GROUP, "kind": kind, "name": name});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "name": account, "namespace": options.namespace}]);
    vec![role, binding]
}

fn aggregated_role(options: &Options, holder: Holder, name: &str, into: &[&str]) -> Value {
    let mut role = object(&format!("{RBAC_GROUP}/v1"), "ClusterRole", &options.installation.qualify(name), None);
    for built_in in into {
        role["metadata"]["labels"][format!("{RBAC_GROUP}/aggregate-to-{built_in}")] = json!("true");
    }
    role["rules"] = json!(rules(holder, Scope::Cluster));
    role
}

fn operator(options: &Options) -> [Value; 2] {
    let Installation { controller_name, image, envoy_image, image_pull_policy } = &options.installation;
    let variables = [
        ("PORTICO_CONTROLLER_NAME", controller_name.as_str()),
        ("PORTICO_IMAGE", image),
        ("PORTICO_ENVOY_IMAGE", envoy_image),
        ("PORTICO_IMAGE_PULL_POLICY", image_pull_policy),
        ("PORTICO_LOG_LEVEL", &options.log.log_level.as_str().to_lowercase()),
        ("PORTICO_LOG_FORMAT", options.log.log_format.as_str()),
    ]
    .map(|(name, value)| pod::variable(name, value));
    let mut container =
        pod::role_container("operator", image, image_pull_policy, vec!["operator".to_owned()], variables.into());
    container.resources = Some(pod::resources(None, [("cpu", "10m"), ("memory", "32Mi")]));
    // Mounted on any cluster, since OLM cannot make it depend on the platform.
    container.volume_mounts = Some(vec![pod::read_only_mount("cloud-token", TOKEN_DIR)]);
    let token = ServiceAccountTokenProjection {
        audience: Some("openshift".into()),
        path: "token".into(),
        ..Default::default()
    };
    let token = VolumeProjection { service_account_token: Some(token), ..Default::default() };
    let projected = ProjectedVolumeSource { sources: Some(vec![token]), ..Default::default() };
    let pod = PodSpec {
        service_account_name: Some(OPERATOR.into()),
        security_context: Some(pod::security()),
        containers: vec![container],
        volumes: Some(vec![Volume { name: "cloud-token".into(), projected: Some(projected), ..Default::default() }]),
        ..Default::default()
    };

    let selector = pod::labels([("app.kubernetes.io/name", OPERATOR)]);
    let mut deployment = object("apps/v1", "Deployment", OPERATOR, Some(&options.namespace));
    deployment["spec"] =
        json!(pod::deployment_spec(&selector, Some(options.replicas.into()), pod::metadata(&selector), pod));
    let mut budget = object("policy/v1", "PodDisruptionBudget", OPERATOR, Some(&options.namespace));
    budget["spec"] = json!(pod::budget_spec(&selector));
    [deployment, budget]
}
