//! JSON Web Tokens.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::*;

/// Signs tokens with an Ed25519 key, or with an RSA key.
pub struct Issuer {
    pki: Pki,
    name: &'static str,
    is_rsa: bool,
}

fn encoded(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

impl Issuer {
    pub fn new(name: &'static str, is_rsa: bool) -> Self {
        let pki = Pki::new();
        pki.run(&format!("genpkey -algorithm {} -out signing.key", if is_rsa { "RSA" } else { "ED25519" }));
        Self { pki, name, is_rsa }
    }

    fn keys(&self) -> Value {
        // Both kinds of key end their encoding with their bytes; RSA adds five for its exponent.
        let public = self.pki.run("pkey -in signing.key -pubout -outform DER");
        let end = public.len();
        json!({"keys": [match self.is_rsa {
            true => json!({"kty": "RSA", "e": "AQAB", "n": encoded(&public[end - 261..end - 5])}),
            false => json!({"kty": "OKP", "crv": "Ed25519", "x": encoded(&public[end - 32..])}),
        }]})
    }

    pub fn provider(&self) -> Value {
        json!({"name": self.name, "issuer": self.name, "jwks": {"inline": self.keys().to_string()}})
    }

    pub fn bearer(&self, claims: Value) -> String {
        let (algorithm, digest) = if self.is_rsa { ("RS256", "-digest sha256") } else { ("EdDSA", "") };
        let claims = if claims["iss"].is_null() { with(claims, "iss", self.name) } else { claims };
        let signed = format!("{}.{}", encoded(json!({"alg": algorithm}).to_string()), encoded(claims.to_string()));
        self.pki.write("token", &signed);
        let signature = self.pki.run(&format!("pkeyutl -sign -rawin {digest} -inkey signing.key -in token"));
        format!("Bearer {signed}.{}", encoded(signature))
    }
}

async fn answers(run: &Run, host: &str, path: &str, tokens: &[&String]) -> Vec<String> {
    let mut answers = Vec::new();
    for token in tokens {
        answers.push(run.send(request(host, path).header("authorization", *token)).await.answer());
    }
    answers
}

#[tokio::test]
async fn a_token_of_any_provider_passes_and_gives_its_claims_to_the_backend() {
    let (staff, guests) = (Issuer::new("staff", true), Issuer::new("guests", false));
    let copies = json!([{"claim": "sub", "header": "X-User"}, {"claim": r"example\.com/org.name", "header": "X-Org"}]);
    let strict = with(with(staff.provider(), "audiences", ["shop"]), "claimsToHeaders", copies);
    let by_cookie = with(guests.provider(), "from", [json!({"type": "Cookie", "name": "token"})]);
    let policies = [
        ("either", json!({"jwt": {"providers": [strict, guests.provider()]}})),
        ("optional", json!({"jwt": {"providers": [strict], "optional": true}})),
        ("cookie", json!({"jwt": {"providers": [by_cookie]}})),
    ];
    let run = Run::start(&[site("SecurityPolicy", &policies), backend("app").await]).await;
    let alice = staff.bearer(json!({"sub": "alice", "aud": "shop", "example.com/org": {"name": "100%"}}));
    let guest = guests.bearer(json!({}));
    let expired = staff.bearer(json!({"aud": "shop", "exp": 1}));
    let elsewhere = staff.bearer(json!({"aud": "bank"}));
    let forged = guests.bearer(json!({"iss": "staff", "aud": "shop"}));

    for host in HOSTS {
        let tokens = [&alice, &guest, &expired, &elsewhere, &forged];
        assert_eq!(answers(&run, host, "/either", &tokens).await, ["app", "app", "401", "403", "401"], "{host}");
        assert_eq!(answers(&run, host, "/optional", &[&alice, &forged]).await, ["app", "401"], "{host}");
        assert_eq!(answers(&run, host, "/optional", &[&forged.replace("Bearer", "bEARER")]).await, ["401"], "{host}");
        assert_eq!(run.get(host, &format!("/either?access_token={}", &guest[7..])).await.answer(), "401", "{host}");
        let cookie = request(host, "/cookie").header("cookie", format!("token={}", &guest[7..]));
        assert_eq!(run.send(cookie).await.answer(), "app", "{host}");

        let posing = |path| request(host, path).header("x-user", "eve");
        let seen = run.send(posing("/either").header("authorization", &alice)).await.seen;
        assert_eq!([&seen["headers"]["x-user"], &seen["headers"]["x-org"]], ["alice", "100%"], "{host}");
        for sent in [posing("/optional"), posing("/either").header("authorization", &guest)] {
            let reply = run.send(sent).await;
            assert_eq!((reply.answer(), &reply.seen["headers"]["x-user"]), ("app".into(), &Value::Null), "{host}");
        }
    }
}

#[tokio::test]
async fn claims_and_scopes_authorize() {
    let (staff, guests) = (Issuer::new("staff", false), Issuer::new("guests", false));
    let jwt = |allow| json!({"jwt": {"providers": [staff.provider(), guests.provider()], "allow": allow}});
    let policies = [
        ("scopes", jwt(json!([{"scopes": ["read", "write"]}, {"methods": ["DELETE"], "scopes": ["read"]}]))),
        (
            "claims",
            jwt(json!([{"provider": "staff", "claims": [{"name": "realm.roles", "values": ["admin", "true"]}]}])),
        ),
        ("provider", jwt(json!([{"provider": "guests"}]))),
    ];
    let run = Run::start(&[site("SecurityPolicy", &policies), backend("app").await]).await;
    let scopes = [json!({"scope": "read write"}), json!({"scp": ["write", "read"]}), json!({"scope": "read writer"})];
    let scopes = scopes.map(|claims| staff.bearer(claims));
    let roles = [json!(["user", "admin"]), json!("admin"), json!(true), json!(["administrator"])];
    let roles = roles.map(|roles| staff.bearer(json!({"realm": {"roles": roles}})));
    let guest = guests.bearer(json!({"realm": {"roles": "admin"}}));

    for host in HOSTS {
        assert_eq!(answers(&run, host, "/scopes", &scopes.each_ref()).await, ["app", "app", "403"], "{host}");
        let delete = request(host, "/scopes").method("DELETE").header("authorization", &scopes[2]);
        assert_eq!(run.send(delete).await.answer(), "app", "{host}");
        assert_eq!(answers(&run, host, "/claims", &roles.each_ref()).await, ["app", "app", "app", "403"], "{host}");
        assert_eq!(answers(&run, host, "/claims", &[&guest]).await, ["403"], "{host}");
        assert_eq!(answers(&run, host, "/provider", &[&guest, &roles[0]]).await, ["app", "403"], "{host}");
    }
}

#[tokio::test]
async fn keys_are_fetched_from_a_service_or_from_a_verified_host() {
    let (issuer, impostor) = (Issuer::new("staff", false), Issuer::new("staff", false));
    let keys = issuer.keys();
    let app = axum::Router::new().route("/keys", axum::routing::get(move || async move { axum::Json(keys) }));
    issuer.pki.leaf("host", P256, "/CN=localhost", "subjectAltName=DNS:localhost");
    let url = format!("https://localhost:{}/keys", serve_tls(app.clone(), issuer.pki.server_config("host")).await);
    let jwt = |remote| json!({"jwt": {"providers": [{"name": "staff", "jwks": {"remote": remote}}]}});
    let policies = [
        ("service", jwt(json!({"url": "http://id.example.com/keys", "backendRef": {"name": "keys", "port": 80}}))),
        ("host", jwt(json!({"url": url, "caCertificateRef": {"name": "trusted"}}))),
        ("untrusted", jwt(json!({"url": url, "caCertificateRef": {"name": "other"}}))),
    ];
    let authority = |name, of: &Issuer| config_map(name, "data", json!({"ca.crt": of.pki.read("root.crt")}));
    let run = Run::start(&[
        site("SecurityPolicy", &policies),
        list([authority("trusted", &issuer), authority("other", &impostor)]),
        list([local_service("keys", serve(app).await), backend("app").await]),
    ])
    .await;
    let tokens = [&issuer.bearer(json!({})), &impostor.bearer(json!({}))];

    eventually("the host's name is resolved", async || answers(&run, "a.test", "/host", &tokens).await[0] == "app")
        .await;
    for host in HOSTS {
        for (path, expected) in [("/service", "app"), ("/host", "app"), ("/untrusted", "401")] {
            assert_eq!(answers(&run, host, path, &tokens).await, [expected, "401"], "{host}{path}");
        }
    }
}
