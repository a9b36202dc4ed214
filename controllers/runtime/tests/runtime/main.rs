//! Tests of `portico-runtime`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod cache;
mod conditions;
mod fence;
mod freshness;
mod leader;
mod queue;
mod support;
mod tasks;
mod throttling;
mod watch;
