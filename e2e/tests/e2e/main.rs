//! Tests of Portico as it runs in the dev cluster.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod addresses;
mod adoption;
mod api_errors;
mod classes;
mod clouds;
mod commands;
mod compatibility;
mod control_plane;
mod dns;
mod doctor;
mod draining;
mod exposure;
mod extension;
mod faults;
mod harness;
mod late_parameters;
mod memory;
mod openshift;
mod ordering;
mod packaging;
mod platforms;
mod policies;
mod privileges;
mod proxies;
mod rate_limits;
mod releases;
mod restarts;
mod scope;
mod serving;
mod sharing;
mod tenants;
mod unreadable;
mod upgrades;
mod xds;
