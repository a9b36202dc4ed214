//! Gateways without a load balancer, from their manifests to a name that answers.

use portico_e2e::load_balancer::ADDRESSES;
use serde_json::{Value, json};

use crate::harness::*;

/// The Gateway `web` for the test's hostname, with a route to a backend. Returns the hostname.
pub async fn named_gateway(test: &Test, port: u16) -> String {
    let hostname = test.expand("$NS.example.com");
    test.backend("app").await;
    let listener = json!({"name": "http", "protocol": "HTTP", "port": port, "hostname": hostname});
    test.gateway("web", json!({"listeners": [listener]})).await;
    test.route("web", "web", "/", "app").await;
    hostname
}

async fn allow_privileged_pods(test: &Test) {
    let labels = json!({"pod-security.kubernetes.io/enforce": "privileged"});
    test.patch("Namespace", "$NS", json!({"metadata": {"labels": labels}})).await;
}

/// A Node that is only an API object. No Pod tolerates its taint.
pub async fn fake_node(test: &Test, number: u8, provider_id: Option<&str>) -> String {
    let name = test.expand(&format!("$NS-{number:02}"));
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"test": test.namespace}},
        "spec": {"providerID": provider_id, "taints": [{"key": "example.com/fake", "effect": "NoSchedule"}]},
    });
    test.try_apply(&node).await.unwrap();
    let addresses = json!([
        {"type": "InternalIP", "address": format!("192.0.2.{number}")},
        {"type": "ExternalIP", "address": format!("198.51.100.{number}")},
    ]);
    test.patch_status("Node", &name, json!({"addresses": addresses, "conditions": ready("True")})).await;
    name
}

