//! What the cloud providers have in common.

mod http;
mod identity;
mod rest;
mod txt;

use std::time::Duration;

pub(super) use self::{
    http::{Reply, client, direct_client, endpoint, fetch, root_cause, tidy},
    identity::{Cached, Identity, Lease, read_token},
    rest::{Api, TokenSource, join, request_token, without_suffix},
    txt::{quote, unquote},
};
use crate::{Backoff, Connection, ErrorKind, Name, ProviderError, RecordSet, RecordType};

const ATTEMPTS_WHEN_THROTTLED: u32 = 8;
const ATTEMPTS_WHEN_FAILING: u32 = 3;
/// Azure's quotas are per minute. Anything longer is left to the caller, who can report it meanwhile.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(super) fn bad_settings(message: impl Into<String>) -> ProviderError {
    ProviderError::new(ErrorKind::Settings, message)
}

pub(super) fn bad_credentials(message: impl Into<String>) -> ProviderError {
    ProviderError::new(ErrorKind::Credentials, message)
}

/// The stored set is not the one that a change expected.
pub(super) fn changed_meanwhile(set: &RecordSet) -> ProviderError {
    ProviderError::new(ErrorKind::Conflict, format!("{} {} was changed by someone else", set.name, set.record_type))
}

/// The TTL of a set that is about to be written, which must be a plain one.
pub(super) fn plain_ttl(set: &RecordSet) -> Result<u32, ProviderError> {
    set.ttl().ok_or_else(|| ProviderError::new(ErrorKind::Permanent, format!("{set} cannot be written to this zone")))
}

/// Repeats a call that changes nothing, so that one throttled page does not cost a whole listing.
pub(super) async fn read_patiently<T, F>(mut call: impl FnMut() -> F) -> Result<T, ProviderError>
where
    F: Future<Output = Result<T, ProviderError>>,
{
    let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(8));
    loop {
        let error = match call().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let (attempts, asked) = match error.kind {
            ErrorKind::Throttled { retry_after } => (ATTEMPTS_WHEN_THROTTLED, retry_after.unwrap_or_default()),
            ErrorKind::Retryable => (ATTEMPTS_WHEN_FAILING, Duration::ZERO),
            _ => return Err(error),
        };
        let delay = backoff.next_delay();
        if backoff.failures() >= attempts || asked > LONGEST_WAIT {
            return Err(error);
        }
        tracing::debug!(%error, "repeating a read");
        tokio::time::sleep(asked + delay).await;
    }
}

/// Refuses a zone other than the one that was meant: a mistyped id must not make internal addresses public.
pub(super) fn check_zone(connection: &Connection, id: &str, domain: &str, private: bool) -> Result<(), ProviderError> {
    let domain = Name::listed(domain);
    if domain != connection.domain {
        return Err(bad_settings(format!("the zone {id} is for {domain}, not {}", connection.domain)));
    }
    if private != connection.private {
        let (found, wanted) = (visibility(private), visibility(connection.private));
        return Err(bad_settings(format!("the zone {id} is {found}, not {wanted}")));
    }
    Ok(())
}

pub(super) fn visibility(private: bool) -> &'static str {
    if private { "private" } else { "public" }
}

/// Reads values in zone-file notation. The service deletes only what is spelled exactly as stored, so a spelling
/// that [`zone_file_values`] would not reproduce is kept as the set's version.
pub(super) fn from_zone_file(name: Name, record_type: RecordType, ttl: u32, mut stored: Vec<String>) -> RecordSet {
    let is_text = record_type == RecordType::Txt;
    let values = stored.iter().map(|value| if is_text { unquote(value) } else { value.clone() });
    let set = RecordSet::new(name, record_type, ttl, values);
    let mut rendered = zone_file_values(&set);
    rendered.sort();
    stored.sort();
    if rendered == stored { set } else { set.with_version(stored.join("\n")) }
}

/// The values of a set in zone-file notation.
pub(super) fn zone_file_values(set: &RecordSet) -> Vec<String> {
    let render = |value: &str| match set.record_type {
        RecordType::Txt => quote(value),
        RecordType::Cname | RecordType::Ns => format!("{value}."),
        _ => value.to_owned(),
    };
    set.values().map(render).collect()
}

/// The values of a listed set, as the service spells them.
pub(super) fn stored_values(set: &RecordSet) -> Vec<String> {
    set.version.as_ref().map_or_else(|| zone_file_values(set), |stored| stored.lines().map(str::to_owned).collect())
}
