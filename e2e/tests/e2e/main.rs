//! Tests of Portico as it runs in the dev cluster.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod addresses;
mod classes;
mod clouds;
mod dns;
mod control_plane;
mod draining;
mod harness;
mod proxies;
mod restarts;
mod serving;
mod xds;
