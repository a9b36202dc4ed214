//! Whatever users write that an API server could store, Envoy takes what we make of it.

use fastrand::Rng;

use crate::support::*;

const HOSTNAMES: [&str; 5] = ["a.test", "b.a.test", "*.test", "*.a.test", "1.2.3.4"];
const HEADERS: [&str; 9] = [
    "x-a",
    "X-A",
    "Host",
    "cookie",
    "content-length",
    "connection",
    "x-portico-scope",
    "x-envoy-retry-on",
    "!#$%&'*+.^_`|~",
];
const TEXTS: [&str; 14] =
    ["v", " ", "%", "%REQ(", "%%s", "a\r\nb", "\0", "\u{7f}", "é😀", "\\1", "$1", "{a}", "a;b=c", ":path"];
const PATHS: [&str; 14] =
    ["/", "/a", "/a/", "/a?b#c", "//a", "/a/../b", "/%2F", "/%", "/a+(b)$*", "a", "", "/é", "/a b\n", "/\\0"];
const REGEXES: [&str; 11] =
    [".*", "/a|/b", "^/a$", "(", r"\Qa", r"a\\$", r"\x{100}", "[é-ü]+", "(?i)a", "a{1000}", "^*"];
const DURATIONS: [&str; 5] = ["0s", "1ms", "10s", "1h1m1s1ms", "99999h99999h99999h99999h"];
const ORIGINS: [&str; 6] = ["*", "https://*", "http://*.a.test:80", "https://a.test", "a.test", "://("];

struct Generator(Rng);

impl Generator {
    fn one<T: Into<Value> + Clone>(&mut self, choices: &[T]) -> Value {
        choices[self.0.usize(..choices.len())].clone().into()
    }

    /// Null, which means absent, half of the time.
    fn maybe<T: Into<Value> + Clone>(&mut self, choices: &[T]) -> Value {
        if self.0.bool() { self.one(choices) } else { Value::Null }
    }

    fn rarely(&mut self, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.0.u8(..4) == 0 { make(self) } else { Value::Null }
    }

