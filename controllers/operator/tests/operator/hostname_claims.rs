//! Which unused hostnames a namespace keeps.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use portico_crds::{HostnameClaim, HostnameClaimSpec};
use portico_operator::controllers::hostname_claims::{Usage, renew};

#[test]
fn a_cache_that_lacks_the_deletions_releases_no_more_than_the_excess() {
    let claim = |number: usize| {
        let hostname = format!("h{number}.test");
        let spec =
            HostnameClaimSpec { gateway_name: "web".into(), hostname, holder: "shop".into(), unused_since: None };
        Arc::new(HostnameClaim::new(&format!("h{number}"), spec))
    };
    let mut cache: Vec<_> = (0..1040).map(claim).collect();
    let mut released = BTreeSet::new();
    for second in 0..3 {
        let now = Timestamp::from_second(second).unwrap();
        let mut patched = Vec::new();
        for (claim, wanted) in renew(&cache, |_| Usage::Unused, now, SignedDuration::from_hours(1)) {
            if wanted.is_none() {
                released.insert(claim.spec.hostname.clone());
            }
            patched.push(Arc::new(HostnameClaim { spec: wanted.unwrap_or(claim.spec.clone()), ..claim.clone() }));
        }
        cache = patched;
    }
    assert_eq!(released.len(), 16);
}
