//! Filters, on rules and on backends.

use std::sync::Arc;

use portico_crds::Reason;

use super::backend::{Backends, Traffic};
use super::text;
use crate::api::{self, CustomFilter, Object};
use crate::key::Kind;
use crate::model::{
    AuthProtocol, CopiedHeaders, Cors, ExternalAuth, Filters, HeaderChanges, HeaderWrite, Mirror, PathRewrite,
    Redirect, Scheme, TextMatch,
};
use crate::status::Problem;

const MILLION: u64 = 1_000_000;
/// A proxy holds the whole body while the authorization server decides.
const LARGEST_FORWARDED_BODY: u32 = 16 << 20;

/// What the filters seen so far do to a request.
#[derive(Clone, Default)]
pub struct Pipeline {
    pub filters: Filters,
    pub redirect: Option<Arc<Redirect>>,
    /// A filter refers to something that cannot be used, and must not be skipped.
    pub broken: bool,
}

pub struct Context<'a, 'b> {
    pub backends: &'a mut Backends<'b>,
    /// Whether the rule has exactly one match, on a path prefix.
    pub single_prefix: bool,
    /// Where the filter list is in the route, for reports of unresolved references.
    pub field: String,
}

impl Pipeline {
    pub fn extend(&mut self, specs: &[api::Filter], context: &mut Context<'_, '_>) -> Result<(), Problem> {
        for (index, spec) in specs.iter().enumerate() {
            let repeatable = matches!(spec.r#type.as_str(), "RequestMirror" | "ExtensionRef");
            let result = if !repeatable && specs[..index].iter().any(|earlier| earlier.r#type == spec.r#type) {
                Err(incompatible(format!("{} may be given only once", spec.r#type)))
            } else {
                self.add(spec, index, context)
            };
            result.map_err(|problem| problem.at(format_args!("filters[{index}]")))?;
        }
        if self.redirect.is_some() && specs.iter().any(|spec| spec.r#type == "URLRewrite") {
            return Err(incompatible("RequestRedirect and URLRewrite cannot be combined".into()).at("filters"));
        }
        Ok(())
    }

    fn add(&mut self, spec: &api::Filter, index: usize, context: &mut Context<'_, '_>) -> Result<(), Problem> {
        let filters = &mut self.filters;
        let is_http = context.backends.route.kind == Kind::HttpRoute;
        let field = |name: &str| format!("{}[{index}].{name}", context.field);
        match spec.r#type.as_str() {
            "RequestHeaderModifier" => {
                with(&spec.request_header_modifier, "requestHeaderModifier", |spec| {
                    change_headers(&mut filters.request_headers, spec)
                })?;
            }
            "ResponseHeaderModifier" => {
                with(&spec.response_header_modifier, "responseHeaderModifier", |spec| {
                    change_headers(&mut filters.response_headers, spec)
                })?;
            }
            "RequestMirror" => with(&spec.request_mirror, "requestMirror", |spec| {
                let per_million = mirrored_share(spec)?;
                let (backend, traffic) = (&spec.backend_ref, Traffic::of(context.backends.route.kind));
                // An unusable mirror is reported and left out: the request itself does not depend on it.
                let cluster = context.backends.cluster(backend, traffic, &field("requestMirror.backendRef"));
                filters.mirrors.extend(cluster.map(|cluster| Mirror { cluster, per_million }));
                Ok(())
            })?,
            "RequestRedirect" if is_http => {
                let redirect = with(&spec.request_redirect, "requestRedirect", |spec| redirect(spec, context))?;
                self.redirect = Some(Arc::new(redirect));
            }
            "URLRewrite" if is_http => with(&spec.url_rewrite, "urlRewrite", |spec| {
                filters.host_rewrite = hostname(&spec.hostname)?.or(filters.host_rewrite.take());
                filters.path_rewrite = path(&spec.path, context, b"")?.or(filters.path_rewrite.take());
                Ok(())
            })?,
            "CORS" if is_http => filters.cors = Some(with(&spec.cors, "cors", cors)?),
            "ExternalAuth" if filters.external_auth.is_some() => {
                return Err(incompatible("ExternalAuth cannot be on both a rule and its backend".into()));
            }
            "ExternalAuth" if is_http => {
                let field = field("externalAuth.backendRef");
                filters.external_auth =
                    with(&spec.external_auth, "externalAuth", |spec| external_auth(spec, context.backends, &field))?;
                self.broken |= filters.external_auth.is_none();
            }
            "ExtensionRef" => {
                match with(&spec.extension_ref, "extensionRef", |spec| Ok(custom(spec.target(), context.backends)))? {
                    Ok(object) => filters.custom.push(object),
                    Err(problem) => {
                        context.backends.unresolved.push(problem.at(field("extensionRef")));
                        self.broken = true;
                    }
                }
            }
            other => {
                let kind = context.backends.route.kind;
                return Err(Problem::unsupported(format!("{other:?} is not a supported filter of {kind}")).at("type"));
            }
        }
        Ok(())
    }
}

fn incompatible(message: String) -> Problem {
    Problem::new(Reason::IncompatibleFilters, message)
}

/// Compiles the field that a filter's type calls for.
fn with<T, U>(
    spec: &Option<Box<T>>,
    field: &str,
    compile: impl FnOnce(&T) -> Result<U, Problem>,
) -> Result<U, Problem> {
    let spec = spec.as_deref().ok_or_else(|| Problem::unsupported("must be set for a filter of this type"));
    spec.and_then(compile).map_err(|problem| problem.at(field))
}

fn change_headers(changes: &mut HeaderChanges, spec: &api::HeaderModifier) -> Result<(), Problem> {
    let changeable = |name: &str| match text::header_name(name)? {
        name if name == "host" => Err(Problem::unsupported("Host cannot be changed here; use URLRewrite.hostname")),
        name => Ok(name),
    };
    let removed = text::each(&spec.remove, "remove", |name| changeable(name))?;
    changes.write.retain(|write| !removed.contains(&write.name));
    changes.remove.extend(removed);
    for (field, headers, append) in [("set", &spec.set, false), ("add", &spec.add, true)] {
        let writes = text::each(headers, field, |header| {
            Ok(HeaderWrite { name: changeable(&header.name)?, value: text::header_value(&header.value)?, append })
        })?;
        // Of several entries for one name, only the first counts.
        let start = changes.write.len();
        for write in writes {
            if changes.write[start..].iter().all(|earlier| earlier.name != write.name) {
                changes.write.push(write);
            }
        }
    }
    Ok(())
}

fn mirrored_share(spec: &api::RequestMirror) -> Result<u32, Problem> {
    let (numerator, denominator) = match (spec.percent, &spec.fraction) {
        (Some(_), Some(_)) => return Err(Problem::unsupported("only one of percent and fraction may be set")),
        (Some(percent), None) => (percent, 100),
        (None, Some(fraction)) => (fraction.numerator, fraction.denominator),
        (None, None) => (1, 1),
    };
    let invalid = || Problem::unsupported(format!("{numerator}/{denominator} is not a share between 0 and 1"));
    if denominator == 0 || numerator > denominator {
        return Err(invalid());
    }
    u32::try_from(u64::from(numerator) * MILLION / u64::from(denominator)).map_err(|_| invalid())
}

fn hostname(name: &Option<String>) -> Result<Option<String>, Problem> {
    name.as_deref().map(text::precise_hostname).transpose().map_err(|problem| problem.at("hostname"))
}

/// `keep` lists the characters beyond a path's own that a full replacement may hold.
fn path(spec: &Option<api::PathModifier>, context: &Context, keep: &[u8]) -> Result<Option<PathRewrite>, Problem> {
    let Some(spec) = spec else { return Ok(None) };
    let rewrite = match (spec.r#type.as_str(), &spec.replace_full_path, &spec.replace_prefix_match) {
        ("ReplaceFullPath", Some(path), None) => Ok(PathRewrite::Full(text::encode_path(path, keep))),
        ("ReplacePrefixMatch", None, Some(_)) if !context.single_prefix => {
            Err(Problem::unsupported("ReplacePrefixMatch needs a rule with exactly one match, of type PathPrefix"))
        }
        ("ReplacePrefixMatch", None, Some(prefix)) => {
            Ok(PathRewrite::Prefix(text::encode_path(prefix, b"").trim_end_matches('/').to_owned()))
        }
        ("ReplaceFullPath" | "ReplacePrefixMatch", ..) => {
            Err(Problem::unsupported("exactly the field that its type names must be set"))
        }
        (other, ..) => Err(text::unknown(other, "ReplaceFullPath and ReplacePrefixMatch").at("type")),
    };
    rewrite.map(Some).map_err(|problem| problem.at("path"))
}

fn redirect(spec: &api::RequestRedirect, context: &Context) -> Result<Redirect, Problem> {
    let scheme = match spec.scheme.as_deref() {
        None => None,
        Some("http") => Some(Scheme::Http),
        Some("https") => Some(Scheme::Https),
        Some(other) => return Err(text::unknown(other, "http and https").at("scheme")),
    };
    if ![301, 302, 303, 307, 308].contains(&spec.status_code) {
        return Err(text::unknown(&spec.status_code.to_string(), "301, 302, 303, 307 and 308").at("statusCode"));
    }
    if spec.port == Some(0) {
        return Err(Problem::unsupported("must not be 0").at("port"));
    }
    let (hostname, path) = (hostname(&spec.hostname)?, path(&spec.path, context, b"?#")?);
    Ok(Redirect { scheme, hostname, port: spec.port, path, status: spec.status_code })
}

fn cors(spec: &api::Cors) -> Result<Cors, Problem> {
    let names = |names: &[String], field| text::each(names, field, |name| text::token(name).map(str::to_owned));
    Ok(Cors {
        origins: text::each(&spec.allow_origins, "allowOrigins", |origin| cors_origin(origin))?,
        credentials: spec.allow_credentials,
        methods: names(&spec.allow_methods, "allowMethods")?,
        headers: names(&spec.allow_headers, "allowHeaders")?,
        expose_headers: names(&spec.expose_headers, "exposeHeaders")?,
        max_age: spec.max_age,
    })
}

fn cors_origin(origin: &str) -> Result<TextMatch, Problem> {
    if origin == "*" {
        return Ok(TextMatch::Regex(".+".into()));
    }
    let origin = origin.to_ascii_lowercase();
    let Some((scheme, authority)) = origin.split_once("://").filter(|(_, authority)| !authority.is_empty()) else {
        return Err(Problem::unsupported(format!("{origin:?} is not of the form scheme://host[:port]")));
    };
    // Browsers leave out the scheme's own port.
    let authority = authority.strip_suffix(if scheme == "https" { ":443" } else { ":80" }).unwrap_or(authority);
    Ok(match authority.strip_prefix('*') {
        Some(rest) => {
            TextMatch::Regex(text::regex(&format!("{}://[a-z0-9_.-]+{}", text::literal(scheme), text::literal(rest)))?)
        }
        None => TextMatch::Exact(format!("{scheme}://{authority}")),
    })
}

/// `None` when its backend cannot be used.
pub(super) fn external_auth(
    spec: &api::ExternalAuth,
    backends: &mut Backends<'_>,
    field: &str,
) -> Result<Option<ExternalAuth>, Problem> {
    let names = |names: &[String], field| text::each(names, field, |name| text::header_name(name));
    let (protocol, traffic, request_headers) = match spec.protocol.as_str() {
        "GRPC" => (AuthProtocol::Grpc, Traffic::Grpc, names(&spec.grpc.allowed_headers, "grpc.allowedHeaders")?),
        "HTTP" => {
            let listed = &spec.http.allowed_response_headers;
            let listed = text::each(listed, "http.allowedResponseHeaders", |name| text::copied_header(name))?;
            let protocol = AuthProtocol::Http {
                path_prefix: text::encode_path(&spec.http.path, b"").trim_end_matches('/').to_owned(),
                response_headers: CopiedHeaders::Listed(listed),
            };
            (protocol, Traffic::Http, names(&spec.http.allowed_headers, "http.allowedHeaders")?)
        }
        other => return Err(text::unknown(other, "HTTP and GRPC").at("protocol")),
    };
    let server = spec.backend_ref.target().key(backends.route.key.namespace());
    Ok(backends.cluster(&spec.backend_ref, traffic, field).map(|cluster| ExternalAuth {
        cluster,
        authority: format!("{}.{}.svc", server.name(), server.namespace()),
        protocol,
        request_headers,
        max_body_bytes: spec.forward_body.max_size.min(LARGEST_FORWARDED_BODY),
    }))
}

fn custom(target: api::Target<'_>, backends: &Backends<'_>) -> Result<Arc<str>, Problem> {
    let (reader, kind) = (backends.reader, target.qualified_kind());
    if reader.get(&CustomFilter::of_kind(target.group, target.kind).id).is_none() {
        return Err(Problem::new(Reason::InvalidKind, format!("kind {kind} is not a filter that Portico knows")));
    }
    match reader.get(&CustomFilter::id(target.group, target.kind, backends.route.key.namespace(), target.name)) {
        Some(Object::CustomFilter(filter)) => Ok(filter.text.clone()),
        _ => Err(Problem::new(Reason::FilterNotFound, format!("{kind} {} does not exist", target.name))),
    }
}
