//! A VirtualService as routes.

use std::collections::{BTreeMap, BTreeSet};

use portico_routing::hostname;
use serde_json::{Value, json};

use super::gateway::Listener;
use super::http;
use crate::Severity;
use crate::field::Field;
use crate::job::{Job, Source};
use crate::route::{BackendRef, Match, Rule};

type Key = (String, String);
/// The hosts and matches of the VirtualServices so far.
pub type Tried = Vec<(Vec<String>, Vec<(Match, bool)>)>;

struct Gateways<'a> {
    named: Vec<Key>,
    known: &'a BTreeMap<Key, Vec<Listener>>,
}

impl Gateways<'_> {
    /// Names a listener only where the route must stay off others, as off one that redirects.
    fn parents(&self, home: &str, kind: &str, hostnames: &[String], port: Option<u32>) -> Vec<Value> {
        let of_gateway = |key @ (namespace, name): &Key| {
            let parent = |section: Option<&str>| json!({"name": name, "namespace": (namespace != home).then_some(namespace), "sectionName": section, "port": port});
            let listeners = self.known.get(key).map_or(&[][..], Vec::as_slice);
            let takes = |listener: &&Listener| {
                let has_name = hostnames.is_empty()
                    || hostnames.iter().any(|it| hostname::intersect(it, &listener.hostname).is_some());
                !listener.redirects
                    && listener.kind == kind
                    && has_name
                    && port.is_none_or(|port| port == listener.port)
            };
            if kind == "HTTPRoute" && listeners.iter().any(|listener| listener.redirects) {
                listeners.iter().filter(takes).map(|listener| parent(Some(&listener.name))).collect()
            } else {
                vec![parent(None)]
            }
        };
        self.named.iter().flat_map(of_gateway).collect()
    }

    /// The hostnames of the passthrough listeners, `*` included. A Gateway that is not in the input counts as `*`.
    fn server_names(&self, port: Option<u32>) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for key in &self.named {
            let Some(listeners) = self.known.get(key) else {
                names.insert("*".to_owned());
                continue;
            };
            let takes = |it: &&Listener| it.kind == "TLSRoute" && port.is_none_or(|port| port == it.port);
            names.extend(listeners.iter().filter(takes).map(|listener| listener.hostname.clone()));
        }
        names
    }
}

fn hostnames(hosts: Vec<String>) -> Vec<String> {
    if hosts.iter().any(|host| host == "*") {
        Vec::new()
    } else {
        hosts.iter().map(|it| it.to_ascii_lowercase()).collect()
    }
}

