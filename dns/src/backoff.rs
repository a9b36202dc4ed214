//! Waits that grow after each failure.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Exponential back-off without an end. The jitter keeps clients that share an account's quota from retrying in step.
#[derive(Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    delays: Option<ExponentialBackoff>,
    failures: u32,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, delays: None, failures: 0 }
    }

    /// Counts a failure, and gives a wait between half of the current step and all of it.
    pub fn next_delay(&mut self) -> Duration {
        self.failures = self.failures.saturating_add(1);
        // The jitter adds up to as much again, hence the halves.
        let steps = ExponentialBuilder::new().with_min_delay(self.first / 2).with_max_delay(self.longest / 2);
        let delays = self.delays.get_or_insert_with(|| steps.with_jitter().without_max_times().build());
        delays.next().unwrap_or(self.longest)
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.first, self.longest);
    }
}
