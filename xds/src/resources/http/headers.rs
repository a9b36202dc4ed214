//! Changes to request and response headers.

use envoy_types::pb::envoy::config::core::v3::HeaderValueOption;
use envoy_types::pb::envoy::config::route::v3::Route;
use portico_routing::model::{Filters, HeaderChanges};

use crate::resources::proto;

pub fn apply(route: &mut Route, filters: &Filters) {
    route.request_headers_to_remove.clone_from(&filters.request_headers.remove);
    route.request_headers_to_add = writes(&filters.request_headers);
    route.response_headers_to_remove.clone_from(&filters.response_headers.remove);
    route.response_headers_to_add = writes(&filters.response_headers);
}

/// Envoy does all overwrites before all appends, whatever their order; so a write that a later one replaces is dropped.
fn writes(changes: &HeaderChanges) -> Vec<HeaderValueOption> {
    let lasting = changes.write.iter().enumerate().filter(|(index, write)| {
        changes.write[index + 1..].iter().all(|later| later.append || later.name != write.name)
    });
    lasting
        .map(|(_, write)| proto::header_write(&write.name, proto::literal_format(&write.value), write.append))
        .collect()
}
