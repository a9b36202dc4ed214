//! Checks on the values in policies. The CRDs make some of them too, but files meet no API server.

use std::net::IpAddr;
use std::time::Duration;

use portico_crds::Bounds;
use portico_crds::policy::{self as spec, CredentialSource};

use crate::compile::text;
use crate::model::{AddressRange, ClaimPath, CredentialPlace};
use crate::status::Problem;
use crate::{HttpUrl, cidr, hostname};

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);

pub fn optional<S, T>(
    spec: &Option<S>,
    field: &str,
    convert: impl FnOnce(&S) -> Result<T, Problem>,
) -> Result<Option<T>, Problem> {
    spec.as_ref().map(convert).transpose().map_err(|problem| problem.at(field))
}

/// Converts a list of limited length.
pub fn list<'a, S, T>(
    items: &'a [S],
    length: Bounds,
    field: &str,
    convert: impl FnMut(&'a S) -> Result<T, Problem>,
) -> Result<Vec<T>, Problem> {
    count(items, length, field)?;
    text::each(items, field, convert)
}

pub fn count<T>(items: &[T], length: Bounds, field: &str) -> Result<(), Problem> {
    if length.contains(items.len()) {
        return Ok(());
    }
    let Bounds { min, max } = length;
    Err(Problem::unsupported(format!("must have {min} to {max} entries, not {}", items.len())).at(field))
}

pub fn between(value: i32, range: Bounds) -> Result<u32, Problem> {
    if !range.contains(value) {
        return Err(Problem::unsupported(format!("{value} is not between {} and {}", range.min, range.max)));
    }
    Ok(value.unsigned_abs())
}

pub fn number(value: Option<i32>, range: Bounds, field: &str) -> Result<Option<u32>, Problem> {
    optional(&value, field, |value| between(*value, range))
}

pub fn sized(text: &str, limit: u32) -> Result<String, Problem> {
    if text.len() > limit as usize {
        return Err(Problem::unsupported(format!("must not be longer than {limit} bytes")));
    }
    Ok(text.to_owned())
}

/// A duration for which zero means that there is no limit.
pub fn limit(value: &Option<String>, field: &str) -> Result<Option<Duration>, Problem> {
    let duration = text::duration(value.as_deref(), field)?;
    Ok(value.as_ref().map(|_| duration.unwrap_or_default()))
}

/// A duration that must not be zero.
pub fn period(value: &Option<String>, field: &str) -> Result<Option<Duration>, Problem> {
    match limit(value, field)? {
        Some(Duration::ZERO) => Err(Problem::unsupported("must not be zero").at(field)),
        duration => Ok(duration),
    }
}

/// How often a proxy repeats some work. A shorter period is raised and not refused, since that would take the policy's
/// other features out of force.
pub fn at_least_one_second(period: Duration) -> Duration {
    period.max(SHORTEST_PERIOD)
}

/// The name of a request header that the proxy may write or remove.
pub fn changeable_header(name: &str) -> Result<String, Problem> {
    let name = text::header_name(name)?;
    if matches!(name.as_str(), "host" | "content-length" | "transfer-encoding") || name.starts_with("x-portico-") {
        return Err(Problem::unsupported(format!("the header {name} cannot be changed")));
    }
    Ok(name)
}

/// The name of a request header that the proxy reads.
pub fn readable_header(name: &str) -> Result<String, Problem> {
    text::header_name(name).map(|name| if name == "host" { ":authority".to_owned() } else { name })
}

pub fn sources(specs: &[CredentialSource]) -> Result<Vec<(CredentialPlace, String)>, Problem> {
    list(specs, spec::CREDENTIAL_SOURCES, "from", |source| match source.r#type {
        CredentialPlace::Header => Ok((source.r#type, changeable_header(&source.name)?)),
        place => Ok((place, text::token(&source.name)?.to_owned())),
    })
}

pub fn claim_path(text: &str) -> Result<ClaimPath, Problem> {
    let (mut path, mut name, mut characters) = (Vec::new(), String::new(), text.chars());
    while let Some(character) = characters.next() {
        match character {
            '.' => path.push(std::mem::take(&mut name)),
            '\\' => name.extend(characters.next()),
            other => name.push(other),
        }
    }
    path.push(name);
    if text.len() > spec::CLAIM_NAME_LENGTH.max as usize || path.iter().any(String::is_empty) {
        return Err(Problem::unsupported("the claim's name is empty, too long, or has an empty part"));
    }
    Ok(path)
}

pub fn address_range(text: &str) -> Result<AddressRange, Problem> {
    // Proxies see such clients by their IPv4 address, so the range would silently match nothing.
    let address = text.split('/').next().unwrap_or(text);
    if address.parse::<IpAddr>().is_ok_and(|address| address.to_canonical() != address) {
        return Err(Problem::unsupported(format!("{text:?} must be written as an IPv4 range")));
    }
    let invalid = || Problem::unsupported(format!("{text:?} is not an address or a CIDR range such as 10.0.0.0/8"));
    cidr::parse(text).ok_or_else(invalid)
}

pub struct Url<'a> {
    pub is_https: bool,
    pub host: &'a str,
    pub port: u16,
}

impl<'a> Url<'a> {
    fn read(text: &'a str) -> Option<Self> {
        let HttpUrl { is_https, host, port, path } = HttpUrl::parse(text)?;
        let port = port.unwrap_or(if is_https { 443 } else { 80 });
        let is_host = hostname::is_valid(host) && !hostname::is_wildcard(host);
        let is_encoded = path.is_empty() || text::encode_path(path, b"?") == path;
        (is_host && port != 0 && is_encoded).then_some(Self { is_https, host, port })
    }

    pub fn parse(text: &'a str) -> Result<Self, Problem> {
        sized(text, spec::URL_LENGTH.max)?;
        // The text is not quoted, since a URL can hold a password.
        Self::read(text).ok_or_else(|| {
            Problem::unsupported(
                "not of the form https://host[:port][/path], with a lower-case host and an encoded path",
            )
        })
    }
}

pub fn url(text: &str) -> Result<String, Problem> {
    Url::parse(text).map(|_| text.to_owned())
}
