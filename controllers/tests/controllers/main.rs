//! Tests of `portico-controllers`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod cache;
mod conditions;
mod dns;
mod dns_endpoints;
mod drain;
mod features;
mod install;
mod names;
mod parameters;
mod pki;
mod services;
