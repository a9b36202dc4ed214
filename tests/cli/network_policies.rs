//! Which ways of installing bring NetworkPolicies, and what those leave open. The dev cluster's tests check the ports.

use std::path::Path;
use std::process::Command;

use crate::support::*;

fn policies_in(command: &mut Command) -> Vec<Value> {
    let outcome = finish(command, "");
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    // The CRDs are large, and slow to parse.
    let policies = outcome.stdout.split("---\n").filter(|document| document.contains("kind: NetworkPolicy\n"));
    policies.map(|document| serde_saphyr::from_str(document).unwrap()).collect()
}

#[test]
fn each_role_has_one_that_names_ports_but_no_source_and_leaves_egress_alone() {
    let policies = policies_in(portico().arg("manifests"));

    let selected = policies.iter().map(|it| &it["spec"]["podSelector"]["matchLabels"]["app.kubernetes.io/name"]);
    let mut selected: Vec<&str> = selected.map(|name| name.as_str().unwrap()).collect();
    selected.sort_unstable();
    assert_eq!(selected, ["portico-control-plane", "portico-dns", "portico-operator", "portico-ratelimit"]);
    for policy in &policies {
        let ports = &policy["spec"]["ingress"][0]["ports"];
        assert!(ports.as_array().unwrap().contains(&json!({"protocol": "TCP", "port": 8080})), "{policy}");
        assert_eq!(policy["spec"]["ingress"], json!([{"ports": ports}]));
        assert_eq!(policy["spec"]["policyTypes"], json!(["Ingress"]));
    }
}

#[test]
fn the_chart_can_leave_them_out_and_the_bundle_lacks_them_so_they_can_be_printed_alone() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let in_chart = |values: &str| {
        policies_in(Command::new(tool("helm")).args(["template", "--set", values]).arg(root.join("charts/portico")))
    };
    assert_eq!(in_chart("networkPolicies=true").len(), 4);
    assert_eq!(in_chart("networkPolicies=false").len(), 0);

    for entry in std::fs::read_dir(root.join("bundle/manifests")).unwrap() {
        let path = entry.unwrap().path();
        assert!(!std::fs::read_to_string(&path).unwrap().contains("kind: NetworkPolicy"), "{}", path.display());
    }
    let alone = finish(portico().args(["manifests", "--only-network-policies"]), "").stdout;
    assert_eq!(serde_saphyr::from_multiple::<Value>(&alone).unwrap(), policies_in(portico().arg("manifests")));
}
