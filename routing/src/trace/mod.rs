//! What a Gateway does with one request, and why. [`Engine::trace`](crate::Engine::trace) works it out.

mod request;

use std::sync::Arc;

pub use request::Request;

use crate::certificate::KeyPair;
use crate::hostname::Hostname;
use crate::key::ObjectId;
use crate::listeners::Protocol;
use crate::model::{Branch, Entry, IpFilter};

pub struct Trace {
    pub listener: Listener,
    pub handling: Handling,
    /// The other rules for the hostname, in order of precedence.
    pub rivals: Vec<Rival>,
}

pub struct Listener {
    /// The Gateway or ListenerSet.
    pub owner: ObjectId,
    pub name: String,
    pub hostname: Hostname,
    pub protocol: Protocol,
    pub certificates: Vec<Arc<KeyPair>>,
    pub requires_client_certificate: bool,
}

pub enum Handling {
    /// The listener closes the connection.
    Refused,
    /// The proxy answers by itself before any rule: 400, 404, 421, or 307 for a path that it unescapes.
    Answered(u16),
    Served(Winner),
    /// The connection goes to a route's backends whole.
    Forwarded {
        route: ObjectId,
        backends: Vec<BackendState>,
        ip_filter: Option<Arc<IpFilter>>,
    },
}

pub struct Winner {
    pub entry: Entry,
    /// Each feature in force, with the policy that decides it.
    pub features: Vec<(&'static str, ObjectId)>,
    /// A policy that makes the rule fail.
    pub broken_policy: Option<ObjectId>,
    pub branches: Vec<(Branch, Vec<BackendState>)>,
}

pub struct BackendState {
    /// With its port. `None` for a reference that cannot be used.
    pub backend: Option<(ObjectId, u16)>,
    /// Among the backends of its branch.
    pub weight: u32,
    pub ready_endpoints: usize,
    pub uses_tls: bool,
}

pub struct Rival {
    pub entry: Entry,
    /// Whether it would have served the request, but for the winner.
    pub matches: bool,
    pub cause: String,
}

/// A rule that no request can reach.
#[derive(Debug, PartialEq)]
pub struct Shadowed {
    pub route: ObjectId,
    pub rule: u16,
    pub cause: String,
}
