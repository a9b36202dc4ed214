//! The table of the kinds that routing reads.
//!
//! The control plane's watches, their order and its permissions follow from it, and so does what the command line reads.
//! Code that treats kinds differently asks for a column, so that a new row needs no edit there.

use std::fmt;

pub const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";
pub const PORTICO_GROUP: &str = "portico.dev";

struct Row {
    name: &'static str,
    group: &'static str,
    plural: &'static str,
    /// The versions in which the kind has been served with today's shape, the newest first.
    versions: &'static [&'static str],
    role: Role,
    scope: Scope,
    status: Option<StatusShape>,
    startup: Startup,
    /// Whether an object restricts routes merely by existing. It then stays in force when its CRD is deleted.
    is_guard: bool,
    user_access: UserAccess,
    /// Whether `doctor` and `explain` fail for a user who may not list the kind, since their answers would be wrong.
    is_needed_to_diagnose: bool,
}

/// What a kind is to routing. It also decides what a change waits for; see docs/ordering.md.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Applies to whole Gateways.
    Settings,
    /// Has listeners that routes attach to.
    Parent,
    Route(RouteProtocol),
    /// Permits references from other namespaces.
    Grant,
    /// One of the kinds that [`Policy`](crate::api::Policy) stands for.
    AttachedPolicy,
    BackendPolicy,
    /// Records who holds a hostname.
    Claim,
    Namespace,
    /// What a route may send traffic to.
    Backend,
    Endpoints,
    /// Watched by name and version only, and read when something refers to it.
    Credential,
    /// Adds to the proxies' configuration, and takes effect as soon as it arrives.
    Extension,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RouteProtocol {
    Http,
    Grpc,
    Tls,
    Tcp,
    Udp,
}

impl RouteProtocol {
    /// Whether the proxy routes single requests, and not whole connections.
    pub fn has_requests(self) -> bool {
        match self {
            Self::Http | Self::Grpc => true,
            Self::Tls | Self::Tcp | Self::Udp => false,
        }
    }
}

/// Where the control plane reads a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The kind has no namespace.
    Cluster,
    /// Also outside the watched namespaces. A Gateway there is told why it is not served, and a policy must outlast
    /// what it protects.
    AllNamespaces,
    /// Only within a ControlPlane's `spec.watchedNamespaces`.
    WatchedNamespaces,
}

/// The part of an object's status that the control plane writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusShape {
    Listeners,
    Parents,
    Ancestors,
}

/// Whether a new replica of the control plane waits for a kind's first list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Startup {
    /// Without the list, a route might lose its protection or every Gateway its backends.
    Required,
    /// The replica also waits for the CRD. Every release installs it, so a missing one was deleted with its objects.
    RequiredWithCrd,
    /// Required while patch policies are enabled.
    RequiredForPatches,
    /// The replica starts without the list after a while.
    Optional,
}

/// What Portico adds to Kubernetes' built-in `view` and `edit` roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserAccess {
    Nothing,
    View,
    Edit,
}

macro_rules! kinds {
    ($($variant:ident { $($column:ident: $value:expr,)* })*) => {
        /// The order of the variants is the order in which objects sort.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($variant,)*
            /// Any kind of an extension server's. It is not one of [`Kind::ALL`].
            CustomFilter,
        }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$variant,)*];

            fn row(self) -> &'static Row {
                match self {
                    $(Kind::$variant => &Row { $($column: $value,)* },)*
                    Kind::CustomFilter => &CUSTOM_FILTER,
                }
            }
        }
    };
}

use RouteProtocol::{Grpc, Http, Tcp, Tls, Udp};
use Scope::{AllNamespaces, Cluster, WatchedNamespaces};
use Startup::{Optional, Required, RequiredForPatches, RequiredWithCrd};
use StatusShape::{Ancestors, Listeners, Parents};
use UserAccess::{Edit, Nothing, View};