    fn several(&mut self, counts: std::ops::Range<usize>, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.0.usize(counts)).map(|_| make(self)).collect()
    }

    /// An API server refuses a set that repeats an entry.
    fn set_of(&mut self, choices: &[&str]) -> Value {
        let mut entries = self.several(0..3, |this| this.one(choices));
        entries.as_array_mut().unwrap().dedup();
        entries
    }

    fn names(&mut self) -> Value {
        self.set_of(&HEADERS)
    }

    fn listener(&mut self, name: String) -> Value {
        let protocol = self.one(&["HTTP", "HTTP", "HTTPS", "HTTPS", "TLS", "TLS", "TCP", "UDP"]);
        let offset = ["HTTP", "HTTPS", "TLS", "TCP", "UDP"].iter().position(|known| protocol == *known).unwrap();
        let port = if self.0.u8(..6) == 0 { HTTP + self.0.u16(..5) } else { HTTP + offset as u16 };
        let certificates = self.several(1..3, |this| json!({"name": this.one(&["ecdsa", "ecdsa", "rsa", "missing"])}));
        let mode = if protocol == "TLS" { self.one(&["Terminate", "Passthrough"]) } else { Value::Null };
        let tls = matches!(offset, 1 | 2).then(|| json!({"mode": mode, "certificateRefs": certificates}));
        let hostname = (offset < 3).then(|| self.maybe(&HOSTNAMES));
        json!({"name": name, "port": port, "protocol": protocol, "hostname": hostname, "tls": tls})
    }

    fn gateway(&mut self) -> Value {
        let mut gateway = gateway((0..8).map(|index| self.listener(format!("l{index}"))).collect::<Value>());
        let frontend = self.rarely(|this| {
            let mode = this.one(&["AllowValidOnly", "AllowInsecureFallback"]);
            json!({"default": {"validation": {"mode": mode, "caCertificateRefs": this.authorities()}}})
        });
        let backend = self.rarely(|this| json!({"clientCertificateRef": {"name": this.one(&["rsa", "missing"])}}));
        gateway["spec"]["tls"] = json!({"frontend": frontend, "backend": backend});
        gateway
    }

    fn authorities(&mut self) -> Value {
        self.several(1..3, |this| json!({"group": "", "kind": "ConfigMap", "name": this.one(&["ca", "ca", "missing"])}))
    }

    fn reference(&mut self) -> Value {
        json!({"name": self.one(&["a", "a", "b", "empty", "missing"]), "port": self.one(&[80, 80, 81, 82])})
    }

    fn path_modifier(&mut self) -> Value {
        match self.0.u8(..3) {
            0 => json!({"type": "ReplaceFullPath", "replaceFullPath": self.one(&PATHS)}),
            1 => json!({"type": "ReplacePrefixMatch", "replacePrefixMatch": self.one(&PATHS)}),
            _ => Value::Null,
        }
    }

    fn filter(&mut self, is_grpc: bool) -> Value {
        let headers =
            |this: &mut Self| this.several(0..2, |this| json!({"name": this.one(&HEADERS), "value": this.one(&TEXTS)}));
        match self.0.u8(..if is_grpc { 3 } else { 7 }) {
            kind @ (0 | 1) => filter(
                if kind == 0 { "RequestHeaderModifier" } else { "ResponseHeaderModifier" },
                json!({"set": headers(self), "add": headers(self), "remove": self.names()}),
            ),
            2 => {
                let fraction =
                    json!({"numerator": self.one(&[0, 1, i32::MAX]), "denominator": self.one(&[1, 3, i32::MAX])});
                filter("RequestMirror", json!({"backendRef": self.reference(), "fraction": self.maybe(&[fraction])}))
            }
            3 => filter("URLRewrite", json!({"hostname": self.maybe(&["a.test"]), "path": self.path_modifier()})),
            4 => filter(
                "RequestRedirect",
                json!({
                    "scheme": self.maybe(&["http", "https"]),
                    "hostname": self.maybe(&["a.test"]),
                    "port": self.maybe(&[1, 80, 443, 65535]),
                    "statusCode": self.maybe(&[301, 303, 307, 308]),
                    "path": self.path_modifier(),
                }),
            ),
            5 => filter(
                "CORS",
                json!({
                    "allowOrigins": self.set_of(&ORIGINS),
                    "allowMethods": self.several(0..2, |this| this.one(&["*", "GET"])),
                    "allowHeaders": self.names(),
                    "exposeHeaders": self.names(),
                    "allowCredentials": self.0.bool(),
                    "maxAge": self.maybe(&[1, i32::MAX]),
                }),
            ),
            _ => filter(
                "ExternalAuth",
                json!({
                    "protocol": self.one(&["HTTP", "GRPC"]),
                    "backendRef": self.reference(),
                    "http": {"path": self.maybe(&PATHS), "allowedHeaders": self.names(), "allowedResponseHeaders": [self.one(&["x-a", "", ":path"])]},
                    "grpc": {"allowedHeaders": self.names()},
                    "forwardBody": {"maxSize": self.maybe(&[0, 1, 65535])},
                }),
            ),
        }
    }

    fn conditions(&mut self) -> Value {
        self.several(0..2, |this| match this.0.bool() {
            true => json!({"name": this.one(&HEADERS), "value": this.one(&TEXTS)}),
            false => json!({"type": "RegularExpression", "name": this.one(&HEADERS), "value": this.one(&REGEXES)}),
        })
    }

    fn request_match(&mut self, is_grpc: bool) -> Value {
        let is_regex = self.0.u8(..4) == 0;
        let (kind, values) =
            if is_regex { ("RegularExpression", &REGEXES[..]) } else { ("Exact", &["a.B", ".a", "_"][..]) };
        if is_grpc {
            let method = json!({"type": kind, "service": self.maybe(values), "method": self.maybe(values)});
            return json!({"method": method, "headers": self.conditions()});
        }
        let path = match is_regex {
            true => json!({"type": kind, "value": self.one(values)}),
            false => json!({"type": self.maybe(&["Exact"]), "value": self.maybe(&PATHS)}),
        };
        let method = self.rarely(|this| this.one(&["GET", "CONNECT"]));
        json!({"path": path, "method": method, "headers": self.rarely(Self::conditions), "queryParams": self.rarely(Self::conditions)})
    }

    fn rule(&mut self, kind: &str) -> Value {
        let (is_http, is_grpc) = (kind == "HTTPRoute", kind == "GRPCRoute");
        let filters = |this: &mut Self| this.several(1..3, |this| this.filter(is_grpc));
        let references = self.several(0..4, |this| {
            let reference = with(this.reference(), "weight", this.maybe(&[0, 1, 7, 1_000_000]));
            with(reference, "filters", (is_http || is_grpc).then(|| this.rarely(filters)))
        });
        let mut rule = json!({"backendRefs": references});
        if is_http || is_grpc {
            rule["matches"] = self.several(0..3, |this| this.request_match(is_grpc));
            rule["filters"] = filters(self);
            rule["sessionPersistence"] = self.rarely(|this| {
                json!({"type": this.maybe(&["Header"]), "sessionName": this.maybe(&HEADERS), "absoluteTimeout": this.maybe(&DURATIONS)})
            });
        }
        if is_http {
            rule["timeouts"] = self
                .rarely(|this| json!({"request": this.maybe(&DURATIONS), "backendRequest": this.maybe(&DURATIONS)}));
            rule["retry"] = self.rarely(|this| {
                json!({"codes": this.maybe(&[[400, 599]]), "attempts": this.maybe(&[1, i32::MAX]), "backoff": this.maybe(&DURATIONS)})
            });
        }
        rule
    }

    fn route(&mut self, name: String) -> Value {
        let kinds =
            ["HTTPRoute", "HTTPRoute", "HTTPRoute", "HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"];
        let kind = kinds[self.0.usize(..kinds.len())];
        let hostnames =
            (!matches!(kind, "TCPRoute" | "UDPRoute")).then(|| self.several(0..3, |this| this.one(&HOSTNAMES)));
        let rules = self.several(1..5, |this| this.rule(kind));
        let route =
            object(kind, &name, json!({"parentRefs": [{"name": GATEWAY}], "hostnames": hostnames, "rules": rules}));
        // Only this version of the connection routes may have several rules, or no hostname.
        let version = if matches!(kind, "HTTPRoute" | "GRPCRoute") { "v1" } else { "v1alpha2" };
        with(route, "apiVersion", format!("gateway.networking.k8s.io/{version}"))
    }

    fn policy(&mut self) -> Value {
        let mut validation = match self.0.bool() {
            true => json!({"wellKnownCACertificates": "System"}),
            false => json!({"caCertificateRefs": self.authorities()}),
        };
        validation["hostname"] = self.one(&["a.test", "1.2.3.4"]);
        validation["subjectAltNames"] = self.several(0..3, |this| match this.0.bool() {
            true => json!({"type": "Hostname", "hostname": this.one(&HOSTNAMES)}),
            false => json!({"type": "URI", "uri": this.one(&["spiffe://a.test/b", ""])}),
        });
        let target =
            json!({"group": "", "kind": "Service", "name": self.one(&["a", "b"]), "sectionName": self.maybe(&["web"])});
        object("BackendTLSPolicy", "policy", json!({"targetRefs": [target], "validation": validation}))
    }
}

