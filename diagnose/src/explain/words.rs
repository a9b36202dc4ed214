//! Parts of the model in words.

use portico_routing::listeners::Protocol;
use portico_routing::model::{
    AddressRange, Entry, Filters, HeaderChanges, IpFilter, PathMatch, PathRewrite, Redirect, RuleOptions, TextMatch,
};

pub fn protocol(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Http => "HTTP",
        Protocol::Https => "HTTPS",
        _ if protocol.is_tls() => "TLS",
        _ => "TCP",
    }
}

pub fn terminates(protocol: Protocol) -> bool {
    matches!(protocol, Protocol::Https | Protocol::TlsTerminate)
}

pub fn entry(entry: &Entry) -> String {
    let (rule, condition) = (&entry.rule, entry.condition());
    let mut parts = Vec::from_iter(condition.method.map(str::to_owned));
    parts.push(match &condition.path {
        PathMatch::Exact(path) => format!("path {path}"),
        PathMatch::Prefix(prefix) => format!("prefix {}", if prefix.is_empty() { "/" } else { prefix }),
        PathMatch::Regex(pattern) => format!("path ~ {pattern}"),
    });
    for (place, conditions) in [("header", &condition.headers), ("query", &condition.query)] {
        parts.extend(conditions.iter().map(|(name, value)| match value {
            TextMatch::Exact(text) => format!("{place} {name} = {text}"),
            TextMatch::Regex(pattern) => format!("{place} {name} ~ {pattern}"),
        }));
    }
    let name = rule.name.as_deref().map_or(rule.index.to_string(), str::to_owned);
    format!("{} rule {name} ({})", rule.route, parts.join(", "))
}

/// Without the headers' values, which may be credentials.
pub fn filters(filters: &Filters) -> Vec<String> {
    let headers = |side: &str, changes: &HeaderChanges| {
        let written = changes.write.iter().map(|it| format!("{} {}", if it.append { "add" } else { "set" }, it.name));
        let all: Vec<_> = changes.remove.iter().map(|name| format!("remove {name}")).chain(written).collect();
        (!all.is_empty()).then(|| format!("{side} headers: {}", all.join(", ")))
    };
    let single = [
        filters.cors.as_ref().map(|_| "CORS".to_owned()),
        filters.external_auth.as_ref().map(|auth| format!("authorisation by {}", auth.cluster)),
        headers("request", &filters.request_headers),
        filters.host_rewrite.as_ref().map(|host| format!("the host becomes {host}")),
        filters.path_rewrite.as_ref().map(path_rewrite),
        headers("response", &filters.response_headers),
        (!filters.custom.is_empty()).then(|| "filters of the extension server".to_owned()),
    ];
    single.into_iter().flatten().chain(filters.mirrors.iter().map(|it| format!("mirrored to {}", it.cluster))).collect()
}

fn path_rewrite(rewrite: &PathRewrite) -> String {
    match rewrite {
        PathRewrite::Full(path) => format!("the path becomes {path}"),
        PathRewrite::Prefix(prefix) => format!("the prefix becomes {}", if prefix.is_empty() { "/" } else { prefix }),
    }
}

pub fn options(options: &RuleOptions) -> Vec<String> {
    let all = [
        options.request_timeout.map(|timeout| format!("times out after {timeout:?}")),
        options.retry.as_ref().map(|retry| format!("retries: {}", retry.attempts)),
        options.session.as_ref().map(|_| "sticky sessions".to_owned()),
    ];
    all.into_iter().flatten().collect()
}

pub fn redirect(redirect: &Redirect) -> String {
    let parts = [
        Some(format!("none: it redirects with {}", redirect.status)),
        redirect.scheme.map(|scheme| format!("to {}", scheme.name())),
        redirect.hostname.as_ref().map(|host| format!("to {host}")),
        redirect.port.map(|port| format!("to port {port}")),
        redirect.path.as_ref().map(path_rewrite),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

pub fn ip_filter(filter: &IpFilter) -> String {
    let list = |ranges: &[AddressRange], none: &str| match ranges {
        [] => none.to_owned(),
        _ => Vec::from_iter(ranges.iter().map(AddressRange::to_string)).join(", "),
    };
    format!("clients allowed: {}; denied: {}", list(&filter.allow, "all"), list(&filter.deny, "none"))
}
