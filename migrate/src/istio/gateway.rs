//! Istio's Gateway.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::edge::{MOST_LISTENERS, listener_name, only_namespaces};
use crate::field::Field;
use crate::job::{Job, Source};
use crate::{Severity, parts};

pub struct Listener {
    pub name: String,
    pub hostname: String,
    pub port: u32,
    /// The kind of route that it takes.
    pub kind: &'static str,
    pub redirects: bool,
}

/// `restrictions` name the policies that may guard it.
pub fn convert(job: &mut Job<'_, '_>, Source { mut spec, .. }: Source, restrictions: &[String]) -> Vec<Listener> {
    // The new Gateway gets proxies of its own.
    spec.take("selector").discard();
    let (mut listeners, mut specs) = (Vec::<Listener>::new(), Vec::new());
    for mut server in spec.take("servers").items() {
        let mut port = server.take("port");
        [server.take("name"), port.take("name")].into_iter().for_each(Field::discard);
        let (number, protocol) = (port.take("number").number(), port.take("protocol").text().unwrap_or_default());
        let mut tls = server.take("tls");
        let redirects = tls.take("httpsRedirect").flag() == Some(true);
        let Some((number, (protocol, kind, tls))) = number.zip(transport(job, &protocol.to_ascii_uppercase(), tls))
        else {
            job.note(Severity::Lost, &server.path, "its port or TLS mode has no counterpart");
            continue;
        };
        for (hostname, namespaces) in hosts(server.take("hosts").texts(), &job.namespace, protocol == "TCP") {
            let own = Some(hostname.as_str()).filter(|hostname| *hostname != "*");
            let name = listener_name(&format!("{}-{number}", protocol.to_ascii_lowercase()), own);
            if listeners.len() == MOST_LISTENERS || listeners.iter().any(|other| other.name == name) {
                job.note(
                    Severity::Lost,
                    &server.path,
                    format!("{hostname} is repeated, or past the {MOST_LISTENERS} listeners of a Gateway"),
                );
                continue;
            }
            let allowed = if namespaces.contains("*") {
                json!({"namespaces": {"from": "All"}})
            } else {
                only_namespaces(&namespaces)
            };
            let redirects = redirects && protocol == "HTTP";
            let allowed = (!redirects).then_some(allowed);
            specs.push(json!({"name": name, "hostname": own, "port": number, "protocol": protocol, "tls": tls, "allowedRoutes": allowed}));
            listeners.push(Listener { name, hostname, port: number, kind, redirects });
        }
    }
    if listeners.is_empty() {
        job.note(Severity::Lost, "spec.servers", "none is left, so there is no new Gateway");
        return listeners;
    }
    let class = &job.shared.options.gateway_class;
    let name = job.add("Gateway", &job.name.clone(), json!({"gatewayClassName": class, "listeners": specs}));
    let redirecting =
        listeners.iter().filter(|it| it.redirects).map(|it| json!({"name": name, "sectionName": it.name}));
    for parents in redirecting.collect::<Vec<_>>().chunks(32) {
        job.add_routes("HTTPRoute", &format!("{name}-to-https"), (parents, &[]), &[parts::to_https(Vec::new(), 301)]);
    }
    job.targets.push(json!({"kind": "Gateway", "name": name}));
    for restriction in restrictions {
        job.close("spec.selector", &format!("{restriction} may apply to it, and is not converted"));
    }
    listeners
}

/// The listener's protocol, the kind of its routes, and its `tls`.
fn transport(job: &mut Job<'_, '_>, protocol: &str, mut tls: Field) -> Option<(&'static str, &'static str, Value)> {
    match protocol {
        "HTTP" | "HTTP2" | "GRPC" | "GRPC-WEB" => return Some(("HTTP", "HTTPRoute", Value::Null)),
        "TCP" | "MONGO" | "MYSQL" | "REDIS" => return Some(("TCP", "TCPRoute", Value::Null)),
        "HTTPS" | "TLS" => {}
        _ => return None,
    }
    match tls.take("mode").text().as_deref() {
        Some("PASSTHROUGH") | None => return Some(("TLS", "TLSRoute", json!({"mode": "Passthrough"}))),
        Some("SIMPLE") if protocol == "HTTPS" => {}
        Some("MUTUAL" | "OPTIONAL_MUTUAL") if protocol == "HTTPS" => {
            job.close(
                &format!("{}.mode", tls.path),
                "client certificates need the Gateway's spec.tls.frontend, which holds for a whole port",
            );
        }
        Some(_) => return None,
    }
    let field = tls.take("credentialName");
    let (path, name) = (field.path.clone(), field.text().unwrap_or_else(|| format!("{}-tls", job.name)));
    job.note(
        Severity::Differs,
        &path,
        format!("Secret {name} must be in namespace {}, not in that of Istio's Pods", job.namespace),
    );
    Some(("HTTPS", "HTTPRoute", json!({"certificateRefs": [{"name": name}]})))
}

/// Each hostname with the namespaces that may use it, where `*` is all.
fn hosts(entries: Vec<String>, home: &str, is_nameless: bool) -> BTreeMap<String, BTreeSet<String>> {
    let mut hosts: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for entry in &entries {
        let (namespace, hostname) = entry.split_once('/').unwrap_or(("*", entry));
        let namespaces = hosts.entry(if is_nameless { "*" } else { hostname }.to_ascii_lowercase()).or_default();
        namespaces.insert(if namespace == "." { home } else { namespace }.to_owned());
    }
    hosts
}
