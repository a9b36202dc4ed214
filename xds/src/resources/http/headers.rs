//! Changes to request and response headers.

use envoy_types::pb::envoy::config::core::v3::HeaderValueOption;
use envoy_types::pb::envoy::config::route::v3::Route;
use portico_routing::model::{Filters, HeaderChanges};

use crate::resources::proto;

pub fn apply(route: &mut Route, filters: &Filters) {
    (route.request_headers_to_remove, route.request_headers_to_add) = changes(&filters.request_headers);
    (route.response_headers_to_remove, route.response_headers_to_add) = changes(&filters.response_headers);
}

/// Envoy does all overwrites before all appends, whatever their order; so a write that a later one replaces is dropped.
fn changes(changes: &HeaderChanges) -> (Vec<String>, Vec<HeaderValueOption>) {
    let lasting = changes.write.iter().enumerate().filter(|(index, write)| {
        changes.write[index + 1..].iter().all(|later| later.append || later.name != write.name)
    });
    let writes =
        lasting.map(|(_, write)| proto::header_write(&write.name, proto::literal_format(&write.value), write.append));
    (changes.remove.clone(), writes.collect())
}
