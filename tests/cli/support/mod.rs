//! What the tests share: the binary, manifests, backends, clients and certificates.

mod backend;
mod client;
mod manifests;
mod model;
mod openssl;
mod process;

pub use backend::*;
pub use client::*;
pub use manifests::*;
pub use model::*;
pub use openssl::*;
pub use process::*;
pub use serde_json::{Value, json};

/// Generous, since it only bounds how long a failing test takes.
pub const DEADLINE: std::time::Duration = std::time::Duration::from_secs(60);

/// Waits until `condition` holds.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let start = std::time::Instant::now();
    while !condition().await {
        assert!(start.elapsed() < DEADLINE, "timed out waiting until {what}");
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
}

#[track_caller]
pub fn assert_contains(text: &str, piece: &str) {
    assert!(text.contains(piece), "expected {piece:?} in:\n{text}");
}
