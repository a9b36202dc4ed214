//! How connections to a port are accepted.

use std::fmt;
use std::sync::Arc;

use super::{ClusterId, Confidential, Policies};
use crate::certificate::KeyPair;
use crate::hostname::Hostname;
use crate::key::{Kind, ObjectId};
use crate::protocol::{Port, Transport};

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.transport {
            Transport::Tcp => write!(f, "tcp/{}", self.number),
            Transport::Udp => write!(f, "udp/{}", self.number),
        }
    }
}

/// Names a listener within its Gateway.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ListenerId(Arc<str>);

impl ListenerId {
    pub fn new(owner: &ObjectId, name: &str) -> Self {
        Self(if owner.kind == Kind::Gateway { name.into() } else { format!("{}/{name}", owner.key).into() })
    }
}

impl fmt::Display for ListenerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What happens to the connections that it selects. The most specific server name wins.
#[derive(Clone, Debug, PartialEq)]
pub struct Chain {
    /// The TLS server name to select by; `None` on a port that does not speak TLS.
    pub server_name: Option<Hostname>,
    pub termination: Option<Termination>,
    pub handler: Handler,
    /// The features of ClientPolicies, and for forwarded connections the address filter.
    pub policies: Option<Arc<Policies>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Handler {
    /// Requests are routed by the port's tables.
    Http,
    /// Requests are routed by those of the port's tables that this listener owns. On a UDP port this is HTTP/3.
    Https(ListenerId),
    Forward(ClusterId),
    /// Keeps the connections of a broken or empty listener from reaching a broader one.
    Refuse,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Termination {
    pub certificates: Vec<SecretId>,
    pub client_validation: Option<ClientValidation>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClientValidation {
    pub authorities: SecretId,
    /// False lets in clients with no certificate or a bad one.
    pub required: bool,
}

/// Secrets are named for their use and not for their source, so that pointing at another Secret drains nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SecretId {
    Certificate(ListenerId, usize),
    ClientAuthorities(u16),
    BackendClientCertificate,
    /// `kind/namespace/name/purpose`.
    OfPolicy(Arc<str>),
}

impl fmt::Display for SecretId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Certificate(listener, index) => write!(f, "certificate/{listener}/{index}"),
            Self::ClientAuthorities(port) => write!(f, "client-ca/{port}"),
            Self::BackendClientCertificate => f.write_str("backend-client-certificate"),
            Self::OfPolicy(name) => f.write_str(name),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Secret {
    KeyPair(Arc<KeyPair>),
    /// A PEM bundle.
    Authorities(Arc<str>),
    Text(Confidential),
}
