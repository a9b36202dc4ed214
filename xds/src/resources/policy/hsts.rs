//! Strict transport security, and other headers on all responses of a listener.

use envoy_types::pb::envoy::config::accesslog::v3::{AccessLogFilter, access_log_filter::FilterSpecifier};
use envoy_types::pb::envoy::config::common::mutation_rules::v3::{HeaderMutation, header_mutation::Action};
use envoy_types::pb::envoy::extensions::filters::http::header_mutation::v3 as mutation;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, ResponseMapper,
};

use super::proto;
use crate::resources::filters::filter;

pub(super) fn add_to_responses(manager: &mut HttpConnectionManager, name: &str, value: &str) {
    let write = proto::header_write(name, proto::literal_format(value), false);
    // An error page passes no filter on its way out, but it does pass the mappers of local replies.
    let mappers = &mut manager.local_reply_config.get_or_insert_default().mappers;
    if mappers.is_empty() {
        let all = AccessLogFilter { filter_specifier: Some(FilterSpecifier::NotHealthCheckFilter(Default::default())) };
        mappers.push(ResponseMapper { filter: Some(all), ..Default::default() });
    }
    for mapper in mappers {
        mapper.headers_to_add.push(write.clone());
    }

    let response_mutations = vec![HeaderMutation { action: Some(Action::Append(write)) }];
    let mutations = Some(mutation::Mutations { response_mutations, ..Default::default() });
    let config = mutation::HeaderMutation { mutations, ..Default::default() };
    manager.http_filters.insert(0, filter(proto::extension(&format!("portico.{name}"), config)));
}
