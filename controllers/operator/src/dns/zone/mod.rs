//! The DNSZone controllers: a worker that keeps each zone in line with its DNSRecords, and the zone's finalizer.

mod child_zones;
pub mod connect;
pub(super) mod deletion;
pub mod left_behind;
pub mod preview;
pub mod rebuild;
mod status;
pub(super) mod supervisor;
mod worker;
