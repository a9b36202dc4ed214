//! The small roles that serve traffic beside Envoy: the drain sidecar, the rate limit service and the name server.

pub mod drain;
pub mod name_server;
pub mod rate_limit;
