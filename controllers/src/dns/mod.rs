//! From a Gateway's hostnames to records in DNS zones.

mod readiness;

pub use readiness::{DNS_READY, Readiness, listener_dns_ready};
