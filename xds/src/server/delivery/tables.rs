//! Scopes and route tables.
//!
//! A request that finds no route in its hostname's table, or no table at all, goes on to the port's wildcard table. That
//! one must therefore never be newer than the tables before it, and goes last. Where an exact table changes along with
//! it, the proxy holds a [bridge](super::bridge) in between.

use super::bridge::{self, Bridges};
use super::{Delivery, Responses, Step};
use crate::resources::http::preload;
use crate::server::subscription::Name;
use crate::snapshot::ResourceType::{Routes, Scope};

/// In the order in which tables are sent.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Stage {
    /// Tables that make the proxy fetch the secrets that the others need.
    #[default]
    Preload,
    Exact,
    Wildcard,
}

impl Stage {
    fn of(table: &str) -> Self {
        if preload::is_table(table) {
            Self::Preload
        } else if table.ends_with("/*") {
            Self::Wildcard
        } else {
            Self::Exact
        }
    }
}

/// Envoy drops its scopes with its last connection manager, says nothing, and lists them as held on a new stream.
#[derive(Default, PartialEq)]
enum HeldScopes {
    /// As the proxy has listed them.
    #[default]
    Claimed,
    None,
    Known,
}

#[derive(Default)]
pub(super) struct TableState {
    scopes: HeldScopes,
    /// The stage of the tables that were sent last.
    stage: Stage,
    bridges: Bridges,
}

impl TableState {
    pub fn aim_anew(&mut self) {
        self.bridges = Bridges::default();
    }

    /// For when the proxy has made its first connection manager.
    pub fn forget_scopes(&mut self) {
        self.scopes = HeldScopes::None;
    }
}

impl Delivery {
    pub(super) fn deliver_tables(&mut self, out: &mut Responses) -> Step {
        self.deliver_scopes(out)?;
        self.subscriptions[Routes as usize].compare(self.target.of(Routes));
        self.forget_orphans(Scope, Routes);

        self.deliver_stage(Stage::Preload, out)?;
        self.deliver_stage(Stage::Exact, out)?;
        self.close_rejected_hostnames(out)?;
        self.await_answers(&[Scope])?;
        self.deliver_stage(Stage::Wildcard, out)?;

        self.remove_bridges();
        self.deliver_stage(Stage::Exact, out)
    }

    fn deliver_scopes(&mut self, out: &mut Responses) -> Step {
        if self.tables.scopes == HeldScopes::None {
            self.subscriptions[Scope as usize].owe_all(self.target.of(Scope));
            self.tables.scopes = HeldScopes::Known;
        }
        self.send_scopes(out);
        self.await_request(!self.of(Routes).active && !self.target.of(Routes).is_empty())?;

        // A proxy that really has a scope asks for its table.
        if self.tables.scopes == HeldScopes::Claimed {
            let tables = self.of(Routes);
            let is_lost = |name: &&Name| !tables.wants(name) && !tables.owed.contains(*name);
            let lost: Vec<Name> = self.target.of(Scope).keys().filter(is_lost).cloned().collect();
            self.of_mut(Scope).owed.extend(lost);
            self.tables.scopes = HeldScopes::Known;
            self.send_scopes(out);
        }
        Ok(())
    }

    fn send_scopes(&mut self, out: &mut Responses) {
        let sent = self.update(Scope, out);
        self.owe_children(sent, Routes);
    }

    fn deliver_stage(&mut self, stage: Stage, out: &mut Responses) -> Step {
        if self.tables.stage > stage && !self.of(Routes).is_answered() {
            return Ok(());
        }
        self.tables.stage = stage;
        let due = self.of_mut(Routes).take_due(|name| Stage::of(name) == stage);
        if stage == Stage::Exact {
            self.build_bridges(&due);
        }
        self.subscriptions[Routes as usize].send(due, self.target.of(Routes), out);
        self.await_answers(&[Routes])?;
        self.await_request(self.of(Routes).owed.iter().any(|name| Stage::of(name) == stage))
    }

    fn build_bridges(&mut self, due: &[Name]) {
        let (subscription, tables) = (&mut self.subscriptions[Routes as usize], self.target.of(Routes));
        for name in due {
            if subscription.owed.contains(bridge::wildcard_of(name).as_str())
                && !subscription.never_received.contains(name)
                && let Some(bridge) = self.tables.bridges.build(name, subscription.replaced.get(name), tables)
            {
                subscription.substitutes.insert(name.clone(), bridge);
            }
        }
    }

    /// A bridge stays for as long as the proxy rejects the wildcard table that it leads to.
    fn remove_bridges(&mut self) {
        let tables = self.of_mut(Routes);
        let is_crossed = |name: &Name| !tables.rejected.contains_key(bridge::wildcard_of(name).as_str());
        let crossed = tables.substitutes.extract_if(.., |name, _| is_crossed(name));
        tables.owed.extend(crossed.map(|(name, _)| name));
    }

    /// A hostname whose first table is rejected would be left to the wildcard table.
    fn close_rejected_hostnames(&mut self, out: &mut Responses) -> Step {
        let tables = self.of_mut(Routes);
        let mut closed = Vec::new();
        for name in tables.rejected.keys() {
            if Stage::of(name) == Stage::Exact && tables.never_received.remove(name) {
                closed.push((name.clone(), bridge::closed_table(name)));
            }
        }
        if closed.is_empty() {
            return Ok(());
        }
        out.push(tables.stopgap_response(closed));
        self.await_answers(&[Routes])
    }
}
