//! From a Gateway to a record in each cloud. The operator's Pod calls a strict fake on the node.

use portico_clouds::{Cloud, Fake, Set};
use portico_e2e::load_balancer::ADDRESSES;
use serde_json::json;

use crate::harness::*;

struct Scene {
    fake: Fake,
    test: Test,
    /// The Gateway's hostname.
    wildcard: String,
}

impl Scene {
    /// A zone with someone else's record in it, and a Gateway of the same visibility.
    async fn start(cloud: Cloud) -> Self {
        let test = Test::start(&format!("{cloud:?}").to_lowercase()).await;
        let domain = test.expand("$NS.example.org");
        let node = node_ip().parse().unwrap();
        let fake = Fake::start(cloud, node, &domain).await.unwrap();
        fake.state().zone.put(Set::new(&format!("www.{domain}"), "A", 300, ["198.51.100.1"]));
        let scene = Self { fake, test, wildcard: format!("*.apps.{domain}") };
        let (test, visibility) = (&scene.test, if cloud.is_private() { "Private" } else { "Public" });

        scene.store_credentials().await;
        // Without the zone, the records of a failed test do not wait for a fake that is gone.
        test.defer("delete dnszone $NS --wait=false --ignore-not-found");
        let spec = json!({
            "domain": domain,
            "visibility": visibility,
            "provider": scene.fake.provider(),
            "credentialsSecretRef": {"name": "cloud-credentials", "namespace": test.namespace},
            "http": {"caBundle": scene.fake.ca},
            "allowedNamespaces": {"from": "All"},
        });
        let metadata = json!({"name": test.namespace});
        let zone = json!({"apiVersion": "portico.dev/v1", "kind": "DNSZone", "metadata": metadata, "spec": spec});
        test.try_apply(&zone).await.unwrap();

        test.annotate("Namespace", "$NS", ADDRESSES, Some("192.0.2.1,192.0.2.2,2001:db8::1")).await;
        let infrastructure = test.parameters("dns", json!({"dns": {"visibility": visibility}})).await;
        let listeners = json!([{"name": "http", "protocol": "HTTP", "port": 80, "hostname": scene.wildcard}]);
        test.gateway("web", json!({"listeners": listeners, "infrastructure": infrastructure})).await;
        scene
    }

    async fn store_credentials(&self) {
        let (metadata, data) = (json!({"name": "cloud-credentials"}), self.fake.secret());
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
        self.test.try_apply(&secret).await.unwrap();
    }

    /// Waits until the Gateway's name has exactly these records, each written `TYPE value`.
    async fn wait_records(&self, wanted: &[&str]) {
        let records = || -> Vec<String> {
            let state = self.fake.state();
            let sets = state.zone.sets().filter(|set| set.name == self.wildcard);
            let line = |set: &Set, value: &str| format!("{} {}", set.kind, value.trim_end_matches('.'));
            sets.flat_map(|set| set.values().into_iter().map(move |value| line(set, value))).collect()
        };
        eventually(&format!("the records {wanted:?}"), async || check(records(), |records| records == wanted)).await;
    }
}

/// The load balancer later turns into `hostname`, for which the cloud should hold `records`.
async fn publishes_a_gateway(cloud: Cloud, hostname: &str, records: &[&str]) {
    let scene = Scene::start(cloud).await;
    let (test, fake) = (&scene.test, &scene.fake);
    scene.wait_records(&["A 192.0.2.1", "A 192.0.2.2", "AAAA 2001:db8::1"]).await;
    test.wait_condition("Gateway", "web", "DNSReady=True").await;

    fake.state().account.rotate();
    test.annotate("Service", &test.proxy_name("web"), ADDRESSES, Some(hostname)).await;
    test.wait_condition("DNSZone", "$NS", "Ready=False/InvalidCredentials").await;
    test.wait_condition("Gateway", "web", "DNSReady=False").await;
    scene.store_credentials().await;
    scene.wait_records(records).await;
    test.wait_condition("Gateway", "web", "DNSReady=True").await;

    test.delete("Gateway", "web").await;
    eventually("the DNSRecords to go", async || check(test.list("DNSRecord", "").await, Vec::is_empty)).await;
    let left: Vec<String> = fake.state().zone.sets().map(|set| format!("{} {}", set.name, set.kind)).collect();
    assert_eq!(left, ["$NS.example.org NS", "$NS.example.org SOA", "www.$NS.example.org A"].map(|it| test.expand(it)));
}

async fn publishes_a_gateway_with_a_cname(cloud: Cloud) {
    publishes_a_gateway(cloud, "lb.example.net", &["CNAME lb.example.net"]).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn route53_publishes_a_gateway() {
    let elb = "a1-123.elb.us-east-1.amazonaws.com";
    publishes_a_gateway(Cloud::Route53, elb, &[&format!("A {elb}"), &format!("AAAA {elb}")]).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn google_cloud_dns_publishes_a_gateway() {
    publishes_a_gateway_with_a_cname(Cloud::Google).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn azure_dns_publishes_a_gateway() {
    publishes_a_gateway_with_a_cname(Cloud::AzurePublic).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn azure_private_dns_publishes_a_gateway() {
    publishes_a_gateway_with_a_cname(Cloud::AzurePrivate).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn ibm_cis_publishes_a_gateway() {
    publishes_a_gateway_with_a_cname(Cloud::IbmCis).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn ibm_dns_services_publishes_a_gateway() {
    publishes_a_gateway_with_a_cname(Cloud::IbmDnsServices).await;
}

/// A dry run, since the samples name the real clouds.
#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_manuals_sample_zones_are_valid() {
    let _in_the_dev_cluster = Test::start("samples").await;
    let blocks = include_str!("../../../docs/dns-providers.md").split("```yaml\n").skip(1);
    let zones = blocks.filter_map(|block| block.split("```").next()).filter(|block| block.contains("kind: DNSZone"));
    let accepted = kubectl("create --dry-run=server --validate=strict -f -", &zones.collect::<Vec<_>>().join("---\n"));
    assert_eq!(accepted.unwrap().lines().count(), 4);
}
