//! Mutual TLS, with certificate files that may be replaced at any time.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::handshakes::Handshakes;

const ACCEPT_RETRY: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
#[error("cannot use the xDS certificate files in {}: {cause}", .dir.display())]
pub struct TlsError {
    dir: PathBuf,
    cause: String,
}

/// The connections whose handshake succeeded.
pub fn accept(
    listener: TcpListener,
    dir: PathBuf,
) -> Result<impl Stream<Item = std::io::Result<TlsStream<TcpStream>>>, TlsError> {
    let acceptor = Acceptor { listener, current: Loaded::from(&dir)?, dir, handshakes: Handshakes::default() };
    Ok(futures::stream::unfold(acceptor, |mut acceptor| async { Some((Ok(acceptor.next().await), acceptor)) }))
}

struct Acceptor {
    listener: TcpListener,
    dir: PathBuf,
    current: Loaded,
    handshakes: Handshakes,
}

impl Acceptor {
    async fn next(&mut self) -> TlsStream<TcpStream> {
        loop {
            let accepted = tokio::select! {
                // A handshake that has succeeded must not be abandoned for a new one.
                biased;
                Some(connection) = self.handshakes.next() => return connection,
                accepted = self.listener.accept() => accepted,
            };
            match accepted {
                Ok((connection, peer)) => {
                    if let Err(error) = self.current.refresh(&self.dir) {
                        tracing::warn!(%error, "keeping the previous xDS certificate");
                    }
                    self.handshakes.begin(self.current.acceptor.clone(), connection, peer);
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept an xDS connection");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }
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
