//! Combining and checking GatewayParameters.

use portico_operator::desired::pod;
use portico_operator::objects::stored::Parameters;
use portico_operator::objects::{Gateway, GatewayStatus};
use portico_operator::parameters::{ClusterFacts, Resolved, Scaling, check, check_stored, resolve};
use portico_runtime::Key;
use serde_json::{Value, from_value, json};

pub fn gateway(infrastructure: Value) -> Gateway {
    let spec = json!({"gatewayClassName": "portico", "listeners": [], "infrastructure": infrastructure});
    Gateway {
        key: Key::new("shop", "web"),
        uid: "1".to_owned(),
        deleting: false,
        placement: Default::default(),
        service_type: None,
        approval: None,
        api: from_value(json!({"metadata": {"name": "web"}, "spec": spec})).unwrap(),
        status: GatewayStatus::default(),
    }
}

fn combine(gateway: &Gateway, class: Value, own: Value) -> Result<Resolved, String> {
    resolve(gateway, &from_value(class).unwrap(), &from_value(own).unwrap(), &ClusterFacts::default())
        .map_err(|error| error.to_string())
}

#[test]
fn scaling_is_taken_whole_from_the_gateway_or_else_the_class() {
    let automatic = |min, max| Scaling::Automatic { min, max, cpu_percent: 80 };
    for (class, own, wanted) in [
        (json!({}), json!({}), automatic(2, 10)),
        (json!({"replicas": 3}), json!({}), Scaling::Fixed(3)),
        (json!({"replicas": 3}), json!({"autoscaling": {}}), automatic(2, 10)),
        (json!({"autoscaling": {"minReplicas": 4}}), json!({"replicas": 0}), Scaling::Fixed(0)),
        (json!({"autoscaling": {"minReplicas": 4}}), json!({"autoscaling": {"maxReplicas": 1}}), automatic(1, 1)),
        (json!({"autoscaling": {"minReplicas": 20}}), json!({}), automatic(20, 20)),
    ] {
        let resolved = combine(&gateway(json!({})), json!({"proxy": class}), json!({"proxy": own}));
        assert_eq!(resolved.unwrap().scaling, wanted, "{class} {own}");
    }
}

#[test]
fn drain_settings_combine_field_by_field() {
    let class = json!({"proxy": {"drain": {"delaySeconds": 30, "timeoutSeconds": 5}}});
    let resolved = combine(&gateway(json!({})), class, json!({"proxy": {"drain": {"delaySeconds": 0}}})).unwrap();
    assert_eq!((resolved.drain_delay_seconds, resolved.drain_timeout_seconds), (0, 5));
}

#[test]
fn a_class_limits_what_a_gateway_may_set() {
    let class =
        || json!({"allowedOverrides": {"fields": ["proxy.drain"], "labels": [], "annotations": ["example.com/*"]}});
    let plain = gateway(json!({}));
    combine(&gateway(json!({"annotations": {"example.com/a": ""}})), class(), json!({"proxy": {"drain": {}}})).unwrap();
    let node_port = Gateway { service_type: Some("NodePort".to_owned()), ..gateway(json!({})) };
    for (gateway, class, own, named) in [
        (&plain, class(), json!({"proxy": {"replicas": 9}}), "proxy.replicas"),
        (&plain, class(), json!({"dns": {"ttl": 9}}), "dns.ttl"),
        (&node_port, class(), json!({}), "service.type"),
        (
            &plain,
            json!({"loadBalancer": {"scope": "Internal"}}),
            json!({"dns": {"visibility": "Public"}}),
            "dns.visibility",
        ),
        (&gateway(json!({"labels": {"a": "b"}})), class(), json!({}), "spec.infrastructure.labels"),
        (&gateway(json!({"annotations": {"example.org/a": ""}})), class(), json!({}), "example.org/a"),
        (&gateway(json!({"labels": {"portico.dev/gateway-uid": "2"}})), json!({}), json!({}), "reserved"),
        (&plain, json!({"allowedOverrides": {"fields": ["*"]}}), json!({"allowedOverrides": {}}), "allowedOverrides"),
    ] {
        let refusal = combine(gateway, class, own).unwrap_err();
        assert!(refusal.contains(named), "{refusal}");
    }
}

#[test]
fn contradictions_name_their_field() {
    let verdict = |proxy: Value| check(&from_value(json!({"proxy": proxy})).unwrap());
    let cpu =
        |request: Value, limit: Value| json!({"resources": {"requests": {"cpu": request}, "limits": {"cpu": limit}}});
    for (request, limit) in [(json!("300m"), json!("0.3")), (json!(1), json!("1e3")), (json!("1k"), json!("1Ki"))] {
        verdict(cpu(request, limit)).unwrap();
    }
    for (proxy, field) in [
        (cpu(json!("1001m"), json!(1)), "spec.proxy.resources.requests.cpu"),
        (cpu(json!(-1), json!(1)), "spec.proxy.resources.requests.cpu"),
        (json!({"resources": {"limits": {"memroy": "1Gi"}}}), "spec.proxy.resources.limits.memroy"),
        (json!({"autoscaling": {"minReplicas": 3, "maxReplicas": 2}}), "spec.proxy.autoscaling.minReplicas"),
    ] {
        let refusal = verdict(proxy).unwrap_err().to_string();
        assert!(refusal.starts_with(field), "{refusal}");
    }
}

