//! Tests of `portico-routing`.

#![allow(clippy::unwrap_used)]

mod attachment;
mod fail_closed;
mod fuzz;
mod hostnames;
mod kinds;
mod limits;
mod listeners;
mod order;
mod precedence;
mod regex;
mod support;
