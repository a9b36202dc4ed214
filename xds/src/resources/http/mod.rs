//! HTTP: the connection manager, the route tables, and one file for each feature of a rule.

pub mod approval;
pub mod bad_request;
mod cors;
pub mod custom_filters;
pub mod external_auth;
pub mod fallback;
pub mod features;
mod headers;
pub mod manager;
pub mod matching;
mod mirror;
pub mod preload;
mod redirect;
mod retry;
mod rewrite;
pub mod route;
pub mod scope;
mod session;
pub mod table;
