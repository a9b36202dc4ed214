//! The headers that the proxy writes for its own routing. No client chooses them, and no backend sees them.

/// Names the [scope](super::http::scope) that a request is routed in.
pub const SCOPE_HEADER: &str = "x-portico-scope";
/// Names the HTTPS listener that the connection's server name chose.
pub const LISTENER_HEADER: &str = "x-portico-listener";
