//! Where traffic goes.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use compact_str::CompactString;

use super::BackendSettings;

use crate::key::{Key, ObjectId};
use crate::protocol::Protocol;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ClusterId {
    /// One port of a Service or ServiceImport, shared by all routes. gRPC traffic needs a cluster of its own where the
    /// port does not say that it speaks HTTP/2.
    Backend { backend: ObjectId, port: u16, grpc: bool },
    /// All backends of a connection route, with the weights on the endpoints, so that an edit drains no listener.
    Merged { route: ObjectId },
    /// The backends of a sticky rule, also with the weights on the endpoints. `digest` stands for those backends: a proxy
    /// gets a cluster before its routes, so a name that could pass to other backends would misdirect requests.
    Pool { route: ObjectId, digest: u64 },
    /// Like `Merged`, for those connections of a TLSRoute that the Gateway decrypts and may have to encrypt again.
    Terminated { route: ObjectId },
    /// One of the above, with the backend settings of a TrafficPolicy.
    Tuned(Arc<(ClusterId, Key)>),
    /// A host that a policy names by URL: `kind/namespace/name/purpose`.
    Remote(Arc<str>),
}

impl ClusterId {
    /// The Service or ServiceImport, if the cluster is one port of one.
    pub fn single_backend(&self) -> Option<&ObjectId> {
        match self {
            Self::Backend { backend, .. } => Some(backend),
            Self::Tuned(tuned) => tuned.0.single_backend(),
            _ => None,
        }
    }

    /// The cluster for the connections that `route` takes from a listener of this protocol.
    pub(crate) fn for_connections(route: &ObjectId, protocol: Protocol) -> Self {
        let route = route.clone();
        if protocol == Protocol::TlsTerminate { Self::Terminated { route } } else { Self::Merged { route } }
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Backend { backend, port, grpc } => {
                write!(f, "{}/{port}{}", Path(backend), if *grpc { "/grpc" } else { "" })
            }
            Self::Merged { route } => write!(f, "{}/rule/0", Path(route)),
            Self::Pool { route, digest } => write!(f, "{}/pool/{digest:016x}", Path(route)),
            Self::Terminated { route } => write!(f, "{}/terminated", Path(route)),
            Self::Tuned(tuned) => write!(f, "{}/trafficpolicy/{}", tuned.0, tuned.1),
            Self::Remote(name) => f.write_str(name),
        }
    }
}

/// Shows an object as `kind/namespace/name`.
pub(super) struct Path<'a>(pub &'a ObjectId);

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.0.kind.name().to_ascii_lowercase(), self.0.key)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpstreamProtocol {
    Http1,
    Http2,
    Tcp,
    Udp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub protocol: UpstreamProtocol,
    /// How to secure connections to each of its backends, by [`Endpoint::backend`].
    pub tls: Vec<Option<Arc<BackendTls>>>,
    /// Whether to present the Gateway's backend client certificate.
    pub client_certificate: bool,
    pub settings: Option<Arc<ClusterSettings>>,
}

/// What a policy makes of a cluster.
#[derive(Debug, PartialEq)]
pub enum ClusterSettings {
    Tuned(Arc<BackendSettings>),
    /// It has no endpoints: the proxy looks up the server's name.
    Remote {
        tls: BackendTls,
        port: u16,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct BackendTls {
    pub server_name: String,
    /// A PEM bundle; `None` trusts the system's authorities.
    pub authorities: Option<Arc<str>>,
    /// The certificate must have one of these.
    pub identities: Vec<Identity>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Identity {
    Dns(String),
    Uri(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    /// `None` stands for the share of traffic that must fail, because its backend is bad or empty.
    pub address: Option<SocketAddr>,
    pub weight: u32,
    /// Which of the cluster's backends it belongs to.
    pub backend: usize,
    /// Only where the cluster prefers a zone.
    pub zone: Option<CompactString>,
}
