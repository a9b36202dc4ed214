//! Cross-origin resource sharing.

use envoy_types::pb::envoy::extensions::filters::http::cors::v3::{Cors, CorsPolicy};
use portico_routing::model;

use crate::resources::filters::ChainFilter;
use crate::resources::proto;

pub(super) const FILTER: ChainFilter = ChainFilter {
    name: "envoy.filters.http.cors",
    idle: || proto::any(Cors::default()),
    per_route: |_, filters| filters.cors.as_ref().map(|cors| proto::any(policy(cors))),
};

fn policy(cors: &model::Cors) -> CorsPolicy {
    // Given exactly `*`, Envoy echoes what the preflight asked for, which is right with credentials too.
    let list = |names: &[String]| if names.iter().any(|name| name == "*") { "*".to_owned() } else { names.join(", ") };
    // With credentials, browsers read `*` as a name.
    let exposed: Vec<&str> =
        cors.expose_headers.iter().map(String::as_str).filter(|name| !cors.credentials || *name != "*").collect();
    CorsPolicy {
        allow_origin_string_match: cors.origins.iter().map(proto::text_matcher).collect(),
        allow_methods: list(&cors.methods),
        allow_headers: list(&cors.headers),
        expose_headers: exposed.join(", "),
        max_age: cors.max_age.to_string(),
        allow_credentials: proto::boolean(cors.credentials),
        forward_not_matching_preflights: proto::boolean(false),
        ..Default::default()
    }
}
