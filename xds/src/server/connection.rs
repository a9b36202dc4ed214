//! A connection whose handshake has said whose it is, and which counts against that Gateway's quota.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio_rustls::server::TlsStream;
use tonic::transport::server::Connected;

use super::identity::Identity;
use super::quota::{CONNECTIONS, Quota, Quotas};

#[derive(Clone)]
pub(super) struct Peer {
    pub credential: Credential,
    pub quota: Arc<Quota>,
}

#[derive(Clone)]
pub(super) enum Credential {
    /// It could open the local socket, and may ask for any Gateway.
    Local,
    /// `None` for a certificate that names no Gateway.
    Certificate(Option<Identity>),
}

pub(super) struct Connection {
    stream: TlsStream<TcpStream>,
    peer: Peer,
    _room: OwnedSemaphorePermit,
}

impl Connection {
    /// `None` if its Gateway has too many already.
    pub fn admit(stream: TlsStream<TcpStream>, quotas: &mut Quotas) -> Option<Self> {
        let identity = Identity::of(stream.get_ref().1.peer_certificates()?.first()?);
        let quota = quotas.of(identity.as_ref());
        let Some(room) = quota.room_for_connection() else {
            let gateway = identity.map(|identity| identity.gateway.to_string());
            tracing::warn!(gateway, "refused a proxy: its Gateway has {CONNECTIONS} connections already");
            return None;
        };
        Some(Self { stream, peer: Peer { credential: Credential::Certificate(identity), quota }, _room: room })
    }
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, into)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
