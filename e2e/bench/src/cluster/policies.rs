//! The scale test and propagation again, with a SecurityPolicy and a TrafficPolicy on every route.

use serde_json::{Value, json};

use super::api::Kind;
use super::{Stage, propagation, scale};
use crate::objects::App;

const KINDS: [Kind; 2] = [("portico.dev/v1", "securitypolicies"), ("portico.dev/v1", "trafficpolicies")];

pub async fn run(stage: &Stage<'_>, seconds: usize) -> anyhow::Result<Value> {
    for (index, kind) in KINDS.into_iter().enumerate() {
        let policies: Vec<Value> = (0..stage.routes).map(|app| App::numbered(app).policies()[index].take()).collect();
        stage.api.converge(kind, App::FIXTURE, &policies).await?;
    }
    stage.wait_idle(20).await?;
    let figures =
        json!({"scale": scale::run(stage, seconds).await?, "propagation": propagation::known_backend(stage).await?});
    for kind in KINDS {
        stage.api.converge(kind, App::FIXTURE, &[]).await?;
    }
    Ok(figures)
}
