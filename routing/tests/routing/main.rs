//! Tests of `portico-routing`.

mod regex;
