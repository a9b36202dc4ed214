//! What the planner needs from a DNS service.

use std::{collections::BTreeMap, fmt, time::Duration};

use async_trait::async_trait;

use crate::{Name, RecordSet};

/// One conditional write. When the zone is not as the change says, it fails with [`ErrorKind::Conflict`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    /// Only if the name has no set of this type, and no CNAME would share its name with anything.
    Create(RecordSet),
    /// Only if the stored set is exactly `old`. Both have the same name and type.
    Replace { old: RecordSet, new: RecordSet },
    /// Only if the stored set is exactly this one.
    Delete(RecordSet),
    /// Changes nothing, but the stored set must be exactly this one.
    Expect(RecordSet),
}

impl Change {
    /// The set that must be stored beforehand.
    pub fn before(&self) -> Option<&RecordSet> {
        match self {
            Self::Create(_) => None,
            Self::Replace { old, .. } | Self::Delete(old) | Self::Expect(old) => Some(old),
        }
    }

    /// The set that is stored afterwards.
    pub fn after(&self) -> Option<&RecordSet> {
        match self {
            Self::Delete(_) => None,
            Self::Create(new) | Self::Replace { new, .. } | Self::Expect(new) => Some(new),
        }
    }

    /// A set with the name and type that the change concerns.
    pub fn subject(&self) -> &RecordSet {
        match self {
            Self::Create(set) | Self::Replace { new: set, .. } | Self::Delete(set) | Self::Expect(set) => set,
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create(set) => write!(formatter, "create {set}"),
            Self::Replace { old, new } => write!(formatter, "change {old} to {}", new.data),
            Self::Delete(set) => write!(formatter, "delete {set}"),
            Self::Expect(set) => write!(formatter, "keep {set}"),
        }
    }
}

/// How many changes one call to [`Provider::apply`] may carry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Batching {
    /// A batch is applied wholly or not at all. Every value in a change's `before` and `after` counts as one record,
    /// and as the bytes of its name and value plus 16.
    Atomic { max_records: usize, max_bytes: usize },
    /// One change a call, for this many names at a time.
    Single { concurrency: usize },
}

/// What a successful write gives back.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Applied {
    /// The written sets with their new versions. A provider without versions leaves this empty.
    pub stored: Vec<RecordSet>,
    /// Set while the change is still on its way to the name servers: what to ask [`Provider::is_confirmed`] about.
    pub pending: Option<String>,
}

/// One zone at one DNS service.
#[async_trait]
pub trait Provider: Send + Sync {
    fn batching(&self) -> Batching;

    /// The TTL that the service accepts in place of `wanted`.
    fn ttl(&self, wanted: u32) -> u32 {
        wanted
    }

    /// The alias sets that stand in for a CNAME from `name` to `target`, where the service has such a thing.
    fn alias(&self, _name: &Name, _target: &Name) -> Option<Vec<RecordSet>> {
        None
    }

    /// Every set in the zone, of every type, once for each name and type. A partial listing is an error.
    async fn list(&self) -> Result<Vec<RecordSet>, ProviderError>;

    /// Makes the changes. No two concern the same name and type, and a name's deletions precede its creations.
    async fn apply(&self, changes: &[Change]) -> Result<Applied, ProviderError>;

    /// Whether the change that [`Applied::pending`] names has reached the name servers.
    async fn is_confirmed(&self, _pending: &str) -> Result<bool, ProviderError> {
        Ok(true)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The zone is not as a change expected, and nothing was written. Read it again.
    Conflict,
    /// Too many requests, and nothing was written.
    Throttled { retry_after: Option<Duration> },
    /// A timeout or a fault of the service. A write may or may not have happened.
    Retryable,
    /// The service will never accept one of these changes; others may still succeed.
    Permanent,
    /// The credentials are missing, wrong or not allowed to do this.
    Credentials,
    /// The zone's settings are wrong, so no call can succeed: no such zone, or a bad endpoint.
    Settings,
}

/// A failed call. The message goes into status, so it holds no credentials, and nothing that differs between two
/// attempts, such as a request id.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ProviderError {
    pub kind: ErrorKind,
    pub message: String,
    /// The path of the setting at fault, if one is. The message begins with it.
    pub field: Option<String>,
}

impl ProviderError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), field: None }
    }

    /// An error in the setting at `field`.
    pub fn in_setting(field: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Settings, message: format!("{field}: {cause}"), field: Some(field.to_string()) }
    }
}

/// The data of the Secret that a zone names. Printing it shows the keys alone.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials(BTreeMap<String, Vec<u8>>);

impl Credentials {
    /// True when the zone names no Secret, and the Pod's own identity is to be used.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The value of `key`, without the byte-order mark and white space that editors and `echo` add.
    pub fn text(&self, key: &str) -> Result<Option<&str>, ProviderError> {
        let Some(bytes) = self.0.get(key) else { return Ok(None) };
        let text = std::str::from_utf8(bytes)
            .map_err(|_| ProviderError::new(ErrorKind::Credentials, format!("the Secret's key {key} is not text")))?;
        Ok(Some(text.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty()))
    }

    pub fn require(&self, key: &str) -> Result<&str, ProviderError> {
        self.text(key)?
            .ok_or_else(|| ProviderError::new(ErrorKind::Credentials, format!("the Secret has no key {key}")))
    }
}

impl<K: Into<String>, V: Into<Vec<u8>>> FromIterator<(K, V)> for Credentials {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

/// How to reach a provider's HTTPS API.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct HttpSettings {
    /// The proxy's URL. Without it, `HTTPS_PROXY` and `NO_PROXY` apply.
    pub proxy: Option<String>,
    /// The hosts, domains and networks that `proxy` is not for, separated by commas.
    pub no_proxy: Option<String>,
    /// PEM certificates to trust besides the system's.
    pub extra_ca: Option<String>,
}

/// What every provider is built from, besides its own settings.
#[derive(Clone, PartialEq, Eq)]
pub struct Connection {
    /// The zone's apex. A provider refuses a zone that turns out to have another.
    pub domain: Name,
    pub private: bool,
    pub credentials: Credentials,
    pub http: HttpSettings,
}
