//! Serves manifests from files with Envoy processes on this machine, for `portico run`.

mod envoy;
mod fleet;
pub mod hostnames;
mod limits;

pub use fleet::{Event, Fleet};
