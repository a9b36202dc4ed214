//! The listener merge: which listeners of a Gateway and its ListenerSets can share its ports.
//!
//! It reads no Secret, so that a Gateway has its ports, address and DNS names while a certificate is still missing.

use std::collections::{BTreeSet, HashMap};

use portico_crds::Reason;

use crate::admission::{Admission, Use};
use crate::api::{AllowedNamespaces, CLUSTER_ROUTABILITY, Gateway, Labels, Listener, ListenerSet, Policy};
use crate::hostname;
use crate::key::{Kind, ObjectId};
pub use crate::protocol::{Port, Protocol, Transport};
use crate::status::Problem;

/// Ports that a proxy Pod uses for itself.
pub const RESERVED_PORTS: [u16; 2] = [19001, 19002];

/// A Gateway or one of its ListenerSets, after the merge.
#[derive(Debug)]
pub(crate) struct Member<'a> {
    pub id: ObjectId,
    pub generation: i64,
    /// False for a ListenerSet that the Gateway's `allowedListeners` leaves out; it then has no listeners.
    pub allowed: bool,
    pub listeners: Vec<(&'a Listener, Result<Protocol, Problem>)>,
    /// The hostnames that it asks to hold.
    pub uses: Vec<Use>,
}

/// The Gateway first, then its ListenerSets in order of precedence. Sets of other Gateways are passed over.
pub(crate) fn merge<'a, 'l>(
    admission: Admission<'_>,
    gateway: &'a Gateway,
    sets: impl IntoIterator<Item = &'a ListenerSet>,
    namespace_labels: impl Fn(&str) -> Option<&'l Labels>,
) -> Vec<Member<'a>> {
    let key = gateway.metadata.key();
    let mut sets: Vec<_> = sets.into_iter().filter(|set| set.gateway().as_ref() == Some(&key)).collect();
    sets.sort_by_cached_key(|set| (set.metadata.age(), set.metadata.key()));

    let mut taken = TakenPorts::default();
    let mut members = vec![Member {
        id: ObjectId::new(Kind::Gateway, key),
        generation: gateway.metadata.generation(),
        allowed: true,
        listeners: taken.admit(&gateway.spec.listeners, |_, _| Ok(())),
        uses: Vec::new(),
    }];
    for set in sets {
        let policy = &gateway.spec.allowed_listeners.namespaces;
        let allowed = admits(policy, "None", &gateway.metadata.namespace, &set.metadata.namespace, &namespace_labels);
        let may_take =
            |listener: &Listener, protocol| admission.check_listener(listener, protocol, &set.metadata.namespace);
        members.push(Member {
            id: ObjectId::new(Kind::ListenerSet, set.metadata.key()),
            generation: set.metadata.generation(),
            allowed,
            listeners: if allowed { taken.admit(&set.spec.listeners, may_take) } else { Vec::new() },
            uses: if allowed { Use::of_listeners(set, admission.rules).collect() } else { Vec::new() },
        });
    }
    members
}

/// Whether `policy`, written in `home`, lets in an object from `namespace`.
pub(crate) fn admits<'l>(
    policy: &AllowedNamespaces,
    default: &str,
    home: &str,
    namespace: &str,
    namespace_labels: impl Fn(&str) -> Option<&'l Labels>,
) -> bool {
    match policy.from.as_deref().unwrap_or(default) {
        "All" => true,
        "Same" => home == namespace,
        "Selector" => policy.selector.as_ref().is_some_and(|selector| {
            let labels = namespace_labels(namespace);
            // The API server adds this label to every namespace; files do not carry it.
            selector.matches(|label| match label {
                "kubernetes.io/metadata.name" => Some(namespace),
                _ => labels?.get(label).map(String::as_str),
            })
        }),
        _ => false,
    }
}

/// The ports and hostnames that listeners of higher precedence hold.
#[derive(Default)]
struct TakenPorts<'a> {
    ports: HashMap<Port, (Protocol, BTreeSet<&'a str>)>,
}

