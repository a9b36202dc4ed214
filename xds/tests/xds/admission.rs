//! Who gets in at the xDS port, and how much each can take.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use portico_xds::ResourceType::{Cluster, Endpoints};
use portico_xds::server::{BACKDATE, Incarnation};
use portico_xds::{Hub, server};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, SanType};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tonic::Code;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use crate::proxy::*;
use crate::support::gateway_key;

struct Server {
    hub: Hub,
    address: SocketAddr,
    authority: CertifiedIssuer<'static, KeyPair>,
    _files: TempDir,
}

impl Server {
    async fn start() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(rcgen::DnType::CommonName, "authority");
        let authority = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
        let (files, key) = (tempfile::tempdir().unwrap(), KeyPair::generate().unwrap());
        let own = CertificateParams::new(["xds.test".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
        for (name, text) in [("tls.crt", own.pem()), ("tls.key", key.serialize_pem()), ("ca.crt", authority.pem())] {
            std::fs::write(files.path().join(name), text).unwrap();
        }
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (hub, address) = (Hub::default(), listener.local_addr().unwrap());
        tokio::spawn(server::serve(hub.clone(), listener, files.path().into()));
        hub.publish(gateway_key(), Some(blue_and_green().snapshot()));
        Self { hub, address, authority, _files: files }
    }

    fn endpoint(&self, mut parameters: CertificateParams) -> Endpoint {
        let key = KeyPair::generate().unwrap();
        parameters.subject_alt_names = vec![SanType::URI(server::identity_uri(&gateway_key()).try_into().unwrap())];
        let certificate = parameters.signed_by(&key, &self.authority).unwrap();
        let tls = ClientTlsConfig::new()
            .domain_name("xds.test")
            .ca_certificate(Certificate::from_pem(self.authority.pem()))
            .identity(Identity::from_pem(certificate.pem(), key.serialize_pem()));
        Endpoint::from_shared(format!("https://{}", self.address)).unwrap().tls_config(tls).unwrap()
    }

    fn publish_for(&self, uid: &str, created: Duration) {
        let incarnation = Incarnation { uid: uid.into(), created: created.as_secs().try_into().unwrap() };
        self.hub.publish_for(gateway_key(), Some(incarnation), Some(blue_and_green().snapshot()), Instant::now());
    }

    /// A proxy that has asked for clusters.
    async fn proxy(&self, certificate: CertificateParams) -> Script {
        let channel = soon(self.endpoint(certificate).connect()).await.unwrap();
        let proxy =
            Script::over(&mut Connection::new(channel).max_decoding_message_size(usize::MAX), HashMap::new()).await;
        proxy.ask(Cluster, &[]);
        proxy
    }
}

/// `issued` is since the Unix epoch.
fn certificate(uid: Option<&str>, issued: Duration) -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.not_before = rcgen::date_time_ymd(1970, 1, 1) + issued - BACKDATE;
    if let Some(uid) = uid {
        parameters.distinguished_name.push(rcgen::DnType::OrganizationalUnitName, uid);
    }
    parameters
}

async fn refusal(mut proxy: Script) -> Code {
    soon(proxy.responses.message()).await.unwrap_err().code()
}

#[tokio::test]
async fn a_certificate_is_no_good_for_a_later_gateway_of_the_same_name() {
    let first = Duration::from_secs(1_700_000_000);
    let second = first + Duration::from_mins(1);
    // The last release wrote no UID, and its operator's clock may have been a little behind.
    for (uid, successors_uid) in [(Some("first"), Some("second")), (None, None)] {
        let (server, skew) = (Server::start().await, Duration::from_secs(2));
        server.publish_for("first", first);
        let mut connected = server.proxy(certificate(uid, first - skew)).await;
        connected.expect(Cluster, &[BLUE]).await;

        server.hub.publish(gateway_key(), None);
        let waiting = server.proxy(certificate(uid, first)).await;
        server.publish_for("second", second);

        for proxy in [connected, waiting, server.proxy(certificate(uid, first)).await] {
            assert_eq!(refusal(proxy).await, Code::PermissionDenied, "{uid:?}");
        }
        server.proxy(certificate(successors_uid, second)).await.expect(Cluster, &[BLUE]).await;
        assert_eq!(refusal(server.proxy(certificate(Some("first"), second)).await).await, Code::PermissionDenied);
    }
}

#[tokio::test]
async fn a_request_with_millions_of_empty_names_is_refused_before_it_is_decoded() {
    let server = Server::start().await;
    let mut proxy = server.proxy(CertificateParams::default()).await;
    proxy.expect(Cluster, &[BLUE]).await;

    proxy.ask(Endpoints, &vec![""; 2_000_000]);

    assert_eq!(refusal(proxy).await, Code::ResourceExhausted);
}

#[tokio::test]
async fn a_gateway_has_2560_connections_and_leaves_room_for_other_gateways() {
    raise_open_files_limit();
    let server = Server::start().await;
    let endpoint = server.endpoint(certificate(Some("greedy"), BACKDATE));
    let connecting = futures::stream::iter(0..2560).map(|_| endpoint.connect()).buffer_unordered(64);
    let _idle: Vec<_> = soon(connecting.try_collect()).await.unwrap();
    // The server has taken in all of those once it has served a later one.
    server.proxy(certificate(Some("other"), BACKDATE)).await.expect(Cluster, &[BLUE]).await;

    let one_more = async {
        let mut client = Connection::new(endpoint.connect().await.ok()?);
        client.delta_aggregated_resources(futures::stream::pending()).await.ok()
    };
    assert!(soon(one_more).await.is_none());
}

#[tokio::test]
async fn connections_that_say_nothing_make_room_for_a_proxy() {
    raise_open_files_limit();
    let server = Server::start().await;
    let elsewhere = TcpSocket::new_v4().unwrap();
    elsewhere.bind("127.0.0.2:0".parse().unwrap()).unwrap();
    let slow = elsewhere.connect(server.address).await.unwrap();
    let mut idle = Vec::new();
    for _ in 0..1100 {
        idle.push(TcpStream::connect(server.address).await.unwrap());
    }

    server.proxy(CertificateParams::default()).await.expect(Cluster, &[BLUE]).await;

    // The crowd's oldest have gone. An older one from another address is left, so none has timed out.
    assert_eq!(soon(idle[0].read(&mut [0])).await.unwrap_or(0), 0);
    assert_eq!(slow.into_std().unwrap().peek(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[tokio::test]
async fn a_gateways_streams_share_one_allowance_for_names_that_it_does_not_have() {
    let server = Server::start().await;
    let mut greedy = Vec::new();
    let name = "x".repeat(24 << 20);
    let mut outcomes = Vec::new();
    for _ in 0..3 {
        let mut proxy = server.proxy(CertificateParams::default()).await;
        proxy.expect(Cluster, &[BLUE]).await;
        proxy.ask(Endpoints, &[&name]);
        outcomes.push(soon(proxy.responses.message()).await.map(|_| ()).map_err(|status| status.code()));
        greedy.push(proxy);
    }

    assert_eq!(outcomes, [Ok(()), Ok(()), Err(Code::ResourceExhausted)]);
    server.proxy(CertificateParams::default()).await.expect(Cluster, &[BLUE]).await;

    greedy.clear();
    soon(server.hub.proxies().wait_for(|proxies| proxies.is_empty())).await.unwrap();
    let mut later = server.proxy(CertificateParams::default()).await;
    later.expect(Cluster, &[BLUE]).await;
    later.ask(Endpoints, &[&name]);
    soon(later.responses.message()).await.unwrap();
}
