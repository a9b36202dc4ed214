//! Breaks the cluster in one way after another. `portico doctor` must name each cause, and nothing once it is mended.

use serde_json::{Value, json};

use crate::harness::*;

struct Patient {
    test: Test,
    arguments: String,
}

impl Patient {
    fn new(test: Test, installation: &Installation) -> Self {
        Self { test, arguments: format!("doctor -n $NS -o json --controller-name {}", installation.controller_name) }
    }

    fn examine(&self) -> (i32, Value) {
        let ran = self.test.portico(&self.arguments);
        (ran.code, serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}")))
    }

    async fn wait_healthy(&self) {
        let is_healthy = |(code, report): &(i32, Value)| {
            *code == 0 && report["findings"] == json!([]) && report["unchecked"] == json!([])
        };
        eventually("doctor to find nothing", async || check(self.examine(), is_healthy)).await;
    }

    async fn wait_finding(&self, reason: &str, detail: &str) {
        let find = async || {
            let (code, mut report) = self.examine();
            let is_it = |it: &&Value| it["reason"] == reason && it["message"].as_str().unwrap().contains(detail);
            let found = report["findings"].as_array().unwrap().iter().find(is_it).cloned();
            found.map(|finding| (code, finding)).ok_or_else(|| report["findings"].take())
        };
        let (code, finding) = eventually(&format!("{reason} with {detail:?}"), find).await;
        assert!(finding["fix"].is_string() && (code == 1 || finding["level"] == "warning"), "{code} {finding}");
    }

    /// Applies `objects`, and deletes them again.
    async fn suffer(&self, objects: &[Value], reason: &str, detail: &str) {
        let text: String = objects.iter().map(|object| format!("---\n{object}\n")).collect();
        self.test.apply(&text).await;
        self.wait_finding(reason, detail).await;
        kubectl(&self.test.expand("delete --namespace $NS --filename -"), &self.test.expand(&text)).unwrap();
        self.wait_healthy().await;
    }
}

fn object(kind: &str, spec: Value) -> Value {
    let is_gateway_api = matches!(kind, "Gateway" | "HTTPRoute");
    let version = if is_gateway_api {
        "gateway.networking.k8s.io/v1"
    } else if kind == "Service" {
        "v1"
    } else {
        "portico.dev/v1"
    };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": "sick"}, "spec": spec})
}

fn route(parent: &str, hostname: Option<&str>, backend: Value) -> Value {
    let rules = json!([{"matches": [{"path": {"value": "/sick"}}], "backendRefs": [backend]}]);
    object(
        "HTTPRoute",
        json!({"parentRefs": [{"name": parent}], "hostnames": Vec::from_iter(hostname), "rules": rules}),
    )
}

