//! Changes that others make to a translated snapshot: first an extension server's, then EnvoyPatchPolicies'.

mod canonical;
mod client;
mod hooks;
mod operation;
mod patches;
pub mod protocol;

pub use client::{Client, Hook, ServerSettings};
pub use hooks::Extended;
pub use patches::{Patched, is_patch_rejection};

use crate::snapshot::{ResourceType, Snapshot};

fn body(snapshot: &Snapshot, kind: ResourceType, name: &str) -> Option<Vec<u8>> {
    snapshot.of(kind).get(name).map(|resource| resource.to_any(kind).value)
}
