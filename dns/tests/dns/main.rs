//! Tests of `portico-dns`.
