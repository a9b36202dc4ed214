//! Tests of `portico-routing`.
