//! Which hostnames a Gateway publishes, as which records, in which zones.

use std::collections::BTreeMap;
use std::sync::Arc;

use portico_common::dns_ready::listener_dns_ready;
use portico_crds::{DNSRecord, DNSRecordSpec, DnsParameters, Visibility};
use portico_dns::{Intent, OwnerId};
use portico_operator::dns::gateway::hostnames::Hostname;
use portico_operator::dns::gateway::records::{RecordInputs, needs_current_parameters};
use portico_operator::dns::gateway::visibility::visibilities;
use portico_operator::dns::objects::{Record, Zone, Zones};
use portico_operator::objects::{Address, GatewayStatus};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub fn yaml<T: DeserializeOwned>(text: &str) -> T {
    serde_json::from_value(serde_saphyr::from_str(text).unwrap()).unwrap()
}

fn overlay<T: DeserializeOwned>(mut base: Value, changes: &str) -> T {
    for (section, fields) in yaml::<BTreeMap<String, BTreeMap<String, Value>>>(changes) {
        fields.into_iter().for_each(|(field, value)| base[&section][field] = value);
    }
    serde_json::from_value(base).unwrap()
}

pub fn zone(name: &str, spec: &str) -> Arc<Zone> {
    let provider = json!({"route53": {"hostedZoneID": name}});
    let base = json!({"domain": "example.com", "provider": provider, "allowedNamespaces": {"from": "All"}});
    let stored = overlay(json!({"metadata": {"name": name}, "spec": base}), &format!("spec: {spec}"));
    Arc::new(Zone::read(stored).unwrap())
}

fn record(changes: &str) -> DNSRecord {
    manifest(changes)
}

pub fn stored_record(changes: &str) -> Record {
    Record::read(manifest(changes)).unwrap()
}

fn manifest<T: DeserializeOwned>(changes: &str) -> T {
    let metadata = json!({"name": "www", "namespace": "shop", "generation": 2, "finalizers": ["portico.dev/dns"]});
    let spec = json!({"dnsName": "www.example.com.", "recordType": "A", "targets": ["192.0.2.1"]});
    overlay(json!({"metadata": metadata, "spec": spec}), changes)
}

#[test]
fn a_name_goes_to_the_most_specific_zones_of_its_visibility() {
    let zones = Zones(vec![
        zone("parent", "{}"),
        zone("parent-again", "{provider: {route53: {hostedZoneID: parent}}}"),
        zone("second-provider", "{}"),
        zone("private", "{visibility: Private}"),
        zone("child", "{domain: Apps.example.com.}"),
        zone("team", "{subdomains: [team.example.com, deep.x.apps.example.com]}"),
    ]);
    for (name, visibility, expected) in [
        ("example.com", Visibility::Public, &["parent", "second-provider"][..]),
        ("myapps.example.com", Visibility::Public, &["parent", "second-provider"]),
        ("*.apps.example.com", Visibility::Public, &["child"]),
        ("deep.x.apps.example.com", Visibility::Public, &["child"]),
        ("*.apps.example.com", Visibility::Private, &["private"]),
        ("a.team.example.com", Visibility::Public, &["team"]),
        ("notexample.com", Visibility::Public, &[]),
    ] {
        let selected = zones.select(&name.parse().unwrap(), visibility);
        assert_eq!(selected.iter().map(|zone| zone.key.name.as_str()).collect::<Vec<_>>(), expected, "{name}");
    }
}

#[test]
fn of_two_zones_with_equal_settings_both_count_only_if_each_has_servers_of_its_own() {
    for (provider, expected) in [("builtIn", 2), ("externalDNS", 1), ("fromANewerRelease", 1)] {
        let zones = Zones(["a", "b"].map(|name| zone(name, &format!("{{provider: {{{provider}: {{}}}}}}"))).into());
        assert_eq!(zones.select(&"www.example.com".parse().unwrap(), Visibility::Public).len(), expected, "{provider}");
    }
}

