//! Identities of the objects that routing reads.

use std::fmt;
use std::sync::Arc;

/// `namespace/name`, cheap to clone. It sorts as that text does, which is the order Gateway API breaks ties by.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self([namespace, "/", name].concat().into())
    }

    /// The key of an object that lives in no namespace.
    pub fn global(name: &str) -> Self {
        Self::new("", name)
    }

    pub fn namespace(&self) -> &str {
        self.0.split_once('/').map_or("", |(namespace, _)| namespace)
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, name)| name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.strip_prefix('/').unwrap_or(&self.0))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";
pub const PORTICO_GROUP: &str = "portico.dev";

macro_rules! kinds {
    ($($variant:ident = $name:literal in $group:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($variant,)*
            /// Any kind of an extension server's. It is not one of [`Kind::ALL`].
            CustomFilter,
        }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Kind::$variant => $name,)* Kind::CustomFilter => "filter" }
            }

            pub fn group(self) -> &'static str {
                match self { $(Kind::$variant => $group,)* Kind::CustomFilter => "" }
            }
        }
    };
}

kinds! {
    GatewayClass = "GatewayClass" in GATEWAY_GROUP,
    Gateway = "Gateway" in GATEWAY_GROUP,
    ListenerSet = "ListenerSet" in GATEWAY_GROUP,
    HttpRoute = "HTTPRoute" in GATEWAY_GROUP,
    GrpcRoute = "GRPCRoute" in GATEWAY_GROUP,
    TlsRoute = "TLSRoute" in GATEWAY_GROUP,
    TcpRoute = "TCPRoute" in GATEWAY_GROUP,
    UdpRoute = "UDPRoute" in GATEWAY_GROUP,
    ReferenceGrant = "ReferenceGrant" in GATEWAY_GROUP,
    BackendTlsPolicy = "BackendTLSPolicy" in GATEWAY_GROUP,
    GatewayParameters = "GatewayParameters" in PORTICO_GROUP,
    HostnameClaim = "HostnameClaim" in PORTICO_GROUP,
    SecurityPolicy = "SecurityPolicy" in PORTICO_GROUP,
    TrafficPolicy = "TrafficPolicy" in PORTICO_GROUP,
    ClientPolicy = "ClientPolicy" in PORTICO_GROUP,
    EnvoyPatchPolicy = "EnvoyPatchPolicy" in PORTICO_GROUP,
    Namespace = "Namespace" in "",
    Service = "Service" in "",
    ServiceImport = "ServiceImport" in "multicluster.x-k8s.io",
    EndpointSlice = "EndpointSlice" in "discovery.k8s.io",
    Secret = "Secret" in "",
    ConfigMap = "ConfigMap" in "",
}

impl Kind {
    pub fn find(group: &str, name: &str) -> Option<Kind> {
        Kind::ALL.iter().copied().find(|kind| kind.name() == name && kind.group() == group)
    }

    pub fn is_route(self) -> bool {
        matches!(self, Kind::HttpRoute | Kind::GrpcRoute | Kind::TlsRoute | Kind::TcpRoute | Kind::UdpRoute)
    }

    /// Whether it is one of the kinds that [`Policy`](crate::api::Policy) stands for.
    pub fn is_attached_policy(self) -> bool {
        matches!(self, Kind::SecurityPolicy | Kind::TrafficPolicy | Kind::ClientPolicy)
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Kind::GatewayClass | Kind::Namespace)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One object, of any kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    pub kind: Kind,
    pub key: Key,
}

impl ObjectId {
    pub fn new(kind: Kind, key: Key) -> Self {
        Self { kind, key }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}
