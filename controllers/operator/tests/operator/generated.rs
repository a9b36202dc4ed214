//! The hashes of generated objects. When one changes, an upgrade rewrites that object in every cluster, and restarts
//! its Pods if the change is in their template. Change a hash here only if that is intended.

use std::collections::BTreeSet;

use clap::Parser;
use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ApiResource;
use kube::{Resource, ResourceExt};
use portico_common::endpoints::{self, XDS_PORT};
use portico_crds::{CONTROLLER_NAME, ControlPlane, ControlPlaneRevision};
use portico_operator::desired::control_plane::{self, ControlPlanePods};
use portico_operator::desired::proxy::pods::ProxyPod;
use portico_operator::desired::proxy::workload::{self, DesiredWorkload};
use portico_operator::desired::{installation_labels, pod, proxy, rate_limit, stamp};
use portico_operator::objects::live::APPLIED_HASH;
use portico_operator::objects::{GATEWAY, Gateway};
use portico_operator::parameters::{ClusterFacts, Resolved, Scaling, resolve};
use portico_operator::{OPENSHIFT_CONTROLLER_NAME, Settings};
use portico_routing::listeners::{Port, Protocol};
use portico_runtime::Key;
use portico_runtime::apply::owner_reference;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::parameters::gateway;

fn yaml<T: DeserializeOwned>(text: &str) -> T {
    serde_json::from_value(serde_saphyr::from_str(text).unwrap()).unwrap()
}

fn hash(object: impl Resource + Serialize, owner: &OwnerReference) -> String {
    stamp(object, owner.clone(), &installation_labels(CONTROLLER_NAME)).annotations()[APPLIED_HASH].clone()
}

fn settings() -> Settings {
    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        settings: Settings,
    }
    Command::parse_from(["operator", "--image=portico:1"]).settings
}

fn pod_spec(gateway: &Gateway, parameters: &Resolved, ports: &BTreeSet<Port>) -> PodSpec {
    let pod = ProxyPod {
        gateway,
        parameters,
        ports,
        service_account: "web-portico",
        secret: "web-portico-xds",
        xds_host: &control_plane::xds_host("default", "portico-system"),
        sidecar_image: "portico:1",
        envoy_image: "envoy:1",
        image_pull_policy: "IfNotPresent",
    };
    pod.spec()
}

/// The hashes of a Gateway's ServiceAccount, Service and workload, then of its autoscaler and budget if it has them.
fn proxy_hashes(namespace: &str, parameters: &str) -> Vec<String> {
    let mut gateway = gateway(json!({}));
    gateway.key = Key::new(namespace, "web");
    gateway.placement.revision = Some("default".to_owned());
    let parameters = resolve(&gateway, &yaml(parameters), &Default::default(), &ClusterFacts::default()).unwrap();
    let ports = BTreeSet::from([Protocol::Http.port(80)]);
    let owner = owner_reference(&GATEWAY, "web", &gateway.uid);
    let selector = proxy::selector(&gateway.uid);

    let mut hashes = vec![
        hash(proxy::service_account(&gateway), &owner),
        hash(proxy::service::build(&gateway, &parameters, &ports).unwrap().object, &owner),
        match workload::build(&gateway, &parameters, &selector, pod_spec(&gateway, &parameters, &ports)) {
            DesiredWorkload::Deployment(deployment) => hash(*deployment, &owner),
            DesiredWorkload::DaemonSet(daemon_set) => hash(*daemon_set, &owner),
        },
    ];
    if let Scaling::Automatic { min, max, cpu_percent } = parameters.scaling {
        hashes.push(hash(workload::autoscaler(&gateway, "web-portico", min, max, cpu_percent), &owner));
    }
    if let Some(budget) = workload::budget(&gateway, &parameters, &selector) {
        hashes.push(hash(budget, &owner));
    }
    hashes
}

#[test]
fn a_default_proxy_keeps_its_hashes() {
    assert_eq!(proxy_hashes("default", "{}"), ["831471907e", "e5ee27dfba", "32110096bb", "e68653579e", "41013ea97e"]);
}

