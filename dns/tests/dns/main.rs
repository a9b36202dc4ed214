//! Tests of `portico-dns`.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bind;
mod clouds;
mod contract;
mod fuzz;
mod memory;
mod model;
mod ownership;
mod rfc2136;
mod server;
mod stored;
mod sync;
mod tenants;
mod wildcards;
