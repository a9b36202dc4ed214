//! Local stand-ins for the clouds' DNS and token services. They share no code with the providers, follow the
//! published APIs, and refuse what the real services refuse: bad signatures and tokens, stale conditions, malformed
//! records, oversized batches and too many requests.

pub mod account;
mod azure;
mod google;
mod ibm;
mod moto;
mod proxy;
mod route53;
mod server;
mod wire;
mod zone;

use std::{
    collections::{BTreeMap, VecDeque},
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use serde_json::Value;
use tokio::{net::TcpListener, task::JoinSet};

use self::{
    account::Account,
    wire::{Answer, Reply, Request},
};
pub use self::{
    moto::MotoRelay,
    proxy::Proxy,
    zone::{Set, Zone},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cloud {
    Route53,
    Google,
    AzurePublic,
    AzurePrivate,
    IbmCis,
    IbmDnsServices,
}

impl Cloud {
    pub const ALL: [Self; 6] =
        [Self::Route53, Self::Google, Self::AzurePublic, Self::AzurePrivate, Self::IbmCis, Self::IbmDnsServices];

    pub fn is_private(self) -> bool {
        matches!(self, Self::AzurePrivate | Self::IbmDnsServices)
    }

    fn service(self) -> &'static dyn Service {
        match self {
            Self::Route53 => &route53::Route53,
            Self::Google => &google::Google,
            Self::AzurePublic => &azure::PUBLIC,
            Self::AzurePrivate => &azure::PRIVATE,
            Self::IbmCis => &ibm::Ibm::Cis,
            Self::IbmDnsServices => &ibm::Ibm::DnsServices,
        }
    }
}

/// What differs between the clouds.
trait Service: Sync {
    /// The `provider` of a DNSZone for this fake's zone.
    fn provider(&self, state: &State) -> Value;
    /// The data of a Secret with the account's current credentials.
    fn secret(&self, state: &State) -> Vec<(&'static str, String)>;
    /// Answers the request if it is for a token service.
    fn sign_in(&self, state: &mut State, request: &Request) -> Option<Answer>;
    fn authenticate(&self, state: &State, request: &Request) -> Result<(), Reply>;
    fn call(&self, state: &mut State, request: &Request) -> Answer;
    fn throttled(&self) -> Reply;
    fn unavailable(&self) -> Reply;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    None,
    Throttle,
    Unavailable,
    /// The call takes effect, and then the connection closes.
    LoseReply,
}

/// One call to the DNS API.
#[derive(Debug, Clone, Copy)]
pub struct Call {
    pub at: Instant,
    pub is_write: bool,
    pub was_throttled: bool,
}

/// Someone else's change to the zone.
pub type Edit = Box<dyn FnOnce(&mut Zone) + Send>;

/// Sees the zone after each call, and may change the text of the reply.
pub type Observer = Box<dyn FnMut(&Zone, &mut String) + Send>;

/// All that a fake knows. Tests read and change it directly.
pub struct State {
    pub url: String,
    pub zone: Zone,
    pub account: Account,
    pub calls: Vec<Call>,
    /// What happens to the next calls, one each.
    pub faults: VecDeque<Fault>,
    /// Happens after the client's last read, just as its next write arrives.
    pub before_next_write: Option<Edit>,
    pub after_each_call: Option<Observer>,
    /// Calls beyond this many in any second are throttled.
    pub calls_per_second: Option<usize>,
    /// Cuts pages shorter than the service's own limit.
    pub page_size: usize,
    /// How long a change is pending, in the clouds that report it.
    pub propagation: Duration,
    /// When each such change was made. Its id is its position.
    changes: Vec<Instant>,
}

impl State {
    pub fn writes(&self) -> usize {
        self.calls.iter().filter(|call| call.is_write).count()
    }

    fn submit_change(&mut self) -> usize {
        self.changes.push(Instant::now());
        self.changes.len() - 1
    }

    fn has_propagated(&self, id: &str) -> Option<bool> {
        Some(self.changes.get(id.parse::<usize>().ok()?)?.elapsed() >= self.propagation)
    }
}

/// One cloud account with one zone, served over HTTPS until dropped.
pub struct Fake {
    pub cloud: Cloud,
    pub address: SocketAddr,
    /// The PEM certificate that clients must trust.
    pub ca: String,
    state: Arc<Mutex<State>>,
    _server: JoinSet<()>,
}

impl Fake {
    pub async fn start(cloud: Cloud, ip: IpAddr, domain: &str) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((ip, 0)).await?;
        let address = listener.local_addr()?;
        let (acceptor, ca) = server::tls(ip)?;
        let state = Arc::new(Mutex::new(State {
            url: format!("https://{address}"),
            zone: Zone::new(domain, cloud.is_private()),
            account: Account::new(),
            calls: Vec::new(),
            faults: VecDeque::new(),
            before_next_write: None,
            after_each_call: None,
            calls_per_second: (cloud == Cloud::Route53).then_some(5),
            page_size: usize::MAX,
            propagation: Duration::from_millis(50),
            changes: Vec::new(),
        }));
        let mut server = JoinSet::new();
        server.spawn(server::serve(listener, acceptor, cloud.service(), state.clone()));
        Ok(Self { cloud, address, ca, state, _server: server })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// The `provider` of a DNSZone for this fake's zone.
    pub fn provider(&self) -> Value {
        self.cloud.service().provider(&self.state())
    }

    /// The data of a Secret with the account's current credentials, under OpenShift's key names.
    pub fn secret(&self) -> BTreeMap<String, String> {
        self.cloud.service().secret(&self.state()).into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
