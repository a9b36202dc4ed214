//! What a listener does to paths and headers before routing.

use envoy_types::pb::envoy::config::common::mutation_rules::v3::{HeaderMutation, header_mutation::Action};
use envoy_types::pb::envoy::config::core::v3::http_protocol_options::HeadersWithUnderscoresAction;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, http_connection_manager::PathWithEscapedSlashesAction,
};
use envoy_types::pb::envoy::extensions::http::early_header_mutation::header_mutation::v3 as early;
use portico_routing::model::{EscapedSlashes, HeaderHandling, PathHandling, UnderscoreHeaders};

use super::{proto, set};

pub fn apply_paths(manager: &mut HttpConnectionManager, paths: &PathHandling) {
    manager.merge_slashes = paths.merge_slashes.unwrap_or(manager.merge_slashes);
    manager.set_path_with_escaped_slashes_action(match paths.escaped_slashes {
        None | Some(EscapedSlashes::Keep) => PathWithEscapedSlashesAction::KeepUnchanged,
        Some(EscapedSlashes::Reject) => PathWithEscapedSlashesAction::RejectRequest,
        Some(EscapedSlashes::Unescape) => PathWithEscapedSlashesAction::UnescapeAndForward,
        Some(EscapedSlashes::Redirect) => PathWithEscapedSlashesAction::UnescapeAndRedirect,
    });
}

pub fn apply_headers(manager: &mut HttpConnectionManager, spec: &HeaderHandling) {
    set(&mut manager.max_request_headers_kb, spec.max_kib.and_then(proto::number));
    manager.preserve_external_request_id = spec.keep_request_id;
    let common = manager.common_http_protocol_options.get_or_insert_default();
    set(&mut common.max_headers_count, spec.max_count.and_then(proto::number));
    common.set_headers_with_underscores_action(match spec.underscores {
        None | Some(UnderscoreHeaders::Allow) => HeadersWithUnderscoresAction::Allow,
        Some(UnderscoreHeaders::Drop) => HeadersWithUnderscoresAction::DropHeader,
        Some(UnderscoreHeaders::Reject) => HeadersWithUnderscoresAction::RejectRequest,
    });
    if !spec.remove.is_empty() {
        remove_early(manager, "portico.remove_headers", spec.remove.iter().map(String::as_str));
    }
}

pub(super) fn remove_early<'a>(
    manager: &mut HttpConnectionManager,
    name: &str,
    headers: impl Iterator<Item = &'a str>,
) {
    let removals = headers.map(|header| HeaderMutation { action: Some(Action::Remove(header.to_owned())) });
    let config = early::HeaderMutation { mutations: removals.collect() };
    manager.early_header_mutation_extensions.push(proto::extension(name, config));
}
