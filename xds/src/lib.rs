//! The routing model as Envoy resources, and the delta ADS server.

pub mod bootstrap;
pub mod dump;
pub mod extension;
mod feature_use;
pub mod json;
mod overload;
mod resources;
pub mod server;
pub mod settings;
mod snapshot;
mod translator;

pub use server::Hub;
pub use settings::{Options, ProxyHeader};
pub use snapshot::{ResourceType, Snapshot};
pub use translator::Translator;
