//! Paths that match in any letter case.

use envoy_types::pb::envoy::config::route::v3::redirect_action::PathRewriteSpecifier;
use envoy_types::pb::envoy::config::route::v3::{Route, route::Action, route_match::PathSpecifier};
use envoy_types::pb::envoy::r#type::matcher::v3::RegexMatcher;

use super::proto;

/// The replacement of a prefix must find it in the same way as the match did.
pub fn ignore(route: &mut Route) {
    let relax = |pattern: &mut RegexMatcher| pattern.regex.insert_str(0, "(?i)");
    let condition = route.r#match.get_or_insert_default();
    match &mut condition.path_specifier {
        Some(PathSpecifier::SafeRegex(pattern)) => relax(pattern),
        _ => condition.case_sensitive = proto::boolean(false),
    }
    let rewrite = match &mut route.action {
        Some(Action::Route(action)) => action.regex_rewrite.as_mut(),
        Some(Action::Redirect(action)) => match &mut action.path_rewrite_specifier {
            Some(PathRewriteSpecifier::RegexRewrite(rewrite)) => Some(rewrite),
            _ => None,
        },
        _ => None,
    };
    if let Some(pattern) = rewrite.and_then(|rewrite| rewrite.pattern.as_mut()) {
        relax(pattern);
    }
}
