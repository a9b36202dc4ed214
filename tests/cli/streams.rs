//! TCPRoute and TLSRoute.

use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

const TCP: u16 = 28000;

/// A Service whose server answers every byte with the one letter of its name.
async fn letter_backend(name: &'static str, tls: Option<rustls::ServerConfig>) -> Value {
    async fn answer(mut stream: impl AsyncRead + AsyncWrite + Unpin, name: &str) -> std::io::Result<()> {
        loop {
            stream.read_u8().await?;
            stream.write_all(name.as_bytes()).await?;
        }
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let service = local_service(name, listener.local_addr().unwrap().port());
    let tls = tls.map(|config| tokio_rustls::TlsAcceptor::from(Arc::new(config)));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let tls = tls.clone();
            tokio::spawn(async move {
                match tls {
                    Some(tls) => answer(tls.accept(stream).await?, name).await,
                    None => answer(stream, name).await,
                }
            });
        }
    });
    service
}

/// `None` if the connection is closed.
async fn ask(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> Option<char> {
    stream.write_u8(b'?').await.ok()?;
    tokio::time::timeout(DEADLINE, stream.read_u8()).await.unwrap().ok().map(char::from)
}

fn tcp_gateway() -> Value {
    gateway([json!({"name": "tcp", "port": TCP, "protocol": "TCP"})])
}

fn stream_route(kind: &str, weights: &[(&str, u32)]) -> Value {
    let references: Value =
        weights.iter().map(|(name, weight)| json!({"name": name, "port": 80, "weight": weight})).collect();
    object(kind, "stream", json!({"parentRefs": [{"name": GATEWAY}], "rules": [{"backendRefs": references}]}))
}

#[tokio::test]
async fn a_bad_backend_refuses_only_its_share_of_connections() {
    let route = stream_route("TCPRoute", &[("a", 2), ("b", 1), ("missing", 1), ("c", 0)]);
    let backends =
        list([letter_backend("a", None).await, letter_backend("b", None).await, letter_backend("c", None).await]);
    let run = Run::start(&[tcp_gateway(), backends, route]).await;

    let mut answers = Vec::new();
    for _ in 0..800 {
        answers.push(ask(&mut TcpStream::connect(run.port(TCP)).await.unwrap()).await);
    }

    let counts = [Some('a'), Some('b'), None, Some('c')]
        .map(|wanted| answers.iter().filter(|answer| **answer == wanted).count());
    let is_near = |(count, expected): (&usize, usize)| count.abs_diff(expected) < 90;
    assert!(counts.iter().zip([400, 200, 200]).all(is_near) && counts[3] == 0, "{counts:?}");
}

#[tokio::test]
async fn editing_a_tcp_route_moves_new_connections_and_changes_no_listener() {
    let backends = list([letter_backend("a", None).await, letter_backend("b", None).await]);
    let objects = |weights: &[(&str, u32)]| [tcp_gateway(), backends.clone(), stream_route("TCPRoute", weights)];
    let listeners = |objects: &[Value]| {
        let config = finish(portico().args(["translate", "-f", "-"]), documents(objects)).stdout;
        serde_json::from_str::<Value>(&config).unwrap()["gateways"][0]["listeners"][0].as_object().unwrap().clone()
    };
    let before = objects(&[("a", 1)]);
    let mut run = Run::start(&before).await;
    let mut held = TcpStream::connect(run.port(TCP)).await.unwrap();
    assert_eq!(ask(&mut held).await, Some('a'));

    for after in [objects(&[("a", 0), ("b", 5)]), objects(&[("b", 1)])] {
        run.apply(&after).await;
        assert_eq!(ask(&mut TcpStream::connect(run.port(TCP)).await.unwrap()).await, Some('b'));
        assert_eq!(ask(&mut held).await, Some('a'));
        // A drain would close the connection only minutes later, but it starts only when a listener changes.
        assert_eq!(listeners(&after), listeners(&before));
    }
}

#[tokio::test]
async fn terminated_tls_is_encrypted_again_only_to_a_backend_that_proves_its_name() {
    let (pki, stranger) = (Pki::new(), Pki::new());
    let (chain, key) = pki.usual_leaf("leaf");
    let listener = json!({"name": "tls", "port": TCP, "protocol": "TLS", "tls": {"mode": "Terminate", "certificateRefs": [{"name": "tls"}]}});
    let mut route = stream_route("TLSRoute", &[("a", 1)]);
    route["spec"]["hostnames"] = json!(["db.example.com"]);
    let backend = letter_backend("a", Some(pki.server_config("leaf"))).await;
    let base = list([gateway([listener]), tls_secret("tls", chain, &key), backend, route]);
    let mut run = Run::start(std::slice::from_ref(&base)).await;

    let (root, other) = (pki.read("root.crt"), stranger.read("root.crt"));
    let untidy = format!("\u{feff}# Ours\n{other}\n{root}{root}{key}").replace('\n', "\r\n  ");
    pki.write("revoked", "");
    pki.write(
        "ca.conf",
        "[ca]\ndefault_ca = ours\n[ours]\ndatabase = revoked\ndefault_md = sha256\ndefault_crl_days = 1",
    );
    let authority = |name: &str, action: &str| {
        String::from_utf8(pki.run(&format!("ca -config ca.conf -cert {name}.crt -keyfile {name}.key {action}")))
            .unwrap()
    };
    let with_lists = || format!("{root}{}{}", authority("root", "-gencrl"), authority("issuer", "-gencrl"));
    let none_revoked = with_lists();
    authority("issuer", "-revoke leaf.crt");
    for (hostname, bundle, expected) in [
        ("a.example.com", &none_revoked, Some('a')),
        ("a.example.com", &with_lists(), None),
        ("a.example.com", &root, Some('a')),
        ("a.example.org", &root, None),
        ("a.example.com", &untidy, Some('a')),
        ("a.example.com", &other, None),
        ("a.example.com", &"no certificate".to_owned(), None),
    ] {
        let reference = |kind, name| json!([{"group": "", "kind": kind, "name": name}]);
        let validation = json!({"hostname": hostname, "caCertificateRefs": reference("ConfigMap", "ca")});
        let policy =
            object("BackendTLSPolicy", "a", json!({"targetRefs": reference("Service", "a"), "validation": validation}));
        let bundle =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ca"}, "data": {"ca.crt": bundle}});
        run.apply(&[base.clone(), policy, bundle.clone()]).await;
        let answer = match handshake(run.port(TCP), "db.example.com", "any").await {
            Ok(mut stream) => ask(&mut stream).await,
            Err(_) => None,
        };
        assert_eq!(answer, expected, "{hostname} with {bundle}");
    }
}
