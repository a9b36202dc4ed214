//! About how many bytes of a proxy's configuration a route comes to.
//!
//! That can be thousands of times the route's own size: each match of each hostname repeats its rule's filters and
//! policies, and a short pattern may compile to a long program.

use std::fmt::{self, Debug, Write};

use super::route::CompiledRoute;
use crate::model::{Match, PathMatch, Policies, Rule, TextMatch};
use crate::regex;

const ENTRY_BYTES: u64 = 128;
const BRANCH_BYTES: u64 = 64;
const INSTRUCTION_BYTES: u64 = 8;

/// Under one hostname.
pub fn of(route: &CompiledRoute) -> u64 {
    route.rules.iter().map(|rule| of_rule(rule)).sum()
}

fn of_rule(rule: &Rule) -> u64 {
    let branches = rule.branches.iter().map(|branch| BRANCH_BYTES + branch.filters.as_ref().map_or(0, printed));
    // Only an administrator can allow modules, and they have a limit of their own.
    let policies = rule.policies().map_or(0, |policies| printed(Policies { wasm: None, ..policies.clone() }));
    let action = ENTRY_BYTES + branches.sum::<u64>() + policies;
    rule.matches.iter().map(|condition| action + of_match(condition)).sum()
}

fn of_match(condition: &Match) -> u64 {
    let program = |pattern: &str| regex::program_size(pattern) * INSTRUCTION_BYTES;
    let path = match &condition.path {
        PathMatch::Regex(pattern) => program(pattern),
        PathMatch::Exact(text) | PathMatch::Prefix(text) => text.len() as u64,
    };
    let values = condition.headers.iter().chain(&condition.query).map(|(name, value)| match value {
        TextMatch::Regex(pattern) => name.len() as u64 + program(pattern),
        TextMatch::Exact(text) => (name.len() + text.len()) as u64,
    });
    path + values.sum::<u64>()
}

/// The length of its debug form, which follows every field, those to come included.
fn printed(value: impl Debug) -> u64 {
    struct Counter(u64);

    impl Write for Counter {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text.len() as u64;
            Ok(())
        }
    }

    let mut counter = Counter(0);
    let _ = write!(counter, "{value:?}");
    counter.0
}
