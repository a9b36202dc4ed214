//! Gateway API objects in, a proxy-neutral model and statuses out.
//!
//! Everything here is synchronous, deterministic and free of I/O. A user's mistake is a status value, never an error.
//! [`api`] has the input, [`Engine`] does the work, and [`model`] and [`status`] have the output.

pub mod admission;
pub mod api;
pub mod certificate;
pub mod cidr;
mod compile;
mod engine;
pub mod exposure;
mod field;
pub mod hostname;
mod http_url;
mod index;
mod key;
pub mod kind;
pub mod listeners;
pub mod model;
mod problem;
mod protocol;
pub mod regex;
pub mod status;
mod store;
pub mod trace;

pub use compile::{literal_regex, path_pattern};
pub use engine::{Engine, Health, Rejection};
pub use field::{FieldError, FieldPath};
pub use http_url::HttpUrl;
pub use key::{GATEWAY_GROUP, Key, Kind, ObjectId, PORTICO_GROUP};
