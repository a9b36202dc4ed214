//! Whether a Gateway's names go to public zones or private ones.

use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use portico_common::names;
use portico_crds::{Condition, ConditionType, DnsParameters, GatewayVisibility, Reason, Visibility};

use crate::objects::GatewayStatus;

const BOTH: &[Visibility] = &[Visibility::Public, Visibility::Private];

/// Service annotations that ask for an internal load balancer with any value but `false`.
const SWITCHES: [&str; 7] = [
    AWS_INTERNAL,
    "service.beta.kubernetes.io/azure-load-balancer-internal",
    "service.beta.kubernetes.io/cce-load-balancer-internal-vpc",
    "service.beta.kubernetes.io/oci-load-balancer-internal",
    "service.beta.kubernetes.io/openstack-internal-load-balancer",
    "service.kubernetes.io/qcloud-loadbalancer-internal-subnetid",
    "oci-network-load-balancer.oraclecloud.com/internal",
];
/// Those that do so with one value.
const CHOICES: [(&str, &str); 7] = [
    (names::SCOPE_ANNOTATION, "internal"),
    (AWS_SCHEME, "internal"),
    ("cloud.google.com/load-balancer-type", "internal"),
    ("networking.gke.io/load-balancer-type", "internal"),
    ("service.beta.kubernetes.io/alibaba-cloud-loadbalancer-address-type", "intranet"),
    ("service.beta.kubernetes.io/alicloud-loadbalancer-address-type", "intranet"),
    ("service.kubernetes.io/ibm-load-balancer-cloud-provider-ip-type", "private"),
];
const AWS_INTERNAL: &str = "service.beta.kubernetes.io/aws-load-balancer-internal";
const AWS_SCHEME: &str = "service.beta.kubernetes.io/aws-load-balancer-scheme";
const AWS_TYPE: &str = "service.beta.kubernetes.io/aws-load-balancer-type";

/// `service` is the one that the Gateway's addresses belong to, or an empty one.
pub fn visibilities(parameters: &DnsParameters, service: &Service, status: &GatewayStatus) -> &'static [Visibility] {
    match parameters.visibility {
        Some(GatewayVisibility::PublicAndPrivate) => BOTH,
        Some(GatewayVisibility::Private) => &[Visibility::Private],
        Some(GatewayVisibility::Public) => &[Visibility::Public],
        // There is nothing to go by. Without an address no record is made, so this only keeps what is there.
        None if status.addresses.is_empty() && !is_load_balancer(service) => BOTH,
        None if has_cluster_ip(service, status) || is_internal(service) => &[Visibility::Private],
        None => &[Visibility::Public],
    }
}

/// Goes by the status, since that keeps the cluster IP for a moment after the Service has changed.
fn has_cluster_ip(service: &Service, status: &GatewayStatus) -> bool {
    let mut cluster_ips = service.spec.iter().flat_map(|spec| spec.cluster_ips.iter().flatten());
    Condition::find(&status.conditions, ConditionType::LoadBalancerReady)
        .is_some_and(|ready| ready.reason == Reason::ClusterIP)
        || cluster_ips.any(|ip| status.addresses.iter().any(|it| *ip == it.value))
}

fn is_load_balancer(service: &Service) -> bool {
    service.spec.as_ref().is_some_and(|spec| spec.type_.as_deref() == Some("LoadBalancer"))
}

fn is_internal(service: &Service) -> bool {
    let annotation = |key: &str| service.annotations().get(key).map_or("", String::as_str);
    let says = |key: &str, value: &str| annotation(key).eq_ignore_ascii_case(value);
    let class = service.spec.as_ref().and_then(|spec| spec.load_balancer_class.as_deref()).unwrap_or_default();
    // Its load balancers are internal unless told otherwise, and its webhook may claim a Service that never asked.
    let has_aws_controller = matches!(class, "service.k8s.aws/nlb" | "eks.amazonaws.com/nlb")
        || (is_load_balancer(service) && matches!(annotation(AWS_TYPE), "external" | "nlb-ip"));
    SWITCHES.iter().any(|key| !says(key, "") && !says(key, "false"))
        || CHOICES.iter().any(|(key, value)| says(key, value))
        || class.starts_with("networking.gke.io/l4-regional-internal")
        || (has_aws_controller && !says(AWS_SCHEME, "internet-facing") && !says(AWS_INTERNAL, "false"))
}
