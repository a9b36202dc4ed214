//! Route tables and their virtual hosts.

use envoy_types::pb::envoy::config::route::v3::{FilterConfig, Route, RouteConfiguration, VirtualHost};
use portico_routing::hostname;
use portico_routing::model::{Table, TableId};
use prost::Message;

use super::{matching, route, scope};
use crate::resources::proto;

const VIRTUAL_HOSTS_FIELD: u32 = 2;
const ROUTES_FIELD: u32 = 3;

/// The table of one exact hostname, or that of all of a port's wildcards.
pub fn encode<'a>(id: &TableId, hosts: impl IntoIterator<Item = &'a Vec<u8>>) -> Vec<u8> {
    let mut table = RouteConfiguration {
        name: id.to_string(),
        request_headers_to_remove: vec![scope::SCOPE_HEADER.into(), scope::LISTENER_HEADER.into()],
        ignore_port_in_host_matching: true,
        ..Default::default()
    };
    if !hostname::is_wildcard(&id.hostname) {
        let off = proto::any(FilterConfig { disabled: true, ..Default::default() });
        table.typed_per_filter_config = [(scope::FALLBACK_FILTER.to_owned(), off)].into();
    }
    let mut body = table.encode_to_vec();
    for host in hosts {
        proto::append_field(&mut body, VIRTUAL_HOSTS_FIELD, host);
    }
    body
}

pub fn encode_host(id: &TableId, table: &Table) -> Vec<u8> {
    let is_wildcard = hostname::is_wildcard(&id.hostname);
    // An exact scope has matched the hostname already.
    let domain = if is_wildcard { &id.hostname } else { hostname::ANY };
    let mut body =
        VirtualHost { name: id.hostname.to_string(), domains: vec![domain.to_owned()], ..Default::default() }
            .encode_to_vec();
    let mut append = |route: Vec<u8>| proto::append_field(&mut body, ROUTES_FIELD, &route);

    if let Some(listener) = &table.tls_listener {
        let r#match = Some(matching::other_listener_than(listener));
        append(
            Route { name: "misdirected".into(), r#match, action: route::respond(421), ..Default::default() }
                .encode_to_vec(),
        );
    }
    for entry in &table.entries {
        route::encode(id, table, entry).into_iter().for_each(&mut append);
    }
    if !is_wildcard && !table.falls_through {
        let r#match = Some(matching::everything());
        append(
            Route { name: "not-found".into(), r#match, action: route::respond(404), ..Default::default() }
                .encode_to_vec(),
        );
    }
    body
}
