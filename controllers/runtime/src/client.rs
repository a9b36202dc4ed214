//! How a role's requests meet an API server that throttles them.
//!
//! kube's own retries pause for up to minutes, unseen. A watch would then stay behind long after the API server is back.

use std::time::Duration;

use kube::client::retry::RetryPolicy;
use kube::{Client, Config};
use tower::retry::Retry;
use tower::{BoxError, service_fn};

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
/// A `Retry-After` header can ask for more.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const RETRIES: u32 = 10;

/// A client that sends each request once.
pub fn connect(mut config: Config) -> kube::Result<Client> {
    config.default_retry = false;
    Client::try_from(config)
}

/// Shares the connections of `client`, and repeats a request that gets 429, 503 or 504 for a few seconds.
pub(super) fn with_retries(client: Client) -> anyhow::Result<Client> {
    let namespace = client.default_namespace().to_owned();
    let send_once = service_fn(move |request| {
        let client = client.clone();
        async move { client.send(request).await.map_err(BoxError::from) }
    });
    let policy = RetryPolicy::new(SHORTEST_PAUSE, LONGEST_PAUSE, RETRIES, true)?;
    Ok(Client::new(Retry::new(policy, send_once), namespace))
}
