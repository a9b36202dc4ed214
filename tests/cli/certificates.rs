//! Certificates and keys as people store them, served by real Envoy or refused with a cause.

use crate::support::*;

/// A Secret's contents, and the chain that it must serve or the cause for which it must be refused.
struct Case {
    name: &'static str,
    chain: Vec<u8>,
    key: Vec<u8>,
    expected: Result<Vec<Vec<u8>>, &'static str>,
}

fn case(
    name: &'static str,
    chain: impl Into<Vec<u8>>,
    key: impl Into<Vec<u8>>,
    expected: Result<Vec<Vec<u8>>, &'static str>,
) -> Case {
    Case { name, chain: chain.into(), key: key.into(), expected }
}

/// All cases share one port, so a bad one that reached Envoy would take the others with it.
async fn assert_outcomes(cases: &[Case]) {
    let host = |case: &Case| format!("{}.example.com", case.name);
    let listeners: Vec<Value> = cases.iter().map(|case| https_listener(case.name, &host(case), case.name)).collect();
    let secrets: Vec<Value> = cases.iter().map(|case| tls_secret(case.name, &case.chain, &case.key)).collect();
    let objects = [gateway(listeners), list(secrets), route("all", &[], [rule("/", "app")]), backend("app").await];
    let (checked, run) = (check(&objects), Run::start(&objects).await);
    for case in cases {
        let status = checked.listener(case.name, "ResolvedRefs");
        let served = served_chain(run.port(HTTPS), &host(case)).await;
        match &case.expected {
            Ok(chain) => {
                assert!(status.starts_with("True") && served == *chain, "{}: {status}", case.name);
                let mut connection = Connection::http2(run.port(HTTPS), &host(case)).await;
                assert_eq!(connection.send(request(&host(case), "/")).await.answer(), "app", "{}", case.name);
            }
            Err(cause) => {
                let is_refused = status.starts_with("False/InvalidCertificateRef") && status.contains(cause);
                assert!(is_refused && served.is_empty(), "{}: {status}", case.name);
            }
        }
    }
}

