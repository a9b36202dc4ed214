//! Host and path rewrites.

use envoy_types::pb::envoy::config::route::v3::{RouteAction, route_action::HostRewriteSpecifier};
use envoy_types::pb::envoy::r#type::matcher::v3::RegexMatchAndSubstitute;
use portico_routing::model::{Filters, Match, PathMatch, PathRewrite};
use portico_routing::path_pattern;

use crate::resources::proto;

pub fn apply(action: &mut RouteAction, filters: &Filters, condition: &Match) {
    action.host_rewrite_specifier = filters.host_rewrite.clone().map(HostRewriteSpecifier::HostRewriteLiteral);
    action.regex_rewrite = filters.path_rewrite.as_ref().map(|rewrite| substitution(rewrite, condition));
}

/// Applies to the path without its query. Replacements are percent-encoded, so they hold no backslash.
pub fn substitution(rewrite: &PathRewrite, condition: &Match) -> RegexMatchAndSubstitute {
    let matched = match &condition.path {
        PathMatch::Prefix(prefix) => path_pattern(prefix),
        PathMatch::Exact(_) | PathMatch::Regex(_) => String::new(),
    };
    let (pattern, substitution) = match rewrite {
        PathRewrite::Full(path) => (r"^\C*$".to_owned(), path.clone()),
        // With the prefix gone, exactly one slash must remain.
        PathRewrite::Prefix(prefix) if prefix.is_empty() => (format!("^{matched}/?"), "/".to_owned()),
        PathRewrite::Prefix(prefix) => (format!("^{matched}(/|$)"), format!(r"{prefix}\1")),
    };
    RegexMatchAndSubstitute { pattern: Some(proto::regex(&pattern)), substitution }
}
