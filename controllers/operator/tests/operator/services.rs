//! The Service for each platform, scope and kind of static address.

use std::collections::BTreeSet;

use portico_operator::controllers::proxy::replacing_change;
use portico_operator::desired::proxy::service;
use portico_operator::objects::Gateway;
use portico_operator::parameters::{ClusterFacts, resolve};
use portico_routing::listeners::Protocol;
use serde_json::{Value, from_value, json};

use crate::parameters::gateway;

const AWS: &str = "service.beta.kubernetes.io/aws-load-balancer";
const AZURE: &str = "service.beta.kubernetes.io/azure";
const IBM: &str = "service.kubernetes.io/ibm-load-balancer-cloud-provider";

/// The Service, or the reason and message of the refusal.
fn render(gateway: &Gateway, class: Value) -> Result<Value, String> {
    let parameters = resolve(gateway, &from_value(class).unwrap(), &Default::default(), &ClusterFacts::default())
        .map_err(|error| error.to_string())?;
    let wanted = service::build(gateway, &parameters, &BTreeSet::from([Protocol::Http.port(80)]));
    wanted.map(|wanted| json!(wanted.object)).map_err(|problem| format!("{}: {}", problem.reason, problem.message()))
}

/// What the platform is asked for `loadBalancer` settings in YAML and these addresses, as sorted `key=value` words.
fn request(load_balancer: &str, addresses: &[&str]) -> Result<String, String> {
    let mut gateway = gateway(json!({}));
    let address = |value: &&str| {
        let type_ = if value.parse::<std::net::IpAddr>().is_ok() { "IPAddress" } else { "NamedAddress" };
        json!({"type": type_, "value": value})
    };
    gateway.api.spec.addresses = from_value(addresses.iter().map(address).collect()).unwrap();
    let settings: Value = serde_saphyr::from_str(&format!("{{{load_balancer}}}")).unwrap();
    let service = render(&gateway, json!({"loadBalancer": settings}))?;
    let annotations = service["metadata"]["annotations"].as_object().into_iter().flatten();
    let foreign = annotations.filter(|(key, _)| !key.starts_with("portico.dev/"));
    let mut words: Vec<_> = foreign.map(|(key, value)| format!("{key}={}", value.as_str().unwrap())).collect();
    words.sort();
    words.extend(service["spec"]["loadBalancerIP"].as_str().map(|ip| format!("loadBalancerIP={ip}")));
    Ok(words.join(" ").replace(AWS, "aws").replace(AZURE, "azure").replace(IBM, "ibm"))
}

#[test]
fn each_platform_is_asked_for_scope_and_proxy_protocol_in_its_own_words() {
    let controller = |scheme: &str| format!("aws-nlb-target-type=instance aws-scheme={scheme} aws-type=external");
    for (settings, wanted) in [
        ("platform: AWS, scope: External", ""),
        ("platform: AWS, scope: Internal", "aws-internal=true"),
        ("platform: AWS, awsType: NLB, scope: External", "aws-type=nlb"),
        ("platform: AWS, awsType: NLB, scope: Internal", "aws-internal=true aws-type=nlb"),
        ("platform: AWS, awsType: ControllerNLB", &controller("internet-facing")),
        ("platform: AWS, awsType: ControllerNLB, scope: Internal", &controller("internal")),
        ("platform: GCP, scope: External", ""),
        (
            "platform: GCP, scope: Internal",
            "cloud.google.com/load-balancer-type=Internal networking.gke.io/load-balancer-type=Internal",
        ),
        ("platform: Azure, scope: External", ""),
        ("platform: Azure, scope: Internal", "azure-load-balancer-internal=true"),
        ("platform: IBMCloud, scope: External", "ibm-ip-type=public"),
        ("platform: IBMCloud, scope: Internal", "ibm-ip-type=private"),
        ("platform: BareMetal, scope: Internal", ""),
        ("scope: Internal, addressPool: a, sharingKey: b", "metallb.io/address-pool=a metallb.io/allow-shared-ip=b"),
        ("platform: AWS, proxyProtocol: Required", "aws-proxy-protocol=*"),
        ("platform: AWS, proxyProtocol: Disabled", ""),
        (
            "platform: AWS, awsType: NLB, proxyProtocol: Optional",
            "aws-target-group-attributes=proxy_protocol_v2.enabled=true aws-type=nlb",
        ),
        ("platform: IBMCloud, proxyProtocol: Required", "ibm-enable-features=proxy-protocol"),
    ] {
        assert_eq!(request(settings, &[]).unwrap(), wanted, "{settings}");
    }
    for settings in
        ["scope: Internal", "platform: GCP, proxyProtocol: Required", "platform: Azure, proxyProtocol: Optional"]
    {
        assert!(request(settings, &[]).unwrap_err().starts_with("InvalidParameters: loadBalancer."), "{settings}");
    }
}

