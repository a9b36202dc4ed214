//! Tests of `portico-common`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod names;
