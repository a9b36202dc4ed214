//! Gateway API objects in, a proxy-neutral model and statuses out.

pub mod certificate;
pub mod regex;
