//! Every permission that Portico has or hands out. All ways of installing it are generated from this table.

use std::sync::LazyLock;

use portico_routing::Kind;
use portico_routing::kind::{Role, UserAccess};

/// Whom a rule is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Operator,
    ControlPlane,
    DnsServer,
    /// It has an account, for its image pull Secrets, and no rules.
    RateLimiter,
    /// Users with the built-in `view` role, and so also `edit` and `admin`.
    Viewers,
    /// Users with the built-in `edit` or `admin` role.
    Editors,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Cluster,
    OwnNamespace,
}

pub struct Rule {
    pub holder: Holder,
    pub scope: Scope,
    pub group: &'static str,
    pub resources: Words,
    pub verbs: Words,
    /// The objects that it is confined to. With none, it covers all.
    pub names: Words,
}

type Words = &'static [&'static str];

use Holder::{ControlPlane, DnsServer, Editors, Operator, Viewers};
use Scope::{Cluster, OwnNamespace};

const GATEWAY_API: &str = portico_routing::GATEWAY_GROUP;
const PORTICO: &str = portico_crds::GROUP;

const READ: Words = &["get", "list", "watch"];
const PATCH: Words = &["patch"];
const MANAGE: Words = &["get", "list", "watch", "create", "patch", "delete"];
const MANAGE_AND_REPLACE: Words = &["get", "list", "watch", "create", "update", "patch", "delete"];
const EDIT: Words = &["create", "update", "patch", "delete", "deletecollection"];

const fn rule(holder: Holder, scope: Scope, group: &'static str, resources: Words, verbs: Words) -> Rule {
    Rule { holder, scope, group, resources, verbs, names: &[] }
}

pub static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let mut rules = operator_rules();
    rules.extend(control_plane_rules());
    rules.push(rule(DnsServer, OwnNamespace, "", &["configmaps"], READ));
    rules.extend(user_rules());
    rules.retain(|rule| !rule.resources.is_empty());
    rules
});

#[rustfmt::skip]
fn operator_rules() -> Vec<Rule> {
    let mut gateway_api_crds: Vec<String> = Kind::all_where(|kind| kind.group() == GATEWAY_API).map(Kind::crd_name).collect();
    gateway_api_crds.sort();
    let routes = words(Kind::all_where(|kind| kind.group() == GATEWAY_API && kind.is_route()).map(Kind::plural));
    vec![
        rule(Operator, Cluster, "apiextensions.k8s.io", &["customresourcedefinitions"], &["get", "list", "watch", "create"]),
        Rule { names: words(gateway_api_crds), ..rule(Operator, Cluster, "apiextensions.k8s.io", &["customresourcedefinitions"], &["update"]) },
        rule(Operator, Cluster, GATEWAY_API, &["gatewayclasses", "gateways"], &["get", "list", "watch", "patch"]),
        rule(Operator, Cluster, GATEWAY_API, &["gatewayclasses/status", "gateways/status"], PATCH),
        rule(Operator, Cluster, GATEWAY_API, &["listenersets"], READ),
        rule(Operator, Cluster, GATEWAY_API, routes, READ),
        rule(Operator, Cluster, PORTICO, &["gatewayparameters", "trafficpolicies", "clientpolicies"], READ),
        rule(Operator, Cluster, PORTICO, &["controlplanes", "controlplanerevisions"], MANAGE_AND_REPLACE),
        rule(Operator, Cluster, PORTICO, &["gatewayparameters/status", "controlplanes/status", "controlplanerevisions/status"], PATCH),
        rule(Operator, Cluster, PORTICO, &["hostnameclaims"], MANAGE),
        rule(Operator, Cluster, PORTICO, &["dnszones", "dnsrecords"], MANAGE_AND_REPLACE),
        rule(Operator, Cluster, PORTICO, &["dnszones/status", "dnsrecords/status"], PATCH),
        rule(Operator, Cluster, "", &["namespaces", "nodes", "events"], READ),
        rule(Operator, Cluster, "", &["services", "serviceaccounts", "secrets"], MANAGE),
        rule(Operator, Cluster, "apps", &["deployments", "daemonsets"], MANAGE),
        rule(Operator, Cluster, "discovery.k8s.io", &["endpointslices"], READ),
        rule(Operator, Cluster, "config.openshift.io", &["apiservers", "dnses", "featuregates", "infrastructures", "proxies"], READ),
        rule(Operator, Cluster, "cloudcredential.openshift.io", &["credentialsrequests"], MANAGE),
        rule(Operator, Cluster, "autoscaling", &["horizontalpodautoscalers"], MANAGE),
        rule(Operator, Cluster, "policy", &["poddisruptionbudgets"], MANAGE),
        rule(Operator, Cluster, "events.k8s.io", &["events"], &["create"]),
        rule(Operator, OwnNamespace, "coordination.k8s.io", &["leases"], &["get", "create", "update"]),
        rule(Operator, OwnNamespace, "", &["secrets"], &["update"]),
        rule(Operator, OwnNamespace, "", &["configmaps"], MANAGE_AND_REPLACE),
        rule(Operator, OwnNamespace, "discovery.k8s.io", &["endpointslices"], &["list"]),
        rule(Operator, OwnNamespace, "externaldns.k8s.io", &["dnsendpoints"], &["get", "create", "patch"]),
    ]
}

