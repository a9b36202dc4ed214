//! On OpenShift: stand-ins for its configuration APIs, its real kind of admission policy, and a fake of each cloud.

use portico_clouds::{Cloud, Fake, Proxy};
use serde_json::{Value, json};

use crate::harness::*;

const STAND_INS: [(&str, &str, &str); 7] = [
    ("IngressController", "ingresscontrollers", "operator.openshift.io"),
    ("CredentialsRequest", "credentialsrequests", "cloudcredential.openshift.io"),
    ("Infrastructure", "infrastructures", "config.openshift.io"),
    ("DNS", "dnses", "config.openshift.io"),
    ("Proxy", "proxies", "config.openshift.io"),
    ("APIServer", "apiservers", "config.openshift.io"),
    ("FeatureGate", "featuregates", "config.openshift.io"),
];
const REQUEST: &str = "credentialsrequest/portico --namespace openshift-cloud-credential-operator";
const SECRET: &str = "portico-system/portico-cloud-credentials";
const UDP_ROUTES: &str = "udproutes.gateway.networking.k8s.io";

struct Scene {
    test: Test,
    node: String,
    /// The apex of the public zones. The cluster's base domain is `ocp` below it.
    domain: String,
}

impl Scene {
    async fn start() -> Self {
        let test = Test::start_alone("on-openshift").await;
        test.defer("delete --ignore-not-found dnszone/openshift-public dnszone/openshift-private");
        test.defer(
            "delete --ignore-not-found -n portico-system secret/portico-cloud-credentials configmap/portico-trusted-ca",
        );
        test.defer("delete crd --selector test=$NS");
        for (kind, plural, group) in STAND_INS {
            let scope = if group == "config.openshift.io" { "Cluster" } else { "Namespaced" };
            let schema = "{openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}";
            test.apply(&format!(
                "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: {plural}.{group}, labels: {{test: $NS}}}}
spec:
  group: {group}
  scope: {scope}
  names: {{kind: {kind}, plural: {plural}}}
  versions: [{{name: v1, served: true, storage: true, schema: {schema}}}]
"
            ))
            .await;
        }
        test.wait_gone("Namespace", "openshift-cloud-credential-operator").await;
        test.defer("delete namespace openshift-cloud-credential-operator --wait=false");
        test.apply("{apiVersion: v1, kind: Namespace, metadata: {name: openshift-cloud-credential-operator}}").await;
        Self { node: node_ip(), domain: test.expand("$NS.example.org"), test }
    }

    async fn configure(&self, kind: &str, mut object: Value) {
        (object["apiVersion"], object["kind"]) = (json!("config.openshift.io/v1"), json!(kind));
        object["metadata"] = json!({"name": "cluster"});
        eventually(kind, async || kubectl("apply --server-side --validate=false -f -", &object.to_string())).await;
    }

    async fn platform(&self, status: Value) {
        self.configure("Infrastructure", json!({"status": {"platformStatus": status}})).await;
    }

    async fn fake(&self, cloud: Cloud, domain: &str) -> Fake {
        Fake::start(cloud, self.node.parse().unwrap(), domain).await.unwrap()
    }

    /// Goes by way of bare metal, which has neither zones nor credentials. Returns the new CredentialsRequest's spec.
    /// No zone calls anything until the test has filled its Secret.
    async fn move_to(&self, platform: Value, mut zones: Value) -> Value {
        kubectl("delete --ignore-not-found -n portico-system secret/portico-cloud-credentials", "").unwrap();
        zones["baseDomain"] = json!(format!("ocp.{}", self.domain));
        self.platform(json!({"type": "BareMetal"})).await;
        self.test.wait_gone("DNSZone", "openshift-public").await;
        self.test.wait_gone("DNSZone", "openshift-private").await;
        let request = || kubectl(&format!("get {REQUEST} --ignore-not-found --output jsonpath={{.spec}}"), "").unwrap();
        eventually("no CredentialsRequest", async || check(request(), String::is_empty)).await;
        self.configure("DNS", json!({"spec": zones})).await;
        self.platform(platform).await;
        eventually("a CredentialsRequest", async || serde_json::from_str(&request())).await
    }

