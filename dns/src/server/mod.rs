//! The built-in name server: authoritative only, over UDP and TCP.

mod catalog;
mod zone;

use std::{collections::VecDeque, io, net::SocketAddr, time::Duration};

pub use catalog::{Catalog, CatalogStore};
use hickory_proto::{
    op::{Message, Query},
    rr::{RData, RecordType},
};
use tokio::{
    net::{TcpListener, TcpStream, UdpSocket},
    task::{AbortHandle, JoinSet},
    time::timeout,
};

use crate::{
    Name,
    wire::{name_to_wire, read_frame, write_frame},
};

const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CONNECTIONS: usize = 512;

pub struct Server {
    udp: UdpSocket,
    tcp: TcpListener,
    address: SocketAddr,
    catalog: Catalog,
}

impl Server {
    /// Listens on both protocols. Port 0 picks one that is free for both.
    pub async fn bind(address: SocketAddr, catalog: Catalog) -> io::Result<Self> {
        let mut attempts = if address.port() == 0 { 20 } else { 1 };
        loop {
            let tcp = TcpListener::bind(address).await?;
            let address = tcp.local_addr()?;
            attempts -= 1;
            match UdpSocket::bind(address).await {
                Ok(udp) => return Ok(Self { udp, tcp, address, catalog }),
                Err(error) if attempts == 0 => return Err(error),
                Err(_) => {}
            }
        }
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Serves until the future is dropped.
    pub async fn run(self) {
        tokio::join!(self.serve_udp(), self.serve_tcp());
    }

    async fn serve_udp(&self) {
        let mut request = vec![0; 4096];
        loop {
            let Ok((length, peer)) = self.udp.recv_from(&mut request).await else { continue };
            if let Some(reply) = self.catalog.respond(&request[..length], true)
                && let Err(error) = self.udp.send_to(&reply, peer).await
            {
                tracing::debug!(%peer, %error, "cannot send a DNS reply");
            }
        }
    }

    async fn serve_tcp(&self) {
        let mut connections = JoinSet::new();
        let mut by_age: VecDeque<AbortHandle> = VecDeque::new();
        loop {
            match self.tcp.accept().await {
                Ok((stream, _)) => {
                    while connections.try_join_next().is_some() {}
                    by_age.retain(|connection| !connection.is_finished());
                    // The oldest makes way, so that idle clients cannot lock the others out.
                    if by_age.len() >= MAX_CONNECTIONS
                        && let Some(oldest) = by_age.pop_front()
                    {
                        oldest.abort();
                    }
                    by_age.push_back(connections.spawn(converse(stream, self.catalog.clone())));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a DNS connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

async fn converse(mut stream: TcpStream, catalog: Catalog) -> io::Result<()> {
    while let Some(reply) = catalog.respond(&timeout(IDLE_TIMEOUT, read_frame(&mut stream)).await??, false) {
        timeout(IDLE_TIMEOUT, write_frame(&mut stream, &reply)).await??;
    }
    Ok(())
}

/// Asks the name server at `server` which serial of `domain` it serves.
pub async fn served_serial(server: SocketAddr, domain: &Name) -> io::Result<u32> {
    let mut request = Message::query();
    request.add_queries(name_to_wire(domain).map(|name| Query::query(name, RecordType::SOA)));
    let exchange = async {
        let mut stream = TcpStream::connect(server).await?;
        write_frame(&mut stream, &request.to_vec().map_err(io::Error::other)?).await?;
        Message::from_vec(&read_frame(&mut stream).await?).map_err(io::Error::other)
    };
    let reply = timeout(Duration::from_secs(2), exchange).await??;
    let serial = reply.answers.iter().find_map(|record| match &record.data {
        RData::SOA(soa) => Some(soa.serial),
        _ => None,
    });
    serial.ok_or_else(|| io::Error::other(format!("it does not answer for {domain}")))
}
