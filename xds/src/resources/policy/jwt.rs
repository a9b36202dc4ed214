//! Authentication by JSON Web Token.

use envoy_types::pb::envoy::config::route::v3::RouteMatch;
use envoy_types::pb::envoy::extensions::filters::http::jwt_authn::v3 as authn;
use portico_routing::model::{ClaimPath, CredentialPlace, Jwt, JwtProvider, KeySet, TextMatch};
use prost::Message;

use self::authn::jwt_provider::{JwksSourceSpecifier, NormalizePayload};
use self::authn::jwt_requirement::RequiresType;
use super::{http_uri, proto};
use crate::resources::filters::{ChainFilter, run_encoded, slot};
use crate::resources::matching;

/// The metadata that has a verified token's claims, under its provider's name.
pub(super) const CLAIMS: &str = "envoy.filters.http.jwt_authn";
/// Claims that list scopes. They are made lists where they are text.
pub(super) const SCOPE_CLAIMS: [&str; 2] = ["scope", "scp"];

pub const FILTER: ChainFilter = slot("portico.jwt", |rule, _| {
    let spec = rule.policies()?.security.jwt.as_ref()?;
    let rule = |condition, optional| authn::RequirementRule {
        r#match: Some(condition),
        requirement_type: Some(authn::requirement_rule::RequirementType::Requires(requirement(spec, optional))),
    };
    let with_token =
        (spec.optional && spec.providers.iter().any(reads_authorization)).then(|| rule(any_bearer(), false));
    let rules = with_token.into_iter().chain([rule(matching::everything(), spec.optional)]).collect();
    let mut filter = proto::any(authn::JwtAuthentication { rules, ..Default::default() });
    // Concatenated messages merge, which gives the map its entries in a fixed order.
    for spec in &spec.providers {
        let providers = [(spec.name.clone(), provider(spec))].into();
        filter.value.extend(authn::JwtAuthentication { providers, ..Default::default() }.encode_to_vec());
    }
    run_encoded(filter)
});

fn reads_authorization(spec: &JwtProvider) -> bool {
    let is_it =
        |(place, name): &(CredentialPlace, String)| *place == CredentialPlace::Header && name == "authorization";
    spec.sources.is_empty() || spec.sources.iter().any(is_it)
}

/// Envoy takes `bearer TOKEN` for no token at all, where a backend may take it for a verified one.
fn any_bearer() -> RouteMatch {
    let scheme = proto::text_matcher(&TextMatch::Regex(r"(?i)(\C*,\s*)?bearer\C*".into()));
    RouteMatch { headers: vec![matching::header("authorization", scheme)], ..matching::everything() }
}

fn requirement(spec: &Jwt, optional: bool) -> authn::JwtRequirement {
    let requires = |what| authn::JwtRequirement { requires_type: Some(what) };
    let providers = spec.providers.iter().map(|provider| RequiresType::ProviderName(provider.name.clone()));
    let no_token = optional.then(|| RequiresType::AllowMissing(Default::default()));
    let requirements: Vec<_> = providers.chain(no_token).map(requires).collect();
    match &requirements[..] {
        [only] => only.clone(),
        _ => requires(RequiresType::RequiresAny(authn::JwtRequirementOrList { requirements })),
    }
}

fn provider(spec: &JwtProvider) -> authn::JwtProvider {
    let keys = match &spec.keys {
        KeySet::Inline(keys) => proto::inline(&keys.0).map(JwksSourceSpecifier::LocalJwks),
        KeySet::Remote { endpoint, cache_duration } => Some(JwksSourceSpecifier::RemoteJwks(authn::RemoteJwks {
            http_uri: http_uri(endpoint),
            cache_duration: cache_duration.and_then(proto::duration),
            ..Default::default()
        })),
    };
    let names = |wanted| spec.sources.iter().filter(move |(place, _)| *place == wanted).map(|(_, name)| name.clone());
    let header = |name: String| {
        let value_prefix = if name == "authorization" { "Bearer " } else { "" }.into();
        authn::JwtHeader { name, value_prefix }
    };
    // Envoy's own default would also take a token from the query, which ends up in logs.
    let default = spec.sources.is_empty().then(|| "authorization".to_owned());
    authn::JwtProvider {
        issuer: spec.issuer.clone().unwrap_or_default(),
        audiences: spec.audiences.clone(),
        jwks_source_specifier: keys,
        forward: true,
        from_headers: names(CredentialPlace::Header).chain(default).map(header).collect(),
        from_params: names(CredentialPlace::Query).collect(),
        from_cookies: names(CredentialPlace::Cookie).collect(),
        payload_in_metadata: spec.name.clone(),
        normalize_payload_in_metadata: Some(NormalizePayload {
            space_delimited_claims: SCOPE_CLAIMS.map(String::from).into(),
        }),
        claim_to_headers: spec.claims_to_headers.iter().map(claim_to_header).collect(),
        ..Default::default()
    }
}

fn claim_to_header((path, header): &(ClaimPath, String)) -> authn::JwtClaimToHeader {
    let claim_path = path.iter().map(|key| authn::jwt_claim_to_header::PathSegment { key: key.clone() }).collect();
    authn::JwtClaimToHeader { header_name: header.clone(), claim_path, ..Default::default() }
}