    /// Plays the network operator and the cloud credential operator, and waits for the Gateway's name in each zone.
    async fn expect_published(&self, fakes: &[(&str, &Fake)]) {
        let test = &self.test;
        let bundle: String =
            fakes.iter().map(|(_, fake)| format!("# A comment, as in RHEL's bundle\n{}", fake.ca)).collect();
        let map = test.wait_exists("ConfigMap", "portico-system/portico-trusted-ca").await;
        assert_eq!(map["metadata"]["labels"]["config.openshift.io/inject-trusted-cabundle"], "true");
        test.patch("ConfigMap", "portico-system/portico-trusted-ca", json!({"data": {"ca-bundle.crt": bundle}})).await;
        for (zone, fake) in fakes {
            let provider = fake.provider();
            let (cloud, settings) = provider.as_object().unwrap().iter().next().unwrap();
            // OpenShift has no setting for these two clouds' endpoints, so an administrator's own has to stay.
            if ["google", "azure"].contains(&cloud.as_str()) {
                let endpoints = json!({"endpoint": settings["endpoint"], "tokenEndpoint": settings["tokenEndpoint"]});
                test.patch("DNSZone", zone, json!({"spec": {"provider": {cloud: endpoints}}})).await;
            }
            let message = test.wait_condition("DNSZone", zone, "Ready=False/InvalidCredentials").await;
            assert!(message.contains(SECRET), "{message}");
            let aimed = &test.get("DNSZone", zone).await["spec"]["provider"][cloud];
            assert_eq!(aimed["endpoint"], settings["endpoint"]);
        }
        let metadata = json!({"name": "portico-cloud-credentials", "namespace": "portico-system"});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": fakes[0].1.secret()});
        test.try_apply(&secret).await.unwrap();
        for (zone, fake) in fakes {
            let names = || -> Vec<String> {
                fake.state().zone.sets().filter(|set| set.kind == "A").map(|set| set.name.clone()).collect()
            };
            let wanted = [format!("*.gw.ocp.{}", self.domain)];
            eventually(&format!("{:?} {zone}", fake.cloud), async || check(names(), |names| *names == wanted)).await;
        }
    }

    async fn publishes_on_each_cloud(&self) {
        let (test, domain) = (&self.test, &self.domain);
        let aws = self.fake(Cloud::Route53, domain).await;
        let proxy = Proxy::start(aws.address).await.unwrap();
        let way_out = |no_proxy: &str| json!({"spec": {"trustedCA": {"name": "ours"}}, "status": {"httpsProxy": proxy.url, "noProxy": no_proxy}});
        self.configure("Proxy", way_out(".svc")).await;
        let given = aws.provider()["route53"].take();
        let endpoints = ["route53", "sts"].map(|name| json!({"name": name, "url": given["endpoint"]}));
        let platform = json!({"type": "AWS", "aws": {"region": "us-east-1", "serviceEndpoints": endpoints}});
        let request = self.move_to(platform, json!({"publicZone": {"id": given["hostedZoneID"]}})).await;
        assert_eq!(request["providerSpec"]["kind"], "AWSProviderSpec");
        assert_eq!(request["secretRef"], json!({"namespace": "portico-system", "name": "portico-cloud-credentials"}));
        self.expect_published(&[("openshift-public", &aws)]).await;
        assert!(proxy.tunnels() > 0);
        test.wait_condition_at("Gateway", "web", "/status/listeners/0", "DNSReady=True").await;
        test.wait_condition_at("Gateway", "web", "/status/listeners/1", "DNSReady=Unknown/UnmanagedDNS").await;

        // The proxy refuses all other fakes.
        self.configure("Proxy", way_out(&format!(".svc,{}/32", self.node))).await;
        let google = self.fake(Cloud::Google, domain).await;
        let platform = json!({"type": "GCP", "gcp": {"projectID": portico_clouds::account::GOOGLE_PROJECT}});
        let zones = json!({"publicZone": {"id": google.provider()["google"]["managedZone"]}});
        assert_eq!(self.move_to(platform, zones).await["providerSpec"]["kind"], "GCPProviderSpec");
        self.expect_published(&[("openshift-public", &google)]).await;

        let public = self.fake(Cloud::AzurePublic, domain).await;
        let private = self.fake(Cloud::AzurePrivate, &format!("ocp.{domain}")).await;
        private.state().account.secret = public.state().account.secret.clone();
        let id = |fake: &Fake| json!({"id": fake.provider()["azure"]["zoneID"]});
        let zones = json!({"publicZone": id(&public), "privateZone": id(&private)});
        assert_eq!(self.move_to(json!({"type": "Azure"}), zones).await["providerSpec"]["kind"], "AzureProviderSpec");
        self.expect_published(&[("openshift-public", &public), ("openshift-private", &private)]).await;

        let ibm = self.fake(Cloud::IbmCis, domain).await;
        let given = ibm.provider()["ibm"].take();
        let endpoints = ["CIS", "IAM"].map(|name| json!({"name": name, "url": given["endpoint"]}));
        let cloud = json!({"cisInstanceCRN": given["instanceCRN"], "serviceEndpoints": endpoints});
        let zones = json!({"publicZone": {"id": given["zoneID"]}, "privateZone": {"id": given["zoneID"]}});
        let request = self.move_to(json!({"type": "IBMCloud", "ibmcloud": cloud}), zones).await;
        assert_eq!(request["providerSpec"]["kind"], "IBMCloudProviderSpec");
        self.expect_published(&[("openshift-public", &ibm)]).await;

        self.platform(json!({"type": "BareMetal"})).await;
        test.wait_condition("Gateway", "web", "DNSReady=Unknown/UnmanagedDNS").await;
    }

