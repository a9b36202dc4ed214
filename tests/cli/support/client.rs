//! HTTP clients that send exactly what they are told to.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

pub fn request(host: &str, path: &str) -> http::request::Builder {
    http::Request::builder().uri(path).header("host", host)
}

pub fn joined(headers: &http::HeaderMap, name: &str) -> String {
    headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect::<Vec<_>>().join(",")
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: http::HeaderMap,
    /// What the backend received; null if none was reached.
    pub seen: Value,
}

impl Reply {
    /// The backend's name, or else the status code.
    pub fn answer(&self) -> String {
        self.seen["backend"].as_str().map_or(self.status.to_string(), str::to_owned)
    }

    pub fn header(&self, name: &str) -> String {
        joined(&self.headers, name)
    }
}

pub enum Connection {
    Http1(http1::SendRequest<Empty<Bytes>>),
    Http2(http2::SendRequest<Empty<Bytes>>),
}

impl Connection {
    pub async fn plain(address: SocketAddr) -> Self {
        Self::over(TcpStream::connect(address).await.unwrap()).await
    }

    pub async fn over(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Self {
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection.with_upgrades());
        Self::Http1(sender)
    }

    pub async fn http2(address: SocketAddr, server_name: &str) -> Self {
        let stream = handshake(address, server_name, "h2").await.unwrap();
        assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
        let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Self::Http2(sender)
    }

    pub async fn send(&mut self, request: http::request::Builder) -> Reply {
        let (head, body) = self.exchange(request).await.into_parts();
        let seen = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap_or_default();
        Reply { status: head.status.as_u16(), headers: head.headers, seen }
    }

    pub async fn text(&mut self, request: http::request::Builder) -> String {
        String::from_utf8(self.exchange(request).await.collect().await.unwrap().to_bytes().into()).unwrap()
    }

    pub async fn websocket(mut self, host: &str) -> Tunnel {
        let upgrade = request(host, "/").header("connection", "upgrade").header("upgrade", "websocket");
        let response = self.exchange(upgrade).await;
        assert_eq!(response.status(), 101);
        Tunnel(TokioIo::new(hyper::upgrade::on(response).await.unwrap()))
    }

    async fn exchange(&mut self, request: http::request::Builder) -> http::Response<hyper::body::Incoming> {
        let mut request = request.body(Empty::new()).unwrap();
        let response = async {
            match self {
                Self::Http1(sender) => {
                    sender.ready().await?;
                    sender.send_request(request).await
                }
                Self::Http2(sender) => {
                    if request.uri().authority().is_none() {
                        let host = request.headers_mut().remove("host").unwrap();
                        *request.uri_mut() =
                            format!("https://{}{}", host.to_str().unwrap(), request.uri()).parse().unwrap();
                    }
                    sender.send_request(request).await
                }
            }
        };
        tokio::time::timeout(DEADLINE, response).await.unwrap().unwrap()
    }
}

/// An upgraded connection to an echo server.
pub struct Tunnel(TokioIo<hyper::upgrade::Upgraded>);

impl Tunnel {
    pub async fn is_open(&mut self) -> bool {
        self.0.write_u8(7).await.is_ok() && self.0.read_u8().await.is_ok_and(|byte| byte == 7)
    }
}

pub type TlsStream = tokio_rustls::client::TlsStream<TcpStream>;

pub async fn handshake(address: SocketAddr, server_name: &str, protocol: &str) -> std::io::Result<TlsStream> {
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().unwrap().dangerous();
    let mut config = builder.with_custom_certificate_verifier(Arc::new(AnyCertificate)).with_no_client_auth();
    config.alpn_protocols = vec![protocol.into()];
    let name = ServerName::try_from(server_name.to_owned()).unwrap();
    tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name, TcpStream::connect(address).await?).await
}

/// The certificates that the server sends, as DER; none if it refuses the handshake.
pub async fn served_chain(address: SocketAddr, server_name: &str) -> Vec<Vec<u8>> {
    let Ok(stream) = handshake(address, server_name, "http/1.1").await else { return Vec::new() };
    stream.get_ref().1.peer_certificates().unwrap().iter().map(|certificate| certificate.to_vec()).collect()
}

/// The tests compare the served chain with the expected one, and some are expired or of version 1 on purpose.
#[derive(Debug)]
struct AnyCertificate;

type Verdict<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        rustls::crypto::aws_lc_rs::default_provider().signature_verification_algorithms.supported_schemes()
    }
}
