//! Scenarios that run the `portico` program on loopback, with no cluster.

mod control_plane;
mod feed;
pub mod memory;
mod proxy;
pub mod reconnect;
pub mod throughput;
