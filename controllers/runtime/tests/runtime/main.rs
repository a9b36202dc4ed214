//! Tests of `portico-runtime`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod cache;
mod conditions;
mod fence;
mod tasks;
