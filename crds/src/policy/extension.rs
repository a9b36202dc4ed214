//! The parts of a `TrafficPolicy` that run users' code.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DataRef, FailureMode, ServiceRef};
use crate::Bounds;

pub const SCRIPT_LENGTH: Bounds = Bounds::new(1, 65_536);
pub const WASM_ROOT_ID_LENGTH: Bounds = Bounds::new(1, 256);
pub const WASM_CONFIGURATION_LENGTH: Bounds = Bounds::new(1, 65_536);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExternalProcessing {
    /// A server of Envoy's `ExternalProcessor` gRPC service.
    pub backend_ref: ServiceRef,
    /// What it gets of a request. The default is `Headers`.
    pub request: Option<ProcessedPart>,
    /// What it gets of a response. The default is `Headers`.
    pub response: Option<ProcessedPart>,
    /// For each of its answers. The default is 1s.
    #[schemars(regex(pattern = super::DURATION))]
    pub timeout: Option<String>,
    /// What happens when the server fails. The default is `Deny`, with 500.
    pub failure_mode: Option<FailureMode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProcessedPart {
    Nothing,
    Headers,
    BufferedBody,
    StreamedBody,
}

/// Set exactly one source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LuaScript {
    /// A script that defines `envoy_on_request`, `envoy_on_response` or both.
    #[schemars(length(min = SCRIPT_LENGTH.min, max = SCRIPT_LENGTH.max))]
    pub inline: Option<String>,
    /// Its key `lua` has the script.
    pub value_ref: Option<DataRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WasmPlugin {
    /// Its key `plugin.wasm` has the module.
    pub module_ref: DataRef,
    /// The plugin's root ID, where the module has several.
    #[serde(rename = "rootID")]
    #[schemars(length(min = WASM_ROOT_ID_LENGTH.min, max = WASM_ROOT_ID_LENGTH.max))]
    pub root_id: Option<String>,
    /// The text that the plugin is configured with.
    #[schemars(length(min = WASM_CONFIGURATION_LENGTH.min, max = WASM_CONFIGURATION_LENGTH.max))]
    pub configuration: Option<String>,
    /// What happens when the plugin crashes. The default is `Deny`, with 503.
    pub failure_mode: Option<FailureMode>,
}