#[tokio::test]
async fn every_way_of_saving_one_certificate_serves_the_same_chain() {
    let pki = Pki::new();
    let (leaf, key) = pki.usual_leaf("leaf");
    let (issuer, root) = (pki.read("issuer.crt"), pki.read("root.crt"));
    let chain = format!("{leaf}{issuer}");
    let served = || Ok(vec![pki.der("leaf"), pki.der("issuer")]);
    let edited = |name, edit: &dyn Fn(&str) -> Vec<u8>| case(name, edit(&chain), edit(&key), served());
    let bare = |pem: &str| pem.lines().filter(|line| !line.starts_with("-----")).collect::<String>();
    pki.run("pkcs12 -export -in leaf.crt -inkey leaf.key -certfile issuer.crt -passout pass:x -out all.p12");
    let bags = pki.run("pkcs12 -in all.p12 -passin pass:x -nodes");
    let pkcs7 = "crl2pkcs7 -nocrl -certfile issuer.crt -certfile leaf.crt";
    let trusted = [pki.run("x509 -in leaf.crt -trustout -addtrust serverAuth"), issuer.clone().into()].concat();
    let described = [pki.run("x509 -in leaf.crt -text"), pki.run("x509 -in issuer.crt -text")].concat();
    let sec1 = [pki.run("ecparam -name prime256v1"), pki.run("ec -in leaf.key")].concat();
    let whole_chain = Ok(vec![pki.der("leaf"), pki.der("issuer"), pki.der("root")]);

    assert_outcomes(&[
        edited("plain", &|pem| pem.into()),
        edited("crlf", &|pem| pem.replace('\n', "\r\n").into()),
        edited("bom", &|pem| format!("\u{feff}{pem}").into()),
        edited("utf16", &|pem| format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        edited("indented", &|pem| pem.lines().map(|line| format!("\t  {line} \n\n")).collect::<String>().into()),
        edited("no-final-newlines", &|pem| pem.replace("-\n-", "--").trim_end().into()),
        edited("one-line", &|pem| pem.replace('\n', " ").into()),
        edited("escaped", &|pem| pem.replace('\n', "\\n").into()),
        case("described", described, pki.run("pkey -in leaf.key -text"), served()),
        case("bag-attributes", bags.clone(), bags.clone(), served()),
        case("key-in-chain", bags, "", served()),
        case("sec1", &*chain, sec1, served()),
        case("no-public-key", &*chain, pki.run("ec -in leaf.key -no_public"), served()),
        case("compressed-key", &*chain, pki.run("ec -in leaf.key -conv_form compressed"), served()),
        case("explicit-key", &*chain, pki.run("ec -in leaf.key -param_enc explicit"), served()),
        case("wrong-label", &*chain, key.replace("PRIVATE", "RSA PRIVATE"), served()),
        case("der", [pki.der("leaf"), pki.der("issuer")].concat(), pki.run("pkey -in leaf.key -outform DER"), served()),
        case("no-armour", bare(&leaf), bare(&key), Ok(vec![pki.der("leaf")])),
        case("pkcs7", pki.run(pkcs7), &*key, served()),
        case("pkcs7-der", pki.run(&format!("{pkcs7} -outform DER")), &*key, served()),
        case("trusted", trusted, &*key, served()),
        case("duplicates", format!("{leaf}{chain}{issuer}"), &*key, served()),
        case("out-of-order", format!("{root}{leaf}{issuer}"), &*key, whole_chain),
    ])
    .await;
}

#[tokio::test]
async fn every_kind_of_certificate_that_envoy_can_use_is_served() {
    let pki = Pki::new();
    let names = "subjectAltName=DNS:*.example.com";
    let kind = |name, key_options, subject, extensions| {
        let (leaf, key) = pki.leaf(name, key_options, subject, extensions);
        case(name, leaf, key, Ok(vec![pki.der(name)]))
    };
    let rsa = kind("rsa", "-algorithm RSA", "/CN=a", names);
    let pkcs1 = case("pkcs1", &*rsa.chain, pki.run("rsa -in rsa.key -traditional"), rsa.expected.clone());
    let (_, key) = pki.usual_leaf("old");
    let validity = "-not_before 20200101000000Z -not_after 20210101000000Z";
    pki.run(&format!("x509 -req -in old.csr -CA issuer.crt -CAkey issuer.key {validity} -out old.crt"));
    let expired = pki.read("old.crt") + &pki.read("issuer.crt");

    assert_outcomes(&[
        rsa,
        pkcs1,
        kind("rsa-exponent-3", "-algorithm RSA -pkeyopt rsa_keygen_pubexp:3", "/CN=a", names),
        kind("p384", "-algorithm EC -pkeyopt ec_paramgen_curve:P-384", "/CN=a", names),
        kind("p521", "-algorithm EC -pkeyopt ec_paramgen_curve:P-521", "/CN=a", names),
        kind("ed25519", "-algorithm ED25519", "/CN=a", names),
        kind("version-1", P256, "/CN=a", ""),
        kind("no-subject", P256, "/", names),
        kind("only-an-address", P256, "/O=a", "subjectAltName=IP:192.0.2.1"),
        case("expired", expired, key, Ok(vec![pki.der("old"), pki.der("issuer")])),
        case("self-signed", pki.read("root.crt"), pki.read("root.key"), Ok(vec![pki.der("root")])),
    ])
    .await;
}

#[tokio::test]
async fn a_bad_certificate_fails_only_its_own_listener_and_names_the_cause() {
    let pki = Pki::new();
    let (leaf, key) = pki.usual_leaf("leaf");
    let (_, renewed_key) = pki.usual_leaf("renewed");
    let issuer = pki.read("issuer.crt");
    let kind = |name, key_options: &str, subject, extensions, cause| {
        let (leaf, key) = pki.leaf(name, key_options, subject, extensions);
        case(name, leaf, key, Err(cause))
    };
    let archive = pki.run("pkcs12 -export -in leaf.crt -inkey leaf.key -passout pass:x");
    let without_a_line: String =
        leaf.split_inclusive('\n').enumerate().filter(|(at, _)| *at != 3).map(|(_, line)| line).collect();
    let encoded = |text: &str| base64::Engine::encode(&base64::engine::general_purpose::STANDARD, text);

    assert_outcomes(&[
        case("fine", &*leaf, &*key, Ok(vec![pki.der("leaf")])),
        case("half-renewed", &*leaf, renewed_key, Err("does not match")),
        case("issuers-key", format!("{leaf}{issuer}"), pki.read("issuer.key"), Err("key of the issuer")),
        kind("rsa-1024", "-algorithm RSA -pkeyopt rsa_keygen_bits:1024", "/CN=a", "", "1024 bits"),
        kind("rsa-pss", "-algorithm RSA-PSS", "/CN=a", "", "RSA-PSS"),
        kind("three-primes", "-algorithm RSA -pkeyopt rsa_keygen_primes:3", "/CN=a", "", "two primes"),
        kind("p224", "-algorithm EC -pkeyopt ec_paramgen_curve:P-224", "/CN=a", "", "curve"),
        kind("secp256k1", "-algorithm EC -pkeyopt ec_paramgen_curve:secp256k1", "/CN=a", "", "curve"),
        kind("explicit", &format!("{P256} -pkeyopt ec_param_enc:explicit"), "/CN=a", "", "explicit curve parameters"),
        kind("ed448", "-algorithm ED448", "/CN=a", "", "Ed448"),
        kind("must-staple", P256, "/CN=a", "tlsfeature=status_request", "must-staple"),
        kind("nameless", P256, "/O=a", "subjectAltName=email:a@example.com", "neither a common name"),
        kind("cannot-sign", P256, "/CN=a", "keyUsage=keyAgreement", "digitalSignature"),
        case("encrypted", &*leaf, pki.run("pkey -in leaf.key -aes128 -passout pass:word"), Err("passphrase")),
        case("encrypted-sec1", &*leaf, pki.run("ec -in leaf.key -aes128 -passout pass:word"), Err("passphrase")),
        case("swapped", &*key, &*leaf, Err("no usable certificate, but a private key")),
        case("request", pki.read("leaf.csr"), &*key, Err("signing request")),
        case("public-key", &*leaf, pki.run("pkey -in leaf.key -pubout"), Err("a public key")),
        case("pkcs12", archive, &*key, Err("PKCS#12")),
        case("cut-short", format!("{leaf}{}", &issuer[..200]), &*key, Err("no END line")),
        case("damaged-leaf", format!("{without_a_line}{issuer}"), &*key, Err("certificate 1 is damaged")),
        case("encoded-twice", encoded(&leaf), encoded(&key), Err("once too often")),
        case("empty", "", "", Err("empty")),
        case("prose", "Hello world", "Hello world", Err("no certificate")),
    ])
    .await;
}

#[tokio::test]
async fn a_half_renewed_secret_stops_no_other_listener_and_recovers() {
    let pki = Pki::new();
    let ((old, old_key), (new, new_key)) = (pki.usual_leaf("old"), pki.usual_leaf("new"));
    let listeners = [https_listener("a", "a.example.com", "a"), https_listener("rest", "*.example.com", "rest")];
    let objects =
        |chain, key| [gateway(listeners.clone()), tls_secret("a", chain, key), tls_secret("rest", &old, &old_key)];
    let mut run = Run::start(&objects(&old, &old_key)).await;

    assert_contains(&run.apply(&objects(&old, &new_key)).await, "does not match");
    assert_eq!(served_chain(run.port(HTTPS), "b.example.com").await, [pki.der("old")]);
    let is_refused = async || served_chain(run.port(HTTPS), "a.example.com").await.is_empty();
    eventually("the broken listener refuses connections rather than pass them to the wildcard", is_refused).await;

    run.apply(&objects(&new, &new_key)).await;
    assert_eq!(served_chain(run.port(HTTPS), "a.example.com").await, [pki.der("new")]);
}
