//! Every permission that Portico has or hands out. All ways of installing it are generated from this table.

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

const ROUTES: Words = &["httproutes", "grpcroutes", "tlsroutes", "tcproutes", "udproutes"];
const ROUTE_STATUSES: Words =
    &["httproutes/status", "grpcroutes/status", "tlsroutes/status", "tcproutes/status", "udproutes/status"];
const POLICIES: Words = &["securitypolicies", "trafficpolicies", "clientpolicies"];
const POLICY_STATUSES: Words =
    &["securitypolicies/status", "trafficpolicies/status", "clientpolicies/status", "envoypatchpolicies/status"];
const BESIDE_ROUTES: Words = &["gateways", "listenersets", "referencegrants", "backendtlspolicies"];

const fn rule(holder: Holder, scope: Scope, group: &'static str, resources: Words, verbs: Words) -> Rule {
    Rule { holder, scope, group, resources, verbs, names: &[] }
}

const GATEWAY_API_CRDS: Words = &[
    "backendtlspolicies.gateway.networking.k8s.io",
    "gatewayclasses.gateway.networking.k8s.io",
    "gateways.gateway.networking.k8s.io",
    "grpcroutes.gateway.networking.k8s.io",
    "httproutes.gateway.networking.k8s.io",
    "listenersets.gateway.networking.k8s.io",
    "referencegrants.gateway.networking.k8s.io",
    "tcproutes.gateway.networking.k8s.io",
    "tlsroutes.gateway.networking.k8s.io",
    "udproutes.gateway.networking.k8s.io",
];

#[rustfmt::skip]
pub const RULES: &[Rule] = &[
    rule(Operator, Cluster, "apiextensions.k8s.io", &["customresourcedefinitions"], &["get", "list", "watch", "create"]),
    Rule { names: GATEWAY_API_CRDS, ..rule(Operator, Cluster, "apiextensions.k8s.io", &["customresourcedefinitions"], &["update"]) },
    rule(Operator, Cluster, GATEWAY_API, &["gatewayclasses", "gateways"], &["get", "list", "watch", "patch"]),
    rule(Operator, Cluster, GATEWAY_API, &["gatewayclasses/status", "gateways/status"], PATCH),
    rule(Operator, Cluster, GATEWAY_API, &["listenersets"], READ),
    rule(Operator, Cluster, GATEWAY_API, ROUTES, READ),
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

    rule(ControlPlane, Cluster, "apiextensions.k8s.io", &["customresourcedefinitions"], READ),
    rule(ControlPlane, Cluster, GATEWAY_API, &["gatewayclasses"], READ),
    rule(ControlPlane, Cluster, GATEWAY_API, BESIDE_ROUTES, READ),
    rule(ControlPlane, Cluster, GATEWAY_API, ROUTES, READ),
    rule(ControlPlane, Cluster, GATEWAY_API, &["gateways/status", "listenersets/status", "backendtlspolicies/status"], PATCH),
    rule(ControlPlane, Cluster, GATEWAY_API, ROUTE_STATUSES, PATCH),
    rule(ControlPlane, Cluster, PORTICO, &["gatewayparameters", "hostnameclaims", "dnsrecords", "envoypatchpolicies"], READ),
    rule(ControlPlane, Cluster, PORTICO, POLICIES, READ),
    rule(ControlPlane, Cluster, PORTICO, POLICY_STATUSES, PATCH),
    rule(ControlPlane, Cluster, "", &["namespaces", "services", "secrets", "configmaps"], READ),
    rule(ControlPlane, Cluster, "discovery.k8s.io", &["endpointslices"], READ),
    rule(ControlPlane, Cluster, "multicluster.x-k8s.io", &["serviceimports"], READ),
    rule(ControlPlane, Cluster, "events.k8s.io", &["events"], &["create"]),
    rule(ControlPlane, OwnNamespace, "coordination.k8s.io", &["leases"], MANAGE_AND_REPLACE),

    rule(DnsServer, OwnNamespace, "", &["configmaps"], READ),

    rule(Viewers, Cluster, GATEWAY_API, BESIDE_ROUTES, READ),
    rule(Viewers, Cluster, GATEWAY_API, ROUTES, READ),
    rule(Viewers, Cluster, PORTICO, &["gatewayparameters", "hostnameclaims", "dnsrecords", "envoypatchpolicies"], READ),
    rule(Viewers, Cluster, PORTICO, POLICIES, READ),
    rule(Editors, Cluster, GATEWAY_API, BESIDE_ROUTES, EDIT),
    rule(Editors, Cluster, GATEWAY_API, ROUTES, EDIT),
    rule(Editors, Cluster, PORTICO, &["gatewayparameters"], EDIT),
    rule(Editors, Cluster, PORTICO, POLICIES, EDIT),
];