#[test]
fn only_the_name_servers_that_portico_publishes_are_reserved() {
    let chosen = "builtIn: {nameServers: [DNS.example.com.]}";
    for (provider, name, is_denied) in [
        (chosen, "dns.example.com", true),
        (chosen, "ns.example.com", false),
        ("externalDNS: {}", "ns.example.com", false),
        ("route53: {}", "ns.example.com", false),
    ] {
        let record = Record::new(record(&format!("spec: {{dnsName: {name}}}")));
        let denial = zone("zone", &format!("{{provider: {{{provider}}}}}")).denial(&record, None);
        assert_eq!(denial.is_some(), is_denied, "{provider} {name}");
    }
}

#[test]
fn only_a_deleted_managed_record_that_nobody_retains_is_released() {
    let deleted = "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}";
    let closed = "{allowedNamespaces: {from: Selector, selector: {matchLabels: {dns: allowed}}}}";
    for (zone_spec, changes, intent) in [
        ("{}", "{}".to_owned(), Intent::Publish),
        ("{}", "metadata: {finalizers: []}".to_owned(), Intent::Unmanaged),
        (closed, "{}".to_owned(), Intent::Denied),
        ("{provider: {builtIn: {}}}", "spec: {dnsName: ns.example.com}".to_owned(), Intent::Denied),
        ("{}", deleted.to_owned(), Intent::Release),
        (closed, deleted.to_owned(), Intent::Release),
        ("{deletionPolicy: Retain}", deleted.to_owned(), Intent::Unmanaged),
        ("{}", format!("{deleted}\nspec: {{deletionPolicy: Retain}}"), Intent::Unmanaged),
        ("{}", format!("{deleted}\nspec: {{dnsManagementPolicy: Unmanaged}}"), Intent::Unmanaged),
    ] {
        let claim = zone("zone", zone_spec).claim(&Record::new(record(&changes)), Some(&BTreeMap::new())).unwrap();
        assert_eq!(claim.intent, intent, "{zone_spec} {changes}");
    }
}

#[test]
fn a_record_is_published_for_another_namespace_only_once_its_status_confirms_that() {
    for (changes, expected) in [
        ("spec: {publishedFor: blog}", ("shop", Intent::Unmanaged)),
        ("spec: {publishedFor: blog}\nstatus: {publishedFor: blog}", ("blog", Intent::Publish)),
        ("spec: {publishedFor: news}\nstatus: {publishedFor: blog}", ("blog", Intent::Unmanaged)),
    ] {
        let claim = zone("zone", "{}").claim(&Record::new(record(changes)), None).unwrap();
        assert_eq!((claim.namespace.as_str(), claim.intent), expected, "{changes}");
        assert_eq!(claim.publisher(), "shop");
    }
}

#[test]
fn a_public_and_a_private_zone_never_share_a_view_or_an_owner() {
    let view = |name: &str, visibility: &str, settings: &str| {
        zone(name, &format!("{{visibility: {visibility}, provider: {{rfc2136: {{{settings}}}}}}}"))
    };
    let zones = Zones(vec![
        view("a-first", "Public", "server: ns1.example.com, keyName: one"),
        view("b-copy", "Private", "server: 'NS1.example.com.:53', keyName: one., algorithm: hmac-sha512"),
        view("c-other-key", "Private", "server: ns1.example.com, keyName: two"),
        view("d-other-server", "Private", "server: 'ns1.example.com:5353', keyName: one"),
    ]);
    let rivals: Vec<_> = zones.0.iter().map(|zone| zones.conflicting(zone).map(|rival| rival.name.as_str())).collect();
    assert_eq!(rivals, [None, Some("a-first"), None, None]);
    let owner = OwnerId::parse("cluster").unwrap();
    assert_eq!(zones.0[0].default_owner(&owner), owner);
    assert_ne!(zones.0[2].default_owner(&owner), owner);
}