pub fn convert(
    job: &mut Job<'_, '_>,
    Source { mut spec, .. }: Source,
    known: &BTreeMap<Key, Vec<Listener>>,
    tried: &mut Tried,
) {
    let (mesh, named): (Vec<_>, Vec<_>) = spec.take("gateways").texts().into_iter().partition(|name| name == "mesh");
    if named.is_empty() {
        return job.lose(spec, "it is for traffic inside the mesh, and names no gateway");
    }
    if !mesh.is_empty() {
        job.note(Severity::Lost, "spec.gateways", "keep the VirtualService for traffic inside the mesh");
    }
    let home = job.namespace.clone();
    let key = |name: &String| match (name.split_once('/'), &name.split('.').collect::<Vec<_>>()[..]) {
        (Some((namespace, name)), _) | (None, &[name, namespace, ..]) if namespace != "." => {
            (namespace.into(), name.into())
        }
        _ => (home.clone(), name.trim_start_matches("./").to_owned()),
    };
    let gateways = Gateways { named: named.iter().map(key).collect(), known };
    spec.take("exportTo").discard();
    let (hosts, name) = (hostnames(spec.take("hosts").texts()), job.name.clone());

    // Istio joins the VirtualServices of one host, the oldest first.
    let is_shared =
        |others: &[String]| others.iter().any(|other| hosts.contains(other)) || (others.is_empty() && hosts.is_empty());
    let mut earlier: Vec<_> =
        tried.iter().filter(|(others, _)| is_shared(others)).flat_map(|(_, it)| it.clone()).collect();
    let inherited = earlier.len();
    let (rules, policies) = http::rules(job, spec.take("http").items(), &mut earlier);
    tried.push((hosts.clone(), earlier.split_off(inherited)));
    let parents = gateways.parents(&home, "HTTPRoute", &hosts, None);
    if parents.is_empty() && !rules.is_empty() {
        job.note(Severity::Lost, "spec.http", "no listener serves these hosts but to redirect them");
    }
    let routes = job.add_routes("HTTPRoute", &name, (&parents, &hosts), if parents.is_empty() { &[] } else { &rules });
    job.targets.extend(routes.iter().map(|(route, _)| json!({"kind": "HTTPRoute", "name": route})));
    for (rule_names, policy) in policies {
        let placed = routes
            .iter()
            .flat_map(|(route, rules)| rules.iter().filter_map(move |rule| Some((route, rule.name.as_ref()?))));
        let own = placed.filter(|(_, rule)| rule_names.contains(rule));
        let targets: Vec<_> =
            own.map(|(route, rule)| json!({"kind": "HTTPRoute", "name": route, "sectionName": rule})).collect();
        job.add_policy(
            "TrafficPolicy",
            &format!("{name}-{}", rule_names.first().map_or("", String::as_str)),
            &targets,
            &policy,
        );
    }

    for (list, kind) in [("tls", "TLSRoute"), ("tcp", "TCPRoute")] {
        for mut entry in spec.take(list).items() {
            let rule = [Rule::with_backends(backends(job, kind, entry.take("route")))];
            let mut places: Vec<_> = entry
                .take("match")
                .items()
                .into_iter()
                .map(|mut it| {
                    let place = (it.take("port").number(), hostnames(it.take("sniHosts").texts()));
                    if !it.names().is_empty() {
                        job.close(&it.path, "some of its conditions have no counterpart");
                    }
                    place
                })
                .collect();
            if places.is_empty() {
                places.push((None, Vec::new()));
            }
            for (port, mut names) in places {
                if kind == "TLSRoute" && names.is_empty() {
                    names =
                        if hosts.is_empty() { listed_names(job, &entry.path, &gateways, port) } else { hosts.clone() };
                    if names.is_empty() {
                        continue;
                    }
                }
                job.add_routes_with_policies(
                    kind,
                    &name,
                    (&gateways.parents(&home, kind, &names, port), &names),
                    &rule,
                );
            }
        }
    }
}

/// A TLSRoute must list its hostnames, so a route for every server name gets those of its listeners.
fn listed_names(job: &mut Job<'_, '_>, field: &str, gateways: &Gateways<'_>, port: Option<u32>) -> Vec<String> {
    let mut names = gateways.server_names(port);
    if names.remove("*") || names.is_empty() {
        let message = "a TLSRoute cannot take every server name; list the names in sniHosts, or use a TCP listener";
        job.note(Severity::Lost, field, message);
    }
    Vec::from_iter(names)
}

pub fn backends(job: &mut Job<'_, '_>, kind: &str, destinations: Field) -> Vec<BackendRef> {
    let destinations = destinations.items();
    let is_split = destinations.len() > 1;
    let convert = |mut entry: Field| {
        let (weight, filters) =
            (entry.take("weight").number().unwrap_or(0), http::header_filters(entry.take("headers")));
        let backend = destination(job, kind, entry.take("destination"))?;
        Some(BackendRef { weight: is_split.then_some(weight), filters, ..backend })
    };
    destinations.into_iter().filter_map(convert).collect()
}

/// A reference to the Service, with the grant that a route of this kind needs for it.
pub fn destination(job: &mut Job<'_, '_>, kind: &str, mut destination: Field) -> Option<BackendRef> {
    job.lose(
        destination.take("subset"),
        "all of the Service's Pods get the requests; give each subset a Service of its own",
    );
    let home = job.namespace.clone();
    let (namespace, name) = destination.take("host").parse(|host| match host.split('.').collect::<Vec<_>>()[..] {
        [name] => Some((home.clone(), name.to_owned())),
        [name, namespace, "svc", ..] => Some((namespace.to_owned(), name.to_owned())),
        _ => None,
    })?;
    let port = destination.take("port").take("number").number();
    let port = port.or_else(|| job.service_port(&destination.path, (&namespace, &name), |_| true))?;
    job.shared.output.grant((kind, &home), ("Service", &namespace, &name));
    Some(BackendRef { name, namespace: (namespace != home).then_some(namespace), port, ..BackendRef::default() })
}
