//! The routing model as Envoy resources, and the delta ADS server.

pub mod bootstrap;
