//! What the API server lets each party do, and what each Pod holds.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::*;

fn may(user: &str, action: &str) -> bool {
    match kubectl(&format!("auth can-i {action} --as {user}"), "") {
        Ok(answer) => answer.starts_with("yes"),
        // A refusal is only an exit code. A kind that the server does not know would be refused too, with a warning.
        Err(complaint) if !complaint.contains("doesn't have") && !complaint.contains("rror") => false,
        Err(complaint) => panic!("{complaint}"),
    }
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn even_an_admin_of_every_namespace_writes_no_class_control_plane_zone_record_or_patch() {
    let test = Test::start("admin").await;
    test.defer("delete clusterrolebinding $NS");
    kubectl(&test.expand("create clusterrolebinding $NS --clusterrole admin --user $NS"), "").unwrap();
    let may = |action: &str| may(&test.namespace, action);
    eventually("the role", async || check(may("create securitypolicies"), |is_allowed| *is_allowed)).await;

    for kind in
        ["gatewayclasses", "controlplanes", "controlplanerevisions", "dnszones", "dnsrecords", "envoypatchpolicies"]
    {
        for verb in ["create", "patch"] {
            assert!(!may(&format!("{verb} {kind}")), "{verb} {kind}");
        }
    }
    for verb in ["create", "update", "patch", "delete"] {
        assert!(!may(&format!("{verb} hostnameclaims")), "{verb} hostnameclaims");
        assert!(!may(&format!("{verb} dnsrecords --subresource status")), "{verb} dnsrecords/status");
    }
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_proxy_has_no_api_token_and_only_the_authoritys_secret_has_its_key() {
    let test = Test::start("holdings").await;
    test.gateway("web", json!({})).await;
    test.wait_programmed("web").await;
    let portico = Installation::shared();

    let has_token = |pod: &Value| pod["spec"]["volumes"].to_string().contains("serviceAccountToken");
    assert!(has_token(&portico.leader(&test).await), "a token would have been seen");
    assert!(!has_token(&test.generated("Pod", "web").await[0]));
    let account = test.expand("system:serviceaccount:$NS:web-$CLASS");
    assert!(!may(&account, &test.expand("get secrets --namespace $NS")));

    let authority = test.get("Secret", "portico-system/portico-xds-ca").await["data"].take();
    let keys: Vec<_> = authority.as_object().unwrap().iter().filter(|(file, _)| file.ends_with(".key")).collect();
    assert!(!keys.is_empty());
    for secret in [test.expand("web-$CLASS-xds"), portico.control_plane_deployment(&test).await] {
        let files = test.wait_exists("Secret", &secret).await["data"].take();
        for (name, key) in &keys {
            assert!(files.as_object().unwrap().values().all(|file| file != *key), "{secret} holds {name}");
        }
    }
}

/// The ports on which a Pod listens beyond its loopback address.
pub async fn open_ports(pod: &Value, protocol: &str) -> BTreeSet<u64> {
    let process = process_id(pod).await.unwrap();
    let table = |suffix| std::fs::read_to_string(format!("/proc/{process}/net/{protocol}{suffix}")).unwrap();
    // The kernel's numbers for a listening and for an unconnected socket.
    let waiting = if protocol == "tcp" { "0A" } else { "07" };
    let port = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let (address, port) = fields[1].split_once(':')?;
        (fields[3] == waiting && address != "0100007F").then(|| u64::from_str_radix(port, 16).unwrap())
    };
    ["", "6"].map(table).concat().lines().filter_map(port).collect()
}

/// The dev cluster does not enforce NetworkPolicies, so the one of this Pod's role is compared with its open ports.
pub async fn assert_network_policy_fits(test: &Test, role: &str, pod: &Value) {
    let name = format!("{}/portico-{role}", pod["metadata"]["namespace"].as_str().unwrap());
    let policy = test.get("NetworkPolicy", &name).await["spec"].take();
    let selector = policy["podSelector"]["matchLabels"].as_object().unwrap();
    assert!(selector.iter().all(|(label, value)| pod["metadata"]["labels"][label] == *value));
    for protocol in ["tcp", "udp"] {
        let entries = policy["ingress"][0]["ports"].as_array().unwrap().iter();
        let allowed =
            entries.filter(|it| it["protocol"] == protocol.to_uppercase()).filter_map(|it| it["port"].as_u64());
        assert_eq!(open_ports(pod, protocol).await, allowed.collect(), "{role}, {protocol}");
    }
}
