//! Where credentials come from, and how long the short-lived ones are kept.

use std::time::Duration;

use tokio::{sync::Mutex, time::Instant};

use super::bad_credentials;
use crate::{Connection, Credentials, ProviderError};

/// The zone's Secret or, without one, the Pod's environment. The clouds' variables are OpenShift's Secret keys in
/// upper case, so one set of names serves both.
pub struct Identity {
    values: Credentials,
    pub is_pod: bool,
}

impl Identity {
    pub fn of(connection: &Connection) -> Self {
        if !connection.credentials.is_empty() {
            return Self { values: connection.credentials.clone(), is_pod: false };
        }
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().to_ascii_lowercase(), value.into_encoded_bytes()));
        Self { values: variables.collect(), is_pod: true }
    }

    pub fn get(&self, key: &str) -> Result<Option<String>, ProviderError> {
        Ok(self.values.text(key)?.map(str::to_owned))
    }

    pub fn require(&self, key: &str) -> Result<String, ProviderError> {
        self.get(key)?.ok_or_else(|| self.lacks(&[key]))
    }

    /// The error for having none of `keys`.
    pub fn lacks(&self, keys: &[&str]) -> ProviderError {
        bad_credentials(if self.is_pod {
            let names: Vec<String> = keys.iter().map(|key| key.to_ascii_uppercase()).collect();
            format!("the zone names no Secret, and the Pod has no variable {}", names.join(" or "))
        } else {
            format!("the Secret has no key {}", keys.join(" or "))
        })
    }
}

/// Reads a file that the kubelet replaces from time to time, so it is read again for each use.
pub async fn read_token(path: &str) -> Result<String, ProviderError> {
    let text = tokio::fs::read_to_string(path).await;
    let text = text.map_err(|error| bad_credentials(format!("cannot read {path}: {error}")))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

/// Something that is valid for a while.
pub struct Lease<T> {
    pub value: T,
    pub lifetime: Duration,
}

/// Holds a lease for the first half of its life, and lets one caller at a time renew it.
pub struct Cached<T>(Mutex<Option<(T, Instant)>>);

impl<T: Clone> Cached<T> {
    const LONGEST: Duration = Duration::from_secs(3600);

    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub async fn get<F>(&self, renew: impl FnOnce() -> F) -> Result<T, ProviderError>
    where
        F: Future<Output = Result<Lease<T>, ProviderError>>,
    {
        let mut held = self.0.lock().await;
        if let Some((value, _)) = held.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return Ok(value.clone());
        }
        let Lease { value, lifetime } = renew().await?;
        *held = Some((value.clone(), Instant::now() + (lifetime / 2).min(Self::LONGEST)));
        Ok(value)
    }

    /// For when the service has refused the value before its time.
    pub async fn forget(&self) {
        *self.0.lock().await = None;
    }
}
