//! The model's parts as encoded Envoy resources.
//!
//! Equal parts must give equal bytes. Protobuf maps are hash maps here, so no message is encoded with more than one
//! entry in a map; see [`http::route`] for how a route gets several.

mod buffers;
pub mod cluster;
pub mod endpoints;
mod filters;
pub mod http;
pub mod listener;
pub mod matching;
mod policy;
mod private_headers;
pub mod proto;
pub mod services;
pub mod telemetry;
pub mod tls;
