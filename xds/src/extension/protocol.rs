//! The messages of `proto/extension.proto`, which describes them.

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::listener::v3::Listener;
use envoy_types::pb::envoy::config::route::v3::{Route, VirtualHost};

pub const AFTER_ROUTE: &str = "/portico.extension.v1.Extension/AfterRoute";
pub const AFTER_VIRTUAL_HOST: &str = "/portico.extension.v1.Extension/AfterVirtualHost";
pub const AFTER_LISTENER: &str = "/portico.extension.v1.Extension/AfterListener";
pub const AFTER_TRANSLATION: &str = "/portico.extension.v1.Extension/AfterTranslation";

#[derive(prost::Message)]
pub struct RouteRequest {
    #[prost(string, tag = "1")]
    pub gateway: String,
    #[prost(string, tag = "2")]
    pub hostname: String,
    #[prost(message, optional, tag = "3")]
    pub route: Option<Route>,
    #[prost(string, repeated, tag = "4")]
    pub filters: Vec<String>,
}

#[derive(prost::Message)]
pub struct RouteResponse {
    #[prost(message, optional, tag = "1")]
    pub route: Option<Route>,
}

#[derive(prost::Message)]
pub struct VirtualHostRequest {
    #[prost(string, tag = "1")]
    pub gateway: String,
    #[prost(message, optional, tag = "2")]
    pub virtual_host: Option<VirtualHost>,
}

#[derive(prost::Message)]
pub struct VirtualHostResponse {
    #[prost(message, optional, tag = "1")]
    pub virtual_host: Option<VirtualHost>,
}

#[derive(prost::Message)]
pub struct ListenerRequest {
    #[prost(string, tag = "1")]
    pub gateway: String,
    #[prost(message, optional, tag = "2")]
    pub listener: Option<Listener>,
}

#[derive(prost::Message)]
pub struct ListenerResponse {
    #[prost(message, optional, tag = "1")]
    pub listener: Option<Listener>,
}

#[derive(prost::Message)]
pub struct TranslationRequest {
    #[prost(string, tag = "1")]
    pub gateway: String,
    #[prost(message, repeated, tag = "2")]
    pub clusters: Vec<Cluster>,
    #[prost(message, repeated, tag = "3")]
    pub listeners: Vec<Listener>,
}

#[derive(prost::Message)]
pub struct TranslationResponse {
    #[prost(message, repeated, tag = "1")]
    pub clusters: Vec<Cluster>,
    #[prost(message, repeated, tag = "2")]
    pub listeners: Vec<Listener>,
}
