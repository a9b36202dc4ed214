//! Installs and removes Portico: its manifests, Helm chart, OLM bundle and permissions.

mod bundle;
mod chart;
mod listing;
pub mod objects;
pub mod packages;
pub mod permissions;
mod reference;
mod schema;
mod text;
mod troubleshooting;
pub mod uninstall;

pub use objects::Options;
pub use text::to_yaml;
