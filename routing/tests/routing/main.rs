//! Tests of `portico-routing`.

#![allow(clippy::unwrap_used)]

mod fuzz;
mod limits;
mod regex;
