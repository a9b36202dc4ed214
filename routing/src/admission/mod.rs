//! Who may serve which hostname on a Gateway, and open which port.
//!
//! [`Rules`] has what an administrator has written down, and [`Holders`] who came first. The engine asks both about
//! each listener, route and table. [`expose`](crate::exposure::expose) asks the same questions for the operator, which
//! needs no rules or Secrets.

mod holders;
mod rules;

pub use holders::Holding;
pub(crate) use holders::{Holders, Use};
pub(crate) use rules::{Rules, parameters_of};

use crate::api::Listener;
use crate::protocol::Protocol;
use crate::status::Problem;

#[derive(Clone, Copy)]
pub(crate) struct Admission<'a> {
    pub rules: &'a Rules,
    pub holders: &'a Holders,
}

impl Admission<'_> {
    /// Whether routes of `namespace` may get the requests for `pattern`.
    pub fn allows(self, pattern: &str, namespace: &str) -> bool {
        self.rules.check_name(pattern, namespace).is_ok()
            && self.holders.check_name(self.rules, pattern, namespace).is_ok()
    }

    /// Whether the requests for `pattern` must be kept from some broader routes.
    pub fn guards(self, pattern: &str) -> bool {
        self.rules.reserves(pattern) || self.holders.holds(pattern)
    }

    /// Whether a ListenerSet in `namespace` may have this listener.
    pub fn check_listener(self, listener: &Listener, protocol: Protocol, namespace: &str) -> Result<(), Problem> {
        self.rules.check_listener(listener, protocol, namespace)?;
        if !protocol.has_hostnames() {
            return Ok(());
        }
        let held = self.holders.check_listener(self.rules, listener.hostname_pattern(), namespace);
        held.map_err(|problem| problem.at("hostname"))
    }
}
