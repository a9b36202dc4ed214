//! Pages that replace error responses.

use envoy_types::pb::envoy::extensions::filters::http::custom_response::v3::CustomResponse;
use envoy_types::pb::envoy::extensions::http::custom_response::local_response_policy::v3::LocalResponsePolicy;
use envoy_types::pb::envoy::r#type::matcher::v3::HttpResponseStatusCodeMatchInput;
use portico_routing::model::ErrorPage;

use super::{direct_response, proto};
use crate::resources::filters::{ChainFilter, run, slot};

pub const FILTER: ChainFilter = slot("portico.error_pages", |rule, _| {
    let pages = rule.policies()?.traffic.error_pages.as_ref()?;
    let custom_response_matcher = proto::first_match(HttpResponseStatusCodeMatchInput {}, pages.iter().map(case));
    run(CustomResponse { custom_response_matcher })
});

fn case(ErrorPage { codes, page }: &ErrorPage) -> (String, LocalResponsePolicy) {
    let codes: Vec<_> = codes.iter().map(u32::to_string).collect();
    let response = LocalResponsePolicy {
        body: proto::inline(&page.body),
        status_code: page.status.and_then(proto::number),
        response_headers_to_add: vec![direct_response::content_type(page)],
        ..Default::default()
    };
    (codes.join("|"), response)
}