#[test]
fn a_proxy_without_a_memory_limit_is_bound_to_2_gib_or_twice_its_request() {
    let gateway = gateway(json!({}));
    for (request, bound) in [("512Mi", 2_u64 << 30), ("3Gi", 6 << 30)] {
        let spec = yaml(&format!("proxy: {{resources: {{requests: {{memory: {request}}}}}}}"));
        let parameters = resolve(&gateway, &spec, &Default::default(), &ClusterFacts::default()).unwrap();
        let pod = json!(pod_spec(&gateway, &parameters, &BTreeSet::new())).to_string();
        assert!(pod.contains(&bound.to_string()), "{request}: {pod}");
    }
}

#[test]
fn a_proxy_with_empty_lists_and_maps_keeps_its_hashes() {
    let parameters = "
        proxy: {replicas: 0, resources: {}, nodeSelector: {}, tolerations: [], spread: [], imagePullSecrets: [],
                labels: {}, annotations: {}}
        service: {type: ClusterIP, annotations: {}}";
    assert_eq!(proxy_hashes("empty", parameters), ["831471907e", "70af882491", "4720cd4e37", "41013ea97e"]);
}

#[test]
fn a_proxy_with_many_settings_keeps_its_hashes() {
    let parameters = "
        proxy:
          resources: {requests: {cpu: 1}, limits: {memory: 1Gi}}
          nodeSelector: {a: b}
          tolerations: [{key: a, tolerationSeconds: 5}]
          spread: [{topologyKey: z, maxSkew: 2, required: true}]
          priorityClassName: high
          imagePullSecrets: [a]
          labels: {a: b}
          annotations: {c: d}
          logLevel: debug
          concurrency: 3
          disruptionBudget: {minAvailable: 1}
        service:
          sourceRanges: [192.0.2.0/24]
          externalTrafficPolicy: Local
          nodePorts: [{port: 80, nodePort: 30080}]
          ipFamilies: [IPv6, IPv4]
        loadBalancer: {platform: AWS, awsType: NLB, scope: Internal, proxyProtocol: Required}";
    let expected = ["831471907e", "ffcdefd5ef", "ff28072c2d", "e68653579e", "f0eb03a1d8"];
    assert_eq!(proxy_hashes("full", parameters), expected);
}

#[test]
fn a_daemon_set_on_the_host_network_keeps_its_hashes() {
    let parameters = "proxy: {kind: DaemonSet, hostAccess: HostNetwork, drain: {delaySeconds: 0, timeoutSeconds: 0}}";
    assert_eq!(proxy_hashes("host", parameters), ["831471907e", "70af882491", "2aa813ecba"]);
}

#[test]
fn the_control_plane_keeps_its_hashes() {
    let spec =
        format!("{{controllerName: {CONTROLLER_NAME}, image: 'portico:1', extensions: {{patchPolicies: true}}}}");
    let mut revision = ControlPlaneRevision::new("default", yaml(&spec));
    revision.metadata.uid = Some("1".to_owned());
    let watched = yaml("{names: [shop], selector: {matchExpressions: [{key: a, operator: DoesNotExist}]}}");
    let pods = ControlPlanePods {
        revision: &revision,
        settings: &settings(),
        controller_names: vec![CONTROLLER_NAME, OPENSHIFT_CONTROLLER_NAME],
        watched_namespaces: Some(&watched),
        tls_variables: Vec::new(),
        single_node: false,
    };
    let owner = owner_reference(&ApiResource::erase::<ControlPlaneRevision>(&()), "default", "1");
    let selector = control_plane::selector("default");

    assert_eq!(hash(pods.deployment(), &owner), "ec6e787ad7");
    assert_eq!(hash(pod::service(&selector, "xds", XDS_PORT), &owner), "2c7daaabd6");
    assert_eq!(hash(pod::budget(&selector), &owner), "40808b0446");
}

#[test]
fn the_rate_limit_service_keeps_its_hashes() {
    let deployment = rate_limit::deployment(&yaml("redis: {secretName: redis}"), &settings(), false);
    let owner = owner_reference(&ApiResource::erase::<ControlPlane>(&()), "default", "2");
    let selector = rate_limit::selector();

    assert_eq!(hash(deployment, &owner), "8250da7ba2");
    assert_eq!(hash(pod::service(&selector, "grpc", endpoints::rate_limit::PORT), &owner), "3f0d4029e5");
    assert_eq!(hash(pod::budget(&selector), &owner), "34ae13c2d2");
}
