//! Tests of `portico-control-plane`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod order;
mod pipeline;
mod render;
mod status_writer;
mod support;
