//! Tests of `portico-data-plane`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod drain;
