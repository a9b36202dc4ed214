//! Portico stopping, starting and changing its leader.

use serde_json::{Value, json};

use crate::harness::*;

fn health_url(pod: &Value, path: &str) -> String {
    url(pod["status"]["podIP"].as_str().unwrap(), 8080, path)
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn traffic_goes_on_while_operator_and_control_plane_are_stopped() {
    let (test, portico) = Test::start_with_own_portico("stopped").await;
    let address = test.serving_gateway("web", json!({})).await;
    portico.scale(&test, "operator", 0).await;
    portico.scale(&test, "control-plane", 0).await;
    test.backend("later").await;
    test.route("later", "web", "/later", "later").await;
    test.wait_rolled_out("later").await;
    for _ in 0..50 {
        assert_eq!(answer(&url(&address, 80, "/later")).await, "app");
    }

    // A proxy that starts now has no configuration, and must not take traffic.
    let name = test.proxy_name("web");
    test.patch("Deployment", &name, json!({"spec": {"replicas": 2}})).await;
    let running = |pod: &Value| pod["status"]["containerStatuses"][0]["state"]["running"].is_object();
    let both = async || check(test.generated("Pod", "web").await, |pods| pods.len() == 2 && pods.iter().all(running));
    eventually("a second Envoy", both).await;
    for _ in 0..30 {
        assert_eq!(answer(&url(&address, 80, "/")).await, "app");
        assert_eq!(test.get("Deployment", &name).await["status"]["readyReplicas"], 1);
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }

    // The operator brings the control plane back by itself.
    portico.scale(&test, "operator", 1).await;
    wait_served(&url(&address, 80, "/later"), "later").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_restart_with_late_parameters_leaves_the_proxies_and_their_scale_alone() {
    let (test, portico) = Test::start_with_own_portico("restart").await;
    let proxy =
        json!({"autoscaling": {"maxReplicas": 8}, "resources": {"requests": {"cpu": "0.003", "memory": 40000000}}});
    let infrastructure = test.parameters("own", json!({"proxy": proxy})).await;
    let address = test.serving_gateway("web", json!({"infrastructure": infrastructure})).await;
    let name = test.proxy_name("web");
    // As an autoscaler does it. The real one has no metrics here, and so keeps any count within its bounds.
    kubectl(&test.expand(&format!("scale deployment/{name} --replicas 6 --namespace $NS")), "").unwrap();
    let before = test.wait_rolled_out(&name).await;
    assert_eq!(before["spec"]["replicas"], 6);

    let bindings = test.list("ClusterRoleBinding", "app.kubernetes.io/part-of=portico").await;
    let subject = json!([{"kind": "ServiceAccount", "name": "portico-operator", "namespace": portico.namespace}]);
    let role =
        bindings.iter().find(|binding| binding["subjects"] == subject).unwrap()["roleRef"]["name"].as_str().unwrap();
    let rules = test.get("ClusterRole", role).await["rules"].take();
    let mut fewer = rules.as_array().unwrap().clone();
    for rule in &mut fewer {
        rule["resources"].as_array_mut().unwrap().retain(|resource| resource != "gatewayparameters");
    }
    portico.scale(&test, "operator", 0).await;
    test.patch("ClusterRole", role, json!({"rules": fewer})).await;
    portico.scale(&test, "operator", 1).await;
    let waiting = async || {
        let pod = portico.pods(&test, "operator").await.remove(0);
        if pod["status"]["podIP"].is_null() {
            return Err(None);
        }
        let answer = page(&health_url(&pod, "/readyz")).await.ok();
        check(answer, |answer| *answer == Some((503, "waiting for: GatewayParameters watch\n".to_owned())))
    };
    eventually("the operator to wait for the parameters alone", waiting).await;
    test.patch("ClusterRole", role, json!({"rules": rules})).await;
    test.wait_rolled_out(&portico.operator()).await;

    // The repair shows that the new operator has been through this Gateway.
    test.delete("PodDisruptionBudget", &name).await;
    test.wait_exists("PodDisruptionBudget", &name).await;
    test.route("web", "web", "/edited", "app").await;
    wait_served(&url(&address, 80, "/"), "404").await;
    let after = test.get("Deployment", &name).await;
    assert_eq!(
        (&after["metadata"]["generation"], &after["spec"]),
        (&before["metadata"]["generation"], &before["spec"])
    );
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_standby_takes_over_from_a_leader_that_leaves_or_loses_its_lease() {
    let (test, portico) = Test::start_with_own_portico("failover").await;
    portico.scale(&test, "operator", 2).await;
    test.wait_rolled_out(&portico.operator()).await;
    let leads = async |pod: &Value| {
        page(&health_url(pod, "/metrics")).await.is_ok_and(|(_, text)| text.contains("portico_leader 1"))
    };
    let leaders = async || {
        let mut leaders: Vec<Value> = Vec::new();
        for pod in portico.pods(&test, "operator").await.into_iter().filter(|pod| pod["status"]["podIP"].is_string()) {
            if leads(&pod).await {
                // The one that was asked before may have handed over since.
                if let Some(earlier) = leaders.pop() {
                    assert!(!leads(&earlier).await, "two leaders");
                }
                leaders.push(pod);
            }
        }
        leaders.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let first = eventually("a leader", async || check(leaders().await, |all| all.len() == 1)).await.remove(0);

    test.delete("Pod", &format!("{}/{first}", portico.namespace)).await;
    eventually("another leader", async || check(leaders().await, |all| all.iter().any(|name| *name != first))).await;
    test.gateway("web", json!({})).await;
    test.wait_programmed("web").await;

    // A holder that never renews, as after a crash. Nobody may write until its lease has run out.
    let taken = std::time::Instant::now();
    test.patch("Lease", &portico.operator(), json!({"spec": {"holderIdentity": "crashed"}})).await;
    eventually("the leader to step down", async || check(leaders().await, Vec::is_empty)).await;
    test.delete("PodDisruptionBudget", &test.proxy_name("web")).await;
    test.wait_exists("PodDisruptionBudget", &test.proxy_name("web")).await;
    assert!(taken.elapsed().as_secs() >= 15);

    portico.scale(&test, "operator", 0).await;
    assert!(test.get("Lease", &portico.operator()).await["spec"]["holderIdentity"].is_null(), "the lease is released");
}

/// Applies and patches that the API server has received, even those that changed nothing, for Portico's kinds.
fn writes() -> Vec<String> {
    let metrics = kubectl("get --raw /metrics", "").unwrap();
    let of_portico = |line: &&str| {
        let is_patch =
            line.contains("verb=\"PATCH\"") && (line.contains("portico.dev") || line.contains("gateway.networking"));
        line.starts_with("apiserver_request_total") && (is_patch || line.contains("verb=\"APPLY\""))
    };
    metrics.lines().filter(of_portico).map(str::to_owned).collect()
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn nothing_is_written_at_rest_even_by_a_new_leader() {
    let test = Test::start_alone("rest").await;
    test.serving_gateway("web", json!({"gatewayClassName": "portico"})).await;
    test.bind_zone(json!({})).await;
    let listener = json!({"name": "http", "protocol": "HTTP", "port": 80, "hostname": "$NS.example.com"});
    test.gateway("named", json!({"gatewayClassName": "portico", "listeners": [listener]})).await;
    test.wait_programmed("named").await;
    test.wait_condition("Gateway", "named", "DNSReady=True").await;
    let settled = async || {
        let before = writes();
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        let namespaces = test.list("Namespace", "").await;
        let leaving = namespaces.iter().any(|namespace| namespace["status"]["phase"] == "Terminating");
        check(writes(), |after| *after == before && !leaving)
            .map_err(|_| "writes, or a namespace that is being deleted")
    };
    let before = eventually("the cluster to settle", settled).await;
    assert!(!before.is_empty());
    let serial = dig("example.com", "SOA");
    assert!(!serial.is_empty());

    let portico = Installation::shared();
    portico.restart_operator(&test).await;
    let metrics = health_url(&portico.leader(&test).await, "/metrics");
    let reconciled = async || {
        let text = page(&metrics).await.unwrap().1;
        let ran = |name: &&str| {
            text.contains(&format!("portico_reconciles_total{{controller=\"{name}\",result=\"success\"}}"))
        };
        let controllers = ["class", "control-plane", "revision", "proxy", "address", "gateway-dns", "dns-record"];
        let series = test.expand("portico_dns_calls_total{zone=\"$NS\",call=\"list\"}");
        let lists = text.lines().find_map(|line| line.strip_prefix(&series)?.trim().parse::<u64>().ok());
        check(controllers.iter().all(ran) && lists >= Some(3), |all| *all)
    };
    eventually("every controller to run, and three drift checks", reconciled).await;
    let after = eventually("the cluster to settle", settled).await;
    let new: Vec<_> = after.iter().filter(|line| !before.contains(line)).collect();
    assert!(new.is_empty(), "{new:#?}");
    assert_eq!(dig("example.com", "SOA"), serial);
}
