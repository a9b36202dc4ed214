//! The conditions of routes.

use envoy_types::pb::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::query_parameter_matcher::QueryParameterMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use envoy_types::pb::envoy::config::route::v3::{HeaderMatcher, QueryParameterMatcher, RouteMatch};
use envoy_types::pb::envoy::r#type::matcher::v3::StringMatcher;
use portico_routing::model::{ListenerId, Match, PathMatch, TextMatch};
use portico_routing::path_pattern;

use super::private_headers::LISTENER_HEADER;
use super::proto;

pub fn build(condition: &Match) -> RouteMatch {
    let path = match &condition.path {
        PathMatch::Exact(path) if path.contains('%') => PathSpecifier::SafeRegex(proto::regex(&path_pattern(path))),
        PathMatch::Prefix(prefix) if prefix.contains('%') => {
            PathSpecifier::SafeRegex(proto::regex(&format!(r"{}(?:/\C*)?", path_pattern(prefix))))
        }
        PathMatch::Exact(path) => PathSpecifier::Path(path.clone()),
        PathMatch::Prefix(prefix) if prefix.is_empty() => PathSpecifier::Prefix("/".into()),
        PathMatch::Prefix(prefix) => PathSpecifier::PathSeparatedPrefix(prefix.clone()),
        PathMatch::Regex(pattern) => PathSpecifier::SafeRegex(proto::regex(pattern)),
    };
    let method = condition.method.map(|method| header(":method", proto::exact(method)));
    let headers = condition
        .headers
        .iter()
        .map(|(name, value)| header(if name == "host" { ":authority" } else { name }, proto::text_matcher(value)));
    let parameter = |(name, value): &(String, TextMatch)| QueryParameterMatcher {
        name: name.clone(),
        query_parameter_match_specifier: Some(QueryParameterMatchSpecifier::StringMatch(proto::text_matcher(value))),
    };
    RouteMatch {
        path_specifier: Some(path),
        headers: method.into_iter().chain(headers).collect(),
        query_parameters: condition.query.iter().map(parameter).collect(),
        ..Default::default()
    }
}

pub fn everything() -> RouteMatch {
    RouteMatch { path_specifier: Some(PathSpecifier::Prefix(String::new())), ..Default::default() }
}

pub fn other_listener_than(listener: &ListenerId) -> RouteMatch {
    let same = header(LISTENER_HEADER, proto::exact(&listener.to_string()));
    RouteMatch { headers: vec![HeaderMatcher { invert_match: true, ..same }], ..everything() }
}

pub fn header(name: &str, value: StringMatcher) -> HeaderMatcher {
    let header_match_specifier = Some(HeaderMatchSpecifier::StringMatch(value));
    HeaderMatcher { name: name.to_owned(), header_match_specifier, ..Default::default() }
}