    /// Like the ingress operator's, but for Portico alone, so that the test can still put things back.
    async fn guard_the_crds(&self) {
        let policy = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $NS}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apiextensions.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [customresourcedefinitions]}]
  validations:
    - expression: object.spec.group != 'gateway.networking.k8s.io' || !request.userInfo.username.endsWith(':portico-operator')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $NS}
spec: {policyName: $NS, validationActions: [Deny]}
";
        self.test.defer("delete validatingadmissionpolicy/$NS validatingadmissionpolicybinding/$NS --ignore-not-found");
        kubectl("apply -f -", &self.test.expand(policy)).unwrap();
    }

    /// The API server's count of the writes that the policy refused.
    fn refusals(&self) -> Vec<String> {
        let (metrics, policy) = (kubectl("get --raw /metrics", "").unwrap(), self.test.expand("policy=\"$NS\""));
        let counts = metrics.lines().filter(|line| line.contains("policy_check_total") && line.contains(&policy));
        counts.filter(|line| line.contains("\"deny\"")).map(str::to_owned).collect()
    }

    async fn follows_the_feature_gate(&self, gate: &str) {
        let test = &self.test;
        let gates = |list: &str| json!({"status": {"featureGates": [{"version": "4.19.0", list: [{"name": gate}]}]}});
        let leader = Installation::shared().leader(test).await["metadata"]["name"].take();
        let warnings = || {
            let log = kubectl(&format!("logs --namespace portico-system {}", leader.as_str().unwrap()), "").unwrap();
            log.matches("feature gates switch Gateway API off").count()
        };
        let before = warnings();
        self.configure("FeatureGate", gates("disabled")).await;
        eventually("the operator to go idle", async || check(warnings(), |count| *count > before)).await;
        test.patch("GatewayClass", "$CLASS", json!({"spec": {"description": gate}})).await;
        test.route("missing", "web", &format!("/{gate}"), "missing").await;
        test.wait_condition_at("HTTPRoute", "missing", "/status/parents/0", "ResolvedRefs=False").await;
        let class = test.get("GatewayClass", "$CLASS").await;
        assert_ne!(condition(&class["status"], "Accepted")["observedGeneration"], class["metadata"]["generation"]);
        self.configure("FeatureGate", gates("enabled")).await;
        test.wait_condition("GatewayClass", "$CLASS", "Accepted=True").await;
    }
}