/// No request is sent, so the endpoints are never dialled.
fn fixed_objects() -> Value {
    let pki = Pki::new();
    let ((ecdsa, ecdsa_key), (rsa, rsa_key)) =
        (pki.usual_leaf("ecdsa"), pki.leaf("rsa", "-algorithm RSA", "/CN=a.test", ""));
    let ports = json!([
        {"name": "web", "port": 80},
        {"name": "dgram", "port": 80, "protocol": "UDP"},
        {"name": "h2", "port": 81, "appProtocol": "kubernetes.io/h2c"},
    ]);
    let endpoints = json!([{"addresses": ["127.0.0.1"]}, {"addresses": ["127.0.0.2"]}, {"addresses": ["127.0.0.1"]}]);
    let ca = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ca"}, "data": {"ca.crt": pki.read("root.crt")}});
    list([
        list([tls_secret("ecdsa", ecdsa, ecdsa_key), tls_secret("rsa", rsa, rsa_key), ca]),
        list(["a", "b", "empty"].map(|name| service(name, json!({"ports": ports})))),
        list(["a", "b"].map(|name| endpoint_slice(name, name, ports.clone(), endpoints.clone()))),
    ])
}

/// `Run` fails a test as soon as Envoy rejects anything.
#[tokio::test]
async fn envoy_takes_all_that_we_generate() {
    let fixed = fixed_objects();
    let mut run = Run::start(&[plain_gateway()]).await;
    let mut generated = String::new();
    for seed in 0..40 {
        println!("seed {seed}");
        let mut generator = Generator(Rng::with_seed(seed));
        let routes: Value = (0..30).map(|index| generator.route(format!("r{index}"))).collect();
        let objects = [fixed.clone(), generator.gateway(), generator.policy(), list(routes)];
        run.apply(&objects).await;
        if seed < 6 {
            generated += &finish(portico().args(["translate", "-f", "-"]), documents(&objects)).stdout;
        }
    }
    // Most random rules are refused, and those test nothing here.
    for feature in [
        "ExtAuthz",
        "CorsPolicy",
        "StatefulSessionPerRoute",
        "request_mirror_policies",
        "\"redirect\"",
        "retry_policy",
        "UdpProxy",
        "TcpProxy",
        "UpstreamTlsContext",
    ] {
        assert!(generated.contains(feature), "the generator never reaches {feature}");
    }
}
