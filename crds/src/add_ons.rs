//! The parts of a control plane that run only when asked for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Resources;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RateLimitService {
    /// Counts in Redis or Valkey. By default one Pod counts in its memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redis: Option<RedisStore>,
    /// Compute resources of each Pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RedisStore {
    /// A Secret in Portico's namespace. Its key `url` holds `redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE]`, or the
    /// same with `rediss://` for TLS.
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: String,
    /// The number of Pods of the rate limit service. The default is two, or one on a cluster with a single Node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub replicas: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Extensions {
    /// Whether EnvoyPatchPolicies have effect. Whoever may write one then controls the proxies of its namespace.
    #[serde(default)]
    pub patch_policies: bool,
    /// Whether policies may run Lua, Wasm and external processors on their routes.
    #[serde(default)]
    pub route_extensions: bool,
    /// A gRPC server that may change every Gateway's configuration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<ExtensionServer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.url.startsWith('https:') == has(self.caBundle)", "message": "caBundle and an https url go together"},
    {"rule": "!has(self.kinds) || size(self.kinds) == 0 || 'Route' in self.hooks", "message": "kinds need the Route hook"},
]))]
pub struct ExtensionServer {
    /// `http://HOST:PORT` or `https://HOST:PORT`.
    #[schemars(length(max = 512), regex(pattern = r"^https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?$"))]
    pub url: String,
    /// The authorities of the server's certificate, as PEM. An `https` URL needs them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65536))]
    pub ca_bundle: Option<String>,
    /// The hooks to call.
    #[schemars(length(min = 1, max = 4))]
    pub hooks: Vec<ExtensionHook>,
    /// Namespaced kinds that routes may name in `ExtensionRef` filters. The `Route` hook is given those objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub kinds: Vec<ExtensionKind>,
    /// How long each call may take. The default is 1000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 30000))]
    pub timeout_milliseconds: Option<u32>,
    /// While calls fail, `Closed` holds back a Gateway's changes, and `Open` serves them without the extension. The
    /// default is `Closed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure_mode: Option<ExtensionFailureMode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ExtensionHook {
    Route,
    VirtualHost,
    Listener,
    Translation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ExtensionFailureMode {
    Closed,
    Open,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExtensionKind {
    /// The API group, which has a dot in it.
    #[schemars(length(max = 253), regex(pattern = r"^[a-z0-9-]+(\.[a-z0-9-]+)+$"))]
    pub group: String,
    /// The version to read.
    #[schemars(regex(pattern = "^[a-z0-9]{1,63}$"))]
    pub version: String,
    /// The kind.
    #[schemars(regex(pattern = "^[A-Za-z0-9]{1,63}$"))]
    pub kind: String,
    /// The name of its resource, such as `greetings`.
    #[schemars(regex(pattern = "^[a-z0-9-]{1,63}$"))]
    pub plural: String,
}
