//! The TLS handshakes that are under way. Anyone can begin one, so a new one always gets a place.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Well below the 1,024 open files that some container runtimes allow.
const LIMIT: usize = 512;

#[derive(Default)]
pub(super) struct Handshakes {
    tasks: JoinSet<Option<TlsStream<TcpStream>>>,
    peers: HashMap<Id, IpAddr>,
    /// Oldest first.
    by_peer: HashMap<IpAddr, VecDeque<AbortHandle>>,
}

impl Handshakes {
    pub fn begin(&mut self, acceptor: TlsAcceptor, connection: TcpStream, peer: SocketAddr) {
        if self.peers.len() >= LIMIT {
            self.abandon_one();
        }
        let task = self.tasks.spawn(handshake(acceptor, connection, peer));
        self.peers.insert(task.id(), peer.ip());
        self.by_peer.entry(peer.ip()).or_default().push_back(task);
    }

    /// The next one that succeeds; `None` once no more are under way.
    pub async fn next(&mut self) -> Option<TlsStream<TcpStream>> {
        loop {
            let (id, connection) = self.tasks.join_next_with_id().await?.unwrap_or_else(|error| (error.id(), None));
            self.forget(id);
            if connection.is_some() {
                return connection;
            }
        }
    }

    /// The oldest of the address that has the most.
    fn abandon_one(&mut self) {
        let busiest = self.by_peer.values().max_by_key(|tasks| tasks.len());
        if let Some(oldest) = busiest.and_then(VecDeque::front) {
            oldest.abort();
            self.forget(oldest.id());
        }
    }

    fn forget(&mut self, id: Id) {
        let Some(peer) = self.peers.remove(&id) else { return };
        let tasks = self.by_peer.entry(peer).or_default();
        tasks.retain(|task| task.id() != id);
        if tasks.is_empty() {
            self.by_peer.remove(&peer);
        }
    }
}

async fn handshake(acceptor: TlsAcceptor, connection: TcpStream, peer: SocketAddr) -> Option<TlsStream<TcpStream>> {
    connection.set_nodelay(true).ok()?;
    let outcome = tokio::time::timeout(TIMEOUT, acceptor.accept(connection)).await.ok()?;
    outcome.inspect_err(|error| tracing::info!(%peer, %error, "an xDS handshake failed")).ok()
}
