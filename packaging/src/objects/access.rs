//! The accounts of Portico's roles, and the RBAC objects that the table of permissions calls for.

use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::{LocalObjectReference, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject};
use portico_common::endpoints::{name_server, rate_limit};
use portico_common::names::OPERATOR;
use portico_operator::desired::control_plane;

use super::{Manifest, Options};
use crate::permissions::{Holder, RULES, Scope};

pub const SERVICE_ACCOUNTS: [(Holder, &str); 4] = [
    (Holder::Operator, OPERATOR),
    (Holder::ControlPlane, control_plane::SERVICE_ACCOUNT),
    (Holder::DnsServer, name_server::SERVICE_ACCOUNT),
    (Holder::RateLimiter, rate_limit::NAME),
];

pub fn objects(options: &Options) -> Vec<Manifest> {
    let mut objects = Vec::new();
    for (holder, account) in SERVICE_ACCOUNTS {
        objects.push(service_account(options, account).into());
        objects.extend(grant_in_cluster(options, account, rules(holder, Scope::Cluster)));
        objects.extend(grant_in_namespace(options, account, rules(holder, Scope::OwnNamespace)));
    }
    objects.push(aggregated_role(options, Holder::Viewers, "portico-view", &["view", "edit", "admin"]).into());
    objects.push(aggregated_role(options, Holder::Editors, "portico-edit", &["edit", "admin"]).into());
    objects
}

pub fn rules(holder: Holder, scope: Scope) -> Vec<PolicyRule> {
    let held = RULES.iter().filter(|rule| rule.holder == holder && rule.scope == scope);
    held.map(|rule| PolicyRule {
        api_groups: Some(vec![rule.group.to_owned()]),
        resources: Some(owned(rule.resources)),
        resource_names: (!rule.names.is_empty()).then(|| owned(rule.names)),
        verbs: owned(rule.verbs),
        non_resource_urls: None,
    })
    .collect()
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}

fn service_account(options: &Options, name: &str) -> ServiceAccount {
    let secrets: Vec<_> =
        options.image_pull_secret.iter().map(|name| LocalObjectReference { name: name.clone() }).collect();
    ServiceAccount {
        metadata: options.namespaced(name),
        image_pull_secrets: (!secrets.is_empty()).then_some(secrets),
        ..Default::default()
    }
}

fn grant_in_cluster(options: &Options, account: &str, rules: Vec<PolicyRule>) -> Vec<Manifest> {
    if rules.is_empty() {
        return Vec::new();
    }
    let role = ClusterRole { metadata: options.cluster_wide(account), rules: Some(rules), aggregation_rule: None };
    let binding = ClusterRoleBinding {
        metadata: options.cluster_wide(account),
        role_ref: role_ref::<ClusterRole>(options.installation.qualify(account)),
        subjects: Some(vec![subject(options, account)]),
    };
    vec![role.into(), binding.into()]
}

fn grant_in_namespace(options: &Options, account: &str, rules: Vec<PolicyRule>) -> Vec<Manifest> {
    if rules.is_empty() {
        return Vec::new();
    }
    let role = Role { metadata: options.namespaced(account), rules: Some(rules) };
    let binding = RoleBinding {
        metadata: options.namespaced(account),
        role_ref: role_ref::<Role>(account.to_owned()),
        subjects: Some(vec![subject(options, account)]),
    };
    vec![role.into(), binding.into()]
}

fn role_ref<K: Resource>(name: String) -> RoleRef {
    RoleRef { api_group: K::GROUP.to_owned(), kind: K::KIND.to_owned(), name }
}

fn subject(options: &Options, account: &str) -> Subject {
    Subject {
        kind: ServiceAccount::KIND.to_owned(),
        name: account.to_owned(),
        namespace: Some(options.namespace.clone()),
        api_group: None,
    }
}

/// A role that adds to Kubernetes' own roles named in `built_in`.
fn aggregated_role(options: &Options, holder: Holder, name: &str, built_in: &[&str]) -> ClusterRole {
    let mut metadata = options.cluster_wide(name);
    let labels = built_in.iter().map(|role| (format!("{}/aggregate-to-{role}", ClusterRole::GROUP), "true".to_owned()));
    metadata.labels.get_or_insert_default().extend(labels);
    ClusterRole { metadata, rules: Some(rules(holder, Scope::Cluster)), aggregation_rule: None }
}
