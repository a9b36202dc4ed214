//! What follows from an OpenShift cluster's configuration.

use portico_common::json::remove_nulls;
use portico_crds::{DNSZoneSpec, Visibility};
use portico_operator::context::openshift as config;
use portico_operator::desired::openshift::credentials::request;
use portico_operator::desired::openshift::{tls, zones};
use portico_operator::settings::CloudIdentity;
use serde_json::{Value, json};

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// The domain and provider of the public zone and of the private one.
fn zones_of(platform: &str, dns: &str) -> Value {
    let mut dns = yaml(dns);
    dns["baseDomain"] = json!("ocp.example.com");
    json!([Visibility::Public, Visibility::Private].map(|visibility| {
        let mut spec = zones::zone(&yaml(platform), &dns, visibility, portico_crds::CONTROLLER_NAME)?;
        remove_nulls(&mut spec);
        let parsed: DNSZoneSpec = serde_json::from_value(spec.clone()).unwrap();
        assert_eq!(parsed.subdomains.unwrap(), ["ocp.example.com"]);
        assert_eq!(parsed.shadows_public, visibility == Visibility::Private);
        Some(json!({parsed.domain: spec["provider"]}))
    }))
}

#[test]
fn on_aws_the_private_zone_is_found_by_tags_and_has_its_own_role() {
    let zones = zones_of(
        "{type: AWS, aws: {region: us-gov-west-1, serviceEndpoints: [{name: route53, url: 'https://r53.test'}]}}",
        "{publicZone: {id: Z1}, privateZone: {tags: {Name: ocp-int}}, platform: {aws: {privateZoneIAMRole: role}}}",
    );
    let wanted = "
- example.com: {route53: {hostedZoneID: Z1, region: us-gov-west-1, endpoint: 'https://r53.test'}}
- ocp.example.com: {route53: {tags: {Name: ocp-int}, assumeRoleARN: role, region: us-gov-west-1, endpoint: 'https://r53.test'}}";
    assert_eq!(zones, yaml(wanted));
}

#[test]
fn each_cloud_names_its_zones_in_its_own_way() {
    for (platform, dns, wanted) in [
        (
            "{type: GCP, gcp: {projectID: p}}",
            "{publicZone: {id: outer}, privateZone: {id: projects/host/managedZones/inner}}",
            "[{example.com: {google: {managedZone: outer, project: p}}},
              {ocp.example.com: {google: {managedZone: projects/host/managedZones/inner}}}]",
        ),
        (
            "{type: Azure, azure: {cloudName: AzureChinaCloud}}",
            "{publicZone: {id: /s/dnszones/OCP.example.com}}",
            "[{ocp.example.com: {azure: {zoneID: /s/dnszones/OCP.example.com, cloud: AzureChinaCloud}}}, null]",
        ),
        (
            "{type: IBMCloud, ibmcloud: {cisInstanceCRN: cis, serviceEndpoints: [{name: IAM, url: 'https://iam.test'}]}}",
            "{publicZone: {id: z}, privateZone: {id: z}}",
            "[{example.com: {ibm: {instanceCRN: cis, zoneID: z, tokenEndpoint: 'https://iam.test'}}}, null]",
        ),
        (
            "{type: PowerVS, powervs: {dnsInstanceCRN: dns}}",
            "{privateZone: {id: z}}",
            "[null, {example.com: {ibm: {instanceCRN: dns, zoneID: z}}}]",
        ),
        ("{type: Azure, azure: {cloudName: AzureStackCloud}}", "{publicZone: {id: /s/example.com}}", "[null, null]"),
        ("{type: AWS}", "{publicZone: {}, privateZone: {id: '', tags: {}}}", "[null, null]"),
        ("{type: BareMetal}", "{publicZone: {id: z}}", "[null, null]"),
    ] {
        assert_eq!(zones_of(platform, dns), yaml(wanted), "{platform}");
    }
}

#[test]
fn a_request_asks_for_a_token_only_when_the_operator_has_an_identity() {
    let given = |text: &str| Some(text.to_owned());
    let identity = CloudIdentity {
        aws_role_arn: given("role"),
        azure_client_id: given("client"),
        gcp_service_account: given("portico@p"),
        gcp_project_number: given("1"),
        gcp_pool_id: given("a"),
        gcp_provider_id: given("b"),
        ..CloudIdentity::default()
    };
    for (cloud, field, value) in [
        ("AWS", "stsIAMRoleARN", "role"),
        ("Azure", "azureClientID", "client"),
        ("GCP", "audience", "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/a/providers/b"),
    ] {
        let spec = |identity| request(&json!({"type": cloud}), &Value::Null, identity, "home").unwrap();
        let nobody = CloudIdentity::default();
        let (with, without) = (spec(&identity), spec(&nobody));
        assert_eq!(with["providerSpec"][field], value);
        assert_eq!(with["cloudTokenPath"], "/var/run/secrets/openshift/serviceaccount/token");
        assert!(without["providerSpec"][field].is_null() && without["cloudTokenPath"].is_null());
    }
}

#[test]
fn on_aws_only_the_private_zones_role_may_be_assumed() {
    let dns = yaml("{platform: {aws: {privateZoneIAMRole: shared}}}");
    let spec = request(&json!({"type": "AWS"}), &dns, &CloudIdentity::default(), "home").unwrap();
    let wanted = json!({"effect": "Allow", "action": ["sts:AssumeRole"], "resource": "shared"});
    assert_eq!(spec["providerSpec"]["statementEntries"][1], wanted);
}

#[test]
fn a_tls_profile_never_gets_a_suite_that_it_left_out_or_that_envoy_lacks() {
    let values =
        |profile: &str| -> Vec<Value> { tls::variables(&yaml(profile)).iter().map(|it| json!(it.value)).collect() };
    let custom = |ciphers: &str| {
        values(&format!("{{type: Custom, custom: {{minTLSVersion: VersionTLS11, ciphers: [{ciphers}]}}}}"))
    };
    assert_eq!(values("{type: Intermediate}"), [""; 0]);
    assert_eq!(values("{type: Modern}"), ["1.3"]);
    assert_eq!(values("{type: Old}")[0], "1.0");
    assert_eq!(custom("DHE-RSA-AES128-GCM-SHA256, AES256-SHA, TLS_AES_128_GCM_SHA256"), ["1.1", "AES256-SHA"]);
    assert_eq!(custom("DHE-RSA-AES128-GCM-SHA256"), ["1.3"]);
}

#[test]
fn a_gate_is_off_only_where_the_newest_release_says_so() {
    let old = "{version: 4.9.0, disabled: [{name: GatewayAPI}]}";
    for (releases, is_off) in [
        (format!("[{old}]"), true),
        (format!("[{{version: 4.19.0-rc.1, enabled: [{{name: GatewayAPI}}]}}, {old}]"), false),
        (format!("[{old}, {{version: 4.22.0}}]"), false),
        ("null".to_owned(), false),
    ] {
        assert_eq!(config::is_disabled(&yaml(&releases), "GatewayAPI"), is_off, "{releases}");
    }
}
