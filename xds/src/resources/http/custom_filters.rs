//! The objects of `ExtensionRef` filters. They ride in a route's metadata as far as the extension server, and no further.

use envoy_types::pb::envoy::config::route::v3::Route;
use envoy_types::pb::google::protobuf::value::Kind;
use portico_routing::model::Filters;
use prost::Message;

use crate::resources::proto;

const NAMESPACE: &str = "portico.extension";
const FIELD: &str = "filters";

/// Adds them to an encoded route, one a line.
pub fn append(encoded: &mut Vec<u8>, filters: &Filters) {
    if !filters.custom.is_empty() {
        let metadata = proto::metadata(NAMESPACE, proto::field(FIELD, &filters.custom.join("\n")));
        encoded.extend(Route { metadata, ..Default::default() }.encode_to_vec());
    }
}

pub fn take(route: &mut Route) -> Vec<String> {
    let fields = route.metadata.as_mut().and_then(|metadata| metadata.filter_metadata.remove(NAMESPACE));
    match fields.and_then(|mut all| all.fields.remove(FIELD)?.kind) {
        Some(Kind::StringValue(lines)) => lines.lines().map(str::to_owned).collect(),
        _ => Vec::new(),
    }
}

pub fn refuse(route: &mut Route) {
    route.action = super::route::respond(500);
}
