//! Envoy's rate limit service.
//!
//! It has no configuration: each descriptor names its own limit. Counters are kept apart by the caller's Gateway, which
//! comes from its certificate or its socket and never from the request, so no proxy can spend another Gateway's budget.

mod charge;
mod memory;
mod redis_store;
mod service;
mod wire;

pub use charge::{Charge, Usage};
pub use memory::{MAX_COUNTERS, Memory};
pub use service::{Decisions, Limiter};
