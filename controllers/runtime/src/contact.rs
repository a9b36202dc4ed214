//! Whether the API server can be reached.
//!
//! A watch cannot tell: on a connection that has silently died, it looks like a cluster where nothing happens.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

const PERIOD: Duration = Duration::from_secs(2);
/// Bounds the rate at which [`Contact::confirm`] can cause probes.
const PAUSE: Duration = Duration::from_millis(50);
const TIMEOUT: Duration = Duration::from_secs(4);
/// No probe for this long means that the process was frozen.
const LONGEST_GAP: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reach {
    pub reachable: bool,
    /// How often contact has come back. Each time, all watches start over.
    pub returns: u64,
}

#[derive(Clone)]
pub struct Contact(Arc<Shared>);

struct Shared {
    reach: watch::Sender<Reach>,
    /// When the last finished probe began.
    probed: watch::Sender<Instant>,
    wanted: Notify,
}

impl Contact {
    pub(super) fn new() -> Self {
        let reach = watch::Sender::new(Reach { reachable: true, returns: 0 });
        Self(Arc::new(Shared { reach, probed: watch::Sender::new(Instant::now()), wanted: Notify::new() }))
    }

    pub fn subscribe(&self) -> watch::Receiver<Reach> {
        self.0.reach.subscribe()
    }

    /// Resolves once contact has next come back, counted from this call.
    pub fn returned(&self) -> impl Future<Output = ()> + use<> {
        let (mut reach, contact) = (self.subscribe(), self.clone());
        let returns = reach.borrow().returns;
        async move {
            let _ = reach.wait_for(|reach| reach.returns > returns).await;
            // Keeps the sender alive, whose end would count as a return.
            drop(contact);
        }
    }

    /// Whether the API server answers now, and has not been away meanwhile.
    pub async fn confirm(&self) -> bool {
        let (before, asked) = (*self.0.reach.borrow(), Instant::now());
        self.0.wanted.notify_one();
        let _ = self.0.probed.subscribe().wait_for(|began| *began >= asked).await;
        before.reachable && *self.0.reach.borrow() == before
    }

    pub(super) async fn keep(self, client: Client, gauge: Gauge) -> anyhow::Result<()> {
        let mut last = Instant::now();
        loop {
            let began = Instant::now();
            // The first attempt may meet a pooled connection that has died.
            let reachable = answers(&client).await || answers(&client).await;
            let was_frozen = std::mem::replace(&mut last, Instant::now()).elapsed() > LONGEST_GAP;
            let before = *self.0.reach.borrow();
            let is_back = reachable && (was_frozen || !before.reachable);
            if is_back {
                info!("in contact with the API server again; listing everything anew");
            } else if before.reachable && !reachable {
                warn!("lost contact with the API server");
            }
            let now = Reach { reachable, returns: before.returns + u64::from(is_back) };
            self.0.reach.send_if_modified(|reach| std::mem::replace(reach, now) != now);
            self.0.probed.send_replace(began);
            gauge.set(reachable.into());
            sleep(PAUSE).await;
            let _ = timeout(PERIOD, self.0.wanted.notified()).await;
        }
    }
}

/// A refusal is an answer too: watches go on while new requests are throttled.
async fn answers(client: &Client) -> bool {
    matches!(timeout(TIMEOUT, client.apiserver_version()).await, Ok(Ok(_) | Err(kube::Error::Api(_))))
}
