//! Global rate limits, through Envoy and at the service itself.

use std::net::Ipv4Addr;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use envoy_types::pb::envoy::extensions::common::ratelimit::v3::{RateLimitDescriptor, rate_limit_descriptor::Entry};
use envoy_types::pb::envoy::service::ratelimit::v3::RateLimitRequest;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_service_client::RateLimitServiceClient;
use portico_ratelimit::{Charge, MAX_COUNTERS, Memory};
use portico_routing::Key;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use crate::support::*;

const VALKEY_PORT: u16 = 26379;

struct Process(Child);

impl Process {
    async fn listening(command: &mut Command, address: (Ipv4Addr, u16)) -> Self {
        let process = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        eventually("the server listens", async || tokio::net::TcpStream::connect(address).await.is_ok()).await;
        process
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

async fn valkey(address: Ipv4Addr) -> Process {
    let mut command = Command::new(tool("valkey-server"));
    command.args(["--bind", &address.to_string(), "--port", &VALKEY_PORT.to_string()]);
    Process::listening(command.args(["--save", "", "--requirepass", "sesame"]), (address, VALKEY_PORT)).await
}

fn limited(name: &str, failure_mode: &str, rules: Value) -> Value {
    let target = json!({"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": name});
    let global = json!({"failureMode": failure_mode, "timeout": "10s", "rules": rules});
    let policy = object("TrafficPolicy", name, json!({"targetRefs": [target], "rateLimit": {"global": global}}));
    list([with(policy, "apiVersion", "portico.dev/v1"), route(name, &[name], [rule("/", "app")])])
}

/// Two an hour for each user, and three for all of them.
fn layered_rules() -> Value {
    json!([{"requests": 2, "unit": "Hour", "per": [{"type": "Header", "name": "x-user"}]}, {"requests": 3, "unit": "Hour"}])
}

/// Spends the [`layered_rules`] of `a.test` through the two proxies in turn.
async fn assert_layered(proxies: [&Run; 2]) {
    let steps = [
        ("ann", 200, "2", "1"),
        ("ann", 200, "2", "0"),
        ("ann", 429, "2", "0"),
        ("bob", 200, "3", "0"),
        ("eve", 429, "3", "0"),
    ];
    for (proxy, (user, status, limit, remaining)) in proxies.into_iter().cycle().zip(steps) {
        let reply = proxy.send(request("a.test", "/").header("x-user", user)).await;
        let (limits, left) = (reply.header("x-ratelimit-limit"), reply.header("x-ratelimit-remaining"));
        assert_eq!(
            (reply.status, limits.split(',').next().unwrap(), left.as_str()),
            (status, limit, remaining),
            "{user}"
        );
        assert!((3000..=3600).contains(&reply.header("x-ratelimit-reset").parse::<u32>().unwrap()), "{reply:?}");
    }
}

#[tokio::test]
async fn budgets_in_memory_give_right_headers_and_a_refused_request_spends_nothing() {
    let base = list([plain_gateway(), backend("app").await]);
    let mut run = Run::start(std::slice::from_ref(&base)).await;
    run.apply(&[base, limited("a.test", "Deny", layered_rules()), limited("b.test", "Deny", layered_rules())]).await;

    assert_layered([&run, &run]).await;
    assert_eq!(run.send(request("b.test", "/").header("x-user", "ann")).await.answer(), "app");
}

#[tokio::test]
async fn values_that_are_not_text_and_answers_without_a_backend_are_counted() {
    let by_user = json!([{"requests": 1, "unit": "Hour", "per": [{"type": "Header", "name": "x-user"}]}]);
    let by_address = json!([{"requests": 1, "unit": "Hour", "per": [{"type": "ClientAddress"}, {"type": "Route"}]}]);
    let mut direct = limited("direct.test", "Allow", json!([{"requests": 1, "unit": "Hour"}]));
    direct["items"][0]["spec"]["directResponse"] = json!({"status": 200});
    let policies = list([limited("a.test", "Allow", by_user), limited("b.test", "Allow", by_address), direct]);
    let run = Run::start(&[plain_gateway(), backend("app").await, policies]).await;

    for host in ["a.test", "b.test", "direct.test"] {
        let send = async || run.send(request(host, "/").header("x-user", &b"\xff"[..])).await.status;
        assert_ne!(send().await, 429, "{host}");
        assert_eq!(send().await, 429, "{host}");
    }
}

#[tokio::test]
async fn each_value_of_a_claim_has_a_budget() {
    let issuer = crate::policies::jwt::Issuer::new("staff", false);
    let by_subject = json!([{"requests": 1, "unit": "Hour", "per": [{"type": "Claim", "name": "sub"}]}]);
    let spec =
        json!({"targetRefs": [{"kind": "HTTPRoute", "name": "a.test"}], "jwt": {"providers": [issuer.provider()]}});
    let tokens = with(object("SecurityPolicy", "tokens", spec), "apiVersion", "portico.dev/v1");
    let run = Run::start(&[plain_gateway(), backend("app").await, limited("a.test", "Deny", by_subject), tokens]).await;

    for (serial, (subject, status)) in [("ann", 200), ("ann", 429), ("bob", 200), ("bob", 429)].into_iter().enumerate()
    {
        let token = issuer.bearer(json!({"sub": subject, "jti": serial.to_string()}));
        assert_eq!(run.send(request("a.test", "/").header("authorization", token)).await.status, status, "{subject}");
    }
}

#[tokio::test]
async fn a_local_limit_beside_a_global_one_adds_no_second_set_of_headers() {
    let mut both = limited("a.test", "Deny", json!([{"requests": 5, "unit": "Hour"}]));
    both["items"][0]["spec"]["rateLimit"]["local"] = json!({"rules": [{"requests": 1, "unit": "Day"}]});
    let run = Run::start(&[plain_gateway(), backend("app").await, both]).await;

    assert_eq!(run.get("a.test", "/").await.header("x-ratelimit-remaining"), "4");
    let refused = run.get("a.test", "/").await;
    assert!(refused.status == 429 && refused.headers.contains_key("retry-after"), "{refused:?}");
}

#[tokio::test]
async fn two_proxies_share_budgets_in_valkey_and_fail_as_each_policy_says_while_it_is_away() {
    let address = own_address();
    let store = valkey(address).await;
    let objects = [
        list([plain_gateway(), backend("app").await, limited("a.test", "Deny", layered_rules())]),
        limited("open.test", "Allow", json!([{"requests": 1, "unit": "Second"}])),
    ];
    let url = format!("redis://:sesame@{address}:{VALKEY_PORT}");
    let [mut one, mut two] = [(); 2].map(|()| Run::spawn(&objects, own_address(), &["--redis-url", &url]));
    one.wait_for("Serving").await;
    two.wait_for("Serving").await;

    assert_layered([&one, &two]).await;
    eventually("a window fills", async || one.get("open.test", "/").await.status == 429).await;
    eventually("it ends", async || two.get("open.test", "/").await.status == 200).await;

    drop(store);
    assert!(matches!(one.get("a.test", "/").await.status, 500 | 503));
    for _ in 0..3 {
        assert_eq!(one.get("open.test", "/").await.answer(), "app");
    }
    let _store = valkey(address).await;
    eventually("counting resumes", async || one.get("a.test", "/").await.status == 200).await;
}

fn descriptor(entries: &[(&str, &str)]) -> RateLimitDescriptor {
    let entries = entries.iter().map(|(key, value)| Entry { key: (*key).into(), value: (*value).into() }).collect();
    RateLimitDescriptor { entries, ..Default::default() }
}

#[tokio::test]
async fn the_service_answers_only_proxies_and_keeps_their_gateways_apart() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let (pki, other_pki, address) = (Pki::new(), Pki::new(), own_address());
    let folder = tempfile::TempDir::new().unwrap();
    let (certificate, key) = pki.usual_leaf("server");
    for (name, text) in [("tls.crt", certificate), ("tls.key", key), ("ca.crt", pki.read("issuer.crt"))] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let mut command = portico();
    command.args(["ratelimit", &format!("--address={address}:28001"), &format!("--health-address={address}:28002")]);
    let _service = Process::listening(command.arg("--tls-dir").arg(folder.path()), (address, 28002)).await;

    let identity = |pki: &Pki, names: &str| {
        let (certificate, key) = pki.leaf("client", P256, "/CN=proxy", &format!("subjectAltName={names}"));
        Some(Identity::from_pem(certificate, key))
    };
    let proxy_of =
        |pki: &Pki, namespace: &str| identity(pki, &format!("URI:spiffe://portico.dev/ns/{namespace}/gateway/web"));
    let ask = async |identity: Option<Identity>, limit: &str| {
        let tls = ClientTlsConfig::new()
            .domain_name("example.com")
            .ca_certificate(Certificate::from_pem(pki.read("issuer.crt")));
        let tls = identity.into_iter().fold(tls, ClientTlsConfig::identity);
        let endpoint = Endpoint::from_shared(format!("https://{address}:28001")).unwrap().tls_config(tls).unwrap();
        let descriptors = vec![descriptor(&[("budget", "shop/limits/0"), ("limit", limit)])];
        let request = RateLimitRequest { descriptors, ..Default::default() };
        match RateLimitServiceClient::new(endpoint.connect_lazy()).should_rate_limit(request).await {
            Ok(response) => response.get_ref().overall_code().as_str_name().to_owned(),
            Err(status) => format!("error: {}", status.message()),
        }
    };

    assert_eq!(ask(proxy_of(&pki, "neighbour"), "1/day").await, "OK");
    assert_eq!(ask(proxy_of(&pki, "shop"), "1/day").await, "OK");
    assert_eq!(ask(proxy_of(&pki, "shop"), "1/day").await, "OVER_LIMIT");
    assert_contains(&ask(proxy_of(&pki, "shop"), "1/week").await, "`limit` must be");
    assert_contains(&ask(identity(&pki, "DNS:example.com"), "9/day").await, "names no Gateway");
    assert_contains(&ask(proxy_of(&other_pki, "shop"), "9/day").await, "error: ");
    assert_contains(&ask(None, "9/day").await, "error: ");
    let metrics = Connection::plain((address, 28002).into()).await.text(request("localhost", "/metrics")).await;
    assert_contains(&metrics, "portico_ratelimit_decisions_total{result=\"allowed\"} 2");
}

#[test]
fn a_flood_of_values_stays_within_the_limit_and_leaves_other_counts_alone() {
    let (mut memory, gateway, now) = (Memory::default(), Key::new("shop", "web"), Instant::now());
    let charge =
        |budget, user| Charge::read(&descriptor(&[("budget", budget), ("limit", "5/minute"), ("user", user)])).unwrap();
    let (small, heavy, mut flood) = ([charge("small", "ann")], [charge("flooded", "bob")], [charge("flooded", "")]);
    for charges in [&small, &heavy, &heavy] {
        memory.spend(&gateway, charges, now);
    }

    for value in 0..MAX_COUNTERS as u128 + 10 {
        flood[0].counter = value.to_le_bytes();
        memory.spend(&gateway, &flood, now);
    }

    assert!(memory.counters() <= MAX_COUNTERS);
    assert_eq!([&small, &heavy].map(|charges| memory.spend(&gateway, charges, now)[0].spent), [1, 2]);
    assert_eq!(memory.spend(&gateway, &heavy, now + Duration::from_secs(60))[0].spent, 0);
    assert_eq!(memory.counters(), 1);
}
