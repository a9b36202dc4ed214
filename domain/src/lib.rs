//! Domain names in one canonical spelling.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Serialize, Serializer};

const MAX_NAME_LENGTH: usize = 253;
const MAX_LABEL_LENGTH: usize = 63;

/// A fully qualified name: lower case, without the final dot, and with a literal `*` for a wildcard.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<str>);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{name:?} is not a valid DNS name: {cause}")]
pub struct InvalidName {
    name: String,
    cause: &'static str,
}

impl Name {
    /// Checks a name that Portico is asked to publish or to point at.
    pub fn parse(text: &str) -> Result<Self, InvalidName> {
        let bare = text.strip_suffix('.').unwrap_or(text);
        match flaw(bare) {
            Some(cause) => Err(InvalidName { name: text.chars().take(MAX_NAME_LENGTH + 1).collect(), cause }),
            None => Ok(Self::listed(bare)),
        }
    }

    /// Takes a name as a provider lists it. Other people's records may have any name, so nothing is refused.
    pub fn listed(text: &str) -> Self {
        Self(text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name with its final dot.
    pub fn fqdn(&self) -> String {
        format!("{}.", self.0)
    }

    pub fn is_wildcard(&self) -> bool {
        self.0.starts_with("*.")
    }

    /// Whether this is `ancestor` or a name below it.
    pub fn is_within(&self, ancestor: &Name) -> bool {
        self.relative_to(ancestor).is_some()
    }

    /// The labels in front of `zone`: empty at the apex, and `None` outside the zone.
    pub fn relative_to(&self, zone: &Name) -> Option<&str> {
        match self.0.strip_suffix(zone.as_str())? {
            "" => Some(""),
            labels => labels.strip_suffix('.'),
        }
    }

    pub fn parent(&self) -> Option<Name> {
        self.0.split_once('.').map(|(_, parent)| Self(parent.into()))
    }

    /// The parent, its parent, and so on up to the top-level domain.
    pub fn ancestors(&self) -> impl Iterator<Item = Name> + use<> {
        std::iter::successors(self.parent(), Name::parent)
    }

    pub fn child(&self, label: &str) -> Name {
        Self::listed(&format!("{label}.{}", self.0))
    }
}

fn flaw(name: &str) -> Option<&'static str> {
    if name.len() > MAX_NAME_LENGTH {
        return Some("it is longer than 253 characters");
    }
    name.strip_prefix("*.").unwrap_or(name).split('.').find_map(|label| {
        if label.is_empty() {
            Some("it has an empty label")
        } else if label.len() > MAX_LABEL_LENGTH {
            Some("a label is longer than 63 characters")
        } else if label.contains('*') {
            Some("a wildcard must be the whole leftmost label")
        } else if !label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')) {
            Some("only ASCII letters, digits, '-' and '_' are allowed (write international names in Punycode)")
        } else if label.starts_with('-') || label.ends_with('-') {
            Some("a label starts or ends with '-'")
        } else {
            None
        }
    })
}

impl FromStr for Name {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        Self::parse(text)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, formatter)
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}