fn certificate(name: &str, days: i64) -> Value {
    let (key, mut settings) =
        (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::new([name.to_owned()]).unwrap());
    let end = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24 * days)).to_zoned(jiff::tz::TimeZone::UTC);
    settings.not_after = rcgen::date_time_ymd(end.year().into(), end.month().unsigned_abs(), end.day().unsigned_abs());
    let files = json!({"tls.crt": settings.self_signed(&key).unwrap().pem(), "tls.key": key.serialize_pem()});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "site"}, "stringData": files})
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn it_names_each_mistake_in_routes_gateways_and_certificates() {
    let patient = Patient::new(Test::start("doctor").await, &Installation::shared());
    let (test, name) = (&patient.test, patient.test.expand("www.$NS.example.com"));
    test.bind_zone(json!({})).await;
    test.try_apply(&certificate(&name, 90)).await.unwrap();
    let tls = json!({"certificateRefs": [{"name": "site"}]});
    test.gateway(
        "web",
        json!({"listeners": [{"name": "https", "protocol": "HTTPS", "port": 443, "hostname": name, "tls": tls}]}),
    )
    .await;
    test.backend("app").await;
    test.route("web", "web", "/", "app").await;
    test.wait_condition("Gateway", "web", "DNSReady=True").await;
    patient.wait_healthy().await;
    let tree = test.portico("doctor web -n $NS").stdout;
    for part in [
        "GatewayClass $CLASS\n└─ Gateway $NS/web: ",
        "1 ready, 1 with the newest",
        "└─ DNSRecord www.",
        "No problem was found.",
    ] {
        assert!(tree.contains(&test.expand(part)), "{tree}");
    }

    let app = || json!({"name": "app", "port": 8080});
    let idle = object("Service", json!({"selector": {"app": "typo"}, "ports": [{"port": 80}]}));
    let twin = object("HTTPRoute", test.get("HTTPRoute", "web").await["spec"].take());
    let policy =
        json!({"targetRefs": [{"kind": "HTTPRoute", "name": "web"}], "basicAuth": {"secretRef": {"name": "absent"}}});
    let foreign = json!({"name": "kubernetes", "namespace": "default", "port": 443});
    let gateway = |class: &str, parameters: Option<&str>| {
        let reference =
            |name| json!({"parametersRef": {"group": "portico.dev", "kind": "GatewayParameters", "name": name}});
        let infrastructure = parameters.map_or(json!({}), reference);
        let listeners = json!([{"name": "http", "protocol": "HTTP", "port": 80}]);
        object("Gateway", json!({"gatewayClassName": class, "listeners": listeners, "infrastructure": infrastructure}))
    };
    test.configure_class(json!({"allowedOverrides": {"fields": ["*"]}})).await;
    let tuned = |spec: Value| vec![object("GatewayParameters", spec), gateway("$CLASS", Some("sick"))];
    for (objects, reason, detail) in [
        (vec![route("web", None, json!({"name": "typo", "port": 80}))], "BackendNotFound", "/typo does not exist"),
        (vec![route("web", None, foreign)], "RefNotPermitted", "ReferenceGrant"),
        (
            vec![idle, route("web", None, json!({"name": "sick", "port": 80}))],
            "NoEndpoints",
            "/sick has no ready endpoint",
        ),
        (vec![route("web", Some("other.example.org"), app())], "NoMatchingListenerHostname", ""),
        (vec![route("wbe", None, app())], "ParentNotFound", "/wbe does not exist"),
        (vec![twin], "RuleShadowed", "comes first and matches the same requests"),
        (vec![object("SecurityPolicy", policy)], "Invalid", "/absent"),
        (vec![gateway("no-$CLASS", None)], "ClassNotFound", "does not exist"),
        (vec![gateway("$CLASS", Some("absent"))], "InvalidParameters", "/absent does not exist"),
        (
            tuned(json!({"service": {"loadBalancerClass": "example.com/none"}})),
            "LoadBalancerPending",
            "no load-balancer controller",
        ),
        (tuned(json!({"proxy": {"nodeSelector": {"no": "where"}}})), "ProxiesNotReady", "Unschedulable"),
    ] {
        patient.suffer(&objects, reason, detail).await;
    }

    for (secret, reason, detail) in [
        (certificate("other.example.org", 90), "CertificateNameMismatch", "for other.example.org"),
        (certificate(&name, 5), "CertificateExpiresSoon", "valid until"),
        (certificate(&name, -2), "CertificateExpired", "valid until"),
    ] {
        test.try_apply(&secret).await.unwrap();
        patient.wait_finding(reason, detail).await;
    }
    test.delete("Secret", "site").await;
    patient.wait_finding("InvalidCertificateRef", "/site does not exist").await;
    test.try_apply(&certificate(&name, 90)).await.unwrap();
    patient.wait_healthy().await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn it_names_each_fault_of_dns_and_of_portico_itself() {
    let (test, portico) = Test::start_with_own_portico("surgeon").await;
    let patient = Patient::new(test, &portico);
    let test = &patient.test;
    let zone = async |mut settings: Value| {
        settings["controllerName"] = portico.controller_name.clone().into();
        test.bind_zone(settings).await;
    };
    zone(json!({})).await;
    let listeners =
        |hostname: &str| json!({"listeners": [{"name": "http", "protocol": "HTTP", "port": 80, "hostname": hostname}]});
    test.gateway("web", listeners("www.$NS.example.com")).await;
    test.wait_condition("Gateway", "web", "DNSReady=True").await;
    patient.wait_healthy().await;

    test.apply("{apiVersion: v1, kind: Secret, metadata: {name: wrong}, stringData: {secret: d3Jvbmc=}}").await;
    zone(json!({"credentialsSecretRef": {"name": "wrong", "namespace": "$NS"}})).await;
    patient.wait_finding("InvalidCredentials", "TSIG").await;
    zone(json!({})).await;
    patient.wait_healthy().await;

    let record = |name: &str| {
        object(
            "DNSRecord",
            json!({"controllerName": portico.controller_name, "dnsName": name, "recordType": "A", "targets": ["192.0.2.1"]}),
        )
    };
    patient.suffer(&[record("www.$NS.example.com.")], "DomainAlreadyInUse", "").await;
    patient.suffer(&[record("nowhere.example.com.")], "UnmanagedDNS", "nowhere.example.com").await;
    let built_in = json!({"domain": "own.$NS.example.com", "controllerName": portico.controller_name, "provider": {"builtIn": {"replicas": 1}}});
    test.any_zone("own-$NS", built_in).await;
    patient.suffer(&[record("www.own.$NS.example.com.")], "ZoneNotDelegated", "the parent zone needs").await;

    let role = test.get("Role", "$NS-system/portico-control-plane").await["rules"].take();
    test.patch("Role", "$NS-system/portico-control-plane", json!({"rules": []})).await;
    patient.wait_finding("PermissionMissing", "ServiceAccount portico-control-plane may not get leases").await;
    test.patch("Role", "$NS-system/portico-control-plane", json!({"rules": role})).await;
    patient.wait_healthy().await;

    let control_plane = portico.control_plane_deployment(test).await;
    portico.scale(test, "operator", 0).await;
    patient.wait_finding("PorticoNotReady", "portico-operator has 0 of 0 Pods ready").await;
    test.patch("Deployment", &control_plane, json!({"spec": {"replicas": 0}})).await;
    patient.wait_finding("ProxyOutOfSync", "is not connected to the control plane").await;
    test.gateway("web", listeners("new.$NS.example.com")).await;
    patient.wait_finding("StatusOutdated", "").await;
    portico.scale(test, "operator", 1).await;
    patient.wait_healthy().await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn as_a_preflight_it_needs_no_installation_and_checks_the_crds() {
    const ANNOTATE: &str =
        "annotate --overwrite crd tcproutes.gateway.networking.k8s.io gateway.networking.k8s.io/bundle-version";
    let mut patient = Patient::new(Test::start_alone("preflight").await, &Installation::shared());
    patient.arguments = "doctor -n $NS -o json --controller-name example.com/absent".to_owned();
    patient.wait_finding("NotInstalled", "").await;
    patient.arguments += " --preflight";
    patient.test.gateway("web", json!({})).await;
    patient.wait_healthy().await;

    let crd = patient.test.get("CustomResourceDefinition", "tcproutes.gateway.networking.k8s.io").await;
    let version = crd["metadata"]["annotations"]["gateway.networking.k8s.io/bundle-version"].as_str().unwrap();
    patient.test.defer(&format!("{ANNOTATE}={version}"));
    kubectl(&format!("{ANNOTATE}=v0.8.0"), "").unwrap();
    patient.wait_finding("UnsupportedVersion", "v0.8.0").await;
    patient.wait_finding("MixedVersions", "").await;
}
