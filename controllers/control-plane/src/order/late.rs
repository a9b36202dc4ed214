//! Where a change goes that a slow watch delivers after a round has begun to wait for it.
//!
//! In a round at the newest version, it would wait for the slow watch again, and so would all that depends on it. While
//! edits keep coming, that never ends. So it is checked at the version of the round that waits for it. Only so many
//! changes precede that version.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use portico_routing::ObjectId;
use portico_runtime::watch::Version;

use super::change::{Change, Held, Stage};
use super::needs::Needs;
use super::view::Scope;

/// For each scope, the versions of the rounds that wait for the changes in it.
#[derive(Default)]
pub struct Awaited<'a>(HashMap<&'a Scope, BTreeSet<Version>>);

impl<'a> Awaited<'a> {
    /// Leaves out the rounds at `newest`, where a change would go anyway.
    pub fn before(newest: Version, held: &'a Held) -> Self {
        let mut awaited = Self::default();
        for check in held.values().flatten().filter_map(Change::check) {
            if check.round.is_some() && check.version < newest {
                for scope in check.needs.scopes() {
                    awaited.0.entry(scope).or_default().insert(check.version);
                }
            }
        }
        awaited
    }

    /// The lowest version, from `lowest` on, at which a round waits for the object.
    pub fn first(&self, id: &ObjectId, lowest: Version) -> Option<Version> {
        let around = Scope::Object(id.clone()).with_wider();
        around.filter_map(|scope| self.0.get(&scope)?.range(lowest..).next().copied()).min()
    }
}

/// The changes that join one earlier version, and all that they wait for.
#[derive(Default)]
struct Latecomers {
    ids: HashSet<Scope>,
    needs: HashSet<Scope>,
}

/// What was planned at a later version did not know the late changes. It is planned again if it has to do with them.
pub fn plan_later_changes_again<'a>(held: &mut Held, late: impl Iterator<Item = (&'a ObjectId, &'a Needs, Version)>) {
    let mut by_version: BTreeMap<Version, Latecomers> = BTreeMap::new();
    for (id, needs, version) in late {
        let latecomers = by_version.entry(version).or_default();
        latecomers.ids.extend(Scope::Object(id.clone()).with_wider());
        latecomers.needs.extend(needs.scopes().cloned());
    }
    for (version, latecomers) in by_version {
        for (id, changes) in held.iter_mut() {
            for change in changes {
                let Some(check) = change.check() else { continue };
                if check.round.is_none() || check.version <= version {
                    continue;
                }
                let is_needed = Scope::Object(id.clone()).with_wider().any(|scope| latecomers.needs.contains(&scope));
                if is_needed || check.needs.scopes().any(|scope| latecomers.ids.contains(scope)) {
                    change.stage = Stage::Waiting;
                }
            }
        }
    }
}
