//! Tests of the `portico` binary. Those that send requests do so through real Envoy, from `.tools/bin`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod backends;
mod certificates;
mod changes;
mod check;
mod envoy_agrees;
mod external_auth;
mod filters;
mod hostnames;
mod input;
mod isolation;
mod logs;
mod logs;
mod matches;
mod never_rejected;
mod parameters;
mod parameters;
mod reference;
mod run;
mod sessions;
mod streams;
mod support;
mod translate;