/// The records of Gateway `web` for `*.apps.example.com`; `parameters` is `None` when they are invalid.
fn desired(
    addresses: &[&str],
    is_served: bool,
    parameters: Option<&str>,
    earlier: &[(String, DNSRecordSpec)],
) -> Vec<(String, DNSRecordSpec)> {
    let address = |value: &&str| {
        let r#type = if value.parse::<std::net::IpAddr>().is_ok() { "IPAddress" } else { "Hostname" };
        Address { r#type: r#type.into(), value: value.to_string() }
    };
    let records: Vec<_> = earlier.iter().map(|(name, spec)| Record::new(DNSRecord::new(name, spec.clone()))).collect();
    let status = GatewayStatus { addresses: addresses.iter().map(address).collect(), conditions: Vec::new() };
    let inputs = RecordInputs {
        controller_name: portico_crds::CONTROLLER_NAME,
        gateway_name: "web",
        addresses: &status.addresses,
        zones: &Zones(vec![zone("zone", "{}")]),
        existing: &records.iter().map(|record| (record.key.name.as_str(), record)).collect(),
    };
    let Some(parameters) = parameters.map(yaml::<DnsParameters>) else { return inputs.records_without_parameters() };
    let hostnames = [("*.apps.example.com".to_owned(), Hostname { is_served, ..Hostname::default() })].into();
    inputs.desired_records(&hostnames, &parameters, visibilities(&parameters, &Default::default(), &status))
}

fn summary(desired: &[(String, DNSRecordSpec)]) -> Vec<String> {
    let line = |(_, spec): &(_, DNSRecordSpec)| {
        format!(
            "{:?} {:?} {:?} {}",
            spec.visibility,
            spec.dns_management_policy,
            spec.record_type,
            spec.targets.join(" ")
        )
    };
    desired.iter().map(line).collect()
}

#[test]
fn the_main_record_keeps_its_name_whatever_the_address() {
    let dual = desired(&["2001:db8::1", "lb.example.net", "192.0.2.2", "192.0.2.1"], true, Some("{}"), &[]);
    assert_eq!(summary(&dual), ["Public Managed A 192.0.2.1 192.0.2.2", "Public Managed Aaaa 2001:db8::1"]);
    assert_eq!(
        [&dual[0].0, &dual[1].0],
        ["web-wildcard-apps-example-com-0f66f6401a", "web-wildcard-apps-example-com-0f66f6401a-aaaa"]
    );
    for (addresses, expected) in [
        (["b.example.net", "a.example.net"], "Public Managed Cname a.example.net"),
        (["::1", "::1"], "Public Managed Aaaa ::1"),
    ] {
        let moved = desired(&addresses, true, Some("{}"), &dual);
        assert_eq!((summary(&moved), &moved[0].0), (vec![expected.to_owned()], &dual[0].0));
    }
}

#[test]
fn a_lost_address_a_broken_listener_and_invalid_parameters_remove_nothing() {
    let published = desired(&["192.0.2.1", "::1"], true, Some("{visibility: PublicAndPrivate, ttl: 60}"), &[]);
    assert_eq!(summary(&published)[2], "Private Unmanaged A 192.0.2.1");
    assert_eq!(desired(&[], true, Some("{visibility: PublicAndPrivate, ttl: 60}"), &published), published);
    assert_eq!(desired(&[], false, Some("{visibility: PublicAndPrivate, ttl: 60}"), &published), published);
    let mut followed = summary(&desired(&["192.0.2.2"], true, None, &published));
    followed.sort();
    assert_eq!(followed, ["Private Unmanaged A 192.0.2.2", "Public Managed A 192.0.2.2"]);
    assert_eq!(
        desired(&[], true, Some("{ttl: 60}"), &published[2..]),
        published[2..],
        "private, and without a Service"
    );
    assert_eq!(desired(&[], true, Some("{}"), &[]), []);
    assert_eq!(desired(&["192.0.2.1"], false, Some("{}"), &[]), []);
}

#[test]
fn outdated_parameters_hold_up_only_new_names_and_internal_addresses_under_public_ones() {
    let (moved, private) = ("spec: {targets: [10.0.0.1]}", "spec: {visibility: Private}");
    for (name, wanted, existing, is_internal, waits) in [
        ("www", "{}", None, false, true),
        ("www", private, None, true, true),
        ("www", "{}", Some("spec: {dnsManagementPolicy: Unmanaged}"), false, true),
        ("www", moved, Some("{}"), false, false),
        ("www", moved, Some("{}"), true, true),
        ("www", moved, Some(moved), true, false),
        ("www", "spec: {visibility: Private, targets: [10.0.0.1]}", Some(private), true, false),
        ("www-interim", "{}", None, false, false),
        ("www-interim", moved, None, true, true),
    ] {
        let existing = existing.map(|changes| record(changes).spec);
        let found = needs_current_parameters(name, &record(wanted).spec, existing.as_ref(), is_internal);
        assert_eq!(found, waits, "{name} {wanted} {existing:?} {is_internal}");
    }
}

#[test]
fn an_internal_address_is_private_unless_told_otherwise() {
    use Visibility::{Private, Public};
    let balancer = "type: LoadBalancer";
    let controller = "type: LoadBalancer, loadBalancerClass: service.k8s.aws/nlb";
    for (spec, annotations, reason, expected) in [
        (balancer, "", "", Public),
        (balancer, "networking.gke.io/load-balancer-type: Internal", "", Private),
        (balancer, "@openstack-internal-load-balancer: 'true'", "", Private),
        (balancer, "@oci-load-balancer-internal: 'true'", "", Private),
        (balancer, "@oci-load-balancer-internal: 'false'", "", Public),
        (balancer, "@aws-load-balancer-internal: 0.0.0.0/0", "", Private),
        (balancer, "@aws-load-balancer-type: nlb", "", Public),
        (balancer, "@aws-load-balancer-type: external", "", Private),
        (controller, "", "", Private),
        (controller, "@aws-load-balancer-scheme: internet-facing", "", Public),
        ("type: ClusterIP, clusterIPs: [10.96.0.9]", "", "ClusterIP", Private),
        ("type: NodePort, clusterIPs: [10.96.0.1]", "", "InvalidParameters", Private),
        ("type: ClusterIP, clusterIPs: [10.96.0.9]", "", "HostAccess", Public),
        ("type: ClusterIP, clusterIPs: [10.96.0.9]", "", "Advertised", Public),
    ] {
        let annotations = annotations.replace('@', "service.beta.kubernetes.io/");
        let service = yaml(&format!("{{metadata: {{annotations: {{{annotations}}}}}, spec: {{{spec}}}}}"));
        let ready = format!("{{type: LoadBalancerReady, status: 'True', reason: '{reason}'}}");
        let status = yaml(&format!("{{addresses: [{{value: 10.96.0.1}}], conditions: [{ready}]}}"));
        assert_eq!(visibilities(&DnsParameters::default(), &service, &status), [expected], "{service:?} {reason}");
        assert_eq!(visibilities(&yaml("{visibility: Public}"), &service, &status), [Public]);
    }
}

#[test]
fn a_listener_is_ready_only_when_all_its_records_are_published_as_they_now_are() {
    let with = |status: &str, reason: &str, generation: i64| {
        let condition =
            format!("{{type: Published, status: '{status}', reason: {reason}, observedGeneration: {generation}}}");
        record(&format!("status: {{conditions: [{condition}]}}"))
    };
    let published = with("True", "ProviderSuccess", 2);
    for (other, expected) in [
        (published.clone(), ("True", "NoFailedZones")),
        (with("True", "ProviderSuccess", 1), ("Unknown", "UnknownZones")),
        (record("{}"), ("Unknown", "UnknownZones")),
        (with("Unknown", "UnmanagedDNS", 2), ("Unknown", "UnmanagedDNS")),
        (with("False", "DomainAlreadyInUse", 2), ("False", "FailedZones")),
        (record("spec: {dnsName: other.example.com}"), ("True", "NoFailedZones")),
    ] {
        let readiness = listener_dns_ready("www.example.com", &[&published, &other]);
        assert_eq!((json!(readiness.status).as_str().unwrap(), readiness.reason), expected);
    }
    assert_eq!(listener_dns_ready("*.example.com", &[&published]).reason, "RecordNotFound");
    assert!(listener_dns_ready(&format!("{}.example.com", "a".repeat(64)), &[]).message.contains("longer than 63"));
}
