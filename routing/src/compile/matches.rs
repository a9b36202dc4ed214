//! The conditions of HTTP and gRPC rules.

use super::{closed, text};
use crate::api::{self, GrpcMethod, MethodMatch, ValueMatch};
use crate::key::Kind;
use crate::model::{Match, PathMatch, PathSpecificity, TextMatch};
use crate::regex;
use crate::status::Problem;

const METHODS: [&str; 9] = ["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"];
const ANY_VALUE: &str = r"\C*";

pub fn compile(kind: Kind, spec: &api::Match) -> Result<Match, Problem> {
    let (mut path, mut specificity) = path(&spec.path).map_err(|problem| problem.at("path"))?;
    let mut method = None;
    match (kind, spec.method.as_deref()) {
        (_, None) => {}
        (Kind::HttpRoute, Some(MethodMatch::Http(name))) => {
            let known = METHODS.into_iter().find(|known| known == name);
            method = Some(known.ok_or_else(|| text::unknown(name, &METHODS.join(", ")).at("method"))?);
        }
        (Kind::GrpcRoute, Some(MethodMatch::Grpc(grpc))) => {
            path = grpc_path(grpc).map_err(|problem| problem.at("method"))?;
            specificity = grpc_specificity(grpc);
        }
        _ => return Err(Problem::unsupported(format!("this form is not that of a {kind}")).at("method")),
    }
    let mut headers = values(&spec.headers, "headers", text::header_name, |value| TextMatch::Exact(value.into()))?;
    // Without a method, nothing else would keep it from taking the requests of an HTTPRoute on the same hostname.
    if kind == Kind::GrpcRoute && spec.method.is_none() {
        headers.push(("content-type".into(), TextMatch::Regex("application/grpc.*".into())));
    }
    let query_name = |name: &str| text::token(name).map(str::to_owned);
    let query = values(&spec.query_params, "queryParams", query_name, text::query_value)?;
    Ok(Match { path, method, headers: headers.into(), query: query.into(), specificity, is_widened: false })
}

/// A match for all the requests that `spec`, which cannot be compiled, may have been meant for.
pub fn stand_in(spec: &api::Match) -> Match {
    let written = &spec.path.value;
    let (path, mut specificity) = path(&spec.path).unwrap_or_else(|_| {
        (closed::starting_with(closed::pattern_start(written)), PathSpecificity::Regex(written.len()))
    });
    if let Some(MethodMatch::Grpc(grpc)) = spec.method.as_deref() {
        specificity = grpc_specificity(grpc);
    }
    closed::widened(path, specificity)
}

/// Whether the path is a pattern that is refused only for its cost, and that begins with more than a slash.
pub fn has_narrow_costly_path(spec: &api::Match) -> bool {
    spec.path.r#type.as_str() == "RegularExpression"
        && regex::is_past_a_limit(&spec.path.value)
        && closed::pattern_start(&spec.path.value).len() > 1
}

/// The match, with any value in place of each header or query pattern that is refused only for its cost. `None` if
/// something else is wrong with it.
pub fn without_costly_values(kind: Kind, spec: &api::Match) -> Option<Match> {
    let mut spec = spec.clone();
    for condition in spec.headers.iter_mut().chain(&mut spec.query_params) {
        if condition.r#type == "RegularExpression" && regex::is_past_a_limit(&condition.value) {
            ANY_VALUE.clone_into(&mut condition.value);
        }
    }
    compile(kind, &spec).ok()
}

fn grpc_specificity(spec: &GrpcMethod) -> PathSpecificity {
    let length = |part: &Option<String>| part.as_ref().map_or(0, String::len);
    PathSpecificity::GrpcMethod { service: length(&spec.service), method: length(&spec.method) }
}

fn path(spec: &api::PathMatch) -> Result<(PathMatch, PathSpecificity), Problem> {
    Ok(match spec.r#type.as_str() {
        "Exact" => (PathMatch::Exact(text::match_path(&spec.value)?), PathSpecificity::Exact),
        "PathPrefix" => {
            let path = text::match_path(&spec.value)?;
            let prefix = path.trim_end_matches('/');
            (PathMatch::Prefix(prefix.to_owned()), PathSpecificity::Prefix(prefix.len()))
        }
        "RegularExpression" => (PathMatch::Regex(text::regex(&spec.value)?), PathSpecificity::Regex(spec.value.len())),
        other => return Err(text::unknown(other, "Exact, PathPrefix and RegularExpression").at("type")),
    })
}

fn grpc_path(spec: &GrpcMethod) -> Result<PathMatch, Problem> {
    let service = spec.service.as_deref().filter(|service| !service.is_empty());
    let method = spec.method.as_deref().filter(|method| !method.is_empty());
    if service.is_none() && method.is_none() {
        return Err(Problem::unsupported("it needs a service, a method or both"));
    }
    match spec.r#type.as_str() {
        "Exact" => {
            // A leading dot marks a fully qualified protobuf name, and is not part of the path.
            let service = service.map(|service| text::token(service.trim_start_matches('.'))).transpose()?;
            Ok(match (service, method.map(text::token).transpose()?) {
                (Some(service), Some(method)) => PathMatch::Exact(format!("/{service}/{method}")),
                (Some(service), None) => PathMatch::Regex(format!("/{}/[^/]+", text::literal(service))),
                (None, method) => PathMatch::Regex(format!("/[^/]+/{}", text::literal(method.unwrap_or_default()))),
            })
        }
        "RegularExpression" => {
            let part = |pattern: Option<&str>| pattern.map_or_else(|| Ok("[^/]+".to_owned()), embeddable);
            Ok(PathMatch::Regex(text::regex(&format!("/(?:{})/(?:{})", part(service)?, part(method)?))?))
        }
        other => Err(text::unknown(other, "Exact and RegularExpression").at("type")),
    }
}

/// Anchors around the pattern say nothing more, and could never match in the middle of a path.
fn embeddable(pattern: &str) -> Result<String, Problem> {
    text::regex(pattern)?;
    let pattern = pattern.strip_prefix('^').unwrap_or(pattern);
    Ok(pattern.strip_suffix('$').filter(|rest| !rest.ends_with('\\')).unwrap_or(pattern).to_owned())
}

/// Of several conditions on one name, only the first counts.
fn values(
    specs: &[ValueMatch],
    field: &str,
    name: impl Fn(&str) -> Result<String, Problem>,
    exact: impl Fn(&str) -> TextMatch,
) -> Result<Vec<(String, TextMatch)>, Problem> {
    let all = text::each(specs, field, |spec| {
        let value = match spec.r#type.as_str() {
            "Exact" => exact(&spec.value),
            "RegularExpression" => TextMatch::Regex(text::regex(&spec.value)?),
            other => return Err(text::unknown(other, "Exact and RegularExpression").at("type")),
        };
        Ok((name(&spec.name)?, value))
    })?;
    let mut distinct: Vec<(String, TextMatch)> = Vec::new();
    for (name, value) in all {
        if distinct.iter().all(|(earlier, _)| *earlier != name) {
            distinct.push((name, value));
        }
    }
    Ok(distinct)
}
