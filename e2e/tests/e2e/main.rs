//! Tests of Portico as it runs in the dev cluster.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod addresses;
mod classes;
mod clouds;
mod commands;
mod control_plane;
mod dns;
mod doctor;
mod draining;
mod exposure;
mod extension;
mod harness;
mod openshift;
mod packaging;
mod platforms;
mod policies;
mod proxies;
mod rate_limits;
mod releases;
mod restarts;
mod scope;
mod serving;
mod upgrades;
mod xds;
