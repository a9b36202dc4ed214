//! What the GatewayParameters of a Gateway and its class let other namespaces do.

use std::collections::{BTreeMap, BTreeSet};

use portico_crds::{AllowedPort, GatewayParametersSpec, HostnameOwnership, NAMESPACE_PLACEHOLDER, Reason};

use crate::api::{Gateway, GatewayClassSpec, GatewayParameters, Listener, ListenerSet};
use crate::hostname::{self, Hostname};
use crate::key::{Key, Kind};
use crate::protocol::Protocol;
use crate::status::Problem;

const RELEASE_AFTER_SECONDS: i32 = 3600;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParametersError {
    #[error("kind {0} is not supported, only GatewayParameters")]
    WrongKind(String),
    #[error("GatewayParameters {0} does not exist")]
    NotFound(Key),
    #[error("GatewayParameters {0}: {1}")]
    Unreadable(Key, String),
}

/// The parameters of the class, and then the Gateway's own; or why one of the two cannot be read.
pub fn parameters_of<'a>(
    gateway: &Gateway,
    class: Option<&GatewayClassSpec>,
    find: impl Fn(Key) -> Option<&'a GatewayParameters>,
) -> Result<Vec<&'a GatewayParametersSpec>, ParametersError> {
    let of_class = class.and_then(|class| class.parameters_ref.as_ref()).map(|reference| (reference.target(), ""));
    let own = gateway.spec.infrastructure.parameters_ref.as_ref();
    let own = own.map(|reference| (reference.target(), gateway.metadata.namespace.as_str()));
    let mut specs = Vec::new();
    for (target, home) in [of_class, own].into_iter().flatten() {
        if target.known_kind() != Some(Kind::GatewayParameters) {
            return Err(ParametersError::WrongKind(target.qualified_kind()));
        }
        let key = target.key(home);
        let found = find(key.clone()).ok_or_else(|| ParametersError::NotFound(key.clone()))?;
        if let Some(cause) = &found.unreadable {
            return Err(ParametersError::Unreadable(key, cause.clone()));
        }
        specs.push(&found.spec);
    }
    Ok(specs)
}

/// The Gateway's own namespace is bound by none of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    home: String,
    /// Each reserved pattern with the namespaces that may serve it.
    reserved: BTreeMap<Hostname, Vec<String>>,
    /// A name must be in each of these lists: the class's and the Gateway's.
    allowed: Vec<Vec<String>>,
    allowed_ports: Vec<Vec<AllowedPort>>,
    is_exclusive: bool,
    release_after_seconds: i32,
    /// Under exclusive ownership, the wildcards of the home namespace's listeners.
    offered: BTreeSet<Hostname>,
    /// Why nothing is known of the rules, so that other namespaces may do nothing.
    unknown: Option<ParametersError>,
}

impl Rules {
    /// Where the parameters cannot be read, the `last_known` rules go on.
    pub fn new(
        gateway: &Gateway,
        sets: &[&ListenerSet],
        parameters: &Result<Vec<&GatewayParametersSpec>, ParametersError>,
        last_known: Option<&Rules>,
    ) -> Self {
        let home = &gateway.metadata.namespace;
        let mut rules = match (parameters, last_known) {
            (Ok(specs), _) => Self::read(home, specs),
            (Err(_), Some(last)) if last.unknown.is_none() => last.clone(),
            (Err(cause), _) => Self { home: home.clone(), unknown: Some(cause.clone()), ..Self::default() },
        };
        if rules.is_exclusive {
            let own_sets = sets.iter().filter(|set| set.metadata.namespace == *home);
            let listeners = gateway.spec.listeners.iter().chain(own_sets.flat_map(|set| &set.spec.listeners));
            let patterns = listeners.map(Listener::hostname_pattern).chain([hostname::ANY]);
            rules.offered = patterns.filter(|pattern| hostname::is_wildcard(pattern)).map(Hostname::from).collect();
        }
        rules
    }

    fn read(home: &str, specs: &[&GatewayParametersSpec]) -> Self {
        let mut rules = Self { home: home.to_owned(), release_after_seconds: RELEASE_AFTER_SECONDS, ..Self::default() };
        for hostnames in specs.iter().filter_map(|spec| spec.hostnames.as_ref()) {
            for entry in hostnames.reserved.iter().flatten() {
                rules.reserved.entry(entry.hostname.as_str().into()).or_insert_with(|| entry.namespaces.clone());
            }
            rules.allowed.extend(hostnames.allowed.clone());
            rules.is_exclusive |= hostnames.ownership == Some(HostnameOwnership::Exclusive);
            rules.release_after_seconds = hostnames.release_after_seconds.unwrap_or(rules.release_after_seconds);
        }
        let of_sets = specs.iter().filter_map(|spec| spec.listener_sets.as_ref());
        rules.allowed_ports = of_sets.filter_map(|sets| sets.allowed_ports.clone()).collect();
        rules
    }

    pub fn is_gateway_namespace(&self, namespace: &str) -> bool {
        self.home == namespace
    }