kinds! {
    GatewayClass {
        name: "GatewayClass", group: GATEWAY_GROUP, plural: "gatewayclasses", versions: &["v1", "v1beta1", "v1alpha2"],
        role: Role::Settings, scope: Cluster, status: None, startup: Required,
        is_guard: false, user_access: Nothing, is_needed_to_diagnose: true,
    }
    Gateway {
        name: "Gateway", group: GATEWAY_GROUP, plural: "gateways", versions: &["v1", "v1beta1", "v1alpha2"],
        role: Role::Parent, scope: AllNamespaces, status: Some(Listeners), startup: Required,
        is_guard: false, user_access: Edit, is_needed_to_diagnose: true,
    }
    ListenerSet {
        name: "ListenerSet", group: GATEWAY_GROUP, plural: "listenersets", versions: &["v1"],
        role: Role::Parent, scope: WatchedNamespaces, status: Some(Listeners), startup: Optional,
        is_guard: false, user_access: Edit, is_needed_to_diagnose: true,
    }
    HttpRoute {
        name: "HTTPRoute", group: GATEWAY_GROUP, plural: "httproutes", versions: &["v1", "v1beta1", "v1alpha2"],
        role: Role::Route(Http), scope: WatchedNamespaces, status: Some(Parents), startup: Required,
        is_guard: false, user_access: Edit, is_needed_to_diagnose: true,
    }
    GrpcRoute {
        name: "GRPCRoute", group: GATEWAY_GROUP, plural: "grpcroutes", versions: &["v1", "v1alpha2"],
        role: Role::Route(Grpc), scope: WatchedNamespaces, status: Some(Parents), startup: Optional,
        is_guard: false, user_access: Edit, is_needed_to_diagnose: true,
    }
    TlsRoute {
        name: "TLSRoute", group: GATEWAY_GROUP, plural: "tlsroutes", versions: &["v1", "v1alpha3", "v1alpha2"],
        role: Role::Route(Tls), scope: WatchedNamespaces, status: Some(Parents), startup: Optional,
        is_guard: false, user_access: Edit, is_needed_to_diagnose: true,
    }
    TcpRoute {
        name: "TCPRoute", group: GATEWAY_GROUP, plural: "tcproutes", versions: &["v1", "v1alpha2"],
        role: Role::Route(Tcp), scope: WatchedNamespaces, status: Some(Parents), startup: Optional,
        is_guard: false, user_access: Edit, is_needed_to_diagnose: true,
    }
    UdpRoute {
        name: "UDPRoute", group: GATEWAY_GROUP, plural: "udproutes", versions: &["v1", "v1alpha2"],
        role: Role::Route(Udp), scope: WatchedNamespaces, status: Some(Parents), startup: Optional,
        is_guard: false, user_access: Edit, is_needed_to_diagnose: true,
    }
    ReferenceGrant {
        name: "ReferenceGrant", group: GATEWAY_GROUP, plural: "referencegrants", versions: &["v1", "v1beta1", "v1alpha2"],
        role: Role::Grant, scope: WatchedNamespaces, status: None, startup: Required,
        is_guard: false, user_access: Edit, is_needed_to_diagnose: true,
    }
    BackendTlsPolicy {
        name: "BackendTLSPolicy", group: GATEWAY_GROUP, plural: "backendtlspolicies", versions: &["v1", "v1alpha3"],
        role: Role::BackendPolicy, scope: AllNamespaces, status: Some(Ancestors), startup: Required,
        is_guard: true, user_access: Edit, is_needed_to_diagnose: true,
    }
    GatewayParameters {
        name: "GatewayParameters", group: PORTICO_GROUP, plural: "gatewayparameters", versions: &["v1"],
        role: Role::Settings, scope: AllNamespaces, status: None, startup: RequiredWithCrd,
        is_guard: true, user_access: Edit, is_needed_to_diagnose: false,
    }
    HostnameClaim {
        name: "HostnameClaim", group: PORTICO_GROUP, plural: "hostnameclaims", versions: &["v1"],
        role: Role::Claim, scope: AllNamespaces, status: None, startup: Required,
        is_guard: true, user_access: View, is_needed_to_diagnose: false,
    }
    SecurityPolicy {
        name: "SecurityPolicy", group: PORTICO_GROUP, plural: "securitypolicies", versions: &["v1"],
        role: Role::AttachedPolicy, scope: AllNamespaces, status: Some(Ancestors), startup: RequiredWithCrd,
        is_guard: true, user_access: Edit, is_needed_to_diagnose: true,
    }
    TrafficPolicy {
        name: "TrafficPolicy", group: PORTICO_GROUP, plural: "trafficpolicies", versions: &["v1"],
        role: Role::AttachedPolicy, scope: AllNamespaces, status: Some(Ancestors), startup: RequiredWithCrd,
        is_guard: true, user_access: Edit, is_needed_to_diagnose: true,
    }
    ClientPolicy {
        name: "ClientPolicy", group: PORTICO_GROUP, plural: "clientpolicies", versions: &["v1"],
        role: Role::AttachedPolicy, scope: AllNamespaces, status: Some(Ancestors), startup: RequiredWithCrd,
        is_guard: true, user_access: Edit, is_needed_to_diagnose: true,
    }
    EnvoyPatchPolicy {
        name: "EnvoyPatchPolicy", group: PORTICO_GROUP, plural: "envoypatchpolicies", versions: &["v1"],
        role: Role::Extension, scope: AllNamespaces, status: Some(Ancestors), startup: RequiredForPatches,
        is_guard: false, user_access: View, is_needed_to_diagnose: false,
    }
    Namespace {
        name: "Namespace", group: "", plural: "namespaces", versions: &["v1"],
        role: Role::Namespace, scope: Cluster, status: None, startup: Required,
        is_guard: false, user_access: Nothing, is_needed_to_diagnose: true,
    }
    Service {
        name: "Service", group: "", plural: "services", versions: &["v1"],
        role: Role::Backend, scope: WatchedNamespaces, status: None, startup: Required,
        is_guard: false, user_access: Nothing, is_needed_to_diagnose: true,
    }
    ServiceImport {
        name: "ServiceImport", group: "multicluster.x-k8s.io", plural: "serviceimports", versions: &["v1beta1", "v1alpha1"],
        role: Role::Backend, scope: WatchedNamespaces, status: None, startup: Optional,
        is_guard: false, user_access: Nothing, is_needed_to_diagnose: false,
    }
    EndpointSlice {
        name: "EndpointSlice", group: "discovery.k8s.io", plural: "endpointslices", versions: &["v1"],
        role: Role::Endpoints, scope: WatchedNamespaces, status: None, startup: Required,
        is_guard: false, user_access: Nothing, is_needed_to_diagnose: true,
    }
    Secret {
        name: "Secret", group: "", plural: "secrets", versions: &["v1"],
        role: Role::Credential, scope: AllNamespaces, status: None, startup: Required,
        is_guard: false, user_access: Nothing, is_needed_to_diagnose: false,
    }
    ConfigMap {
        name: "ConfigMap", group: "", plural: "configmaps", versions: &["v1"],
        role: Role::Credential, scope: AllNamespaces, status: None, startup: Required,
        is_guard: false, user_access: Nothing, is_needed_to_diagnose: false,
    }
}

