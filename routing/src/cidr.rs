//! Ranges of IP addresses.

use std::net::IpAddr;

pub use ipnet::IpNet;

/// A CIDR range, or a single address. The address is kept as written, with its host bits.
pub fn parse(text: &str) -> Option<IpNet> {
    match text.split_once('/') {
        // `IpNet::from_str` would refuse a padded length, such as `/024`, which stored objects may have.
        Some((address, length)) => IpNet::new(address.parse().ok()?, length.parse().ok()?).ok(),
        None => text.parse::<IpAddr>().ok().map(IpNet::from),
    }
}
