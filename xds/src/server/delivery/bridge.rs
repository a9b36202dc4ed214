//! Route tables that a proxy holds only on the way from one snapshot to the next.
//!
//! An edit can move one path from an exact hostname's table to the wildcard table, and another the other way. Whichever
//! table went first, one of the paths would be in neither for a moment, and a broader route would serve it. A bridge is
//! the new exact table, followed by the routes for what it no longer matches: its own old ones, or, where those are not
//! known, the new wildcard table's. So each request is served either as before the edit or as after it.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use envoy_types::pb::envoy::config::route::v3::{FilterConfig, Route, RouteConfiguration, RouteMatch, VirtualHost};
use portico_routing::hostname;
use prost::Message;

use crate::resources::http::features::CHAIN;
use crate::resources::http::{fallback, route};
use crate::resources::matching;
use crate::resources::proto;
use crate::snapshot::{Resource, Resources};

/// Bounds the copies of wildcard routes in one delivery. Further bridges answer 503 in their place.
const COPIED_BYTES_LIMIT: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Bridges {
    /// By name, each decoded once.
    wildcard_tables: HashMap<String, Vec<Host>>,
    copied_bytes: usize,
}

/// A virtual host, taken apart.
struct Host {
    domains: Vec<String>,
    routes: Vec<Route>,
    /// What its table and the host itself add to each route. Only a patch or an extension makes these differ.
    settings: (RouteConfiguration, VirtualHost),
}

/// The name of the wildcard table on the same port.
pub(super) fn wildcard_of(table: &str) -> String {
    format!("{}/*", table.split_once('/').map_or(table, |(port, _)| port))
}

impl Bridges {
    /// `None` where the new table needs no bridge.
    pub fn build(&mut self, name: &str, old: Option<&Resource>, tables: &Resources) -> Option<Resource> {
        let body = tables.get(name)?;
        let new = hosts(body).pop()?;
        if new.routes.iter().any(matches_everything) {
            return None;
        }
        let rest = match old.and_then(|old| hosts(old).pop()) {
            Some(old) => dropped_routes(old, &new),
            None => self.wildcard_routes(name, &new, tables),
        };
        if rest.is_empty() {
            return None;
        }
        let mut bridge = RouteConfiguration::decode(body.body()).ok()?;
        bridge.virtual_hosts.last_mut()?.routes.extend(rest);
        // A table whose own routes need no filter turns the chain off.
        bridge.typed_per_filter_config.remove(CHAIN);
        Some(Resource::new(bridge.encode_to_vec()))
    }

    fn wildcard_routes(&mut self, name: &str, new: &Host, tables: &Resources) -> Vec<Route> {
        let decode = |wildcard: &String| tables.get(wildcard.as_str()).map(hosts).unwrap_or_default();
        let hosts = self.wildcard_tables.entry(wildcard_of(name)).or_insert_with_key(decode);
        let own_hostname = name.split_once('/').map_or(name, |(_, hostname)| hostname);
        let serving = |pattern: String| hosts.iter().find(|host| host.domains.contains(&pattern));
        let Some(host) = hostname::covering(own_hostname).find_map(serving) else { return vec![catch_all(404)] };

        if self.copied_bytes > COPIED_BYTES_LIMIT || host.settings != new.settings {
            return vec![catch_all(503)];
        }
        self.copied_bytes += host.routes.iter().map(Route::encoded_len).sum::<usize>();
        host.routes.iter().cloned().chain([catch_all(404)]).collect()
    }
}

fn dropped_routes(old: Host, new: &Host) -> Vec<Route> {
    let condition = |route: &Route| route.r#match.as_ref().map(RouteMatch::encode_to_vec);
    let kept: HashSet<_> = new.routes.iter().map(condition).collect();
    let dropped: Vec<Route> = old.routes.into_iter().filter(|route| !kept.contains(&condition(route))).collect();
    if dropped.is_empty() || old.settings == new.settings { dropped } else { vec![catch_all(503)] }
}

fn hosts(table: &Resource) -> Vec<Host> {
    let mut table = RouteConfiguration::decode(table.body()).unwrap_or_default();
    let hosts = take(&mut table.virtual_hosts);
    table.name.clear();
    table.typed_per_filter_config.retain(|filter, _| filter != CHAIN && filter != fallback::NAME);
    let take_apart = |mut host: VirtualHost| {
        host.name.clear();
        Host { domains: take(&mut host.domains), routes: take(&mut host.routes), settings: (table.clone(), host) }
    };
    hosts.into_iter().map(take_apart).collect()
}

fn matches_everything(route: &Route) -> bool {
    let root = RouteMatch { path_specifier: Some(PathSpecifier::Prefix("/".into())), ..Default::default() };
    route.r#match.as_ref().is_some_and(|condition| *condition == root || *condition == matching::everything())
}

/// The fallback takes a route without a name for no route.
fn catch_all(status: u32) -> Route {
    let r#match = Some(matching::everything());
    Route { name: "changing".into(), r#match, action: route::respond(status), ..Default::default() }
}

/// Answers 500 to every request for its hostname.
pub(super) fn closed_table(name: &str) -> Resource {
    let host = VirtualHost {
        name: "rejected".into(),
        domains: vec![hostname::ANY.into()],
        routes: vec![Route { name: "rejected".into(), ..catch_all(500) }],
        ..Default::default()
    };
    let off = proto::any(FilterConfig { disabled: true, ..Default::default() });
    let table = RouteConfiguration {
        name: name.into(),
        virtual_hosts: vec![host],
        typed_per_filter_config: [(fallback::NAME.to_owned(), off)].into(),
        ..Default::default()
    };
    Resource::new(table.encode_to_vec())
}