    pub fn is_known(&self) -> bool {
        self.unknown.is_none()
    }

    pub fn is_exclusive(&self) -> bool {
        self.is_exclusive
    }

    pub fn release_after_seconds(&self) -> i32 {
        self.release_after_seconds
    }

    pub fn reserved(&self) -> impl Iterator<Item = &Hostname> {
        self.reserved.keys()
    }

    pub fn reserves(&self, pattern: &str) -> bool {
        self.reserved.contains_key(pattern)
    }

    /// Whether the names below `pattern` are there for every admitted namespace to take.
    pub fn offers(&self, pattern: &str) -> bool {
        self.offered.contains(pattern)
    }

    /// The most specific reservation that covers `pattern`.
    fn reservation(&self, pattern: &str) -> Option<(&Hostname, &Vec<String>)> {
        if self.reserved.is_empty() {
            return None;
        }
        hostname::covering(pattern).find_map(|broader| self.reserved.get_key_value(broader.as_str()))
    }

    pub fn check_name(&self, pattern: &str, namespace: &str) -> Result<(), Problem> {
        if self.is_gateway_namespace(namespace) {
            return Ok(());
        }
        self.check_known()?;
        match self.reservation(pattern) {
            Some((_, holders)) if holders.iter().any(|holder| holder == namespace) => Ok(()),
            Some(_) => Err(reserved_for_others(pattern, namespace)),
            None => self.allowed.iter().try_for_each(|templates| check_allowed(templates, pattern, namespace)),
        }
    }

    pub fn check_listener(&self, listener: &Listener, protocol: Protocol, namespace: &str) -> Result<(), Problem> {
        if self.is_gateway_namespace(namespace) {
            return Ok(());
        }
        self.check_known()?;
        self.allowed_ports.iter().try_for_each(|ports| check_port(ports, listener))?;
        if !protocol.has_hostnames() {
            return Ok(());
        }
        self.check_listener_hostname(listener.hostname_pattern(), namespace).map_err(|problem| problem.at("hostname"))
    }

    /// A listener takes every name that it covers, with a certificate and policies of its own. So it may cover no name
    /// that is, or is meant to become, another namespace's.
    fn check_listener_hostname(&self, pattern: &str, namespace: &str) -> Result<(), Problem> {
        self.check_name(pattern, namespace)?;
        if !hostname::is_wildcard(pattern) {
            return Ok(());
        }
        for (reserved, holders) in &self.reserved {
            if hostname::covers(pattern, reserved) && !holders.iter().any(|holder| holder == namespace) {
                return Err(reserved_for_others(reserved, namespace));
            }
        }
        if self.offers(pattern) {
            let message = format!("{pattern} covers names that the Gateway offers to all; give a narrower hostname");
            return Err(Problem::new(Reason::HostnameNotAllowed, message));
        }
        Ok(())
    }

    fn check_known(&self) -> Result<(), Problem> {
        let Some(cause) = &self.unknown else { return Ok(()) };
        let message = format!("the Gateway admits no other namespace while its parameters cannot be read: {cause}");
        Err(Problem::new(Reason::InvalidParameters, message))
    }
}

fn reserved_for_others(pattern: &str, namespace: &str) -> Problem {
    let message = format!("{pattern} is reserved on this Gateway, and not for namespace {namespace}");
    Problem::new(Reason::HostnameReserved, message)
}

fn check_allowed(templates: &[String], pattern: &str, namespace: &str) -> Result<(), Problem> {
    let own: Vec<_> = templates.iter().map(|template| template.replace(NAMESPACE_PLACEHOLDER, namespace)).collect();
    if own.iter().any(|allowed| hostname::covers(allowed, pattern)) {
        return Ok(());
    }
    let asked = if pattern == hostname::ANY { "every hostname" } else { pattern };
    let own = if own.is_empty() { "reserved hostnames".to_owned() } else { own.join(", ") };
    let message = format!("namespace {namespace} may not use {asked} on this Gateway, only {own}");
    Err(Problem::new(Reason::HostnameNotAllowed, message))
}

fn check_port(ports: &[AllowedPort], listener: &Listener) -> Result<(), Problem> {
    let fits = |allowed: &AllowedPort| {
        allowed.port == i32::from(listener.port) && allowed.protocol.is_none_or(|it| it.name() == listener.protocol)
    };
    if ports.iter().any(fits) {
        return Ok(());
    }
    let describe = |allowed: &AllowedPort| match allowed.protocol {
        Some(protocol) => format!("{}/{}", protocol.name(), allowed.port),
        None => allowed.port.to_string(),
    };
    let message = match ports {
        [] => "ListenerSets may open no port on this Gateway".to_owned(),
        _ => {
            let allowed: Vec<_> = ports.iter().map(describe).collect();
            format!("ListenerSets may open only {} on this Gateway", allowed.join(", "))
        }
    };
    Err(Problem::new(Reason::PortNotAllowed, message).at("port"))
}
