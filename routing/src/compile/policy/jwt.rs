//! JSON Web Tokens: their providers, and the rules on their claims.

use std::collections::HashSet;

use portico_crds::Reason;
use portico_crds::policy as spec;

use super::jwks;
use super::references::References;
use super::values::{self, list, optional};
use crate::compile::text;
use crate::model::{Confidential, Jwt, JwtProvider, JwtRule, KeySet};
use crate::status::Problem;

pub fn compile(spec: &spec::Jwt, references: &mut References<'_>) -> Result<Jwt, Problem> {
    let mut names = HashSet::new();
    let providers = list(&spec.providers, spec::JWT_PROVIDERS, "providers", |spec| {
        if !names.insert(text::token(&spec.name).map_err(|problem| problem.at("name"))?) {
            return Err(Problem::unsupported(format!("an earlier provider is also named {}", spec.name)).at("name"));
        }
        provider(spec, references)
    })?;
    let allow = spec.allow.as_ref().map(|rules| list(rules, spec::JWT_RULES, "allow", |spec| rule(spec, &names)));
    Ok(Jwt { providers, optional: spec.optional, allow: allow.transpose()?.unwrap_or_default() })
}

fn provider(spec: &spec::JwtProvider, references: &mut References<'_>) -> Result<JwtProvider, Problem> {
    Ok(JwtProvider {
        name: spec.name.clone(),
        issuer: optional(&spec.issuer, "issuer", |issuer| filled(issuer))?,
        audiences: list(&spec.audiences, spec::JWT_AUDIENCES, "audiences", |audience| filled(audience))?,
        keys: keys(&spec.jwks, &spec.name, references).map_err(|problem| problem.at("jwks"))?,
        sources: values::sources(&spec.from)?,
        claims_to_headers: list(&spec.claims_to_headers, spec::JWT_COPIED_CLAIMS, "claimsToHeaders", |copy| {
            Ok((values::claim_path(&copy.claim)?, values::changeable_header(&copy.header)?))
        })?,
    })
}

/// To a proxy, an empty issuer or audience would mean any.
fn filled(text: &str) -> Result<String, Problem> {
    if text.is_empty() {
        Err(Problem::unsupported("must not be empty"))
    } else {
        values::sized(text, spec::CLAIM_VALUE_LENGTH.max)
    }
}

fn keys(spec: &spec::Jwks, provider: &str, references: &mut References<'_>) -> Result<KeySet, Problem> {
    let inline = |keys: String| KeySet::Inline(Confidential(keys.into()));
    match (&spec.inline, &spec.value_ref, &spec.remote) {
        (Some(text), None, None) => jwks::usable(text)
            .map(inline)
            .map_err(|error| Problem { reason: Reason::UnsupportedValue, error }.at("inline")),
        (None, Some(reference), None) => {
            let data = references.data(reference);
            let keys = data.and_then(|data| jwks::usable(data.text("jwks")?).map_err(|cause| data.unusable(cause)));
            keys.map(inline).map_err(|problem| problem.at("valueRef"))
        }
        (None, None, Some(remote)) => Ok(KeySet::Remote {
            endpoint: references.remote(remote, &format!("jwks/{provider}")).map_err(|problem| problem.at("remote"))?,
            cache_duration: values::period(&spec.cache_duration, "cacheDuration")?.map(values::at_least_one_second),
        }),
        _ => Err(Problem::unsupported("exactly one of inline, valueRef and remote must be set")),
    }
}

fn rule(spec: &spec::JwtRule, providers: &HashSet<&str>) -> Result<JwtRule, Problem> {
    if let Some(name) = spec.provider.as_deref().filter(|name| !providers.contains(name)) {
        return Err(Problem::unsupported(format!("there is none named {name:?}")).at("provider"));
    }
    if spec.provider.is_none() && spec.methods.is_empty() && spec.scopes.is_empty() && spec.claims.is_empty() {
        return Err(Problem::unsupported("an empty rule would allow every request"));
    }
    Ok(JwtRule {
        provider: spec.provider.clone(),
        methods: list(&spec.methods, spec::JWT_RULE_CONDITIONS, "methods", |method| {
            Ok(text::token(method)?.to_ascii_uppercase())
        })?,
        scopes: list(&spec.scopes, spec::JWT_RULE_CONDITIONS, "scopes", |text| scope(text))?,
        claims: list(&spec.claims, spec::JWT_RULE_CONDITIONS, "claims", |claim| {
            Ok((
                values::claim_path(&claim.name)?,
                list(&claim.values, spec::CLAIM_VALUES, "values", |value| filled(value))?,
            ))
        })?,
    })
}

pub fn scope(text: &str) -> Result<String, Problem> {
    if text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte)) {
        return filled(text);
    }
    Err(Problem::unsupported(format!("{text:?} is not one OAuth scope")))
}
