//! Tests of `portico-xds`.
