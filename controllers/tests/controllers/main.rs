//! Tests of `portico-controllers`.
