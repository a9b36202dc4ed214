//! Everything that watches or writes the cluster.

pub mod drain;
pub mod runtime;
