//! Checks on the values in policies. The CRDs make some of them too, but files meet no API server.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;
use std::time::Duration;

use portico_crds::policy::CredentialSource;

use crate::compile::text;
use crate::hostname;
use crate::model::{AddressRange, ClaimPath, CredentialPlace};
use crate::status::Problem;

/// The greatest number that the API's integers hold.
pub const ANY: u32 = i32::MAX.unsigned_abs();
const URL_LIMIT: usize = 2048;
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
    length: RangeInclusive<usize>,
    field: &str,
    convert: impl FnMut(&'a S) -> Result<T, Problem>,
) -> Result<Vec<T>, Problem> {
    count(items, length, field)?;
    text::each(items, field, convert)
}

pub fn count<T>(items: &[T], length: RangeInclusive<usize>, field: &str) -> Result<(), Problem> {
    if length.contains(&items.len()) {
        return Ok(());
    }
    let (least, most) = length.into_inner();
    Err(Problem::unsupported(format!("{field}: must have {least} to {most} entries, not {}", items.len())))
}

pub fn between(value: i32, range: RangeInclusive<u32>) -> Result<u32, Problem> {
    let outside = || Problem::unsupported(format!("{value} is not between {} and {}", range.start(), range.end()));
    u32::try_from(value).ok().filter(|value| range.contains(value)).ok_or_else(outside)
}

pub fn number(value: Option<i32>, range: RangeInclusive<u32>, field: &str) -> Result<Option<u32>, Problem> {
    optional(&value, field, |value| between(*value, range))
}

pub fn sized(text: &str, limit: usize) -> Result<String, Problem> {
    if text.len() > limit {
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
        Some(Duration::ZERO) => Err(Problem::unsupported(format!("{field}: must not be zero"))),
        duration => Ok(duration),
    }
}

/// How often a proxy repeats some work. A shorter period is raised and not refused, since that would take the policy's
/// other features out of force.
pub fn paced(period: Duration) -> Duration {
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
    list(specs, 0..=8, "from", |source| match source.r#type {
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
    if text.len() > 256 || path.iter().any(String::is_empty) {
        return Err(Problem::unsupported("the claim's name is empty, too long, or has an empty part"));
    }
    Ok(path)
}

pub fn address_range(text: &str) -> Result<AddressRange, Problem> {
    let invalid = || Problem::unsupported(format!("{text:?} is not an address or a CIDR range such as 10.0.0.0/8"));
    let (address, length) = text.split_once('/').map_or((text, None), |(address, length)| (address, Some(length)));
    let address: IpAddr = address.parse().map_err(|_| invalid())?;
    // Proxies see such clients by their IPv4 address, so the range would silently match nothing.
    if address.to_canonical() != address {
        return Err(Problem::unsupported(format!("{text:?} must be written as an IPv4 range")));
    }
    let bits = if address.is_ipv4() { 32 } else { 128 };
    let prefix_length = length.map_or(Some(bits), |length| length.parse().ok()).filter(|length| *length <= bits);
    Ok(AddressRange { address, prefix_length: prefix_length.ok_or_else(invalid)? })
}

pub struct Url<'a> {
    pub is_https: bool,
    pub host: &'a str,
    pub port: u16,
}

impl<'a> Url<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Problem> {
        let parse = || {
            let (scheme, rest) = text.split_once("://").filter(|(scheme, _)| matches!(*scheme, "http" | "https"))?;
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let is_https = scheme == "https";
            let (host, port) = match authority.split_once(':') {
                Some((_, port)) if !port.bytes().all(|byte| byte.is_ascii_digit()) => return None,
                Some((host, port)) => (host, port.parse().ok().filter(|port| *port != 0)?),
                None => (authority, if is_https { 443 } else { 80 }),
            };
            let is_host =
                (hostname::is_valid(host) && !hostname::is_wildcard(host)) || host.parse::<Ipv4Addr>().is_ok();
            let is_encoded = path.is_empty() || text::encode_path(path, b"?") == path;
            (is_host && is_encoded).then_some(Self { is_https, host, port })
        };
        sized(text, URL_LIMIT)?;
        // The text is not quoted, since a URL can hold a password.
        parse().ok_or_else(|| {
            Problem::unsupported(
                "not of the form https://host[:port][/path], with a lower-case host and an encoded path",
            )
        })
    }
}

pub fn url(text: &str) -> Result<String, Problem> {
    Url::parse(text).map(|_| text.to_owned())
}
