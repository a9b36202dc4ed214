//! Everything that watches or writes the cluster.

pub mod control_plane;
pub mod dns;
pub mod drain;
pub mod install;
pub mod openshift;
pub mod operator;
pub mod rate_limit;
pub mod runtime;
pub mod uninstall;