/// The ControlPlane gives these kinds their real names.
const CUSTOM_FILTER: Row = Row {
    name: "filter",
    group: "",
    plural: "filters",
    versions: &["v1"],
    role: Role::Extension,
    scope: AllNamespaces,
    status: None,
    startup: Optional,
    is_guard: false,
    user_access: Nothing,
    is_needed_to_diagnose: true,
};

/// Whether the kinds of an API group are part of Kubernetes itself, and so have no CRDs.
pub fn is_built_in_group(group: &str) -> bool {
    !group.contains('.') || (group.ends_with(".k8s.io") && group != GATEWAY_GROUP)
}

impl Kind {
    pub fn all_where(wanted: impl Fn(Kind) -> bool) -> impl Iterator<Item = Kind> {
        Kind::ALL.iter().copied().filter(move |kind| wanted(*kind))
    }

    pub fn find(group: &str, name: &str) -> Option<Kind> {
        Kind::all_where(|kind| kind.name() == name && kind.group() == group).next()
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn group(self) -> &'static str {
        self.row().group
    }

    /// The kind's name in API paths and RBAC rules.
    pub fn plural(self) -> &'static str {
        self.row().plural
    }

    pub fn crd_name(self) -> String {
        format!("{}.{}", self.plural(), self.group())
    }

    /// The versions that a manifest may have, the newest first.
    pub fn versions(self) -> &'static [&'static str] {
        self.row().versions
    }

    pub fn role(self) -> Role {
        self.row().role
    }

    pub fn scope(self) -> Scope {
        self.row().scope
    }

    pub fn status_shape(self) -> Option<StatusShape> {
        self.row().status
    }

    pub fn startup(self) -> Startup {
        self.row().startup
    }

    /// Whether an object of the kind restricts routes merely by existing.
    pub fn is_guard(self) -> bool {
        self.row().is_guard
    }

    pub fn user_access(self) -> UserAccess {
        self.row().user_access
    }

    /// Whether answers about routing would be wrong without the kind's list.
    pub fn is_needed_to_diagnose(self) -> bool {
        self.row().is_needed_to_diagnose
    }

    pub fn is_custom_resource(self) -> bool {
        !is_built_in_group(self.group())
    }

    pub fn is_namespaced(self) -> bool {
        self.scope() != Cluster
    }

    /// Whether the control plane writes a status for the kind.
    pub fn has_status(self) -> bool {
        self.status_shape().is_some()
    }

    pub fn route_protocol(self) -> Option<RouteProtocol> {
        if let Role::Route(protocol) = self.role() { Some(protocol) } else { None }
    }

    pub fn is_route(self) -> bool {
        self.route_protocol().is_some()
    }

    pub fn is_parent(self) -> bool {
        self.role() == Role::Parent
    }

    pub fn is_backend(self) -> bool {
        self.role() == Role::Backend
    }

    pub fn is_credential(self) -> bool {
        self.role() == Role::Credential
    }

    pub fn is_attached_policy(self) -> bool {
        self.role() == Role::AttachedPolicy
    }

    /// Whether an object of the kind applies to the targets that it names.
    pub fn is_policy(self) -> bool {
        self.is_attached_policy() || self.role() == Role::BackendPolicy
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
