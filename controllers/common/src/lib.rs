//! What Portico's roles must agree on: names, ports, parameters and conditions.

pub mod dns_ready;
pub mod endpoints;
pub mod json;
pub mod names;
pub mod overrides;
pub mod telemetry;
pub mod watched;
