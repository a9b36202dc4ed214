//! Counters in this process.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use portico_routing::Key;

use crate::{Charge, Usage};

/// For each Gateway.
pub const MAX_COUNTERS: usize = 200_000;
const SWEEP_PERIOD: Duration = Duration::from_secs(30);

type Counters = HashMap<[u8; 16], Counter>;

#[derive(Default)]
pub struct Memory {
    gateways: HashMap<Key, Counters>,
    next_sweep: Option<Instant>,
}

struct Counter {
    budget: u64,
    spent: u32,
    resets: Instant,
}

impl Memory {
    /// Spends one request from each counter if all of them have room, and else from none.
    pub fn spend(&mut self, gateway: &Key, charges: &[Charge], now: Instant) -> Vec<Usage> {
        if self.next_sweep.is_none_or(|due| due <= now) {
            self.next_sweep = Some(now + SWEEP_PERIOD);
            self.sweep(now);
        }
        let counters = self.gateways.entry(gateway.clone()).or_default();
        let usage = |charge: &Charge| match counters.get(&charge.counter).filter(|counter| now < counter.resets) {
            Some(counter) => Usage { spent: counter.spent, until_reset: counter.resets - now },
            None => charge.unused(),
        };
        let usages: Vec<Usage> = charges.iter().map(usage).collect();
        if charges.iter().zip(&usages).all(|(charge, usage)| charge.fits(usage)) {
            if counters.len() + charges.len() > MAX_COUNTERS {
                make_room(counters, now);
            }
            for (charge, Usage { spent, until_reset }) in charges.iter().zip(&usages) {
                let counter = Counter { budget: charge.budget, spent: spent + 1, resets: now + *until_reset };
                counters.insert(charge.counter, counter);
            }
        }
        usages
    }

    pub fn counters(&self) -> usize {
        self.gateways.values().map(HashMap::len).sum()
    }

    fn sweep(&mut self, now: Instant) {
        self.gateways.retain(|_, counters| {
            counters.retain(|_, counter| now < counter.resets);
            counters.shrink_to(counters.len() * 2);
            !counters.is_empty()
        });
    }
}

/// Forgets the less used half of each large budget. That frees a quarter at least, so it is rare; and a flood of
/// made-up values costs neither the clients that are near their limit nor small budgets their counts.
fn make_room(counters: &mut Counters, now: Instant) {
    counters.retain(|_, counter| now < counter.resets);
    if counters.len() < MAX_COUNTERS / 4 * 3 {
        return;
    }
    let mut budgets: HashMap<u64, Vec<(u32, [u8; 16])>> = HashMap::new();
    for (name, counter) in counters.iter() {
        budgets.entry(counter.budget).or_default().push((counter.spent, *name));
    }
    let large = counters.len() / budgets.len() / 2;
    for mut members in budgets.into_values().filter(|members| members.len() >= large) {
        members.sort_unstable();
        for (_, name) in &members[..members.len().div_ceil(2)] {
            counters.remove(name);
        }
    }
}
