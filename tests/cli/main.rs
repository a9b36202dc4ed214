//! Tests of the `portico` binary.
