//! The Gateways that stand in for an ingress controller or router.
//!
//! Each hostname gets listeners of its own, which gives it a DNS record and keeps other namespaces off it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::job::Job;
use crate::output::{Output, name_from};
use crate::{Options, Severity};

pub const MOST_LISTENERS: usize = 64;
const SHARED_NAMESPACE: &str = "gateways";
const PLACEHOLDER_CERTIFICATE: &str = "default-certificate";

/// A Secret's namespace and name.
pub type Certificate = (String, String);

#[derive(Clone, PartialEq)]
pub enum Mode {
    Http,
    /// `None` is the old controller's default certificate.
    Https(Option<Certificate>),
    Passthrough,
}

struct Listener {
    name: String,
    hostname: Option<String>,
    mode: Mode,
    namespaces: BTreeSet<String>,
}

struct Edge {
    name: String,
    /// The Gateway has the first, and ListenerSets the rest.
    listeners: Vec<Listener>,
    by_name: BTreeMap<String, usize>,
}

impl Edge {
    fn holder(&self, index: usize) -> (&'static str, String) {
        match index / MOST_LISTENERS {
            0 => ("Gateway", self.name.clone()),
            number => ("ListenerSet", format!("{}-{number}", self.name)),
        }
    }
}

pub struct Edges {
    namespace: String,
    is_new_namespace: bool,
    by_class: BTreeMap<String, Edge>,
}

/// Unlike any that another hostname gives.
pub fn listener_name(protocol: &str, hostname: Option<&str>) -> String {
    let Some(hostname) = hostname else { return name_from(protocol) };
    match hostname.strip_prefix('*') {
        Some(suffix) => name_from(&format!("{protocol}-any{suffix}")),
        None => name_from(&format!("{protocol}.{hostname}")),
    }
}

pub fn only_namespaces(names: &BTreeSet<String>) -> Value {
    let among = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": names});
    json!({"namespaces": {"from": "Selector", "selector": {"matchExpressions": [among]}}})
}

impl Job<'_, '_> {
    /// The `parentRef` for a listener of the class's Gateway, which it adds if need be.
    pub fn attach(&mut self, class: &str, hostname: Option<&str>, mode: &Mode) -> Value {
        let (edges, output) = (&mut self.shared.edges, &mut self.shared.output);
        let home = edges.namespace.clone();
        let new =
            || Edge { name: output.reserve("Gateway", &home, class), listeners: Vec::new(), by_name: BTreeMap::new() };
        let edge = edges.by_class.entry(class.to_owned()).or_insert_with(new);
        let protocol = match mode {
            Mode::Http => "http",
            Mode::Https(_) => "https",
            Mode::Passthrough => "tls",
        };
        let name = listener_name(protocol, hostname);
        let index = *edge.by_name.entry(name.clone()).or_insert(edge.listeners.len());
        if index == edge.listeners.len() {
            let hostname = hostname.map(str::to_owned);
            edge.listeners.push(Listener {
                name: name.clone(),
                hostname,
                mode: mode.clone(),
                namespaces: BTreeSet::new(),
            });
        }
        let (kind, holder) = edge.holder(index);
        let listener = &mut edge.listeners[index];
        listener.namespaces.insert(self.namespace.clone());
        if listener.mode == Mode::Https(None) {
            listener.mode = mode.clone();
        }
        if listener.mode != *mode && *mode != Mode::Https(None) {
            self.note(Severity::Differs, "spec.tls", format!("listener {name} has the certificate of an older object"));
        }
        let namespace = (home != self.namespace).then_some(home);
        json!({"kind": (kind != "Gateway").then_some(kind), "name": holder, "namespace": namespace, "sectionName": name})
    }
}

impl Edges {
    pub fn new(options: &Options, homes: &BTreeSet<&str>) -> Self {
        let only_home = if homes.len() == 1 { homes.first().map(|home| (*home).to_owned()) } else { None };
        let chosen = options.gateway_namespace.clone().or(only_home);
        Self {
            is_new_namespace: chosen.is_none(),
            namespace: chosen.unwrap_or(SHARED_NAMESPACE.into()),
            by_class: BTreeMap::new(),
        }
    }

    pub fn finish(&self, options: &Options, output: &mut Output) {
        if self.is_new_namespace && !self.by_class.is_empty() {
            output.put("Namespace", "", &self.namespace, json!({}));
        }
        for edge in self.by_class.values() {
            for (number, listeners) in edge.listeners.chunks(MOST_LISTENERS).enumerate() {
                let (kind, name) = edge.holder(number * MOST_LISTENERS);
                let listeners: Vec<_> =
                    listeners.iter().map(|it| self.listener(it, (kind, &name), options, output)).collect();
                let spec = if number > 0 {
                    json!({"listeners": listeners, "parentRef": {"name": edge.name}})
                } else {
                    let has_sets = edge.listeners.len() > MOST_LISTENERS;
                    let allowed = has_sets.then(|| json!({"namespaces": {"from": "Same"}}));
                    json!({"listeners": listeners, "gatewayClassName": options.gateway_class, "allowedListeners": allowed})
                };
                if number == 1 {
                    let message = "more listeners are in ListenerSets, whose names get DNS records only with dns.listenerSetHostnames";
                    self.note(output, Severity::Differs, ("Gateway", &edge.name), message.to_owned());
                }
                output.put(kind, &self.namespace, &name, json!({"spec": spec}));
            }
        }
    }

    fn listener(&self, listener: &Listener, holder: (&str, &str), options: &Options, output: &mut Output) -> Value {
        let (protocol, port, tls) = match &listener.mode {
            Mode::Http => ("HTTP", 80, Value::Null),
            Mode::Passthrough => ("TLS", 443, json!({"mode": "Passthrough"})),
            Mode::Https(own) => {
                let (namespace, name) = own.clone().or(options.default_certificate.clone()).unwrap_or_else(|| {
                    let message = format!(
                        "some use the old default certificate; copy it to Secret {}/{PLACEHOLDER_CERTIFICATE}, or pass --default-certificate",
                        self.namespace
                    );
                    self.note(output, Severity::Lost, holder, message);
                    (self.namespace.clone(), PLACEHOLDER_CERTIFICATE.to_owned())
                });
                output.grant((holder.0, &self.namespace), ("Secret", &namespace, &name));
                let reference = json!({"name": name, "namespace": (namespace != self.namespace).then_some(&namespace)});
                ("HTTPS", 443, json!({"certificateRefs": [reference]}))
            }
        };
        let is_shared = listener.namespaces.iter().any(|namespace| *namespace != self.namespace);
        let allowed = is_shared.then(|| only_namespaces(&listener.namespaces));
        json!({"name": listener.name, "hostname": listener.hostname, "protocol": protocol, "port": port, "tls": tls, "allowedRoutes": allowed})
    }

    fn note(&self, output: &mut Output, severity: Severity, (kind, name): (&str, &str), message: String) {
        let object = format!("new {kind} {}/{name}", self.namespace);
        output.notes.push(crate::Note { severity, object, field: "spec.listeners".to_owned(), message });
    }
}
