//! The dev cluster's stand-ins, and the tests that run in it.

pub mod load_balancer;
