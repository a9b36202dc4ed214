//! Reads manifests from files and objects from a cluster, tries them out, and says what is wrong with them.

pub mod cluster;
pub mod collect;
pub mod doctor;
pub mod explain;
pub mod input;
pub mod inspect;
pub mod local;
pub mod offline;
