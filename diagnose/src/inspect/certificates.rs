//! Whether clients will accept a listener's certificates.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use portico_crds::Reason;
use portico_routing::certificate::KeyPair;
use portico_routing::hostname;

use super::Finding;

const NEAR_EXPIRY: SignedDuration = SignedDuration::from_hours(14 * 24);

fn expiry(pair: &KeyPair) -> Timestamp {
    Timestamp::from_second(pair.not_after()).unwrap_or(Timestamp::MAX)
}

pub fn describe(pair: &KeyPair) -> String {
    let names = if pair.dns_names().is_empty() { "no DNS name".to_owned() } else { pair.dns_names().join(", ") };
    format!("for {names}, valid until {}", expiry(pair).strftime("%Y-%m-%d %H:%M UTC"))
}

/// A certificate's wildcard stands for one label. A `wanted` pattern is served if any name under it is.
fn serves(pair: &KeyPair, wanted: &str) -> bool {
    pair.dns_names().iter().map(|name| name.to_ascii_lowercase()).any(|name| {
        let parents = name.strip_prefix("*.").zip(wanted.split_once('.'));
        hostname::covers(wanted, &name) || parents.is_some_and(|(parent, (_, own))| parent == own)
    })
}

pub fn check(pairs: &[Arc<KeyPair>], wanted: &str) -> Vec<Finding> {
    let serving: Vec<_> = pairs.iter().filter(|pair| wanted == hostname::ANY || serves(pair, wanted)).collect();
    if serving.is_empty() && !pairs.is_empty() {
        let all: Vec<_> = pairs.iter().map(|pair| describe(pair)).collect();
        return vec![Finding::broken(
            Reason::CertificateNameMismatch,
            format!("{wanted} gets a certificate {}", all.join("; or ")),
        )];
    }
    let finding = |pair: &Arc<KeyPair>| match expiry(pair).duration_since(Timestamp::now()) {
        left if left.is_negative() => {
            Some(Finding::broken(Reason::CertificateExpired, format!("it was {}", describe(pair))))
        }
        left if left < NEAR_EXPIRY => {
            Some(Finding::warning(Reason::CertificateExpiresSoon, format!("it is {}", describe(pair))))
        }
        _ => None,
    };
    serving.into_iter().filter_map(finding).collect()
}
