//! ClientPolicy on HTTPS listeners.

use std::process::{Command, Stdio};

use super::*;

const EXACT: &str = "www.example.com";
const WILD: &str = "any.example.com";
/// Its listener has no policy.
const USUAL: &str = "usual.example.com";

/// The policy is on the listeners of [`EXACT`] and [`WILD`], and `/private` needs a password.
async fn start(spec: Value) -> Run {
    let (chain, key) = Pki::new().usual_leaf("leaf");
    let listeners = [("exact", EXACT), ("wild", "*.example.com"), ("usual", USUAL)];
    let listeners = listeners.map(|(name, hostname)| https_listener(name, hostname, "tls"));
    Run::start(&[
        gateway([&listeners[..], &[http_listener("http", None)]].concat()),
        route("app", &[], [named_rule("private", "app"), rule("/", "app")]),
        policy(
            "ClientPolicy",
            "clients",
            ["exact", "wild", "http"].map(|name| target("Gateway", GATEWAY, Some(name))),
            spec,
        ),
        policy("SecurityPolicy", "private", [target("HTTPRoute", "app", Some("private"))], basic_auth()),
        on_gateway("TrafficPolicy", "pages", json!({"errorPages": [{"codes": [401], "body": "no"}]})),
        list([tls_secret("tls", chain, key), users(), backend("app").await]),
    ])
    .await
}

fn connects(run: &Run, name: &str, options: &str) -> bool {
    let mut client = Command::new(tool("openssl"));
    client.args(["s_client", "-connect", &run.port(HTTPS).to_string(), "-servername", name]).args(options.split(' '));
    finish(&mut client, "").code == 0
}

#[tokio::test]
async fn versions_ciphers_curves_and_protocols_are_limited() {
    let modern = start(json!({"tls": {"minVersion": "1.3", "curves": ["P-384"], "alpn": ["http/1.1"]}})).await;
    let old = start(json!({"tls": {"maxVersion": "1.2", "ciphers": ["ECDHE-ECDSA-AES256-GCM-SHA384"]}})).await;

    for (run, options, allowed) in [
        (&modern, "-tls1_3 -groups P-384:P-256", true),
        (&modern, "-tls1_2", false),
        (&modern, "-tls1_3 -groups X25519", false),
        (&old, "-tls1_2 -cipher ECDHE-ECDSA-AES256-GCM-SHA384", true),
        (&old, "-tls1_2 -cipher ECDHE-ECDSA-AES128-GCM-SHA256", false),
        (&old, "-tls1_3", false),
    ] {
        assert_eq!(
            [EXACT, WILD, USUAL].map(|name| connects(run, name, options)),
            [allowed, allowed, true],
            "{options}"
        );
    }
    for (name, offers_http2) in [(EXACT, false), (WILD, false), (USUAL, true)] {
        let stream = handshake(modern.port(HTTPS), name, "h2").await.unwrap();
        assert_eq!(stream.get_ref().1.alpn_protocol().is_some(), offers_http2, "{name}");
    }
}

#[tokio::test]
async fn envoy_takes_every_cipher_and_curve_that_portico_does() {
    let known = |field: &str| {
        let checked = check(&[plain_gateway(), on_gateway("ClientPolicy", "tls", json!({"tls": {field: ["?"]}}))]);
        let refusal = verdict(&checked, "tls", "Accepted");
        Vec::from_iter(refusal.split_once("only ").unwrap().1.split(", ").map(str::to_owned))
    };
    let run =
        start(json!({"tls": {"minVersion": "1.0", "ciphers": known("ciphers"), "curves": known("curves")}})).await;

    assert!(connects(&run, EXACT, "-tls1_2 -cipher ECDHE-ECDSA-AES256-SHA"));
    assert!(!connects(&run, USUAL, "-tls1_2 -cipher ECDHE-ECDSA-AES256-SHA"));
}

#[tokio::test]
async fn hsts_is_on_every_https_response_and_on_no_other() {
    let run = start(json!({"hsts": {"maxAgeSeconds": 600, "includeSubdomains": true}})).await;

    for (name, expected) in
        [(EXACT, "max-age=600; includeSubDomains"), (WILD, "max-age=600; includeSubDomains"), (USUAL, "")]
    {
        let mut connection = Connection::http2(run.port(HTTPS), name).await;
        for path in ["/", "/private"] {
            assert_eq!(
                connection.send(request(name, path)).await.header("strict-transport-security"),
                expected,
                "{name}{path}"
            );
        }
        assert_eq!(run.get(name, "/").await.header("strict-transport-security"), "");
    }
}

