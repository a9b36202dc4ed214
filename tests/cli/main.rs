//! Tests of the `portico` binary. Those that send requests do so through real Envoy, from `.tools/bin`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod backends;
mod certificates;
mod changes;
mod check;
mod compatibility;
mod crds;
mod doctor;
mod envoy_agrees;
mod explain;
mod extension_server;
mod external_auth;
mod filters;
mod global_rate_limit;
mod hostnames;
mod input;
mod isolation;
mod listener_filters;
mod logs;
mod manual;
mod matches;
mod migrate;
mod monitoring;
mod network_policies;
mod never_rejected;
mod parameters;
mod patches;
mod policies;
mod reference;
mod run;
mod sessions;
mod sharing;
mod streams;
mod support;
mod telemetry;
mod translate;