/// One test, since no other can run beside it and the operator takes a while to notice new kinds.
#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn portico_follows_the_clusters_configuration() {
    let scene = Scene::start().await;
    let test = &scene.test;
    let control_plane = Installation::shared().control_plane_deployment(test).await;
    let stands_in = |it: &Value| it["spec"].to_string().contains("openshift.io/gateway-controller/v1");
    scene.configure("APIServer", json!({"spec": {"tlsSecurityProfile": {"type": "Modern"}}})).await;
    scene.configure("Infrastructure", json!({"status": {"infrastructureTopology": "HighlyAvailable"}})).await;
    scene.guard_the_crds().await;

    let (inside, outside) = (format!("*.gw.ocp.{}", scene.domain), format!("www.{}", scene.domain));
    let certificate = test.tls_secret("web", &inside).await;
    let listeners = json!([
        {"name": "https", "protocol": "HTTPS", "port": 443, "hostname": inside, "tls": {"certificateRefs": [{"name": "web"}]}},
        {"name": "outside", "protocol": "HTTP", "port": 80, "hostname": outside},
    ]);
    test.backend("app").await;
    test.gateway("web", json!({"listeners": listeners})).await;
    test.route("web", "web", "/", "app").await;
    test.wait("Deployment", &control_plane, "two replicas", |it| it["spec"]["replicas"] == 2 && !stands_in(it)).await;
    scene.platform(json!({"type": "BareMetal"})).await;

    // OpenShift's release of Gateway API may lack a kind, and Portico must not even try to add it.
    let mut udp_routes = test.get("CustomResourceDefinition", UDP_ROUTES).await;
    udp_routes["metadata"] = json!({"name": UDP_ROUTES, "annotations": udp_routes["metadata"]["annotations"], "labels": udp_routes["metadata"]["labels"]});
    test.delete("CustomResourceDefinition", UDP_ROUTES).await;
    test.wait_gone("CustomResourceDefinition", UDP_ROUTES).await;
    let as_portico = "create --dry-run=server --as system:serviceaccount:portico-system:portico-operator -f -";
    let is_denied = |result: &Result<String, String>| result.as_ref().is_err_and(|it| it.contains("denied request"));
    eventually("the policy", async || check(kubectl(as_portico, &udp_routes.to_string()), is_denied))
        .await
        .unwrap_err();
    let refusals = scene.refusals();
    assert!(matches!(&refusals[..], [count] if count.ends_with(" 1")), "{refusals:?}");

    scene.publishes_on_each_cloud().await;
    for gate in ["GatewayAPI", "GatewayAPIController"] {
        scene.follows_the_feature_gate(gate).await;
    }
    assert_eq!(scene.refusals(), refusals);

    let host = inside.replace('*', "app");
    let address = std::net::SocketAddr::new(test.wait_programmed("web").await.parse().unwrap(), 443);
    let ask = async |newest| {
        answer_with(https(&certificate).resolve(&host, address).tls_version_max(newest), &format!("https://{host}/"))
            .await
    };
    let both = async || (ask(reqwest::tls::Version::TLS_1_3).await, ask(reqwest::tls::Version::TLS_1_2).await);
    let is_modern = |(new, old): &(String, String)| new == "app" && old.contains("ProtocolVersion");
    eventually("TLS 1.3 alone", async || check(both().await, is_modern)).await;

    // Leaves the shared installation as it was before the next test starts.
    kubectl(&test.expand("delete validatingadmissionpolicybinding/$NS"), "").unwrap();
    kubectl(&test.expand("delete crd --selector test=$NS"), "").unwrap();
    let _ = kubectl("create -f -", &udp_routes.to_string());
    test.wait_exists("CustomResourceDefinition", UDP_ROUTES).await;
    let is_as_before = |it: &Value| stands_in(it) && !it["spec"].to_string().contains("PORTICO_TLS_MIN_VERSION");
    test.wait("Deployment", &control_plane, "its usual settings", is_as_before).await;
    test.wait_rolled_out(&control_plane).await;
}
