//! Tests of `portico-xds`.

mod json;
