//! What only a running cluster knows about a Gateway.

use portico_crds::Reason;

use super::Engine;
use crate::key::Key;
use crate::status::Problem;

/// The default, which offline commands keep, is a Gateway with an address and a proxy that took everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    /// Makes the Gateway not `Accepted`.
    pub invalid: Option<Problem>,
    /// Makes it not `Programmed`, for want of an address or a ready proxy.
    pub waiting: Option<Problem>,
    pub rejections: Vec<Rejection>,
}

/// A part of the model that a proxy refused.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Rejection {
    /// The `Display` form of the part's identifier.
    pub part: String,
    pub message: String,
}

impl Health {
    /// The first rejection of a part that `concerns` picks.
    pub(super) fn rejection(&self, concerns: impl Fn(&str) -> bool) -> Option<Problem> {
        let Rejection { part, message } = self.rejections.iter().find(|rejection| concerns(&rejection.part))?;
        Some(Problem::new(Reason::ProxyRejected, format!("a proxy rejected {part}: {message}")))
    }
}

impl Engine {
    /// `None` forgets the Gateway.
    pub fn set_health(&mut self, gateway: &Key, health: Option<Health>) {
        let previous = match health {
            Some(health) => self.health.insert(gateway.clone(), health),
            None => self.health.remove(gateway),
        };
        let (before, after) = (previous.unwrap_or_default(), self.health_of(gateway));
        let routes_changed = before.rejections != after.rejections;
        if before == *after {
            return;
        }
        let members: Vec<_> = self.members(gateway).cloned().collect();
        self.changed_statuses.extend(members);
        if routes_changed {
            let attached = self.routes.iter().filter(|(_, route)| route.gateways().any(|key| key == gateway));
            self.changed_statuses.extend(attached.map(|(id, _)| id.clone()));
        }
    }

    pub(super) fn health_of(&self, gateway: &Key) -> &Health {
        static FINE: Health = Health { invalid: None, waiting: None, rejections: Vec::new() };
        self.health.get(gateway).unwrap_or(&FINE)
    }
}
