//! Tests of `portico-xds`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod delivery;
mod incremental;
mod json;
mod support;
mod unreadable;
mod work;
