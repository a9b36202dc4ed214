//! The statuses that the control plane writes: what they should be, what is stored, and the writer between the two.

mod desired;
mod merge;
mod stored;
mod text;
mod writer;

pub use desired::{DesiredStatus, Entry, EntryReference, ListenerStatus, ListenersStatus, Shape, SupportedKind};
pub use stored::{StoredEntry, StoredStatus};
pub use writer::{StatusWriter, StatusWrites};
