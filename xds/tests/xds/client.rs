//! Clients that never stop asking.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use serde_json::{Value, json};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;

use crate::proxy::soon;

pub const HTTP: u16 = 18080;
pub const OTHER_HTTP: u16 = 18081;
pub const HTTPS: u16 = 18443;
/// alice:wonder, as `htpasswd -s` writes it and as a browser sends it.
pub const USERS: &str = "alice:{SHA}w3QkzGJswDXW5OKZHAJw0FELjfM=";
pub const PASSWORD: &str = "authorization: Basic YWxpY2U6d29uZGVy\r\n";
pub const NO_ANSWER: &str = "no answer";

/// The contents of the one TLS Secret that these clients trust.
pub static CERTIFICATE: LazyLock<Value> = LazyLock::new(|| crate::support::certificate("*.example.com"));

static TLS: LazyLock<TlsConnector> = LazyLock::new(|| {
    let pem = CERTIFICATE["stringData"]["tls.crt"].as_str().unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    Arc::new(config.with_no_client_auth()).into()
});

pub fn https(name: &str, hostname: Option<&str>) -> Value {
    let tls = json!({"certificateRefs": [{"name": "tls"}]});
    json!({"name": name, "protocol": "HTTPS", "port": HTTPS, "hostname": hostname, "tls": tls})
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request {
    pub port: u16,
    pub host: &'static str,
    pub path: &'static str,
    pub has_password: bool,
}

pub fn get(port: u16, host: &'static str, path: &'static str) -> Request {
    Request { port, host, path, has_password: false }
}

impl Request {
    pub fn with_password(self) -> Self {
        Self { has_password: true, ..self }
    }

    /// Over a new connection. The answer is the backend's name, or else the status code, or else [`NO_ANSWER`].
    pub async fn send(self, address: IpAddr) -> String {
        self.send_over(&mut None, address).await
    }

    async fn send_over(self, kept: &mut Option<Box<dyn Connection>>, address: IpAddr) -> String {
        soon(self.exchange(kept, (address, self.port).into())).await.unwrap_or_else(|_| NO_ANSWER.to_owned())
    }

    async fn exchange(self, kept: &mut Option<Box<dyn Connection>>, address: SocketAddr) -> io::Result<String> {
        let mut connection = match kept.take() {
            Some(connection) => connection,
            None => self.connect(address).await?,
        };
        let password = if self.has_password { PASSWORD } else { "" };
        let request = format!("GET {} HTTP/1.1\r\nhost: {}\r\n{password}\r\n", self.path, self.host);
        connection.write_all(request.as_bytes()).await?;
        connection.flush().await?;

        let head = read_head(&mut connection).await?;
        let header = |name: &str| head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        connection.read_exact(&mut vec![0; header("content-length").unwrap().parse().unwrap()]).await?;
        let status = head.split(' ').nth(1).unwrap();
        // 421 asks for another connection.
        if header("connection") != Some("close") && status != "421" {
            *kept = Some(connection);
        }
        Ok(header("backend").unwrap_or(status).to_owned())
    }

    async fn connect(self, address: SocketAddr) -> io::Result<Box<dyn Connection>> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        if self.port == HTTPS {
            Ok(Box::new(BufReader::new(TLS.connect(ServerName::try_from(self.host).unwrap(), stream).await?)))
        } else {
            Ok(Box::new(BufReader::new(stream)))
        }
    }
}

trait Connection: AsyncBufRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncBufRead + AsyncWrite + Unpin + Send> Connection for T {}

pub async fn read_head(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

/// One client for each request, which sends it again and again.
pub struct Load {
    clients: JoinSet<(Request, BTreeSet<String>)>,
    is_done: Arc<AtomicBool>,
}

impl Load {
    /// Returns once each client has had an answer.
    pub async fn start(address: IpAddr, requests: &[Request]) -> Self {
        let first = requests.iter().map(async |request| {
            let mut kept = None;
            (*request, request.send_over(&mut kept, address).await, kept)
        });
        let mut load = Self { clients: JoinSet::new(), is_done: Arc::default() };
        for (request, answer, mut kept) in futures::future::join_all(first).await {
            let is_done = load.is_done.clone();
            load.clients.spawn(async move {
                let mut answers = BTreeSet::from([answer]);
                while !is_done.load(Ordering::Relaxed) {
                    answers.insert(request.send_over(&mut kept, address).await);
                    // Some clients make a new connection each time, which shows a port that is closed for a moment.
                    if request.has_password && request.port != HTTPS {
                        kept = None;
                    }
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                (request, answers)
            });
        }
        load
    }

    /// The distinct answers to each request.
    pub async fn finish(self) -> BTreeMap<Request, Vec<String>> {
        self.is_done.store(true, Ordering::Relaxed);
        let mut all: BTreeMap<Request, BTreeSet<String>> = BTreeMap::new();
        for (request, answers) in self.clients.join_all().await {
            all.entry(request).or_default().extend(answers);
        }
        all.into_iter().map(|(request, answers)| (request, Vec::from_iter(answers))).collect()
    }
}
