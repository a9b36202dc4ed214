//! Tests of `portico-operator`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod dns;
mod dns_endpoints;
mod dns_rebuild;
mod dns_skew;
mod features;
mod gateway_api;
mod generated;
mod hostname_claims;
mod hostnames;
mod moves;
mod openshift;
mod parameters;
mod pki;
mod services;
