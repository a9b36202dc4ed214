//! Route tables and their virtual hosts.

use envoy_types::pb::envoy::config::route::v3::{FilterConfig, Route, RouteConfiguration, VirtualHost};
use envoy_types::pb::google::protobuf::UInt64Value;
use portico_routing::hostname;
use portico_routing::model::{Table, TableId};
use prost::Message;

use super::features::{self, FeatureSet};
use super::{fallback, route};
use crate::resources::private_headers::{LISTENER_HEADER, SCOPE_HEADER};
use crate::resources::{buffers, matching, proto};

const VIRTUAL_HOSTS_FIELD: u32 = 2;
const ROUTES_FIELD: u32 = 3;

/// An encoded virtual host, and the features that its routes use.
#[derive(PartialEq)]
pub struct Host {
    body: Vec<u8>,
    pub features: FeatureSet,
}

pub fn encode_exact(id: &TableId, host: &Host) -> Vec<u8> {
    let mut body = encode(id, [host]);
    // Concatenated messages merge, which gives the map its entries in a fixed order.
    for name in [fallback::NAME].into_iter().chain(host.features.is_empty().then_some(features::CHAIN)) {
        let off = proto::any(FilterConfig { disabled: true, ..Default::default() });
        let typed_per_filter_config = [(name.to_owned(), off)].into();
        body.extend(RouteConfiguration { typed_per_filter_config, ..Default::default() }.encode_to_vec());
    }
    body
}

pub fn encode<'a>(id: &TableId, hosts: impl IntoIterator<Item = &'a Host>) -> Vec<u8> {
    let table = RouteConfiguration {
        name: id.to_string(),
        request_headers_to_remove: vec![SCOPE_HEADER.into(), LISTENER_HEADER.into()],
        ignore_port_in_host_matching: true,
        ..Default::default()
    };
    let mut body = table.encode_to_vec();
    for host in hosts {
        proto::append_field(&mut body, VIRTUAL_HOSTS_FIELD, &host.body);
    }
    body
}

pub fn encode_host(id: &TableId, table: &Table) -> Host {
    let mut features = FeatureSet::default();
    let is_wildcard = hostname::is_wildcard(&id.hostname);
    // An exact scope has matched the hostname already.
    let domain = if is_wildcard { &id.hostname } else { hostname::ANY };
    let host = VirtualHost {
        name: id.hostname.to_string(),
        domains: vec![domain.to_owned()],
        request_body_buffer_limit: Some(UInt64Value { value: buffers::BODY_BYTES }),
        ..Default::default()
    };
    let mut body = host.encode_to_vec();
    let mut append = |route: Vec<u8>| proto::append_field(&mut body, ROUTES_FIELD, &route);

    if let Some(listener) = &table.tls_listener {
        let r#match = Some(matching::other_listener_than(listener));
        append(
            Route { name: "misdirected".into(), r#match, action: route::respond(421), ..Default::default() }
                .encode_to_vec(),
        );
    }
    for entry in &table.entries {
        for route in route::encode(id, table, entry, &mut features) {
            append(route);
        }
    }
    if !is_wildcard && !table.falls_through {
        let r#match = Some(matching::everything());
        append(
            Route { name: "not-found".into(), r#match, action: route::respond(404), ..Default::default() }
                .encode_to_vec(),
        );
    }
    Host { body, features }
}
