//! Limits on single fields that the API server enforces and that types do not express.
//!
//! Enumerations and rules that span fields are left to routing, which reports them in status.

use std::collections::HashSet;
use std::net::IpAddr;

use portico_routing::{GATEWAY_GROUP, Kind, hostname};

use super::Flaw;
use super::node::{Node, Path, Value, abridged};
use super::strict::OUT_OF_RANGE;

#[derive(Clone, Copy)]
enum Rule {
    Between(i64, i64),
    /// Of a list or a mapping.
    Entries(usize, usize),
    /// Of a string.
    Length(usize, usize),
    /// No two items of the list have the same value in this field.
    Unique(&'static str),
    Needs(&'static str),
    /// The field belongs to other kinds, with which routing shares a type.
    Foreign,
    /// What is expected, and the test for it.
    Form(&'static str, fn(&str) -> bool),
}
use Rule::{Between, Entries, Foreign, Form, Length, Needs, Unique};

/// Each rule holds for every field whose path ends in one of its patterns.
type Rules = &'static [(&'static [&'static str], Rule)];

const PORT: Rule = Between(1, 65535);
const NAME: Rule = Form("a name of up to 253 lower-case letters, digits, `-` and `.`", is_dns_name);
const LABEL: Rule = Form("a name of up to 63 lower-case letters, digits and `-`", is_dns_label);
const HOSTNAME: Rule =
    Form("a lower-case hostname with no port or final dot, which may start with `*.`", hostname::is_valid);
const EXACT_HOSTNAME: Rule = Form("a lower-case hostname with no wildcard, port or final dot", is_dns_name);

const METADATA: Rules = &[
    (&["metadata"], Needs("name")),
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
];

const HTTP_ROUTE: Rules = &[(&["hostnames"], Entries(0, 16)), (&["method.service", "method.method"], Foreign)];

const GRPC_ROUTE: Rules = &[
    (&["hostnames"], Entries(0, 16)),
    (&["matches[].path", "queryParams", "timeouts", "retry", "requestRedirect", "urlRewrite", "cors"], Foreign),
];

const STREAM_RULES: (&[&str], Rule) = (&["matches", "filters", "timeouts", "retry", "sessionPersistence"], Foreign);
const TLS_ROUTE: Rules = &[(&["spec"], Needs("rules")), (&["hostnames"], Entries(0, 1024)), STREAM_RULES];
const TCP_OR_UDP_ROUTE: Rules = &[(&["spec"], Needs("rules")), (&["hostnames"], Foreign), STREAM_RULES];

const SERVICE: Rules = &[
    (
        &["metadata.name", "ports[].name"],
        Form("a name of up to 63 lower-case letters, digits and `-`", |name| name.is_empty() || is_dns_label(name)),
    ),
    (&["ports[]"], Needs("port")),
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
    (&["endpoints[]"], Needs("addresses")),
];

// The API server also refuses loopback addresses, but those are what `portico run` is for.
const IPV4_SLICE: Rules =
    &[(&["addresses[]"], Form("an IPv4 address", |text| matches!(text.parse(), Ok(IpAddr::V4(_)))))];
const IPV6_SLICE: Rules =
    &[(&["addresses[]"], Form("an IPv6 address", |text| matches!(text.parse(), Ok(IpAddr::V6(_)))))];

pub(super) fn check(kind: Kind, object: &Node) -> Vec<Flaw> {
    let own = match kind {
        Kind::HttpRoute => HTTP_ROUTE,
        Kind::GrpcRoute => GRPC_ROUTE,
        Kind::TlsRoute => TLS_ROUTE,
        Kind::TcpRoute | Kind::UdpRoute => TCP_OR_UDP_ROUTE,
        Kind::Service | Kind::ServiceImport => SERVICE,
        Kind::EndpointSlice => ENDPOINT_SLICE,
        _ => &[],
    };
    let shared = match object.get("addressType").and_then(Node::text) {
        Some("IPv4") => IPV4_SLICE,
        Some("IPv6") => IPV6_SLICE,
        _ if kind.group() == GATEWAY_GROUP => GATEWAY_API,
        _ => &[],
    };
    let mut flaws = Vec::new();
    for (name, node) in object.fields() {
        let path = Path::Field(&Path::Root, name);
        match name {
            "metadata" if node.is_map() => {
                let identity = node.entries().iter().filter(|(name, _)| matches!(&**name, "name" | "namespace"));
                let identity = Node { line: node.line, value: Value::Map(identity.cloned().collect()) };
                walk(&identity, path, &[METADATA, own], &mut flaws);
            }
            "metadata" | "kind" | "status" => {}
            _ => walk(node, path, &[own, shared], &mut flaws),
        }
    }
    flaws
}

fn walk(node: &Node, path: Path<'_>, rules: &[Rules], flaws: &mut Vec<Flaw>) {
    let applying =
        rules.iter().copied().flatten().filter(|(patterns, _)| patterns.iter().any(|end| path.ends_with(end)));
    flaws.extend(applying.filter_map(|(_, rule)| rule.broken_by(node, path)).take(1));
    // The names in these mappings are the user's own, and only look like fields.
    if ["labels", "annotations", "options", "matchLabels", "selector"].iter().any(|end| path.ends_with(end)) {
        return;
    }
    for (name, child) in node.fields() {
        walk(child, Path::Field(&path, name), rules, flaws);
    }
    for (index, item) in node.items().iter().enumerate() {
        walk(item, Path::Item(&path, index), rules, flaws);
    }
}

impl Rule {
    /// A value of the wrong type breaks no rule: that has been reported already.
    fn broken_by(self, node: &Node, path: Path<'_>) -> Option<Flaw> {
        let cause = match (self, &node.value) {
            (Between(least, most), Value::Integer(number)) if !(least..=most).contains(number) => {
                format!("{number} {OUT_OF_RANGE}: expected {least} to {most}")
            }
            (Entries(least, most), Value::List(_) | Value::Map(_)) => {
                let count = node.items().len() + node.entries().len();
                (!(least..=most).contains(&count))
                    .then(|| format!("expected {least} to {most} entries, found {count}"))?
            }
            (Length(least, most), Value::Text(text)) => {
                let count = text.chars().count();
                (!(least..=most).contains(&count))
                    .then(|| format!("expected {least} to {most} characters, found {count}"))?
            }
            (Unique(field), Value::List(items)) => {
                let mut seen = HashSet::new();
                let mut values = items.iter().enumerate().filter_map(|(index, item)| Some((index, item.get(field)?)));
                let (index, repeat) = values.find(|(_, value)| !seen.insert(value.to_json().to_string()))?;
                let cause = format!("a duplicate: an earlier entry has the same {field}");
                return Some(Path::Field(&Path::Item(&path, index), field).flaw(repeat.line, cause));
            }
            (Needs(field), Value::Map(_)) if node.get(field).is_none() => {
                format!("the required field `{field}` is missing")
            }
            (Foreign, _) => "unknown field for this kind".to_owned(),
            (Form(expected, fits), Value::Text(text)) if !fits(text) => {
                format!("expected {expected}, found `{}`", abridged(text))
            }
            _ => return None,
        };
        Some(path.flaw(node.line, cause))
    }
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
