//! Responses that need no backend.

use envoy_types::pb::envoy::config::core::v3::HeaderValueOption;
use envoy_types::pb::envoy::config::route::v3::{DirectResponseAction, Route, route::Action};
use portico_routing::model::Page;

use super::proto;

pub fn apply(route: &mut Route, page: &Page) {
    let body = if page.body.is_empty() { None } else { proto::inline(&page.body) };
    let action = DirectResponseAction { status: page.status.unwrap_or(200), body, ..Default::default() };
    route.action = Some(Action::DirectResponse(action));
    route.response_headers_to_add.insert(0, content_type(page));
}

pub(super) fn content_type(page: &Page) -> HeaderValueOption {
    proto::header_write("content-type", proto::literal_format(&page.content_type), false)
}
