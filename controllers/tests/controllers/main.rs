//! Tests of `portico-controllers`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod cache;
mod conditions;
mod dns;
mod dns_endpoints;
mod drain;
mod features;
mod fence;
mod gateway_api;
mod hostnames;
mod install;
mod moves;
mod names;
mod openshift;
mod packages;
mod parameters;
mod pki;
mod render;
mod services;
mod tasks;
mod uninstall;