#[test]
fn each_platform_is_asked_for_static_addresses_in_its_own_way() {
    let (one, pair, two): (&[&str], &[&str], &[&str]) =
        (&["192.0.2.1"], &["2001:db8::1", "192.0.2.1"], &["192.0.2.1", "192.0.2.2"]);
    for (settings, addresses, wanted) in [
        ("", one, "loadBalancerIP=192.0.2.1"),
        ("", pair, "metallb.io/loadBalancerIPs=192.0.2.1,2001:db8::1"),
        ("platform: GCP", one, "loadBalancerIP=192.0.2.1"),
        ("platform: GCP", &["web"], "networking.gke.io/load-balancer-ip-addresses=web"),
        ("platform: IBMCloud", one, "loadBalancerIP=192.0.2.1"),
        ("platform: Azure", pair, "azure-load-balancer-ipv4=192.0.2.1 azure-load-balancer-ipv6=2001:db8::1"),
        ("platform: Azure", &["web"], "azure-pip-name=web"),
        ("platform: AWS, awsType: NLB", &["eipalloc-2", "eipalloc-1"], "aws-eip-allocations=eipalloc-2,eipalloc-1"),
        (
            "platform: AWS, awsType: ControllerNLB, scope: Internal",
            two,
            "aws-private-ipv4-addresses=192.0.2.1,192.0.2.2",
        ),
    ] {
        let asked = request(settings, addresses).unwrap();
        assert!(asked.split(' ').filter(|word| wanted.contains(word)).eq(wanted.split(' ')), "{settings}: {asked}");
    }
    for (settings, addresses) in
        [("", two), ("", &["web"]), ("platform: AWS", one), ("platform: AWS", &["eipalloc-1"]), ("platform: GCP", pair)]
    {
        assert!(request(settings, addresses).unwrap_err().starts_with("AddressNotUsable"), "{settings} {addresses:?}");
    }
}

#[test]
fn a_gateway_cannot_undo_what_its_class_has_set() {
    let class = json!({
        "loadBalancer": {"platform": "AWS", "scope": "Internal", "addressPool": "private"},
        "service": {"annotations": {"example.com/firewall": "on"}},
    });
    let annotated = |key: &str, value: &str| render(&gateway(json!({"annotations": {key: value}})), class.clone());
    annotated(&format!("{AWS}-internal"), "true").unwrap();
    for (key, value) in [
        (format!("{AWS}-internal").as_str(), "false"),
        (&format!("{AWS}-scheme"), "internet-facing"),
        (&format!("{AWS}-type"), "external"),
        ("metallb.universe.tf/address-pool", "public"),
        ("metallb.io/loadBalancerIPs", "203.0.113.7"),
        ("example.com/firewall", "off"),
    ] {
        assert!(annotated(key, value).unwrap_err().contains(&format!("{key} would undo")), "{key}");
    }
    let node_port = Gateway { service_type: Some("NodePort".to_owned()), ..gateway(json!({})) };
    assert!(render(&node_port, class).unwrap_err().contains("service.type"));
}

#[test]
fn only_changes_that_a_platform_cannot_make_in_place_replace_the_load_balancer() {
    let of = |spec: &str| {
        let mut service = render(&gateway(json!({})), serde_saphyr::from_str(spec).unwrap()).unwrap();
        if service["spec"]["ipFamilies"].is_null() {
            service["spec"]["ipFamilies"] = json!(["IPv4"]);
        }
        from_value(service).unwrap()
    };
    for (platform, after, replaces) in [
        ("AWS", "scope: Internal}", true),
        ("AWS", "awsType: NLB}", true),
        ("AWS", "proxyProtocol: Required}", false),
        ("IBMCloud", "scope: Internal}", true),
        ("IBMCloud", "scope: External}", false),
        ("IBMCloud", "proxyProtocol: Required}", true),
        ("GCP", "scope: Internal}", false),
        ("Azure", "scope: Internal}", false),
        ("BareMetal", "}, service: {loadBalancerClass: example.com/other}", true),
        ("BareMetal", "}, service: {ipFamilies: [IPv6, IPv4]}", true),
        ("BareMetal", "}, service: {ipFamilies: [IPv4, IPv6], sourceRanges: [192.0.2.0/24]}", false),
    ] {
        let before = of(&format!("{{loadBalancer: {{platform: {platform}}}}}"));
        let after = of(&format!("{{loadBalancer: {{platform: {platform}, {after}}}"));
        assert_eq!(replacing_change(&before, &after).is_some(), replaces, "{after:?}");
    }
}

#[test]
fn a_service_has_only_the_fields_that_its_type_allows() {
    let spec = |type_: &str| {
        let service = json!({
            "type": type_,
            "loadBalancerClass": "example.com/lb",
            "sourceRanges": ["192.0.2.0/24"],
            "externalTrafficPolicy": "Local",
            "nodePorts": [{"port": 80, "nodePort": 30080}],
        });
        let spec = render(&gateway(json!({})), json!({"service": service})).unwrap()["spec"].take();
        json!([
            spec["loadBalancerClass"],
            spec["loadBalancerSourceRanges"],
            spec["externalTrafficPolicy"],
            spec["ports"][0]["nodePort"]
        ])
    };
    assert_eq!(spec("LoadBalancer"), json!(["example.com/lb", ["192.0.2.0/24"], "Local", 30080]));
    assert_eq!(spec("NodePort"), json!([null, null, "Local", 30080]));
    assert_eq!(spec("ClusterIP"), json!([null, null, null, null]));
}
