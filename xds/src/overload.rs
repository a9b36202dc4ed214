//! A proxy's bound on its memory, and whom it sheds on the way there: first those who hold the most, then those who do
//! nothing, and only then newcomers.

use serde_json::{Value, json};

/// For a proxy whose container has no limit.
pub const DEFAULT_MEMORY_BYTES: u64 = 2 << 30;
const MAX_DOWNSTREAM_CONNECTIONS: u32 = 100_000;
/// Envoy sorts streams into eight classes by their buffers, each twice the last, and resets the largest class first.
/// From 2 KiB on, that class is the streams whose buffer is full.
const SMALLEST_CLASS_POWER: u32 = 11;

/// `bounds` are numbers of bytes, of which the least counts.
pub fn manager(bounds: &[String]) -> Value {
    let names: Vec<String> = (0..bounds.len()).map(|index| format!("portico.memory_{index}")).collect();
    let heap = |(name, bytes): (&String, &String)| {
        json!({"name": name, "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig",
            "max_heap_size_bytes": bytes,
        }})
    };
    let connections = json!({
        "name": "envoy.resource_monitors.global_downstream_max_connections",
        "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig",
            "max_active_downstream_connections": MAX_DOWNSTREAM_CONNECTIONS,
        },
    });
    let from = |share: f64| -> Value {
        names.iter().map(|name| json!({"name": name, "threshold": {"value": share}})).collect()
    };
    let between = |low: f64, high: f64| -> Value {
        let scaled = json!({"scaling_threshold": low, "saturation_threshold": high});
        names.iter().map(|name| json!({"name": name, "scaled": scaled})).collect()
    };
    json!({
        "refresh_interval": "0.1s",
        "resource_monitors": names.iter().zip(bounds).map(heap).chain([connections]).collect::<Value>(),
        "buffer_factory_config": {"minimum_account_to_track_power_of_two": SMALLEST_CLASS_POWER},
        "actions": [
            {"name": "envoy.overload_actions.shrink_heap", "triggers": from(0.7)},
            // Envoy resets streams only when the action's level changes, so that level must not reach its top early.
            {"name": "envoy.overload_actions.reset_high_memory_stream", "triggers": between(0.7, 1.0)},
            {"name": "envoy.overload_actions.reduce_timeouts", "triggers": between(0.8, 0.85), "typed_config": timeouts()},
            {"name": "envoy.overload_actions.stop_accepting_requests", "triggers": from(0.92)},
            {"name": "envoy.overload_actions.reject_incoming_connections", "triggers": from(0.95)},
        ],
    })
}

/// This is what ends a stalled HTTP/1 or HTTP/3 response, whose buffers Envoy does not count for its stream.
fn timeouts() -> Value {
    let timers = [
        "HTTP_DOWNSTREAM_CONNECTION_IDLE",
        "HTTP_DOWNSTREAM_STREAM_IDLE",
        "HTTP_DOWNSTREAM_STREAM_FLUSH",
        "TRANSPORT_SOCKET_CONNECT",
    ];
    json!({
        "@type": "type.googleapis.com/envoy.config.overload.v3.ScaleTimersOverloadActionConfig",
        "timer_scale_factors": timers.map(|timer| json!({"timer": timer, "min_timeout": "5s"})),
    })
}