#[test]
fn a_default_request_never_contradicts_a_limit() {
    let given = from_value(json!({"limits": {"memory": 8_000_000_000_u64}})).unwrap();
    let wanted = json!({"requests": {"cpu": "100m"}, "limits": {"memory": "8000000000"}});
    assert_eq!(json!(pod::resources(Some(&given), [("cpu", "100m"), ("memory", "128Mi")])), wanted);
}

#[test]
fn by_default_a_gateway_chooses_no_image_account_node_or_address() {
    for own in [
        json!({"proxy": {"image": "example.com/envoy"}}),
        json!({"proxy": {"hostAccess": "HostNetwork"}}),
        json!({"proxy": {"serviceAccountName": "admin"}}),
        json!({"proxy": {"kind": "DaemonSet"}}),
        json!({"proxy": {"tolerations": []}}),
        json!({"proxy": {"priorityClassName": "high"}}),
        json!({"loadBalancer": {"scope": "External"}}),
        json!({"addresses": {"advertised": ["192.0.2.1"]}}),
    ] {
        let refusal = combine(&gateway(json!({})), json!({}), own.clone()).unwrap_err();
        assert!(refusal.contains("does not allow"), "{refusal}");
        combine(&gateway(json!({})), json!({"allowedOverrides": {"fields": ["*"]}}), own).unwrap();
    }
}

#[test]
fn malformed_values_name_their_field() {
    for (spec, field) in [
        (json!({"service": {"sourceRanges": ["192.0.2.0/33"]}}), "spec.service.sourceRanges"),
        (json!({"service": {"ipFamilies": ["IPv4", "IPv4"]}}), "spec.service.ipFamilies"),
        (json!({"service": {"annotations": {"portico.dev/scope": ""}}}), "spec.service.annotations"),
        (json!({"addresses": {"advertised": ["192.0.2.300"]}}), "spec.addresses.advertised"),
        (json!({"addresses": {"advertised": ["*.example.com"]}}), "spec.addresses.advertised"),
        (json!({"proxy": {"kind": "DaemonSet", "replicas": 2}}), "spec.proxy.kind"),
        (json!({"proxy": {"labels": {"portico.dev/gateway-uid": "2"}}}), "spec.proxy.labels"),
    ] {
        let refusal = check(&from_value(spec).unwrap()).unwrap_err().to_string();
        assert!(refusal.starts_with(field), "{refusal}");
    }
}

#[test]
fn cluster_routability_gives_a_cluster_ip_whatever_the_class_exposes() {
    let with_addresses = |addresses: Value| {
        let mut gateway = gateway(json!({}));
        gateway.api.spec.addresses = from_value(addresses).unwrap();
        gateway
    };
    let internal = with_addresses(json!([{"routability": "Cluster"}]));
    let class = json!({"service": {"type": "LoadBalancer"}, "addresses": {"advertised": ["192.0.2.1"]}});
    let resolved = combine(&internal, class, json!({})).unwrap();
    assert_eq!((resolved.service_type, resolved.addresses.advertised), (portico_crds::ServiceType::ClusterIp, None));

    let on_nodes = combine(&internal, json!({"proxy": {"hostAccess": "HostNetwork"}}), json!({}));
    assert!(on_nodes.unwrap_err().contains("routability Cluster"));
    for addresses in [json!([{"routability": "example.com/vpc"}]), json!([{"routability": "Cluster"}, {}])] {
        let problem = portico_routing::listeners::unsupported_address(&with_addresses(addresses).api).unwrap();
        assert!(problem.message().contains("routability"), "{problem:?}");
    }
}

#[test]
fn stored_parameters_with_a_field_that_is_not_understood_are_invalid() {
    let verdict = |spec: &Value| {
        let object = json!({"metadata": {"name": "web", "namespace": "shop"}, "spec": spec});
        check_stored(&Parameters::reduce(from_value(object).unwrap()).unwrap().api).map_err(|error| error.to_string())
    };
    for (spec, cause) in [
        (json!({"novel": 1}), "spec.novel"),
        (json!({"service": {"novel": 1}}), "spec.service.novel"),
        (json!({"loadBalancer": {"novel": ["10.0.0.0/8"]}}), "spec.loadBalancer.novel"),
        (json!({"allowedOverrides": {"novel": true}}), "spec.allowedOverrides.novel"),
        (json!({"hostnames": {"novel": true}}), "spec.hostnames.novel"),
        (json!({"loadBalancer": {"scope": "Regional"}}), "Regional"),
    ] {
        assert!(verdict(&spec).is_err_and(|error| error.contains(cause)), "{spec}");
    }
    for spec in [json!({"service": {"novel": false}}), json!({"telemetry": {"novel": 1}})] {
        assert_eq!(verdict(&spec), Ok(()), "{spec}");
    }
}
