//! An HTTP proxy that tunnels to one address and refuses every other.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::{
    io::{self, AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

const USER_AND_PASSWORD: &str = "portico:proxy-password";

pub struct Proxy {
    /// With the user and password that the proxy asks for.
    pub url: String,
    tunnels: Arc<AtomicUsize>,
    _server: JoinSet<()>,
}

impl Proxy {
    pub async fn start(target: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind((target.ip(), 0)).await?;
        let url = format!("http://{USER_AND_PASSWORD}@{}", listener.local_addr()?);
        let tunnels = Arc::new(AtomicUsize::new(0));
        let count = tunnels.clone();
        let mut server = JoinSet::new();
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(tunnel(BufReader::new(client), target, count.clone()));
            }
        });
        Ok(Self { url, tunnels, _server: server })
    }

    pub fn tunnels(&self) -> usize {
        self.tunnels.load(Ordering::SeqCst)
    }
}

async fn tunnel(mut client: BufReader<TcpStream>, target: SocketAddr, count: Arc<AtomicUsize>) -> io::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    if !head.contains(&format!("Basic {}", BASE64_STANDARD.encode(USER_AND_PASSWORD))) {
        return client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n").await;
    }
    if !head.starts_with(&format!("CONNECT {target} ")) {
        return client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n").await;
    }
    let mut upstream = TcpStream::connect(target).await?;
    count.fetch_add(1, Ordering::SeqCst);
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    io::copy_bidirectional(&mut client, &mut upstream).await.map(drop)
}
