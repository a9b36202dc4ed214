//! GatewayClass, Gateway and ListenerSet.

use portico_crds::Reason;
use serde::Deserialize;

use super::{
    Filter, LabelSelector, Labels, LocalObjectReference, Metadata, ObjectReference, ParentGatewayReference,
    SecretObjectReference, defaults,
};
use crate::hostname;
use crate::key::{GATEWAY_GROUP, Key, Kind};
use crate::problem::Problem;
use crate::protocol::Protocol;

pub const CLUSTER_ROUTABILITY: &str = "Cluster";

defaults! {
    gateway_group: String = GATEWAY_GROUP;
    ip_address: String = "IPAddress";
    terminate: String = "Terminate";
    allow_valid_only: String = "AllowValidOnly";
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct GatewayClass {
    pub metadata: Metadata,
    pub spec: GatewayClassSpec,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewayClassSpec {
    pub controller_name: String,
    pub parameters_ref: Option<ObjectReference>,
    pub description: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct GatewayParameters {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: portico_crds::GatewayParametersSpec,
    /// Why its rules of admission cannot be read; see [`Object::read_stored`](super::Object::read_stored).
    #[serde(skip)]
    pub unreadable: Option<String>,
    /// Names an unknown field among the other settings, which are the operator's to refuse.
    #[serde(skip)]
    pub unknown_field: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct HostnameClaim {
    pub metadata: Metadata,
    pub spec: portico_crds::HostnameClaimSpec,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Gateway {
    pub metadata: Metadata,
    pub spec: GatewaySpec,
}

impl Gateway {
    /// Whether it asks to be reachable from inside the cluster alone.
    pub fn is_cluster_only(&self) -> bool {
        self.spec.addresses.iter().any(|address| address.routability == CLUSTER_ROUTABILITY)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewaySpec {
    pub gateway_class_name: String,
    pub listeners: Box<[Listener]>,
    #[serde(default)]
    pub addresses: Box<[GatewayAddress]>,
    #[serde(default)]
    pub infrastructure: Infrastructure,
    #[serde(default)]
    pub allowed_listeners: AllowedListeners,
    #[serde(default)]
    pub tls: GatewayTls,
    pub default_scope: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct GatewayAddress {
    #[serde(default = "ip_address")]
    pub r#type: String,
    /// Empty asks for any address.
    #[serde(default)]
    pub value: String,
    #[serde(default)]
    pub routability: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Infrastructure {
    pub labels: Labels,
    pub annotations: Labels,
    pub parameters_ref: Option<LocalObjectReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AllowedListeners {
    pub namespaces: AllowedNamespaces,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AllowedNamespaces {
    /// The default is `Same` for routes and `None` for ListenerSets.
    pub from: Option<String>,
    pub selector: Option<Box<LabelSelector>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listener {
    pub name: String,
    pub hostname: Option<String>,
    pub port: u16,
    pub protocol: String,
    pub tls: Option<ListenerTls>,
    #[serde(default)]
    pub allowed_routes: AllowedRoutes,
    #[serde(default)]
    pub filters: ListenerFilters,
    /// Why it must serve nothing; see [`Object::read_stored`](super::Object::read_stored).
    #[serde(skip)]
    pub unreadable: Option<Box<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ListenerFilters {
    pub requests: Box<[Filter]>,
}

impl Listener {
    pub(crate) fn parse_protocol(&self) -> Result<Protocol, Problem> {
        let mode = self.tls.as_ref().map(|tls| tls.mode.as_str());
        match (self.protocol.as_str(), mode) {
            ("HTTP", None) => Ok(Protocol::Http),
            ("TCP", None) => Ok(Protocol::Tcp),
            ("UDP", None) => Ok(Protocol::Udp),
            ("HTTPS", None | Some("Terminate")) => Ok(Protocol::Https),
            ("TLS", None | Some("Terminate")) => Ok(Protocol::TlsTerminate),
            ("TLS", Some("Passthrough")) => Ok(Protocol::TlsPassthrough),
            (protocol @ ("HTTP" | "TCP" | "UDP"), Some(_)) => {
                Err(Problem::unsupported(format!("must not be set for protocol {protocol}")).at("tls"))
            }
            (protocol @ ("HTTPS" | "TLS"), Some(mode)) => {
                Err(Problem::unsupported(format!("{mode:?} is not supported for protocol {protocol}")).at("tls.mode"))
            }
            (protocol, _) => Err(Problem::new(
                Reason::UnsupportedProtocol,
                format!("{protocol:?} is not one of HTTP, HTTPS, TLS, TCP and UDP"),
            )
            .at("protocol")),
        }
    }

    pub fn hostname_pattern(&self) -> &str {
        self.hostname.as_deref().unwrap_or(hostname::ANY)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenerTls {
    #[serde(default = "terminate")]
    pub mode: String,
    #[serde(default)]
    pub certificate_refs: Box<[SecretObjectReference]>,
    #[serde(default)]
    pub options: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AllowedRoutes {
    pub namespaces: AllowedNamespaces,
    pub kinds: Box<[RouteGroupKind]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct RouteGroupKind {
    #[serde(default = "gateway_group")]
    pub group: String,
    pub kind: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct GatewayTls {
    pub backend: Option<GatewayBackendTls>,
    pub frontend: Option<FrontendTls>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewayBackendTls {
    pub client_certificate_ref: Option<SecretObjectReference>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FrontendTls {
    pub default: FrontendTlsConfig,
    #[serde(default)]
    pub per_port: Box<[FrontendTlsPort]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct FrontendTlsPort {
    pub port: u16,
    pub tls: FrontendTlsConfig,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct FrontendTlsConfig {
    pub validation: Option<FrontendValidation>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FrontendValidation {
    pub ca_certificate_refs: Box<[ObjectReference]>,
    #[serde(default = "allow_valid_only")]
    pub mode: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ListenerSet {
    pub metadata: Metadata,
    pub spec: ListenerSetSpec,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenerSetSpec {
    pub parent_ref: ParentGatewayReference,
    pub listeners: Box<[Listener]>,
}

impl ListenerSet {
    /// The Gateway that it asks to join.
    pub fn gateway(&self) -> Option<Key> {
        let parent = self.spec.parent_ref.target();
        (parent.known_kind() == Some(Kind::Gateway)).then(|| parent.key(&self.metadata.namespace))
    }
}
