//! HTTP: the connection manager, the route tables, and one file for each feature of a rule.

mod cors;
pub mod custom_filters;
pub mod fallback;
pub mod features;
mod headers;
pub mod manager;
mod mirror;
pub mod preload;
mod redirect;
mod retry;
mod rewrite;
pub mod route;
pub mod scope;
mod session;
pub mod table;
