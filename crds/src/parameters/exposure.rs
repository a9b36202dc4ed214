//! The sections of `GatewayParameters` that say how clients reach the proxies.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceParameters {
    /// The default is `LoadBalancer`, or `ClusterIP` with `proxy.hostAccess`.
    #[serde(rename = "type")]
    pub type_: Option<ServiceType>,
    /// Which load-balancer controller serves the Service. Changing it replaces the load balancer.
    pub load_balancer_class: Option<String>,
    /// The CIDR ranges that the load balancer accepts clients from.
    pub source_ranges: Option<Vec<String>>,
    /// `Local` keeps clients' addresses, and uses only the Nodes that run a proxy. The default is `Cluster`.
    pub external_traffic_policy: Option<TrafficPolicyScope>,
    /// The families that the Service must have, primary first. By default it has all that the cluster has.
    #[schemars(length(min = 1, max = 2))]
    pub ip_families: Option<Vec<IpFamily>>,
    /// Node ports for listeners' ports. The others are allocated by the cluster.
    #[schemars(length(max = 256))]
    pub node_ports: Option<Vec<NodePort>>,
    /// Annotations for the Service alone.
    pub annotations: Option<BTreeMap<String, String>>,
    /// After this long without a load balancer, the Gateway uses the addresses of Nodes until it gets one.
    #[schemars(range(min = 1, max = 86400))]
    pub node_port_fallback_seconds: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    LoadBalancer,
    NodePort,
    #[serde(rename = "ClusterIP")]
    ClusterIp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TrafficPolicyScope {
    Cluster,
    Local,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum IpFamily {
    IPv4,
    IPv6,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePort {
    /// A listener's port, of either protocol.
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// Its port on the Nodes.
    #[schemars(range(min = 1, max = 65535))]
    pub node_port: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoadBalancerParameters {
    /// `Internal` asks the platform for a private load balancer, and publishes to private DNS zones.
    pub scope: Option<LoadBalancerScope>,
    /// The platform, where neither OpenShift's Infrastructure object nor the Nodes' provider IDs tell.
    pub platform: Option<Platform>,
    /// The kind of load balancer on AWS. The default is `Classic`.
    pub aws_type: Option<AwsLoadBalancerType>,
    /// Has the load balancer send PROXY protocol headers, and Envoy read them. The default is `Disabled`.
    pub proxy_protocol: Option<ProxyProtocol>,
    /// The MetalLB IPAddressPool to take addresses from.
    #[schemars(length(min = 1))]
    pub address_pool: Option<String>,
    /// Services with the same key and different ports may share a MetalLB address.
    #[schemars(length(min = 1))]
    pub sharing_key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LoadBalancerScope {
    External,
    Internal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Platform {
    #[serde(rename = "AWS")]
    Aws,
    #[serde(rename = "GCP")]
    Gcp,
    Azure,
    #[serde(rename = "IBMCloud")]
    IbmCloud,
    BareMetal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AwsLoadBalancerType {
    Classic,
    #[serde(rename = "NLB")]
    Nlb,
    #[serde(rename = "ControllerNLB")]
    ControllerNlb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProxyProtocol {
    Disabled,
    Optional,
    Required,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddressParameters {
    /// IP addresses or hostnames to show and publish instead, for a load balancer or NAT outside the cluster.
    #[schemars(length(min = 1, max = 16))]
    pub advertised: Option<Vec<String>>,
    /// Which of a Node's addresses to use: the first of these types that it has. The default is `ExternalIP`,
    /// `InternalIP`, or only the latter if the scope is `Internal`.
    #[schemars(length(min = 1, max = 5))]
    pub node_address_types: Option<Vec<NodeAddressType>>,
    /// Labels of the Nodes whose addresses may be used.
    pub node_selector: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NodeAddressType {
    ExternalIP,
    InternalIP,
    ExternalDNS,
    InternalDNS,
    Hostname,
}
