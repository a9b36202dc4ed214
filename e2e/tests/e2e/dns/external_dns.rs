//! A zone whose records are handed to external-dns.

use serde_json::json;

use super::*;

/// The part of external-dns's API that Portico writes. Any other field is refused.
const DEFINITION: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dnsendpoints.externaldns.k8s.io
  annotations: {api-approved.kubernetes.io: 'unapproved, for tests'}
spec:
  group: externaldns.k8s.io
  names: {kind: DNSEndpoint, plural: dnsendpoints}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                endpoints:
                  type: array
                  items:
                    type: object
                    properties:
                      dnsName: {type: string}
                      recordType: {type: string}
                      recordTTL: {type: integer}
                      targets: {type: array, items: {type: string}}
";

async fn wait_endpoints(wanted: Value) {
    let read = async || {
        let list = kubectl("get dnsendpoints --namespace portico-system --selector team=edge --output json", "")?;
        let endpoints = serde_json::from_str::<Value>(&list).unwrap()["items"][0]["spec"]["endpoints"].clone();
        check(endpoints, |endpoints| *endpoints == wanted).map_err(|endpoints| endpoints.to_string())
    };
    eventually("the DNSEndpoint", read).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn records_are_delegated_not_confirmed_and_outlive_the_zone() {
    let test = start("external").await;
    test.defer("delete crd dnsendpoints.externaldns.k8s.io --ignore-not-found");
    test.defer("delete configmap --namespace portico-system --selector portico.dev/dns-zone=$NS");
    let provider = json!({"externalDNS": {"labels": {"team": "edge"}}});
    test.any_zone("$NS", json!({"domain": "$NS.example.org", "provider": provider, "driftCheckSeconds": 1})).await;
    test.dns_gateway("web", &["*.$NS.example.org"], "192.0.2.1", json!({})).await;
    assert!(test.wait_record("web", "Published=False/ProviderError").await.contains("install external-dns"));

    test.apply(DEFINITION).await;
    assert!(test.wait_record("web", "Published=Unknown/Delegated").await.contains("does not confirm"));
    test.wait_condition("DNSZone", "$NS", "Ready=True/Delegated").await;
    test.wait_condition("Gateway", "web", "DNSReady=Unknown").await;
    let endpoint = |name: &str, record_type: &str, target: &str| json!([{"dnsName": test.expand(name), "recordType": record_type, "recordTTL": 30, "targets": [target]}]);
    wait_endpoints(endpoint("*.$NS.example.org", "A", "192.0.2.1")).await;

    test.dns_gateway("web", &["www.$NS.example.org"], "lb.example.net", json!({})).await;
    let moved = endpoint("www.$NS.example.org", "CNAME", "lb.example.net");
    wait_endpoints(moved.clone()).await;
    kubectl("delete dnsendpoints --all --namespace portico-system", "").unwrap();
    wait_endpoints(moved.clone()).await;

    // A lost ConfigMap costs neither a name that nobody publishes any longer, nor the right to delete one.
    test.parameters("web", json!({"dns": {"managementPolicy": "Unmanaged"}})).await;
    test.wait_record("web", "Published=Unknown/UnmanagedDNS").await;
    test.dns_gateway("zoo", &["zoo.$NS.example.org"], "192.0.2.2", json!({})).await;
    let both = |target| json!([moved[0], endpoint("zoo.$NS.example.org", "A", target)[0]]);
    wait_endpoints(both("192.0.2.2")).await;
    test.delete("ConfigMap", "portico-system/portico-external-dns-$NS").await;
    test.move_gateway("zoo", "192.0.2.3").await;
    wait_endpoints(both("192.0.2.3")).await;
    test.delete("Gateway", "zoo").await;
    wait_endpoints(moved.clone()).await;
    test.parameters("web", json!({"dns": {"managementPolicy": "Managed"}})).await;
    test.wait_record("web", "Published=Unknown/Delegated").await;

    test.delete("DNSZone", "$NS").await;
    test.wait_record("web", "Published=Unknown/UnmanagedDNS").await;
    wait_endpoints(moved).await;
}
