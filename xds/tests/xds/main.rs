//! Tests of `portico-xds`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod churn;
mod delivery;
mod incremental;
mod json;
mod limits;
mod newer_fields;
mod outdated;
mod proxy;
mod readiness;
mod support;
mod unreadable;
mod weights;
mod work;
