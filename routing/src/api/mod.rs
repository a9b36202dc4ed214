//! The objects that routing reads, as compact types that deserialize from the Kubernetes API's JSON.
//!
//! Enumerations stay strings, so that a value from a newer CRD becomes a status and not a parse error. The Gateway API
//! specs are complete for v1.6, experimental fields included, and apply the CRDs' defaults. Metadata and the core
//! kinds hold only what routing needs.

mod annotations;
mod attached;
mod backend;
mod custom_filter;
mod filter;
mod gateway;
mod meta;
mod object;
mod patch;
mod policy;
mod route;
mod salvage;
mod secret;
mod stored;

pub use annotations::*;
pub use attached::*;
pub use backend::*;
pub use custom_filter::*;
pub use filter::*;
pub use gateway::*;
pub use meta::*;
pub use object::*;
pub use patch::*;
pub use policy::*;
pub use route::*;
pub use secret::*;

/// A string that needs no allocation while it is short, for the kinds that a cluster has thousands of.
pub type Text = compact_str::CompactString;

/// Declares functions for `#[serde(default = "…")]`.
macro_rules! defaults {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(fn $name() -> $type { $value.into() })*
    };
}
use defaults;
