//! `supportedFeatures`, from the real CRDs.

use std::collections::BTreeSet;

use portico_operator::controllers::class::features;
use serde_json::Value;

fn definitions(channel: &str) -> Vec<Value> {
    let folder = format!("{}/../../.tools/gateway-api/{channel}", env!("CARGO_MANIFEST_DIR"));
    let files = std::fs::read_dir(folder).expect("run `make tools`").map(|entry| entry.unwrap().path());
    let read = |path| serde_saphyr::from_multiple::<Value>(&std::fs::read_to_string(path).unwrap()).unwrap();
    files.flat_map(read).filter(|crd| crd["spec"]["group"] == "gateway.networking.k8s.io").collect()
}

#[test]
fn only_retries_need_the_experimental_channel() {
    let of = |channel| definitions(channel).iter().flat_map(features::of).collect::<BTreeSet<_>>();
    let (standard, experimental) = (of("standard"), of("experimental"));
    // Gateway API v1.6 names this many features outside the mesh.
    assert_eq!(experimental.len(), 48);
    let more: Vec<_> = experimental.difference(&standard).copied().collect();
    assert_eq!(more, ["HTTPRouteRetry", "HTTPRouteRetryBackendTimeout", "HTTPRouteRetryConnectionError"]);
}

#[test]
fn features_go_with_the_fields_that_an_older_schema_lacks() {
    let mut all = definitions("standard");
    assert_eq!(all.iter().filter(|crd| features::has_feature_list(crd)).count(), 1);
    let crd = all.iter_mut().find(|crd| crd["spec"]["names"]["kind"] == "Gateway").unwrap();
    let before = features::of(crd);
    let spec = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
    spec["addresses"]["items"]["required"] = ["value"].into();
    spec["tls"]["properties"].as_object_mut().unwrap().remove("backend");
    let after = features::of(crd);
    let lost: Vec<_> = before.into_iter().filter(|feature| !after.contains(feature)).collect();
    assert_eq!(lost, ["GatewayAddressEmpty", "GatewayBackendClientCertificate"]);
}
