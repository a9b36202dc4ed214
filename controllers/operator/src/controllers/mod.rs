//! One module for each controller. Those of DNS are in [`crate::dns`].

pub mod address;
pub mod class;
pub mod control_plane;
pub mod gateway_api;
pub mod hostname_claims;
pub mod openshift;
pub(crate) mod parameters;
pub mod proxy;