impl<'a> TakenPorts<'a> {
    /// Between objects the earlier one wins a conflict. Within one object, all parties to it lose.
    fn admit(
        &mut self,
        listeners: &'a [Listener],
        may_take: impl Fn(&Listener, Protocol) -> Result<(), Problem>,
    ) -> Vec<(&'a Listener, Result<Protocol, Problem>)> {
        // Admission comes before conflicts, so that a listener hears that a name is not its own to have.
        let check = |listener: &Listener| {
            let protocol = check_alone(listener)?;
            may_take(listener, protocol)?;
            self.check_conflicts(listener, protocol)
        };
        let candidates: Vec<_> = listeners.iter().map(|listener| (listener, check(listener))).collect();
        let mut results = candidates.clone();
        for (index, (listener, result)) in results.iter_mut().enumerate() {
            let Ok(protocol) = *result else { continue };
            let conflict = candidates.iter().enumerate().find_map(|(other_index, (other, other_result))| {
                let other_protocol = *other_result.as_ref().ok()?;
                if other_index == index || protocol.port(listener.port) != other_protocol.port(other.port) {
                    return None;
                }
                let same_hostname = listener.hostname == other.hostname;
                conflict(listener, protocol, other_protocol, same_hostname, &format!("listener {:?}", other.name))
            });
            match conflict {
                Some(problem) => *result = Err(problem),
                None => {
                    let taken = self.ports.entry(protocol.port(listener.port)).or_insert((protocol, BTreeSet::new()));
                    taken.1.insert(listener.hostname_pattern());
                }
            }
        }
        results
    }

    fn check_conflicts(&self, listener: &Listener, protocol: Protocol) -> Result<Protocol, Problem> {
        let Some((holder, hostnames)) = self.ports.get(&protocol.port(listener.port)) else { return Ok(protocol) };
        let same_hostname = hostnames.contains(listener.hostname_pattern());
        conflict(listener, protocol, *holder, same_hostname, "a listener of the Gateway or of an older ListenerSet")
            .map_or(Ok(protocol), Err)
    }
}

fn check_alone(listener: &Listener) -> Result<Protocol, Problem> {
    let protocol = listener.parse_protocol()?;
    if listener.port == 0 || (protocol != Protocol::Udp && RESERVED_PORTS.contains(&listener.port)) {
        return Err(
            Problem::new(Reason::PortUnavailable, format!("{} is reserved by the proxy", listener.port)).at("port")
        );
    }
    match &listener.hostname {
        Some(_) if !protocol.has_hostnames() => {
            return Err(Problem::unsupported("must not be set for protocols TCP and UDP").at("hostname"));
        }
        Some(name) if !hostname::is_valid(name) => {
            return Err(Problem::unsupported(format!("{name:?} is not a lower-case DNS name")).at("hostname"));
        }
        _ => {}
    }
    Ok(protocol)
}

fn conflict(listener: &Listener, own: Protocol, other: Protocol, same_hostname: bool, rival: &str) -> Option<Problem> {
    let port = listener.port;
    if !own.shares_port_with(other) {
        let cause = format!("{rival} uses port {port} in a way that {} cannot share", listener.protocol);
        return Some(Problem::new(Reason::ProtocolConflict, cause).at("port"));
    }
    same_hostname.then(|| {
        let cause = format!("{rival} serves {} on port {port} too", listener.hostname_pattern());
        Problem::new(Reason::HostnameConflict, cause).at("hostname")
    })
}

/// The UDP ports of the HTTPS listeners for which one of `policies` asks for HTTP/3, whether or not it has its way.
pub(crate) fn http3_ports<'p>(members: &[Member<'_>], policies: impl Iterator<Item = &'p Policy>) -> BTreeSet<Port> {
    let mut ports = BTreeSet::new();
    for (target, section) in policies.filter(|policy| policy.asks_for_http3()).flat_map(Policy::targets) {
        let is_whole_gateway = section.is_none() && members.first().is_some_and(|gateway| gateway.id == target);
        let targeted = members.iter().filter(|member| is_whole_gateway || member.id == target);
        for (listener, result) in targeted.flat_map(|member| &member.listeners) {
            if *result == Ok(Protocol::Https) && section.is_none_or(|name| name == listener.name) {
                ports.insert(Protocol::Udp.port(listener.port));
            }
        }
    }
    ports
}

/// Why the Gateway's `spec.addresses` cannot be honoured by any load balancer.
pub fn unsupported_address(gateway: &Gateway) -> Option<Problem> {
    gateway.spec.addresses.iter().enumerate().find_map(|(index, address)| {
        let cause = if !address.routability.is_empty() && address.routability != CLUSTER_ROUTABILITY {
            format!("routability {:?} is not supported, only {CLUSTER_ROUTABILITY}", address.routability)
        } else if address.routability.is_empty() && gateway.is_cluster_only() {
            format!("routability must be {CLUSTER_ROUTABILITY} for all addresses or for none")
        } else if address.r#type == "NamedAddress" {
            return None;
        } else if address.r#type != "IPAddress" {
            format!("type {:?} is not supported, only IPAddress and NamedAddress", address.r#type)
        } else if !address.value.is_empty() && address.value.parse::<std::net::IpAddr>().is_err() {
            format!("{:?} is not an IP address", address.value)
        } else {
            return None;
        };
        Some(Problem::new(Reason::UnsupportedAddress, cause).at(format_args!("spec.addresses[{index}]")))
    })
}
