//! Secrets and ConfigMaps, with their certificates parsed on arrival.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use super::{Labels, Metadata};
use crate::certificate::{KeyPair, parse_ca_bundle};
use crate::field::FieldError;

/// A Secret or a ConfigMap. Each part is what it holds, or why it holds nothing usable.
#[derive(Clone, Debug, PartialEq)]
pub struct Credentials {
    pub metadata: Metadata,
    pub key_pair: Result<Arc<KeyPair>, FieldError>,
    pub ca_bundle: Result<Arc<str>, FieldError>,
    pub entries: Result<Entries, FieldError>,
}

/// The keys that hold no certificate, for policies.
#[derive(Clone, PartialEq)]
pub struct Entries {
    values: Arc<BTreeMap<String, Arc<[u8]>>>,
    bytes: u64,
}

/// What holding an entry takes beside its text.
const ENTRY_BYTES: usize = 96;

impl Entries {
    fn read(plain: &Labels, encoded: &Labels) -> Result<Self, FieldError> {
        let names = plain.keys().chain(encoded.keys());
        let names = names.filter(|name| !matches!(name.as_str(), "tls.crt" | "tls.key" | "ca.crt"));
        let entries = names.map(|name| Ok((name.clone(), entry(plain, encoded, name)?.into())));
        let values: BTreeMap<String, Arc<[u8]>> = entries.collect::<Result<_, FieldError>>()?;
        let bytes = values.iter().map(|(name, value)| (ENTRY_BYTES + name.len() + value.len()) as u64).sum();
        Ok(Self { values: Arc::new(values), bytes })
    }

    /// About how much a copy of them takes.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn get(&self, name: &str) -> Option<&Arc<[u8]>> {
        self.values.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }
}

impl std::fmt::Debug for Entries {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Secret {
    metadata: Metadata,
    #[serde(default)]
    data: Labels,
    #[serde(default)]
    string_data: Labels,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ConfigMap {
    metadata: Metadata,
    #[serde(default)]
    data: Labels,
    #[serde(default)]
    binary_data: Labels,
}

impl From<Secret> for Credentials {
    fn from(secret: Secret) -> Self {
        let entry = |name| entry(&secret.string_data, &secret.data, name);
        let key_pair = entry("tls.crt").and_then(|chain| KeyPair::parse(&chain, &entry("tls.key")?)).map(Arc::new);
        let entries = Entries::read(&secret.string_data, &secret.data);
        Self { key_pair, ca_bundle: ca_bundle(entry("ca.crt")), entries, metadata: secret.metadata }
    }
}

/// The key under which OpenShift gives each namespace the authority of its serving certificates.
const OPENSHIFT_SERVICE_CA: &str = "service-ca.crt";

impl From<ConfigMap> for Credentials {
    fn from(map: ConfigMap) -> Self {
        let entry = |name| entry(&map.data, &map.binary_data, name);
        Self {
            key_pair: Err(FieldError::new("a ConfigMap cannot hold a private key")),
            ca_bundle: ca_bundle(entry("ca.crt").or_else(|missing| entry(OPENSHIFT_SERVICE_CA).or(Err(missing)))),
            entries: Entries::read(&map.data, &map.binary_data),
            metadata: map.metadata,
        }
    }
}

fn ca_bundle(entry: Result<Vec<u8>, FieldError>) -> Result<Arc<str>, FieldError> {
    parse_ca_bundle(&entry?).map(Arc::from).map_err(FieldError::new)
}

fn entry(plain: &Labels, encoded: &Labels, name: &str) -> Result<Vec<u8>, FieldError> {
    if let Some(text) = plain.get(name) {
        return Ok(text.clone().into_bytes());
    }
    let text = encoded.get(name).ok_or_else(|| FieldError::new(format!("it has no key {name}")))?;
    let unwrapped: Vec<u8> = text.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    STANDARD.decode(unwrapped).map_err(|_| FieldError::new(format!("{name} is not valid base64")))
}
