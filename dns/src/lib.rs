//! DNS providers, and the planner that decides ownership and changes.

mod backoff;
mod listing;
mod marker;
mod plan;
mod provider;
pub mod providers;
mod record;
pub mod server;
mod sync;
mod wire;

pub use backoff::Backoff;
pub use listing::Listing;
pub use marker::{InvalidOwnerId, MARKER_TTL, Marker, OwnerId};
pub use plan::{Claim, Intent, Plan, Refusal, Update, Verdict, ZoneOptions, plan};
pub use portico_domain::{InvalidName, Name};
pub use provider::{
    Applied, Batching, Change, Connection, Credentials, ErrorKind, HttpSettings, Provider, ProviderError,
};
pub use record::{RecordData, RecordSet, RecordType, txt_strings};
pub use sync::{Calls, ClaimState, Report, Written, ZoneSync};
