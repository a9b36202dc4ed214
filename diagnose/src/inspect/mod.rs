//! What `explain`, `doctor` and `collect` share: one reading of a cluster, and the checks of its parts.

pub mod certificates;
pub mod conditions;
mod finding;
mod installations;
mod live;
pub mod names;
pub mod proxies;
mod read;
pub mod records;
mod status;
mod workloads;

pub use finding::{Finding, Level, Painter};
pub use installations::Installation;
pub use live::{Live, Stored, StoredGateway};
pub use read::read;
pub use status::{ParentStatus, Status};