#[tokio::test]
async fn http2_settings_are_announced() {
    const SETTINGS: [(u8, u32); 2] = [(3, 7), (4, 70_000)];
    let run =
        start(json!({"http2": {"maxConcurrentStreams": SETTINGS[0].1, "streamWindowBytes": SETTINGS[1].1}})).await;

    for (name, expected) in [(EXACT, true), (WILD, true), (USUAL, false)] {
        let mut stream = handshake(run.port(HTTPS), name, "h2").await.unwrap();
        stream.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").await.unwrap();
        let mut head = [0; 9];
        stream.read_exact(&mut head).await.unwrap();
        let mut frame = vec![0; head[2].into()];
        stream.read_exact(&mut frame).await.unwrap();
        for (id, value) in SETTINGS {
            let setting = [&[0, id][..], &value.to_be_bytes()].concat();
            assert_eq!(frame.chunks(6).any(|announced| announced == setting), expected, "{name}: {id}");
        }
    }
}

/// An Envoy that sends what it gets at `port` on over HTTP/3, with the request's host as the server name.
fn quic_client(run: &Run, port: u16) -> tokio::process::Child {
    let typed = |name: &str, fields| with(fields, "@type", format!("type.googleapis.com/envoy.extensions.{name}"));
    let address = |port| json!({"socket_address": {"address": run.address.to_string(), "port_value": port}});
    let cluster = |name: &str| {
        let protocol = json!({"explicit_http_config": {"http3_protocol_options": {}}});
        let socket = json!({"upstream_tls_context": {"sni": name}});
        json!({
            "name": name,
            "connect_timeout": "30s",
            "load_assignment": {"cluster_name": name, "endpoints": [{"lb_endpoints": [{"endpoint": {"address": address(HTTPS)}}]}]},
            "transport_socket": {"name": "envoy.transport_sockets.quic", "typed_config": typed("transport_sockets.quic.v3.QuicUpstreamTransport", socket)},
            "typed_extension_protocol_options": {
                "envoy.extensions.upstreams.http.v3.HttpProtocolOptions": typed("upstreams.http.v3.HttpProtocolOptions", protocol),
            },
        })
    };
    let routes = json!([{"match": {"prefix": "/"}, "route": {"cluster_header": "x-server-name"}}]);
    let manager = json!({
        "stat_prefix": "client",
        "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": routes}]},
        "http_filters": [{"name": "router", "typed_config": typed("filters.http.router.v3.Router", json!({}))}],
    });
    let manager = typed("filters.network.http_connection_manager.v3.HttpConnectionManager", manager);
    let listener =
        json!({"address": address(port), "filter_chains": [{"filters": [{"name": "http", "typed_config": manager}]}]});
    let config = json!({"static_resources": {"listeners": [listener], "clusters": [cluster(EXACT), cluster(WILD)]}});
    let mut envoy = tokio::process::Command::new(tool("envoy"));
    envoy.args([
        "--disable-hot-restart",
        "--concurrency",
        "1",
        "--log-level",
        "error",
        "--config-yaml",
        &config.to_string(),
    ]);
    envoy.stdin(Stdio::null()).kill_on_drop(true).spawn().unwrap()
}

#[tokio::test]
async fn http3_is_advertised_served_and_guarded() {
    const CLIENT: u16 = 28081;
    let run = start(json!({"http3": true, "maxConnections": 100, "forwardedFor": {"trustedHops": 1}})).await;
    let _client = quic_client(&run, CLIENT);
    eventually("the client listens", async || TcpStream::connect(run.port(CLIENT)).await.is_ok()).await;

    for (name, expected) in [(EXACT, "h3=\":28443\"; ma=3600"), (WILD, "h3=\":28443\"; ma=3600"), (USUAL, "")] {
        assert_eq!(
            Connection::http2(run.port(HTTPS), name).await.send(request(name, "/")).await.header("alt-svc"),
            expected
        );
    }
    let mut connection = Connection::plain(run.port(CLIENT)).await;
    for name in [EXACT, WILD] {
        for (host, path, expected) in [(name, "/", "app"), (name, "/private", "401"), (USUAL, "/", "421")] {
            assert_eq!(
                connection.send(request(host, path).header("x-server-name", name)).await.answer(),
                expected,
                "{host}{path}"
            );
        }
    }
}

#[tokio::test]
async fn a_client_that_does_not_finish_its_handshake_is_dropped() {
    let run = start(json!({"timeouts": {"tlsHandshake": "1s"}})).await;
    let stall = async |name: &'static str| {
        let config = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap();
        let config = config.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth();
        let mut hello = Vec::new();
        rustls::ClientConnection::new(config.into(), name.try_into().unwrap()).unwrap().write_tls(&mut hello).unwrap();
        let mut stream = TcpStream::connect(run.port(HTTPS)).await.unwrap();
        stream.write_all(&hello).await.unwrap();
        let _ = stream.read_to_end(&mut Vec::new()).await;
    };

    // The one with the default limit begins first, so it would also be dropped first if the policy did nothing.
    let mut usual = Box::pin(stall(USUAL));
    for name in [EXACT, WILD] {
        tokio::select! {
            biased;
            () = &mut usual => panic!("{name} outlasted the default limit"),
            () = stall(name) => {}
        }
    }
}
