//! Calls to an extension server, one resource at a time.

use std::time::Duration;

use envoy_types::pb::envoy::config::listener::v3::Listener;
use envoy_types::pb::envoy::config::route::v3::{Route, RouteConfiguration};
use http::uri::PathAndQuery;
use prost::Message;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status};
use tonic_prost::ProstCodec;

use super::canonical::canonical;
use super::protocol::*;
use crate::resources::http::custom_filters;
use crate::snapshot::{ResourceType, Snapshot};

const MAX_RESPONSE_BYTES: usize = 64 << 20;
const MESSAGE_LIMIT: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hook {
    Route,
    VirtualHost,
    Listener,
    Translation,
}

pub struct ServerSettings {
    pub url: String,
    /// As PEM, for an `https` URL.
    pub authorities: Option<String>,
    pub hooks: Vec<Hook>,
    pub timeout: Duration,
    pub fails_open: bool,
}

pub struct Client {
    channel: Channel,
    pub(super) settings: ServerSettings,
}

/// Encoded resources, each with its type and name.
pub(super) type Parts = Vec<(ResourceType, String, Vec<u8>)>;

impl Client {
    /// Connects at the first call.
    pub fn new(settings: ServerSettings) -> Result<Self, tonic::transport::Error> {
        let mut endpoint = Endpoint::from_shared(settings.url.clone())?.connect_timeout(settings.timeout);
        if let Some(authorities) = &settings.authorities {
            endpoint =
                endpoint.tls_config(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authorities)))?;
        }
        let endpoint = endpoint.tcp_keepalive(Some(Duration::from_secs(30)));
        Ok(Self { channel: endpoint.connect_lazy(), settings })
    }

    pub(super) fn has(&self, hook: Hook) -> bool {
        self.settings.hooks.contains(&hook)
    }

    /// The resource as the server would have it.
    pub(super) async fn resource(&self, gateway: &str, kind: ResourceType, body: Vec<u8>) -> Result<Vec<u8>, String> {
        let changed = match kind {
            ResourceType::Routes if self.has(Hook::Route) || self.has(Hook::VirtualHost) => {
                self.table(gateway, decode(&body)?).await?.encode_to_vec()
            }
            ResourceType::Listener if self.has(Hook::Listener) => {
                let listener: Listener = decode(&body)?;
                let name = listener.name.clone();
                let request = ListenerRequest { gateway: gateway.to_owned(), listener: Some(listener) };
                let ListenerResponse { listener } = self.call(AFTER_LISTENER, request).await?;
                listener.map_or(body, |listener| Listener { name, ..listener }.encode_to_vec())
            }
            _ => return Ok(body),
        };
        Ok(canonical(kind.url(), changed))
    }

    async fn table(&self, gateway: &str, mut table: RouteConfiguration) -> Result<RouteConfiguration, String> {
        // An exact hostname's table is named PORT/HOSTNAME; the wildcard table has a virtual host for each pattern.
        let exact = table.name.split_once('/').map(|(_, hostname)| hostname).filter(|hostname| *hostname != "*");
        for host in &mut table.virtual_hosts {
            let hostname = exact.or(host.domains.first().map(String::as_str)).unwrap_or_default();
            if self.has(Hook::Route) {
                for route in &mut host.routes {
                    self.route(gateway, hostname, route).await?;
                }
            }
            if self.has(Hook::VirtualHost) {
                let request = VirtualHostRequest { gateway: gateway.to_owned(), virtual_host: Some(host.clone()) };
                if let VirtualHostResponse { virtual_host: Some(changed) } =
                    self.call(AFTER_VIRTUAL_HOST, request).await?
                {
                    *host = changed;
                }
            }
        }
        Ok(table)
    }

    async fn route(&self, gateway: &str, hostname: &str, route: &mut Route) -> Result<(), String> {
        let filters = custom_filters::take(route);
        let has_filters = !filters.is_empty();
        let (gateway, hostname) = (gateway.to_owned(), hostname.to_owned());
        match self.call(AFTER_ROUTE, RouteRequest { gateway, hostname, route: Some(route.clone()), filters }).await? {
            RouteResponse { route: Some(changed) } => *route = changed,
            RouteResponse { route: None } if has_filters => custom_filters::refuse(route),
            RouteResponse { route: None } => {}
        }
        Ok(())
    }

    /// What the server adds to `snapshot`, or replaces in it.
    pub(super) async fn translation(&self, gateway: &str, snapshot: &Snapshot) -> Result<Parts, String> {
        fn all<T: Message + Default>(snapshot: &Snapshot, kind: ResourceType) -> Result<Vec<T>, String> {
            snapshot.resources(kind).map(|(_, packed)| decode(&packed.value)).collect()
        }
        let request = TranslationRequest {
            gateway: gateway.to_owned(),
            clusters: all(snapshot, ResourceType::Cluster)?,
            listeners: all(snapshot, ResourceType::Listener)?,
        };
        let TranslationResponse { clusters, listeners } = self.call(AFTER_TRANSLATION, request).await?;
        let clusters = clusters.iter().map(|it| (ResourceType::Cluster, &it.name, it.encode_to_vec()));
        let listeners = listeners.iter().map(|it| (ResourceType::Listener, &it.name, it.encode_to_vec()));
        Ok(clusters
            .chain(listeners)
            .map(|(kind, name, body)| (kind, name.clone(), canonical(kind.url(), body)))
            .collect())
    }

    async fn call<Q, A>(&self, method: &'static str, request: Q) -> Result<A, String>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        let mut grpc = tonic::client::Grpc::new(self.channel.clone()).max_decoding_message_size(MAX_RESPONSE_BYTES);
        let exchange = async {
            grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
            grpc.unary(Request::new(request), PathAndQuery::from_static(method), ProstCodec::<Q, A>::default()).await
        };
        let (hook, timeout) = (method.rsplit('/').next().unwrap_or(method), self.settings.timeout);
        match tokio::time::timeout(timeout, exchange).await {
            Ok(Ok(response)) => Ok(response.into_inner()),
            Ok(Err(status)) => {
                let message = &status.message()[..status.message().floor_char_boundary(MESSAGE_LIMIT)];
                Err(format!("{hook} failed ({:?}): {message}", status.code()))
            }
            Err(_) => Err(format!("{hook} had no answer within {} ms", timeout.as_millis())),
        }
    }
}

fn decode<T: Message + Default>(body: &[u8]) -> Result<T, String> {
    T::decode(body).map_err(|error| error.to_string())
}

/// A route table for when the server cannot be asked: the routes that need it answer 500.
pub(super) fn without_server(body: Vec<u8>) -> Vec<u8> {
    let Ok(mut table) = RouteConfiguration::decode(body.as_slice()) else { return body };
    for route in table.virtual_hosts.iter_mut().flat_map(|host| &mut host.routes) {
        if !custom_filters::take(route).is_empty() {
            custom_filters::refuse(route);
        }
    }
    canonical(ResourceType::Routes.url(), table.encode_to_vec())
}
