//! Tests of `portico-packaging`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod install;
mod packages;
mod uninstall;
