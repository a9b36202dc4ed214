//! DNS providers, and the planner that decides ownership and changes.

mod backoff;
mod name;
mod provider;
pub mod providers;
mod record;

pub use backoff::Backoff;
pub use name::{InvalidName, Name};
pub use provider::{
    Applied, Batching, Change, Connection, Credentials, ErrorKind, HttpSettings, Provider, ProviderError,
};
pub use record::{RecordData, RecordSet, RecordType, txt_strings};
