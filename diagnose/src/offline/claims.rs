//! The HostnameClaims that in a cluster come from the operator, so that a holder outlasts an edit of the files.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use portico_crds::HostnameClaimSpec;
use portico_routing::api::{Annotations, HostnameClaim, Metadata, Object};
use portico_routing::{Engine, Kind, ObjectId};

#[derive(Default)]
pub(super) struct Claims(BTreeMap<ObjectId, HostnameClaimSpec>);

impl Claims {
    /// Records the holders of a settled engine, releases those that have expired, and leaves it settled.
    pub fn renew(&mut self, engine: &mut Engine) {
        // A name that is released goes to its next user, who is recorded by the second round.
        while self.record(engine) {
            engine.settle();
        }
    }

    /// Returns whether anything has changed.
    fn record(&mut self, engine: &mut Engine) -> bool {
        let (now, mut wanted) = (Timestamp::now(), Vec::new());
        for gateway in engine.gateways() {
            let Some((holders, seconds)) = engine.holders(gateway) else { continue };
            for (hostname, holding) in holders {
                // No object from a file has a name with a space.
                let metadata = Metadata {
                    name: format!("{} {hostname}", gateway.name()),
                    namespace: gateway.namespace().to_owned(),
                    uid: None,
                    generation: None,
                    creation_timestamp: None,
                    annotations: Annotations::default(),
                };
                let recorded = self.0.get(&ObjectId::new(Kind::HostnameClaim, metadata.key()));
                let spec = HostnameClaimSpec {
                    gateway_name: gateway.name().to_owned(),
                    hostname: hostname.to_string(),
                    holder: holding.namespace.to_string(),
                    unused_since: recorded.and_then(|spec| spec.unused_since.clone()),
                };
                let spec = spec.renewed(holding.is_used, now, SignedDuration::from_secs(seconds.into()));
                wanted.extend(spec.map(|spec| HostnameClaim { metadata, spec }));
            }
        }
        let previous = std::mem::take(&mut self.0);
        for claim in wanted {
            let (spec, object) = (claim.spec.clone(), Object::HostnameClaim(Box::new(claim)));
            self.0.insert(object.id(), spec);
            engine.apply(object);
        }
        for id in previous.keys().filter(|id| !self.0.contains_key(id)) {
            engine.remove(id);
        }
        previous != self.0
    }
}
