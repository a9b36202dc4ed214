//! Authorization by the claims and scopes of a verified token.

use envoy_types::pb::envoy::config::rbac::v3::{Principal, SourcedMetadata, principal::Identifier};
use envoy_types::pb::envoy::extensions::filters::http::rbac::v3::Rbac;
use envoy_types::pb::envoy::r#type::matcher::v3::metadata_matcher::{PathSegment, path_segment::Segment};
use envoy_types::pb::envoy::r#type::matcher::v3::value_matcher::MatchPattern;
use envoy_types::pb::envoy::r#type::matcher::v3::{ListMatcher, MetadataMatcher, ValueMatcher, list_matcher};
use portico_routing::model::{Jwt, JwtRule};

use super::ip_filter::{all_of, allow_only, any_of, principal};
use super::{jwt, proto};
use crate::resources::filters::{ChainFilter, run, slot};
use crate::resources::matching;

pub const FILTER: ChainFilter = slot("portico.jwt_rules", |rule, _| {
    let spec = rule.policies()?.security.jwt.as_ref().filter(|spec| !spec.allow.is_empty())?;
    run(Rbac { rules: allow_only(any_of(spec.allow.iter().map(|rule| meets(spec, rule)))), ..Default::default() })
});

fn meets(spec: &Jwt, rule: &JwtRule) -> Principal {
    let method = |method: &String| principal(Identifier::Header(matching::header(":method", proto::exact(method))));
    let methods = (!rule.methods.is_empty()).then(|| any_of(rule.methods.iter().map(method)));
    let needs_token = rule.provider.is_some() || !rule.scopes.is_empty() || !rule.claims.is_empty();
    let providers = spec.providers.iter().map(|provider| &provider.name);
    let providers = providers.filter(|name| rule.provider.as_ref().is_none_or(|wanted| wanted == *name));
    // All claims must come from one token.
    let token = needs_token.then(|| any_of(providers.map(|provider| token_meets(provider, rule))));
    all_of(methods.into_iter().chain(token))
}

fn token_meets(provider: &str, rule: &JwtRule) -> Principal {
    let is_verified = claim(provider, &[], MatchPattern::PresentMatch(true));
    let has_scope =
        |scope: &String| any_of(jwt::SCOPE_CLAIMS.iter().flat_map(|name| has(provider, &[(*name).into()], scope)));
    let has_claim = |(path, values): &(Vec<String>, Vec<String>)| {
        any_of(values.iter().flat_map(|value| has(provider, path, value)))
    };
    all_of([is_verified].into_iter().chain(rule.scopes.iter().map(has_scope)).chain(rule.claims.iter().map(has_claim)))
}

/// The ways in which a claim can have a value: as text, in a list, or as a Boolean.
fn has(provider: &str, path: &[String], value: &str) -> Vec<Principal> {
    let text = MatchPattern::StringMatch(proto::exact(value));
    let item = Box::new(ValueMatcher { match_pattern: Some(text.clone()) });
    let listed = ListMatcher { match_pattern: Some(list_matcher::MatchPattern::OneOf(item)) };
    let boolean = value.parse().ok().map(MatchPattern::BoolMatch);
    let patterns = [text, MatchPattern::ListMatch(Box::new(listed))].into_iter().chain(boolean);
    patterns.map(|pattern| claim(provider, path, pattern)).collect()
}

fn claim(provider: &str, path: &[String], pattern: MatchPattern) -> Principal {
    let keys = [provider.to_owned()].into_iter().chain(path.iter().cloned());
    let matcher = MetadataMatcher {
        filter: jwt::CLAIMS.into(),
        path: keys.map(|key| PathSegment { segment: Some(Segment::Key(key)) }).collect(),
        value: Some(ValueMatcher { match_pattern: Some(pattern) }),
        invert: false,
    };
    principal(Identifier::SourcedMetadata(SourcedMetadata { metadata_matcher: Some(matcher), ..Default::default() }))
}
