//! A copy of the limits on single fields of the kinds whose CRDs are not Portico's, where types do not express them.
//!
//! Enumerations and rules that span fields are left to routing, which reports them in status. A test holds the tables
//! for Gateway API to its CRDs.

#[cfg(test)]
mod tests;

use std::net::IpAddr;

use portico_routing::{GATEWAY_GROUP, Kind, hostname};

use super::Flaw;
use super::constraint::Constraint::{self, Between, Entries, Forbidden, Form, Length, Required, Set, Unique};
use super::node::{Node, Path};

type Rule = Constraint<'static>;

/// Each rule holds for every field whose path ends in one of its patterns.
type Rules = &'static [(&'static [&'static str], Rule)];

const PORT: Rule = Between(1, 65535);
const NAME: Rule = Form("a name of up to 253 lower-case letters, digits, `-` and `.`", is_dns_name);
const LABEL: Rule = Form("a name of up to 63 lower-case letters, digits and `-`", is_dns_label);
const HOSTNAME: Rule =
    Form("a lower-case hostname with no port or final dot, which may start with `*.`", hostname::is_valid);
const EXACT_HOSTNAME: Rule = Form("a lower-case hostname with no wildcard, port or final dot", is_dns_name);

const METADATA: Rules = &[
    (&["metadata"], Required("name")),
    (&["metadata.name"], NAME),
    (
        &["metadata.namespace"],
        Form("a name of up to 63 lower-case letters, digits and `-`", |name| name.is_empty() || is_dns_label(name)),
    ),
];

const GATEWAY_API: Rules = &[
    (&["port"], PORT),
    (&["namespace"], LABEL),
    (&["name", "gatewayClassName"], Length(1, 256)),
    (&["sectionName", "listeners[].name", "rules[].name"], NAME),
    (
        &["group"],
        Form("an API group such as gateway.networking.k8s.io, with no version", |group| {
            group.is_empty() || is_dns_name(group)
        }),
    ),
    (&["kind"], Form("a kind such as Service", |kind| is_dns_label(&kind.to_ascii_lowercase()))),
    (&["controllerName"], Form("a domain and a path, such as portico.dev/gateway-controller", is_controller_name)),
    (&["hostnames[]", "listeners[].hostname", "subjectAltNames[].hostname"], HOSTNAME),
    (&["requestRedirect.hostname", "urlRewrite.hostname", "validation.hostname"], EXACT_HOSTNAME),
    (&["headers[].name", "queryParams[].name", "set[].name", "add[].name"], Form("an HTTP token", is_token)),
    (&["allowHeaders[]", "exposeHeaders[]"], Form("an HTTP token", is_token)),
    (
        &["timeouts.request", "backendRequest", "backoff", "absoluteTimeout", "idleTimeout"],
        Form("a duration such as 1h30m, 10s or 500ms", is_duration),
    ),
    (&["headers[].value", "set[].value", "add[].value"], Length(1, 4096)),
    (&["queryParams[].value"], Length(1, 1024)),
    (&["path.value", "replaceFullPath", "replacePrefixMatch", "method.service", "method.method"], Length(0, 1024)),
    (&["weight"], Between(0, 1_000_000)),
    (&["percent"], Between(0, 100)),
    (&["denominator", "maxAge", "attempts"], Between(1, i32::MAX as i64)),
    (&["retry.codes[]"], Between(400, 599)),
    (&["spec.listeners"], Entries(1, 64)),
    (&["spec.from", "spec.to", "targetRefs"], Entries(1, 16)),
    (&["parentRefs"], Entries(0, 32)),
    (&["matches", "certificateRefs", "perPort", "allowOrigins", "allowHeaders", "exposeHeaders"], Entries(0, 64)),
    (&["rules", "backendRefs", "filters", "headers", "queryParams", "set", "add", "remove"], Entries(0, 16)),
    (&["addresses", "options", "caCertificateRefs", "infrastructure.annotations"], Entries(0, 16)),
    (&["kinds", "infrastructure.labels"], Entries(0, 8)),
    (&["listeners", "headers", "queryParams", "set", "add"], Unique("name")),
    (&["perPort"], Unique("port")),
    (&["remove", "codes", "allowOrigins", "allowMethods", "allowHeaders", "exposeHeaders"], Set),
    (&["allowedHeaders", "allowedResponseHeaders"], Set),
];

const HTTP_ROUTE: Rules = &[(&["hostnames"], Entries(0, 16)), (&["method.service", "method.method"], Forbidden)];

const GRPC_ROUTE: Rules = &[
    (&["hostnames"], Entries(0, 16)),
    (&["matches[].path", "queryParams", "timeouts", "retry", "requestRedirect", "urlRewrite", "cors"], Forbidden),
];

const STREAM_ROUTE: Rules =
    &[(&["spec"], Required("rules")), (&["matches", "filters", "timeouts", "retry", "sessionPersistence"], Forbidden)];
const TCP_OR_UDP_ROUTE: Rules = &[(&["hostnames"], Forbidden)];
const TLS_ROUTE_V1ALPHA2: Rules = &[(&["hostnames"], Entries(0, 1024))];
const TLS_ROUTE: Rules = &[(&["spec"], Required("hostnames")), (&["hostnames"], Entries(1, 1024))];
const ONE_RULE: Rules = &[(&["rules"], Entries(1, 1))];

const SERVICE: Rules = &[
    (
        &["metadata.name", "ports[].name"],
        Form("a name of up to 63 lower-case letters, digits and `-`", |name| name.is_empty() || is_dns_label(name)),
    ),
    (&["ports[]"], Required("port")),
    (&["port"], PORT),
    (&["targetPort"], Between(0, 65535)),
    (&["ports"], Unique("name")),
    (&["protocol"], Form("TCP, UDP or SCTP", is_port_protocol)),
];

const ENDPOINT_SLICE: Rules = &[
    (&["port"], PORT),
    (&["ports"], Unique("name")),
    (&["protocol"], Form("TCP, UDP or SCTP", is_port_protocol)),
    (&["addressType"], Form("IPv4, IPv6 or FQDN", |name| matches!(name, "IPv4" | "IPv6" | "FQDN"))),
    (&["endpoints[]"], Required("addresses")),
];

// The API server also refuses loopback addresses, but those are what `portico run` is for.
const IPV4_SLICE: Rules =
    &[(&["addresses[]"], Form("an IPv4 address", |text| matches!(text.parse(), Ok(IpAddr::V4(_)))))];
const IPV6_SLICE: Rules =
    &[(&["addresses[]"], Form("an IPv6 address", |text| matches!(text.parse(), Ok(IpAddr::V6(_)))))];

pub(super) fn check(kind: Kind, version: &str, object: &Node) -> Vec<Flaw> {
    let tables = tables(kind, version, object.get("addressType").and_then(Node::text));
    let mut flaws = Vec::new();
    for (name, node) in object.fields() {
        let path = Path::Field(&Path::Root, name);
        match name {
            "metadata" if node.is_map() => {
                let of_kind = if kind.is_backend() { SERVICE } else { &[] };
                walk(&node.only(&["name", "namespace"]), path, &[METADATA, of_kind], &mut flaws);
            }
            "metadata" | "kind" | "status" => {}
            _ => walk(node, path, &tables, &mut flaws),
        }
    }
    flaws
}

/// The rules for everything but `metadata`. The first rule that a field breaks is reported.
fn tables(kind: Kind, version: &str, address_type: Option<&str>) -> Vec<Rules> {
    let mut tables = match (kind, version, address_type) {
        (Kind::HttpRoute, ..) => vec![HTTP_ROUTE],
        (Kind::GrpcRoute, ..) => vec![GRPC_ROUTE],
        (Kind::TlsRoute, "v1alpha2", _) => vec![STREAM_ROUTE, TLS_ROUTE_V1ALPHA2],
        (Kind::TlsRoute, ..) => vec![STREAM_ROUTE, TLS_ROUTE, ONE_RULE],
        (Kind::TcpRoute | Kind::UdpRoute, "v1alpha2", _) => vec![STREAM_ROUTE, TCP_OR_UDP_ROUTE],
        (Kind::TcpRoute | Kind::UdpRoute, ..) => vec![STREAM_ROUTE, TCP_OR_UDP_ROUTE, ONE_RULE],
        (Kind::Service | Kind::ServiceImport, ..) => vec![SERVICE],
        (Kind::EndpointSlice, _, Some("IPv4")) => vec![ENDPOINT_SLICE, IPV4_SLICE],
        (Kind::EndpointSlice, _, Some("IPv6")) => vec![ENDPOINT_SLICE, IPV6_SLICE],
        (Kind::EndpointSlice, ..) => vec![ENDPOINT_SLICE],
        _ => Vec::new(),
    };
    if kind.group() == GATEWAY_GROUP {
        tables.push(GATEWAY_API);
    }
    tables
}

fn walk(node: &Node, path: Path<'_>, tables: &[Rules], flaws: &mut Vec<Flaw>) {
    flaws.extend(check_field(node, path, tables));
    if has_free_keys(path) {
        return;
    }
    for (name, child) in node.fields() {
        walk(child, Path::Field(&path, name), tables, flaws);
    }
    for (index, item) in node.items().iter().enumerate() {
        walk(item, Path::Item(&path, index), tables, flaws);
    }
}

fn check_field(node: &Node, path: Path<'_>, tables: &[Rules]) -> Option<Flaw> {
    let rules = tables.iter().copied().flatten();
    let mut applying = rules.filter(|(patterns, _)| patterns.iter().any(|end| path.ends_with(end)));
    applying.find_map(|(_, rule)| rule.check(node, path))
}

/// The names in these mappings are the user's own, and only look like fields.
fn has_free_keys(path: Path<'_>) -> bool {
    ["labels", "annotations", "options", "matchLabels", "selector"].iter().any(|end| path.ends_with(end))
}

fn is_dns_name(name: &str) -> bool {
    hostname::is_valid(name) && !hostname::is_wildcard(name)
}

fn is_dns_label(name: &str) -> bool {
    is_dns_name(name) && name.len() <= 63 && !name.contains('.')
}

fn is_controller_name(name: &str) -> bool {
    name.split_once('/').is_some_and(|(domain, path)| is_dns_name(domain) && !path.is_empty())
}

fn is_token(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}

fn is_port_protocol(name: &str) -> bool {
    matches!(name, "TCP" | "UDP" | "SCTP")
}

/// One to four groups of up to five digits and a unit.
fn is_duration(mut rest: &str) -> bool {
    for _ in 0..4 {
        let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        match ["ms", "h", "m", "s"].iter().find_map(|unit| after.strip_prefix(unit)) {
            Some(after) if (1..=5).contains(&digits.len()) => rest = after,
            _ => return false,
        }
        if rest.is_empty() {
            return true;
        }
    }
    false
}