fn ready(status: &str) -> Value {
    json!([{"type": "Ready", "status": status}])
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_node_port_gateway_answers_by_name_at_its_fixed_port() {
    let test = Test::start("node-port").await;
    // The cluster allocates from the top of the range first.
    let node_port = fastrand::u16(30000..30080);
    let service = json!({"type": "NodePort", "externalTrafficPolicy": "Local", "nodePorts": [{"port": 80, "nodePort": node_port}]});
    test.configure_class(json!({"service": service})).await;
    let hostname = named_gateway(&test, 80).await;
    let message = test.wait_condition("Gateway", "web", "LoadBalancerReady=True/NodePort").await;
    assert!(message.contains(&format!("80/TCP at node port {node_port}")), "{message}");
    wait_resolves(&hostname, "A", &[&node_ip()]).await;
    wait_served(&url(&hostname, node_port, "/"), "app").await;

    test.configure_class(json!({"service": {"nodePorts": [{"port": 80, "nodePort": 80}]}})).await;
    let message = test.wait_condition("Gateway", "web", "Accepted=False/InvalidParameters").await;
    assert!(message.contains("nodePort"), "{message}");
    assert_eq!(answer(&url(&hostname, node_port, "/")).await, "app");

    // Under `Local`, a Node without a proxy does not answer.
    test.configure_class(json!({"service": {"nodePorts": null}, "proxy": {"replicas": 0}})).await;
    test.wait_addresses("web", &[]).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn addresses_and_dns_follow_a_stable_sixteen_of_the_ready_nodes() {
    let test = Test::start_alone("nodes").await;
    test.defer("delete nodes --selector test=$NS");
    let service = json!({"type": "NodePort", "ipFamilies": ["IPv4"]});
    test.configure_class(json!({"service": service, "addresses": {"nodeSelector": {"test": test.namespace}}})).await;
    let hostname = named_gateway(&test, 80).await;
    test.wait_condition("Gateway", "web", "LoadBalancerReady=False/NoNodeAddress").await;
    let expect = async |prefix: &str, numbers: Vec<u8>| {
        let wanted: Vec<String> = numbers.iter().map(|number| format!("{prefix}.{number}")).collect();
        let wanted: Vec<&str> = wanted.iter().map(String::as_str).collect();
        test.wait_addresses("web", &wanted).await;
        wait_resolves(&hostname, "A", &wanted).await;
    };

    for number in 20..36 {
        fake_node(&test, number, None).await;
    }
    expect("198.51.100", (20..36).collect()).await;
    // Two that sort first displace nobody; one of them fills the next gap.
    let spares = [fake_node(&test, 10, None).await, fake_node(&test, 11, None).await];
    test.patch_status("Node", "$NS-20", json!({"conditions": ready("False")})).await;
    expect("198.51.100", [10].into_iter().chain(21..36).collect()).await;
    for spare in spares {
        test.delete("Node", &spare).await;
    }
    expect("198.51.100", (21..36).collect()).await;
    test.configure_class(json!({"addresses": {"nodeAddressTypes": ["InternalIP"]}})).await;
    expect("192.0.2", (21..36).collect()).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn host_ports_need_a_privileged_namespace_and_a_free_port() {
    let test = Test::start("host-ports").await;
    let port = fastrand::u16(20000..25000);
    test.configure_class(json!({"proxy": {"hostAccess": "HostPorts"}})).await;
    let hostname = named_gateway(&test, port).await;
    let message = test.wait_condition("Gateway", "web", "LoadBalancerReady=False/HostAccessForbidden").await;
    assert!(message.contains("restricted"), "{message}");

    allow_privileged_pods(&test).await;
    test.wait_condition("Gateway", "web", "LoadBalancerReady=True/HostAccess").await;
    wait_resolves(&hostname, "A", &[&node_ip()]).await;
    wait_served(&url(&hostname, port, "/"), "app").await;

    test.gateway("rival", json!({"listeners": [{"name": "http", "protocol": "HTTP", "port": port}]})).await;
    let message = test.wait_condition("Gateway", "rival", "LoadBalancerReady=False/HostPortConflict").await;
    assert!(message.contains(&test.expand(&format!("Gateway $NS/web holds port {port}/TCP"))), "{message}");
    test.wait_condition("Gateway", "rival", "Programmed=False").await;
    assert!(test.generated("Service", "rival").await.is_empty());
    assert_eq!(answer(&url(&hostname, port, "/")).await, "app");

    test.delete("Gateway", "web").await;
    test.wait_programmed("rival").await;
    wait_served(&url(&node_ip(), port, "/"), "404").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_daemon_set_on_the_host_network_serves_a_low_port() {
    let test = Test::start("host-network").await;
    allow_privileged_pods(&test).await;
    let (port, status_port) = (fastrand::u16(700..800), fastrand::u16(25000..27000));
    let proxy = json!({
        "kind": "DaemonSet",
        "replicas": null,
        "hostAccess": "HostNetwork",
        "statusPort": status_port,
        "drain": {"timeoutSeconds": 5},
    });
    test.configure_class(json!({"proxy": proxy})).await;
    let hostname = named_gateway(&test, port).await;
    test.wait_programmed("web").await;
    wait_resolves(&hostname, "A", &[&node_ip()]).await;
    wait_served(&url(&hostname, port, "/"), "app").await;
    assert_eq!(test.generated("DaemonSet", "web").await.len(), 1);
    assert_eq!(test.generated("Pod", "web").await[0]["spec"]["hostNetwork"], true);

    test.gateway("rival", json!({"listeners": [{"name": "http", "protocol": "HTTP", "port": port + 100}]})).await;
    let message = test.wait_condition("Gateway", "rival", "LoadBalancerReady=False/HostPortConflict").await;
    assert!(message.contains(&status_port.to_string()), "{message}");
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_cluster_ip_or_an_advertised_address_is_published() {
    let test = Test::start("advertised").await;
    test.configure_class(json!({"service": {"type": "ClusterIP", "ipFamilies": ["IPv4"]}})).await;
    test.configure_class(json!({"dns": {"visibility": "Public"}})).await;
    let hostname = named_gateway(&test, 80).await;
    let cluster_ip = test.wait_programmed("web").await;
    assert_eq!(test.get("Service", &test.proxy_name("web")).await["spec"]["clusterIPs"], json!([cluster_ip]));
    wait_resolves(&hostname, "A", &[&cluster_ip]).await;
    wait_served(&url(&hostname, 80, "/"), "app").await;

    // In place of a NAT outside the cluster: a Service of its own in front of the same Pods.
    let selector = test.get("Service", &test.proxy_name("web")).await["spec"]["selector"].take();
    let spec = json!({"selector": selector, "ports": [{"port": 80}], "ipFamilies": ["IPv4"]});
    test.try_apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "nat"}, "spec": spec}))
        .await
        .unwrap();
    let nat = test.get("Service", "nat").await["spec"]["clusterIP"].take();
    test.configure_class(json!({"addresses": {"advertised": [nat]}})).await;
    test.wait_addresses("web", &[nat.as_str().unwrap()]).await;
    wait_resolves(&hostname, "A", &[nat.as_str().unwrap()]).await;
    wait_served(&url(&hostname, 80, "/"), "app").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn without_a_load_balancer_the_options_are_named_and_a_class_may_fall_back_to_node_ports() {
    let test = Test::start("fallback").await;
    test.annotate("Namespace", "$NS", ADDRESSES, Some("")).await;
    let hostname = named_gateway(&test, 80).await;
    let message = test.wait_condition("Gateway", "web", "LoadBalancerReady=False/LoadBalancerPending").await;
    assert!(message.contains("MetalLB") && message.contains("NodePort"), "{message}");

    test.configure_class(json!({"service": {"nodePortFallbackSeconds": 3}})).await;
    test.wait_condition("Gateway", "web", "LoadBalancerReady=True/NodePortFallback").await;
    let node_port =
        test.get("Service", &test.proxy_name("web")).await["spec"]["ports"][0]["nodePort"].as_u64().unwrap();
    wait_resolves(&hostname, "A", &[&node_ip()]).await;
    wait_served(&url(&hostname, node_port as u16, "/"), "app").await;

    test.annotate("Namespace", "$NS", ADDRESSES, Some("ipv4")).await;
    test.wait_condition("Gateway", "web", "LoadBalancerReady=True/LoadBalancerProvisioned").await;
    wait_resolves(&hostname, "A", &[&test.addresses("web").await[0]]).await;
    wait_served(&url(&hostname, 80, "/"), "app").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn pod_settings_reach_the_pods_and_a_daemon_set_takes_over_from_a_deployment() {
    let test = Test::start("pods").await;
    test.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: chosen}}").await;
    let proxy = json!({
        "serviceAccountName": "chosen",
        "imagePullSecrets": ["registry"],
        "priorityClassName": "system-cluster-critical",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"key": "edge", "operator": "Exists"}],
        "spread": [{"topologyKey": "kubernetes.io/hostname", "required": true}],
        "labels": {"team": "blue"},
        "annotations": {"example.com/note": "x"},
        "logLevel": "error",
        "concurrency": 3,
        "disruptionBudget": {"minAvailable": 1},
    });
    test.configure_class(json!({"proxy": proxy})).await;
    let address = test.serving_gateway("web", json!({})).await;
    let name = test.proxy_name("web");
    let pod = test.generated("Pod", "web").await.remove(0);
    for (pointer, wanted) in [
        ("/spec/serviceAccountName", "chosen"),
        ("/spec/imagePullSecrets/0/name", "registry"),
        ("/spec/priorityClassName", "system-cluster-critical"),
        ("/spec/nodeSelector/kubernetes.io~1os", "linux"),
        ("/spec/tolerations/0/key", "edge"),
        ("/spec/topologySpreadConstraints/0/whenUnsatisfiable", "DoNotSchedule"),
        ("/metadata/labels/team", "blue"),
        ("/metadata/annotations/example.com~1note", "x"),
    ] {
        assert_eq!(pod.pointer(pointer), Some(&json!(wanted)), "{pointer}");
    }
    assert!(pod["spec"]["containers"][0]["args"].to_string().contains(r#""--log-level","error""#));
    let metrics = page(&url(pod["status"]["podIP"].as_str().unwrap(), 19001, "/stats/prometheus")).await.unwrap().1;
    assert!(metrics.contains("envoy_server_concurrency{} 3"));
    assert_eq!(test.get("PodDisruptionBudget", &name).await["spec"]["minAvailable"], 1);

    let infrastructure = test.parameters("own", json!({"proxy": {"image": "localhost/echo:dev"}})).await;
    test.gateway("web", json!({"infrastructure": infrastructure})).await;
    test.wait_message_at("Gateway", "web", "/status", "Accepted=False/InvalidParameters", "proxy.image").await;
    test.gateway("web", json!({})).await;

    test.configure_class(json!({"proxy": {"kind": "DaemonSet", "replicas": null}})).await;
    test.wait_gone("Deployment", &name).await;
    assert_eq!(test.get("DaemonSet", &name).await["status"]["numberReady"], 1);
    test.wait_gone("PodDisruptionBudget", &name).await;
    wait_served(&url(&address, 80, "/"), "app").await;
}
