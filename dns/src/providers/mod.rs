//! One module for each DNS service.

pub mod azure;
mod cloud;
pub mod google;
pub mod ibm;
pub mod rfc2136;
pub mod route53;
pub mod stored;
