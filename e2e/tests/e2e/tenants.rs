//! What someone with `edit` in one namespace cannot do to the others. `xds.rs` has another Gateway's configuration.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::harness::*;
use crate::privileges::{assert_network_policy_fits, open_ports};

const TENANT: &str = "$NS-tenant";

/// The test's namespace is the other party's. It lets the tenant's routes attach to its Gateway `shared`.
async fn start(name: &str) -> Test {
    let test = Test::start(name).await;
    test.defer("delete namespace $NS-tenant --wait=false");
    test.defer("delete gateways --all --namespace $NS-tenant --timeout=30s");
    test.apply(
        "
{apiVersion: v1, kind: Namespace, metadata: {name: $NS-tenant}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tenant, namespace: $NS-tenant}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{kind: User, name: $NS}]
",
    )
    .await;
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "idle"}, "spec": {"ports": [{"port": 8080}]}});
    eventually("the tenant's rights", async || as_tenant(&test, &service)).await;
    test
}

fn as_tenant(test: &Test, object: &Value) -> Result<String, String> {
    let command = test.expand("apply --server-side --as $NS --namespace $NS-tenant --filename -");
    kubectl(&command, &test.expand(&object.to_string()))
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let is_standard = kind == "Gateway" || kind == "HTTPRoute";
    let api_version = if is_standard { "gateway.networking.k8s.io/v1" } else { "portico.dev/v1" };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn route(name: &str, hostname: &str, rules: Value) -> Value {
    let parents = json!([{"name": "shared", "namespace": "$NS"}]);
    object("HTTPRoute", name, json!({"parentRefs": parents, "hostnames": [hostname], "rules": rules}))
}

/// The tenant's Service has no endpoints, so this answers 503.
fn to_tenant() -> Value {
    json!([{"backendRefs": [{"name": "idle", "port": 8080}]}])
}

async fn shared_gateway(test: &Test) -> String {
    let from_all = json!({"namespaces": {"from": "All"}});
    let listener = json!({"name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": from_all});
    test.serving_gateway("shared", json!({"listeners": [listener]})).await
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_tenant_gets_no_key_backend_or_reserved_hostname_of_another() {
    let test = start("reach").await;
    let address = shared_gateway(&test).await;

    test.tls_secret("site", "a.test").await;
    let tls = json!({"certificateRefs": [{"name": "site", "namespace": "$NS"}]});
    let listeners = json!([{"name": "https", "protocol": "HTTPS", "port": 443, "tls": tls}]);
    as_tenant(&test, &object("Gateway", "own", json!({"gatewayClassName": "$CLASS", "listeners": listeners}))).unwrap();
    let own = format!("{TENANT}/own");
    test.wait_condition_at("Gateway", &own, "/status/listeners/0", "ResolvedRefs=False/RefNotPermitted").await;
    let readable = kubectl(&test.expand("get secrets,configmaps --as $NS --namespace $NS-tenant --output json"), "");
    let key = test.get("Secret", "site").await["data"]["tls.key"].take();
    assert!(!readable.unwrap().contains(key.as_str().unwrap()));

    let theirs = json!([{"backendRefs": [{"name": "app", "namespace": "$NS", "port": 8080}]}]);
    as_tenant(&test, &route("across", "across.test", theirs)).unwrap();
    let across = format!("{TENANT}/across");
    test.wait_condition_at("HTTPRoute", &across, "/status/parents/0", "ResolvedRefs=False/RefNotPermitted").await;
    wait_served_at(&address, "across.test", "500").await;
    let slice = json!({"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": {"name": "idle"}, "addressType": "IPv4"});
    assert!(as_tenant(&test, &slice).unwrap_err().contains("Forbidden"));

    as_tenant(&test, &route("bank", "bank.test", to_tenant())).unwrap();
    wait_served_at(&address, "bank.test", "503").await;
    let reserve = async |namespaces: Value| {
        test.configure_class(json!({"hostnames": {"reserved": [{"hostname": "bank.test", "namespaces": namespaces}]}}))
            .await;
    };
    reserve(json!(["bank"])).await;
    let bank = format!("{TENANT}/bank");
    test.wait_condition_at("HTTPRoute", &bank, "/status/parents/0", "Accepted=False/HostnameReserved").await;
    wait_served_at(&address, "bank.test", "app").await;
    reserve(json!([test.expand(TENANT)])).await;
    wait_served_at(&address, "bank.test", "503").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_tenant_takes_no_dns_name_and_gains_nothing_through_parameters() {
    let test = start("claims").await;
    test.configure_class(json!({"proxy": {"replicas": 0}})).await;
    test.bind_zone(json!({})).await;
    let hostname = test.expand("www.$NS.example.com");
    let listeners = json!([{"name": "http", "protocol": "HTTP", "port": 80, "hostname": hostname}]);
    test.gateway("web", json!({"listeners": listeners})).await;
    test.wait_condition("Gateway", "web", "DNSReady=True").await;
    let published = dig(&hostname, "A");
    assert_eq!(published.len(), 1);

    let mut gateway = json!({"gatewayClassName": "$CLASS", "listeners": listeners});
    as_tenant(&test, &object("Gateway", "own", gateway.clone())).unwrap();
    let own = format!("{TENANT}/own");
    let is_refused = |it: &Value| it["status"].to_string().contains("DomainAlreadyInUse");
    test.wait("Gateway", &own, "to be refused the name", is_refused).await;
    assert_eq!(dig(&hostname, "A"), published);
    let record = test.generated("DNSRecord", "web").await[0]["spec"].clone();
    for forbidden in [object("DNSRecord", "own", record), object("EnvoyPatchPolicy", "own", json!({}))] {
        assert!(as_tenant(&test, &forbidden).unwrap_err().contains("Forbidden"));
    }

    let proxies = format!("{own}-$CLASS");
    test.wait_exists("Deployment", &proxies).await;
    let generation = async || test.get("Deployment", &proxies).await["metadata"]["generation"].take();
    let before = generation().await;
    assert!(before.is_number());
    gateway["infrastructure"] =
        json!({"parametersRef": {"group": "portico.dev", "kind": "GatewayParameters", "name": "own"}});
    as_tenant(&test, &object("Gateway", "own", gateway)).unwrap();
    for (field, spec) in [
        ("proxy.image", json!({"proxy": {"image": "localhost/busybox:dev"}})),
        ("proxy.serviceAccountName", json!({"proxy": {"serviceAccountName": "builder"}})),
        ("proxy.hostAccess", json!({"proxy": {"hostAccess": "HostNetwork"}})),
        ("allowedOverrides", json!({"allowedOverrides": {"fields": ["*"]}})),
    ] {
        as_tenant(&test, &object("GatewayParameters", "own", spec)).unwrap();
        let names_it = |it: &Value| {
            let accepted = condition(&it["status"], "Accepted");
            accepted["reason"] == "InvalidParameters" && accepted["message"].to_string().contains(field)
        };
        test.wait("Gateway", &own, &format!("to be refused {field}"), names_it).await;
        assert_eq!(generation().await, before);
    }
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn no_admin_endpoint_can_be_reached_and_network_policies_name_the_open_ports() {
    let test = Test::start("ports").await;
    test.serving_gateway("web", json!({})).await;
    for role in ["operator", "control-plane"] {
        let pod = Installation::shared().pods(&test, role).await.into_iter().find(is_ready).unwrap();
        assert_network_policy_fits(&test, role, &pod).await;

        let address = pod_ip(&pod).unwrap();
        TcpStream::connect((address, 8081)).await.unwrap_err();
        assert_eq!(page(&url(&address.to_string(), 8080, "/gateways")).await.unwrap().0, 404);
    }

    let proxy = test.generated("Pod", "web").await.remove(0);
    assert_eq!(open_ports(&proxy, "tcp").await, BTreeSet::from([80, 19001]));
    let at = |path| url(&pod_ip(&proxy).unwrap().to_string(), 19001, path);
    assert_eq!(page(&at("/stats/prometheus")).await.unwrap().0, 200);
    for path in ["/config_dump", "/certs", "/stats/prometheus/..%2f..%2fconfig_dump", "/ready%2f..%2fconfig_dump"] {
        assert_eq!(page(&at(path)).await.unwrap().0, 404, "{path}");
    }
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn large_and_restless_routes_hold_up_no_one_else() {
    let test = start("flood").await;
    let address = shared_gateway(&test).await;
    let large = |index: usize, turn: usize| {
        let rule = |rule: usize| {
            let path = |it| json!({"path": {"type": "RegularExpression", "value": format!("/{turn}/{rule}/{it}/[a-z]{{1,40}}")}});
            json!({"matches": (0..8).map(path).collect::<Value>(), "backendRefs": [{"name": "idle", "port": 8080}]})
        };
        let mut route = route(&format!("large-{index}"), &format!("{index}.flood.test"), (0..16).map(rule).collect());
        route["metadata"]["namespace"] = TENANT.into();
        serde_json::from_str::<Value>(&test.expand(&route.to_string())).unwrap()
    };
    let turns = watch::Sender::new(0);
    let flood = async {
        for turn in 0.. {
            test.try_apply(&large(turn % 10, turn)).await.unwrap();
            turns.send_replace(turn);
        }
    };
    let others = async {
        turns.subscribe().wait_for(|turn| *turn > 20).await.unwrap();
        let load = Load::start([url(&address, 80, "/")]);
        for path in ["/first", "/second", "/third"] {
            test.route("edited", "shared", path, "missing").await;
            wait_served(&url(&address, 80, path), "500").await;
            test.wait_condition_at("HTTPRoute", "edited", "/status/parents/0", "Accepted=True").await;
        }
        load.finish().await;
    };
    tokio::select! {
        () = flood => unreachable!(),
        () = others => {}
    }
    test.wait_condition_at("HTTPRoute", &format!("{TENANT}/large-0"), "/status/parents/0", "Accepted=True").await;
}
