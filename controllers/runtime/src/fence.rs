//! Halts a leader's work the moment that its Lease may have passed to another.
//!
//! The news of stepping down takes several tasks to spread. In a process that was frozen, all timers fire at once, and
//! a retry could write before it has.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use tokio::sync::watch;
use tokio::time::Instant;

/// Open until it is first given a time.
#[derive(Clone, Default)]
pub struct Fence(watch::Sender<Option<Instant>>);

impl Fence {
    pub fn close_at(&self, time: Instant) {
        self.0.send_replace(Some(time));
    }

    /// Lets `work` make progress only while the fence is open.
    pub async fn guard<T>(self, work: impl Future<Output = T>) -> T {
        let is_open = |closes: &Option<Instant>| closes.is_none_or(|closes| Instant::now() < closes);
        let (mut work, mut closes) = (pin!(work), self.0.subscribe());
        loop {
            let while_open = poll_fn(|context| {
                let may_go_on = is_open(&self.0.borrow());
                if may_go_on { work.as_mut().poll(context).map(Some) } else { Poll::Ready(None) }
            });
            if let Some(output) = while_open.await {
                return output;
            }
            let _ = closes.wait_for(is_open).await;
        }
    }
}
