//! Mutual TLS: a proxy's certificate says which Gateway it belongs to.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use portico_routing::Key;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use x509_parser::extensions::GeneralName;

const IDENTITY_PREFIX: &str = "spiffe://portico.dev/ns/";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const CONCURRENT_HANDSHAKES: usize = 1024;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
#[error("cannot use the xDS certificate files in {}: {cause}", .dir.display())]
pub struct TlsError {
    dir: PathBuf,
    cause: String,
}

/// The URI that a Gateway's client certificate holds as its subject alternative name.
pub fn identity_uri(gateway: &Key) -> String {
    format!("{IDENTITY_PREFIX}{}/gateway/{}", gateway.namespace(), gateway.name())
}

pub fn gateway_of(certificate: &CertificateDer<'_>) -> Option<Key> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let names = certificate.subject_alternative_name().ok()??;
    let [GeneralName::URI(uri)] = &names.value.general_names[..] else { return None };
    let (namespace, name) = uri.strip_prefix(IDENTITY_PREFIX)?.split_once("/gateway/")?;
    Some(Key::new(namespace, name))
}

/// The connections whose handshake succeeded.
pub fn accept(
    listener: TcpListener,
    dir: PathBuf,
) -> Result<impl Stream<Item = std::io::Result<TlsStream<TcpStream>>>, TlsError> {
    let mut current = Loaded::from(&dir)?;
    let connections = futures::stream::unfold(listener, |listener| async {
        loop {
            match listener.accept().await {
                Ok((connection, _)) => return Some((connection, listener)),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept an xDS connection");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    });
    let handshakes = connections.map(move |connection| {
        if let Err(error) = current.refresh(&dir) {
            tracing::warn!(%error, "keeping the previous xDS certificate");
        }
        handshake(current.acceptor.clone(), connection)
    });
    Ok(handshakes.buffer_unordered(CONCURRENT_HANDSHAKES).filter_map(|connection| async { connection.map(Ok) }))
}

async fn handshake(acceptor: TlsAcceptor, connection: TcpStream) -> Option<TlsStream<TcpStream>> {
    let peer = connection.peer_addr().ok()?;
    connection.set_nodelay(true).ok()?;
    let outcome = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(connection)).await.ok()?;
    outcome.inspect_err(|error| tracing::info!(%peer, %error, "an xDS handshake failed")).ok()
}

struct Loaded {
    files: [Vec<u8>; 3],
    acceptor: TlsAcceptor,
}

impl Loaded {
    fn from(dir: &Path) -> Result<Self, TlsError> {
        let files = read(dir)?;
        let config = configure(&files).map_err(|cause| TlsError { dir: dir.into(), cause: cause.to_string() })?;
        Ok(Self { files, acceptor: Arc::new(config).into() })
    }

    /// Reading three small files for each connection is cheap, and never serves a stale certificate.
    fn refresh(&mut self, dir: &Path) -> Result<(), TlsError> {
        if read(dir)? != self.files {
            *self = Self::from(dir)?;
        }
        Ok(())
    }
}

fn read(dir: &Path) -> Result<[Vec<u8>; 3], TlsError> {
    let read = |name| {
        std::fs::read(dir.join(name)).map_err(|error| TlsError { dir: dir.into(), cause: format!("{name}: {error}") })
    };
    Ok([read("tls.crt")?, read("tls.key")?, read("ca.crt")?])
}

fn configure([chain, key, authorities]: &[Vec<u8>; 3]) -> Result<ServerConfig, Box<dyn std::error::Error>> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    for authority in CertificateDer::pem_slice_iter(authorities) {
        roots.add(authority?)?;
    }
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "tls.key holds no private key")?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    // A resumed session would skip the check of a certificate that has since expired.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(config)
}
