//! Manifests written for OpenShift, on AWS.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use portico_clouds::MotoRelay;
use serde_json::json;

use super::*;

const MANIFESTS: &str = r#"
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: openshift-default
spec:
  controllerName: openshift.io/gateway-controller/v1
  description: OpenShift default GatewayClass using Istio
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: my-gateway
  namespace: default
spec:
  gatewayClassName: openshift-default
  listeners:
  - {name: http, protocol: HTTP, port: 80, hostname: "*.apps.openshift.example.com"}
  - name: https
    protocol: HTTPS
    port: 443
    hostname: "*.apps.openshift.example.com"
    tls: {mode: Terminate, certificateRefs: [{name: my-cert}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: my-app
  namespace: default
spec:
  parentRefs: [{name: my-gateway}]
  hostnames: [myapp.apps.openshift.example.com]
  rules:
  - matches: [{path: {type: PathPrefix, value: /}}]
    backendRefs: [{name: my-app-service, port: 8080}]
"#;

struct Moto(Child);

impl Moto {
    /// Returns its URL too.
    fn start() -> (Self, String) {
        let mut command = Command::new("moto_server");
        command.args(["--host", &node_ip(), "--port", "0"]).env("AWS_EC2_METADATA_DISABLED", "true");
        let mut moto = Self(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        let mut log = BufReader::new(moto.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let url = log.find_map(|line| Some(line.split_once("Running on ")?.1.trim().to_owned())).unwrap();
        std::thread::spawn(move || log.count());
        (moto, url)
    }
}

impl Drop for Moto {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

async fn route53(request: reqwest::RequestBuilder) -> String {
    let signature = "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/route53/aws4_request, Signature=0";
    let response = request.header("authorization", signature).header("content-type", "text/xml").send().await;
    response.unwrap().error_for_status().unwrap().text().await.unwrap()
}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    xml.split_once(&format!("<{name}>"))?.1.split('<').next()
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_wildcard_in_route53_is_an_alias_of_the_load_balancer() {
    let (_moto, endpoint) = Moto::start();
    let relay = MotoRelay::start(&endpoint).await.unwrap();
    let mut test = Test::start("on-aws").await;
    let (client, zones) = (http().build().unwrap(), format!("{endpoint}/2013-04-01/hostedzone"));
    let creation = "<CreateHostedZoneRequest xmlns=\"https://route53.amazonaws.com/doc/2013-04-01/\">\
                    <Name>openshift.example.com</Name><CallerReference>1</CallerReference></CreateHostedZoneRequest>";
    let created = route53(client.post(&zones).body(creation)).await;
    let sets = format!("{zones}/{}/rrset", element(&created, "Id").unwrap().trim_start_matches("/hostedzone/"));
    let aliases = async || -> Vec<String> {
        let alias = |set: &str| {
            let name = element(set, "Name")?.replace("\\052", "*");
            Some(format!("{name} {} {}", element(set, "Type")?, element(set, "DNSName")?.trim_end_matches('.')))
        };
        route53(client.get(&sets)).await.split("<ResourceRecordSet>").filter_map(alias).collect()
    };
    test.apply("{apiVersion: v1, kind: Secret, metadata: {name: cloud-credentials}, stringData: {aws_access_key_id: test, aws_secret_access_key: test}}").await;
    let provider = json!({"route53": {"endpoint": relay.url}});
    let secret = json!({"name": "cloud-credentials", "namespace": "$NS"});
    let zone = test.namespace.clone();
    test.any_zone(
        &zone,
        json!({"domain": "openshift.example.com", "provider": provider, "credentialsSecretRef": secret}),
    )
    .await;

    test.namespace = "default".to_owned();
    test.defer(&format!("annotate namespace default {ADDRESSES}-"));
    test.defer("delete gatewayclass openshift-default --ignore-not-found --wait=false");
    test.defer(
        "delete --namespace default --ignore-not-found gateway/my-gateway httproute/my-app secret/my-cert \
         service/my-app-service deployment/my-app-service",
    );
    test.annotate("Namespace", "default", ADDRESSES, Some("elb")).await;
    test.backend("my-app-service").await;
    test.apply(MANIFESTS).await;

    // The name is published while the certificate is still missing, as an ACME challenge needs.
    test.wait_condition("Gateway", "my-gateway", "DNSReady=True").await;
    let address = test.get("Gateway", "my-gateway").await["status"]["addresses"][0].take();
    let hostname = address["value"].as_str().unwrap();
    assert!(address["type"] == "Hostname" && hostname.ends_with(".elb.amazonaws.com"), "{address}");
    assert_eq!(aliases().await, ["A", "AAAA"].map(|kind| format!("*.apps.openshift.example.com. {kind} {hostname}")));
    let record = test.get("DNSRecord", &test.record_of("my-gateway").await).await;
    assert_eq!((&record["spec"]["recordType"], &record["spec"]["targets"]), (&json!("CNAME"), &json!([hostname])));

    let app = "myapp.apps.openshift.example.com";
    let certificate = test.tls_secret("my-cert", app).await;
    let ip = dig(hostname, "A").pop().unwrap().parse().unwrap();
    for url in [format!("http://{app}/"), format!("https://{app}/")] {
        let ask = async || answer_with(https(&certificate).resolve(app, std::net::SocketAddr::new(ip, 0)), &url).await;
        eventually(&url, async || check(ask().await, |got| got == "my-app-service")).await;
    }

    let record = record["metadata"]["name"].as_str().unwrap();
    test.delete("Gateway", "my-gateway").await;
    test.wait_gone("DNSRecord", record).await;
    assert_eq!(aliases().await, NOTHING);
}
