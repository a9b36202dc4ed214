//! Short keys for local rate limits.
//!
//! A proxy remembers each client by the whole value of a header or claim, whose length the client chooses. So a script
//! puts each value into metadata, a long one as a digest, and the limits read it there.

use envoy_types::pb::envoy::r#type::metadata::v3::{MetadataKey, metadata_key};
use envoy_types::pb::google::protobuf::Any;
use portico_routing::model::{RateLimit, RateLimitKey, Rule};

use super::jwt;
use crate::resources::filters::script;

const NAMESPACE: &str = "portico.limit_keys";

/// Where each value is in a request: a header's name, or a provider's name and the path to its claim.
#[derive(Default)]
pub(super) struct Keys(Vec<Vec<String>>);

pub(super) fn idle() -> Any {
    script::idle(include_str!("limit_keys.lua"))
}

/// The names of the rule's token providers.
pub(super) fn providers(rule: &Rule) -> impl Iterator<Item = &String> {
    let jwt = rule.policies().and_then(|policies| policies.security.jwt.as_ref());
    jwt.into_iter().flat_map(|jwt| &jwt.providers).map(|provider| &provider.name)
}

pub(super) fn claim_source(provider: &str, path: &[String]) -> Vec<String> {
    [&[provider.to_owned()], path].concat()
}

/// Where the whole claim is.
pub(super) fn claim(source: &[String]) -> MetadataKey {
    metadata(jwt::CLAIMS, source)
}

impl Keys {
    pub fn of<'a>(rule: &Rule, limits: impl IntoIterator<Item = &'a RateLimit>) -> Self {
        let mut sources = Vec::new();
        for key in limits.into_iter().flat_map(|limit| &limit.keys) {
            match key {
                RateLimitKey::Header(name) => sources.push(vec![name.clone()]),
                RateLimitKey::Claim(path) => sources.extend(providers(rule).map(|name| claim_source(name, path))),
                RateLimitKey::ClientAddress | RateLimitKey::Route => {}
            }
        }
        sources.sort();
        sources.dedup();
        Self(sources)
    }

    /// The route's configuration of the script, if it needs the script.
    pub fn shorten(&self) -> Option<Any> {
        (!self.0.is_empty()).then(|| script::run(script::list(self.0.iter().map(|source| script::texts(source)))))
    }

    /// Where the script puts the short form of `source`, if it is one of these keys.
    pub fn find(&self, source: &[String]) -> Option<MetadataKey> {
        let index = self.0.iter().position(|known| known == source)?;
        Some(metadata(NAMESPACE, &[format!("key-{}", index + 1)]))
    }
}

fn metadata(namespace: &str, path: &[String]) -> MetadataKey {
    let segment = |key: &String| metadata_key::PathSegment {
        segment: Some(metadata_key::path_segment::Segment::Key(key.clone())),
    };
    MetadataKey { key: namespace.into(), path: path.iter().map(segment).collect() }
}