/// The control plane reads every kind in routing's table, and patches the statuses that the table says it writes.
fn control_plane_rules() -> Vec<Rule> {
    let mut rules = vec![rule(ControlPlane, Cluster, "apiextensions.k8s.io", &["customresourcedefinitions"], READ)];
    for group in groups() {
        rules.extend(rules_for(ControlPlane, group, READ, |_| true));
        let statuses = |kinds: Vec<Kind>| words(kinds.iter().map(|kind| format!("{}/status", kind.plural())));
        let written = Kind::all_where(|kind| kind.group() == group && kind.has_status());
        let (routes, others) = written.partition(|kind| kind.is_route());
        rules.extend([others, routes].map(|kinds| rule(ControlPlane, Cluster, group, statuses(kinds), PATCH)));
    }
    rules.push(rule(ControlPlane, Cluster, "events.k8s.io", &["events"], &["create"]));
    rules.push(rule(ControlPlane, OwnNamespace, "coordination.k8s.io", &["leases"], MANAGE_AND_REPLACE));
    rules
}

fn user_rules() -> Vec<Rule> {
    let mut rules = Vec::new();
    for group in groups() {
        rules.extend(rules_for(Viewers, group, READ, |kind| kind.user_access() != UserAccess::Nothing));
    }
    for group in groups() {
        rules.extend(rules_for(Editors, group, EDIT, |kind| kind.user_access() == UserAccess::Edit));
    }
    rules
}

/// The API groups in routing's table: Gateway API's, Portico's, and then the others by name.
fn groups() -> Vec<&'static str> {
    let mut groups: Vec<&str> = Kind::ALL.iter().map(|kind| kind.group()).collect();
    groups.sort_by_key(|group| (*group != GATEWAY_API, *group != PORTICO, *group));
    groups.dedup();
    groups
}

/// The rules for the `wanted` kinds of a group. Classes, routes and policies get rules of their own, for the reader.
fn rules_for(holder: Holder, group: &'static str, verbs: Words, wanted: impl Fn(Kind) -> bool) -> [Rule; 3] {
    let (mut classes, mut others, mut extensions, mut routes_and_policies) = (vec![], vec![], vec![], vec![]);
    for kind in Kind::all_where(|kind| kind.group() == group && wanted(kind)) {
        if kind == Kind::GatewayClass {
            classes.push(kind.plural());
        } else if kind.is_route() || kind.is_attached_policy() {
            routes_and_policies.push(kind.plural());
        } else if kind.role() == Role::Extension {
            extensions.push(kind.plural());
        } else {
            others.push(kind.plural());
        }
    }
    // DNSRecords are no input of routing, but whoever reads routes' statuses also reads these.
    if group == PORTICO && verbs == READ {
        others.push("dnsrecords");
    }
    others.extend(extensions);
    [classes, others, routes_and_policies].map(|plurals| rule(holder, Cluster, group, words(plurals), verbs))
}

/// The rules are built once and last as long as the process, so their words may too.
fn words(words: impl IntoIterator<Item = impl Into<String>>) -> Words {
    Vec::from_iter(words.into_iter().map(|word| &*word.into().leak())).leak()
}
