//! A terminated TLSRoute, whose one cluster holds the TLS settings of all its backends.

use std::sync::Arc;

use portico_routing::Kind;
use portico_routing::api::Object;
use portico_xds::ResourceType::{Cluster, Endpoints, Listener};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::client::*;
use crate::rig::*;
use crate::support::*;

const HOST: &str = "db.example.com";
const BACKEND_HOST: &str = "secure.internal";
const TLS_HANDSHAKE_RECORD: u8 = 22;

/// Answers as `secure` over TLS, and as `exposed` in plain text.
async fn secure_server(secret: &Value) -> u16 {
    async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin, name: &str) -> std::io::Result<()> {
        let mut stream = BufReader::new(stream);
        while read_head(&mut stream).await.is_ok() {
            let response = format!("HTTP/1.1 200 OK\r\nbackend: {name}\r\ncontent-length: 0\r\n\r\n");
            stream.write_all(response.as_bytes()).await?;
        }
        Ok(())
    }
    let pem = |key: &str| secret["stringData"][key].as_str().unwrap().as_bytes();
    let chain = vec![CertificateDer::from_pem_slice(pem("tls.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(pem("tls.key")).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = TlsAcceptor::from(Arc::new(config.with_single_cert(chain, key).unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let tls = tls.clone();
            tokio::spawn(async move {
                let mut first = [0];
                stream.peek(&mut first).await?;
                if first == [TLS_HANDSHAKE_RECORD] {
                    answer(tls.accept(stream).await?, "secure").await
                } else {
                    answer(stream, "exposed").await
                }
            });
        }
    });
    port
}

/// The Gateway and the backends `plain`, `secure`, and `hung`, which leaves its probes waiting.
async fn base() -> Vec<Object> {
    let secret = certificate(BACKEND_HOST);
    let tls = json!({"mode": "Terminate", "certificateRefs": [{"name": "tls"}]});
    let reference = |kind, name| json!([{"group": "", "kind": kind, "name": name}]);
    let validation = json!({"hostname": BACKEND_HOST, "caCertificateRefs": reference("Secret", "ca")});
    let policy = json!({"targetRefs": reference("Service", "secure"), "validation": validation});
    [
        gateway(json!([{"name": "tls", "protocol": "TLS", "port": HTTPS, "tls": tls}])).to_vec(),
        local_service("plain", named_server("plain").await),
        local_service("secure", secure_server(&secret).await),
        local_service("hung", server(|_| std::future::pending()).await),
        vec![
            manifest(Kind::Secret, "tls", CERTIFICATE.clone()),
            manifest(Kind::Secret, "ca", secret),
            object(Kind::BackendTlsPolicy, "secure", policy),
        ],
    ]
    .concat()
}

fn site(base: &[Object], weights: &[(&str, u32)]) -> Vec<Object> {
    let backends = weights.iter().map(|(name, weight)| json!({"name": name, "port": 80, "weight": weight}));
    let rules = json!([{"backendRefs": Value::from_iter(backends)}]);
    let spec = json!({"parentRefs": [{"name": "edge"}], "hostnames": [HOST], "rules": rules});
    [base, &[object(Kind::TlsRoute, "db", spec)]].concat()
}

/// With these, a version of the cluster that has the backend `hung` never takes the place of the one before.
fn endless_health_check() -> Vec<Object> {
    let check = json!({"healthCheck": {"protocol": "HTTP", "path": "/healthz"}});
    let policy = json!({"targetRefs": [{"kind": "TLSRoute", "name": "db"}], "backend": check});
    let cluster = "tlsroute/default/db/terminated/trafficpolicy/default/db";
    vec![
        object(Kind::TrafficPolicy, "db", policy),
        patch("Cluster", cluster, "/health_checks/0/timeout", json!("3600s")),
    ]
}

#[tokio::test]
async fn a_backend_is_never_reached_with_the_tls_settings_of_the_one_whose_place_it_takes() {
    let base = [base().await, endless_health_check()].concat();
    let request = get(HTTPS, HOST, "/");

    for first in ["secure", "plain"] {
        let mut rig = Rig::start(&site(&base, &[(first, 1), ("hung", 0)])).await;
        rig.wait_for_answer(request, first).await;

        rig.apply(&site(&base, &[("hung", 1), ("secure", 1)])).await;
        rig.wait_for_admin("/stats?filter=warming", |stats| stats.contains("warming_clusters: 1")).await;
        for _ in 0..10 {
            assert_eq!(request.send(rig.address).await, first);
        }

        rig.apply(&site(&base, &[("secure", 1), ("plain", 1)])).await;
        rig.wait_for_answer(request, "secure").await;
        rig.wait_for_answer(request, "plain").await;
    }
}

#[tokio::test]
async fn reordering_and_replacing_backends_fails_no_connection() {
    let base = base().await;
    let request = get(HTTPS, HOST, "/");
    let mut rig = Rig::start(&site(&base, &[("secure", 1)])).await;
    let edits: [&[_]; _] =
        [&[("plain", 1), ("secure", 1)], &[("secure", 1), ("plain", 1)], &[("plain", 1)], &[("secure", 1)]];

    for (round, weights) in edits.into_iter().cycle().take(12).enumerate() {
        let objects = site(&base, weights);
        if round == 5 {
            rig.apply_while_away(&objects).await;
        } else {
            rig.publish(&objects);
        }
        let connections = async {
            for _ in 0..10 {
                let answer = request.send(rig.address).await;
                assert!(answer == "secure" || answer == "plain", "{answer} on the way to {weights:?}");
            }
        };
        tokio::join!(connections, rig.in_sync());
        for (name, _) in weights {
            rig.wait_for_answer(request, name).await;
        }
    }
}

#[tokio::test]
async fn a_new_proxy_does_not_wait_for_a_probe_that_hangs_beside_a_tls_backend() {
    let base = [base().await, endless_health_check()].concat();

    let rig = Rig::start(&site(&base, &[("hung", 1), ("secure", 1_000_000)])).await;

    rig.wait_for_answer(get(HTTPS, HOST, "/"), "secure").await;
}

#[tokio::test]
async fn weights_change_only_endpoints_and_no_edit_changes_a_listener() {
    let base = base().await;
    let mut world = World::new(site(&base, &[("plain", 1), ("secure", 1)]));
    let mut changes = |weights: &[(&str, u32)]| {
        let before = world.snapshot();
        world.apply(site(&base, weights));
        assert_eq!(world.snapshot(), World::new(site(&base, weights)).snapshot());
        Vec::from_iter(world.snapshot().changes_since(&before).into_iter().map(|(kind, _)| kind))
    };

    assert_eq!(changes(&[("plain", 9), ("secure", 1)]), [Endpoints]);
    for weights in [[("plain", 0), ("secure", 1)], [("plain", 1), ("secure", 0)]] {
        let changed = changes(&weights);
        assert!(changed.contains(&Cluster) && !changed.contains(&Listener), "{changed:?}");
    }
}
