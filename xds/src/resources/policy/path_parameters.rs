//! Path parameters. A servlet container reads `/admin;x` as `/admin` and `/a/..;/admin` likewise, and Envoy does not.

use envoy_types::pb::envoy::extensions::filters::http::lua::v3::Lua;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use portico_routing::model::{PathHandling, PathParameters};

use super::proto;
use crate::resources::filters::{bad_request, filter};

const NAME: &str = "portico.path_parameters";

pub fn apply(manager: &mut HttpConnectionManager, paths: &PathHandling) {
    let config = match paths.parameters {
        None | Some(PathParameters::Keep) => return,
        Some(PathParameters::Reject) => bad_request::refuse(NAME, ":path", r"[^?]*;\C*"),
        // Changing the path in place would be too late, since the first route has chosen the request's filters.
        Some(PathParameters::Redirect) => {
            let default_source_code = proto::inline(include_str!("path_parameters.lua"));
            proto::extension(NAME, Lua { default_source_code, ..Default::default() })
        }
    };
    manager.http_filters.insert(0, filter(config));
}
