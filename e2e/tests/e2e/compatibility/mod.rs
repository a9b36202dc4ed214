//! What users of the last release rely on. The `cli` tests check its CRDs, flags and chart.

pub mod metrics;
mod upgrade;
