//! How much a proxy holds for a peer that does not read. Envoy's own defaults are 1 MiB for each side of a connection
//! and 16 MiB for each stream from a backend.

/// For each direction of a connection, to a client or to a backend.
pub const CONNECTION_BYTES: u32 = 64 << 10;
/// An HTTP/2 stream's window, which Envoy also takes for the size of its buffer.
pub const STREAM_BYTES: u32 = 256 << 10;
pub const CLIENT_WINDOW_BYTES: u32 = 4 << 20;
/// Room for all the streams of a connection, so that the stalled ones of one client hold up no other client's.
pub const BACKEND_WINDOW_BYTES: u32 = 1 << 30;
/// For a body that is kept whole, for a retry or for users' code.
pub const BODY_BYTES: u64 = 1 << 20;
