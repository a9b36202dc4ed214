//! Tests of `portico-xds`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod admission;
mod changes;
mod churn;
mod client;
mod delivery;
mod edits;
mod incremental;
mod json;
mod limiter;
mod limits;
mod newer_fields;
mod outdated;
mod proxy;
mod readiness;
mod rig;
mod sticky;
mod support;
mod terminated;
mod unreadable;
mod warming;
mod weights;
mod work;
