//! Our verdicts on regular expressions and certificates, against those of real Envoy.

use std::process::{Command, Stdio};

use portico_routing::certificate::{KeyPair, parse_ca_bundle};
use portico_routing::regex;
use tempfile::TempDir;

use crate::support::*;

#[rustfmt::skip]
const REGEX_PIECES: &[&str] = &[
    "a", "z", "k", "é", "0", "1", "7", "9", " ", "-", ",", ":", "<", ">", "=", "!", "_", "#", "&&", ".", "^", "$", "|",
    "(", "(", ")", ")", ")", "(?", "(?:", "(?i)", "(?i:", "(?-", "(?s-m)", "(?U", "(?x)", "(?P<n>", "(?<n>", "(?P<", "(?<é1>", "(?P=n)",
    "[", "[", "[^", "]", "]", "]", "[:", ":]", "[:alpha:]", "[:^word:]", "[:nope:]", "a-z", "z-a",
    "*", "+", "?", "{", "}", "{2}", "{0}", "{1,}", "{,3}", "{3,2}", "{02}", "{40}", "{2,30}", "{1000}", "{1001}", "{9999999999}",
    "\\", r"\\", r"\d", r"\W", r"\b", r"\A", r"\z", r"\Z", r"\C", r"\Q", r"\E", r"\h", r"\n", r"\e", r"\<", r"\-", r"\]",
    r"\0", r"\1", r"\12", r"\8", r"\x", r"\x4", r"\x41", r"\x{", r"\x{D800}", r"\x{10FFFF}", r"\x{FF}", r"\x{100}", r"\377", r"\400", "ª", "€", r"\u0041",
    r"\p", r"\pZ", r"\p{", r"\p{Greek}", r"\P{^Cs}", r"\p{greek}", r"\p{Any}", r"\p{Letter}", r"\p{Kawi}", r"\p{Garay}",
];

/// The admin interface compiles `name_regex` just as it does the patterns of routes, and says at once if it cannot.
#[tokio::test]
async fn random_regular_expressions_get_the_same_verdict() {
    let folder = TempDir::new().unwrap();
    let socket = folder.path().join("admin");
    let bootstrap = portico_xds::bootstrap::for_local("a/b", "test", &socket, &socket);
    let config = json!({"admin": bootstrap["admin"], "layered_runtime": bootstrap["layered_runtime"]}).to_string();
    let mut envoy = tokio::process::Command::new(tool("envoy"));
    envoy.args(["--disable-hot-restart", "--concurrency", "1", "--config-yaml", &config]);
    let _envoy = envoy.stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    eventually("Envoy listens", async || tokio::net::UnixStream::connect(&socket).await.is_ok()).await;
    let mut admin = Connection::over(tokio::net::UnixStream::connect(&socket).await.unwrap()).await;

    let mut random = fastrand::Rng::with_seed(1);
    let mut verdicts = [0; 2];
    for _ in 0..20_000 {
        let pattern: String = (0..random.usize(1..=7)).map(|_| *random.choice(REGEX_PIECES).unwrap()).collect();
        let encoded: String = pattern.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let reply =
            admin.send(request("admin", &format!("/config_dump?resource=static_listeners&name_regex={encoded}"))).await;
        let ours = regex::validate(&pattern);
        assert_eq!(ours.is_ok(), reply.status == 200, "{pattern:?}: we say {ours:?}, Envoy {}", reply.status);
        verdicts[usize::from(ours.is_ok())] += 1;
    }
    assert!(verdicts.iter().all(|count| *count > 4000), "the patterns are one-sided: {verdicts:?}");
}

#[tokio::test]
async fn the_largest_regular_expressions_that_we_accept_load() {
    let pieces = [r"\pL", r"(?i:\P{Po})", r"(?i:[^k-s])", r"\W", ".", "(ab|cd)", "(?i:é)"];
    let rules = pieces.map(|piece| {
        let growing = (1..).map(|copies| format!("/(?:{}){{0,1000}}", piece.repeat(copies)));
        regex_rule(&growing.take_while(|pattern| regex::validate(pattern).is_ok()).last().unwrap(), "app")
    });
    let run = Run::start(&[plain_gateway(), route("large", &[], rules), backend("app").await]).await;
    assert_eq!(run.get("example.com", "/").await.answer(), "app");
}

/// Changes one byte at a time. Envoy must load, as a leaf, as an issuer and as an authority, all that we accept.
#[test]
fn damaged_certificates_that_we_accept_load() {
    let pki = Pki::new();
    let extensions =
        "subjectAltName=DNS:example.com,IP:192.0.2.1\nkeyUsage=critical,digitalSignature\nbasicConstraints=CA:FALSE";
    let (_, key) = pki.leaf("leaf", P256, "/C=DE/O=Example", extensions);
    let (leaf, issuer) = (pki.der("leaf"), pki.der("issuer"));
    let mut random = fastrand::Rng::with_seed(1);
    let (mut contexts, mut refused) = (Vec::new(), 0);
    let mut whole = [leaf, issuer].concat();
    for at in 0..whole.len() {
        let original = whole[at];
        for byte in [original ^ (1 << random.u8(..8)), original.wrapping_add(1), random.u8(..), 0] {
            whole[at] = byte;
            let (Ok(pair), Ok(bundle)) = (KeyPair::parse(&whole, key.as_bytes()), parse_ca_bundle(&whole)) else {
                refused += 1;
                continue;
            };
            let inline = |text: &str| json!({"inline_string": text});
            let certificate =
                json!({"certificate_chain": inline(pair.chain_pem()), "private_key": inline(pair.key_pem())});
            let context =
                json!({"tls_certificates": [certificate], "validation_context": {"trusted_ca": inline(&bundle)}});
            contexts.push((format!("byte {at} from {original:#04x} to {byte:#04x}"), context));
        }
        whole[at] = original;
    }
    assert!(refused > 500 && contexts.len() > 500, "{refused} refused, {} accepted", contexts.len());
    assert_loads(&contexts);
}

/// Halves a batch that fails, to name the culprit.
fn assert_loads(contexts: &[(String, Value)]) {
    let chain = |(index, (_, context)): (usize, &(String, Value))| {
        let type_url = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext";
        let socket = json!({"name": "tls", "typed_config": {"@type": type_url, "common_tls_context": context}});
        json!({"filter_chain_match": {"destination_port": index + 1}, "transport_socket": socket})
    };
    let chains: Vec<Value> = contexts.iter().enumerate().map(chain).collect();
    let address = json!({"socket_address": {"address": "127.0.0.1", "port_value": 0}});
    let config = json!({"static_resources": {"listeners": [{"address": address, "filter_chains": chains}]}});
    let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    let outcome =
        finish(Command::new(tool("envoy")).args(["--mode", "validate", "-l", "error", "-c"]).arg(file.path()), "");
    if outcome.code != 0 {
        assert!(contexts.len() > 1, "{}: {}", contexts[0].0, outcome.stderr);
        contexts.chunks(contexts.len().div_ceil(2)).for_each(assert_loads);
        panic!("only the whole batch fails: {}", outcome.stderr);
    }
}
