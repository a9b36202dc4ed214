//! Tests of `portico-crds`.
