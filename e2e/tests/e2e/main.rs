//! Tests of `portico-e2e`.
