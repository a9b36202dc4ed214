//! Tests of Portico as it runs in the dev cluster.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod addresses;
mod classes;
mod clouds;
mod control_plane;
mod dns;
mod draining;
mod exposure;
mod harness;
mod platforms;
mod proxies;
mod restarts;
mod serving;
mod xds;
