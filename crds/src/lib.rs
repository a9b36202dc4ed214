//! Portico's API types.
