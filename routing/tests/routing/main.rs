//! Tests of `portico-routing`.

#![allow(clippy::unwrap_used)]

mod fuzz;
mod kinds;
mod limits;
mod regex;
