//! What one Gateway's proxies must do, free of both Kubernetes and Envoy.
//!
//! The model is a set of small, separately named parts, so that an edit changes only the parts that it concerns.
//! The `Display` form of each identifier is the part's name towards proxies; those names are stable.

mod client;
mod feature;
mod http;
mod policies;
mod port;
mod security;
pub(crate) mod size;
mod traffic;
mod upstream;

pub use client::*;
pub(crate) use feature::{IfInvalid, Scope};
pub use http::*;
pub use policies::*;
pub use port::*;
pub use security::*;
pub use traffic::*;
pub use upstream::*;

use crate::protocol::Port;

/// The new state of one part; `None` removes it. A change may repeat the state that the part already has.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// The Gateway is served, whether or not it has any part.
    Present,
    /// The Gateway is gone, with all its parts.
    Removed,
    Port(Port, Option<Vec<Chain>>),
    Secret(SecretId, Option<Secret>),
    Table(TableId, Option<Table>),
    /// Removing a cluster removes its endpoints too.
    Cluster(ClusterId, Option<Cluster>),
    Endpoints(ClusterId, Vec<Endpoint>),
}
