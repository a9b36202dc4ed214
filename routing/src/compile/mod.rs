//! Pure functions from one object, and what it refers to, to its part of the model and its problems.

pub(crate) mod attachment;
pub(crate) mod backend;
pub(crate) mod backend_tls;
pub(crate) mod closed;
pub(crate) mod endpoints;
mod filters;
pub(crate) mod gateway;
mod matches;
mod options;
pub(crate) mod policy;
pub(crate) mod route;
pub(crate) mod route_policies;
pub(crate) mod safeguards;
mod text;
pub(crate) mod weight;

pub use text::{literal as literal_regex, path_pattern};
