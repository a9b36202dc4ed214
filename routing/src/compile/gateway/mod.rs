//! A Gateway with its ListenerSets: each listener's result and TLS settings.

mod overlap;
mod policies;
mod tls;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use portico_crds::Reason;

pub use self::overlap::Overlap;
use self::tls::ClientTrust;
use super::backend::Backends;
use super::backend_tls::CompiledPolicy;
use super::policy::Attached;
use super::policy::precedence::{Layer, PolicyResult};
use super::safeguards::{self, Blocker, ListenerAuth, Safeguards};
use crate::admission::{self, Admission, Holders, Rules, Use};
use crate::api::{self, AllowedNamespaces, Gateway, GatewayClass, Object, ParentReference};

use crate::hostname::{self, Hostname};
use crate::key::{Key, Kind, ObjectId};
use crate::listeners::{self, Port, Protocol};
use crate::model::{ListenerId, Policies, Secret, SecretId, Termination};
use crate::status::Problem;
use crate::store::Reader;

#[derive(Debug, Default, PartialEq)]
pub struct CompiledGateway {
    /// The Gateway itself and each ListenerSet that names it.
    pub members: BTreeMap<ObjectId, Member>,
    /// The listener that holds each hostname pattern of each port.
    pub active_listeners: BTreeMap<(Port, Hostname), ActiveListener>,
    pub http_ports: BTreeSet<Port>,
    pub rules: Arc<Rules>,
    /// The hostnames that its ListenerSets ask to hold.
    pub listener_uses: Vec<Use>,
    pub secrets: BTreeMap<SecretId, Secret>,
    pub invalid: Option<Problem>,
    pub bad_client_certificate: Option<Problem>,
    pub insecure_frontend: bool,
    pub policy_results: Vec<PolicyResult>,
}

#[derive(Debug, PartialEq)]
pub struct Member {
    pub generation: i64,
    pub parent: Arc<Parent>,
    /// In the order of `parent.listeners`.
    pub results: Vec<ListenerResult>,
}

/// All that routes can see of a Gateway or ListenerSet. While it stays equal, no route is attached anew.
#[derive(Debug, PartialEq)]
pub struct Parent {
    pub gateway: Key,
    pub controller: Arc<str>,
    pub allowed: bool,
    pub takes_default_routes: bool,
    pub listeners: Vec<CompiledListener>,
    pub rules: Arc<Rules>,
}

impl Parent {
    pub fn new(gateway: &Gateway, member: &listeners::Member<'_>, controller: Arc<str>, rules: &Arc<Rules>) -> Self {
        let is_default = gateway.spec.default_scope.as_deref() == Some("All");
        Self {
            gateway: gateway.metadata.key(),
            controller,
            allowed: member.allowed,
            takes_default_routes: member.id.kind == Kind::Gateway && is_default,
            listeners: member
                .listeners
                .iter()
                .map(|(spec, _)| CompiledListener::new(&member.id, spec, rules))
                .collect(),
            rules: rules.clone(),
        }
    }
}

/// A listener as routes see it.
#[derive(Debug, PartialEq)]
pub struct CompiledListener {
    pub id: ListenerId,
    pub name: String,
    pub port: u16,
    pub hostname: Hostname,
    /// `None` where it is not one that Portico serves.
    pub protocol: Option<Protocol>,
    pub kinds: Vec<Kind>,
    pub namespaces: AllowedNamespaces,
    /// The SecurityPolicies and TrafficPolicies that its routes inherit.
    pub policies: Vec<Layer>,
    pub safeguards: Safeguards,
    /// False where the rules refuse the listener, so that its routes come to hold no hostname through it.
    pub is_admitted: bool,
}

impl CompiledListener {
    fn new(owner: &ObjectId, spec: &api::Listener, rules: &Rules) -> Self {
        let protocol = spec.parse_protocol().ok();
        Self {
            id: ListenerId::new(owner, &spec.name),
            name: spec.name.clone(),
            port: spec.port,
            hostname: spec.hostname_pattern().into(),
            protocol,
            kinds: route_kinds(spec, protocol).0,
            namespaces: spec.allowed_routes.namespaces.clone(),
            policies: Vec::new(),
            safeguards: Safeguards::default(),
            is_admitted: protocol.is_some_and(|it| rules.check_listener(spec, it, owner.key.namespace()).is_ok()),
        }
    }

    pub fn is_selected(&self, reference: &ParentReference) -> bool {
        reference.section_name.as_ref().is_none_or(|name| *name == self.name)
            && reference.port.is_none_or(|port| port == self.port)
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct ListenerResult {
    pub refused: Option<Problem>,
    pub unresolved: Option<Problem>,
    /// Whether it can take traffic.
    pub usable: bool,
    pub overlap: Option<Overlap>,
}

/// The listener that gets the traffic for one hostname pattern on one port.
#[derive(Clone, Debug, PartialEq)]
pub struct ActiveListener {
    pub listener: ListenerId,
    pub protocol: Protocol,
    /// `None` where the protocol needs no certificate, or none can be used.
    pub termination: Option<Termination>,
    /// The features of ClientPolicies.
    pub policies: Option<Arc<Policies>>,
}

impl ActiveListener {
    pub fn lacks_certificate(&self) -> bool {
        matches!(self.protocol, Protocol::Https | Protocol::TlsTerminate) && self.termination.is_none()
    }

    pub fn serves_http3(&self) -> bool {
        self.policies.as_ref().is_some_and(|policies| policies.serves_http3())
    }
}

impl CompiledGateway {
    /// The listener that requests for `pattern` belong to, with its own pattern.
    pub fn owner(&self, port: Port, pattern: &str) -> Option<(&Hostname, &ActiveListener)> {
        let active = hostname::covering(pattern)
            .find_map(|covering| self.active_listeners.get_key_value(&(port, covering.into())));
        active.map(|((_, pattern), active)| (pattern, active))
    }

    pub fn listeners_on(&self, port: Port) -> impl Iterator<Item = (&Hostname, &ActiveListener)> {
        let active_listeners = self.active_listeners.range((port, Hostname::from(""))..);
        active_listeners
            .take_while(move |((other, _), _)| *other == port)
            .map(|((_, pattern), active)| (pattern, active))
    }
}

struct Compiler<'a> {
    reader: &'a Reader<'a>,
    id: &'a ObjectId,
    gateway: &'a Gateway,
    class: &'a GatewayClass,
    tls_policies: &'a HashMap<Key, CompiledPolicy>,
    compiled: CompiledGateway,
    client_validations: HashMap<u16, ClientTrust>,
}

/// What the engine knows beside the objects.
pub struct GatewayContext<'a> {
    pub class: &'a GatewayClass,
    pub controller: Arc<str>,
    pub attached: &'a Attached,
    pub tls_policies: &'a HashMap<Key, CompiledPolicy>,
    pub holders: &'a Holders,
    pub last_rules: Option<&'a Arc<Rules>>,
    /// Whether those go on while the parameters cannot be read.
    pub remembers_rules: bool,
}

pub fn compile(reader: &Reader<'_>, id: &ObjectId, gateway: &Gateway, context: &GatewayContext<'_>) -> CompiledGateway {
    let find = |key| match reader.get(&ObjectId::new(Kind::GatewayParameters, key))? {
        Object::GatewayParameters(found) => Some(&**found),
        _ => None,
    };
    let parameters = admission::parameters_of(gateway, Some(&context.class.spec), find);
    let sets: Vec<_> = reader.store.listener_sets(id).collect();
    let last_known = if context.remembers_rules { context.last_rules.map(Arc::as_ref) } else { None };
    let rules = Rules::new(gateway, &sets, &parameters, last_known);
    // Each ListenerSet's parent is compared with its predecessor, which is quick while they share the rules.
    let rules = context.last_rules.filter(|last| ***last == rules).cloned().unwrap_or_else(|| Arc::new(rules));
    let hides_clients = parameters.is_ok_and(|specs| safeguards::service_hides_clients(gateway, &specs));

    let (class, tls_policies) = (context.class, context.tls_policies);
    let (compiled, client_validations) = (CompiledGateway::default(), HashMap::new());
    let mut compiler = Compiler { reader, id, gateway, class, tls_policies, compiled, client_validations };
    let mut order = Vec::new();
    let admission = Admission { rules: &rules, holders: context.holders };
    for merged in listeners::merge(admission, gateway, sets, |name| reader.namespace_labels(name)) {
        let mut parent = Parent::new(gateway, &merged, context.controller.clone(), &rules);
        let mut results = Vec::new();
        for (listener, (spec, result)) in parent.listeners.iter_mut().zip(merged.listeners) {
            let mut result = compiler.listener(&merged.id, spec, listener, result);
            listener.safeguards = Safeguards { hides_clients, ..compiler.safeguards(&merged.id, spec, &mut result) };
            results.push(result);
        }
        let member = Member { generation: merged.generation, parent: Arc::new(parent), results };
        order.push(merged.id.clone());
        compiler.compiled.listener_uses.extend(merged.uses);
        compiler.compiled.members.insert(merged.id, member);
    }
    compiler.compiled.rules = rules;
    policies::attach(context.attached, &order, &mut compiler.compiled);
    compiler.backend_client_certificate();
    compiler.compiled.invalid = listeners::unsupported_address(gateway).or_else(|| compiler.parameters().err());
    overlap::mark(&mut compiler.compiled);
    compiler.compiled
}

impl Compiler<'_> {
    /// A listener that cannot be honoured keeps its hostname, so that its requests fail and reach no broader listener.
    fn safeguards(&self, owner: &ObjectId, spec: &api::Listener, result: &mut ListenerResult) -> Safeguards {
        let mut backends = Backends::new(owner, self.reader, self.tls_policies);
        let auth = match &spec.unreadable {
            Some(cause) => Err(Problem::unsupported(&**cause)),
            None => ListenerAuth::compile(&spec.filters.requests, &mut backends),
        };
        let fault = auth.as_ref().err().or(backends.unresolved.first());
        let closed = fault.map(|fault| {
            let message = format!("listener {:?} of {owner} fails all traffic: {}", spec.name, fault.error);
            Blocker { object: owner.clone(), problem: Problem::new(Reason::ListenerNotAccepted, message) }
        });
        result.usable &= closed.is_none();
        result.unresolved = Problem::join(result.unresolved.iter().chain(&backends.unresolved));
        result.refused = result.refused.take().or_else(|| auth.as_ref().err().cloned());
        Safeguards {
            required_by: self.required_by(owner, spec),
            auth: auth.ok().flatten(),
            closed,
            ..Safeguards::default()
        }
    }

    /// The Gateway's annotation, where it names no listener, covers those of its ListenerSets too.
    fn required_by(&self, owner: &ObjectId, spec: &api::Listener) -> Option<ObjectId> {
        let requires = |metadata, listeners: &[api::Listener], section| {
            safeguards::requires_policy(metadata, section, listeners.iter().map(|listener| listener.name.as_str()))
        };
        let name = Some(spec.name.as_str());
        if let Some(Object::ListenerSet(set)) = self.reader.store.get(owner)
            && requires(&set.metadata, &set.spec.listeners, name)
        {
            return Some(owner.clone());
        }
        if requires(&self.gateway.metadata, &self.gateway.spec.listeners, if owner == self.id { name } else { None }) {
            return Some(self.id.clone());
        }
        let class = &self.class.metadata;
        requires(class, &[], None).then(|| ObjectId::new(Kind::GatewayClass, Key::global(&class.name)))
    }

    fn listener(
        &mut self,
        owner: &ObjectId,
        spec: &api::Listener,
        listener: &CompiledListener,
        merged: Result<Protocol, Problem>,
    ) -> ListenerResult {
        let (_, bad_kinds) = route_kinds(spec, listener.protocol);
        let mut unresolved = Vec::new();
        let mut result = ListenerResult::default();
        match merged {
            Err(problem) => {
                result.refused = Some(problem);
                // A refused listener gets no keys, but its `ResolvedRefs` must be true to its references.
                if matches!(listener.protocol, Some(Protocol::Https | Protocol::TlsTerminate)) {
                    self.key_pairs(owner, spec, &mut unresolved);
                }
            }
            Ok(protocol) => {
                let terminates = matches!(protocol, Protocol::Https | Protocol::TlsTerminate);
                let mut termination = None;
                if terminates {
                    let certificates = self.certificates(owner, &listener.id, spec, &mut unresolved);
                    let trust = self.client_trust(protocol, spec.port);
                    unresolved.extend(trust.unresolved);
                    match trust.validation {
                        Err(problem) => result.refused = Some(problem),
                        Ok(_) if certificates.is_empty() => {}
                        Ok(client_validation) => termination = Some(Termination { certificates, client_validation }),
                    }
                }
                result.usable = (termination.is_some() || !terminates) && !listener.kinds.is_empty();
                let active = ActiveListener { listener: listener.id.clone(), protocol, termination, policies: None };
                let port = protocol.port(spec.port);
                self.compiled.active_listeners.insert((port, listener.hostname.clone()), active);
                if protocol.is_http() {
                    self.compiled.http_ports.insert(port);
                }
            }
        }
        unresolved.extend(bad_kinds);
        result.unresolved = Problem::join(&unresolved);
        result
    }

    fn parameters(&self) -> Result<(), Problem> {
        let Some(reference) = &self.gateway.spec.infrastructure.parameters_ref else { return Ok(()) };
        let found =
            self.reader.resolve(self.id, reference.target(), &[Kind::GatewayParameters], Reason::InvalidParameters);
        found
            .and_then(|id| match self.reader.get(&id) {
                Some(Object::GatewayParameters(found)) if found.unreadable.is_some() => Err(Problem::new(
                    Reason::InvalidParameters,
                    format!("{id}: {}", found.unreadable.as_deref().unwrap_or_default()),
                )),
                Some(_) => Ok(()),
                None => Err(Problem::new(Reason::InvalidParameters, format!("{id} does not exist"))),
            })
            .map_err(|problem| problem.at("spec.infrastructure.parametersRef"))
    }
}

fn route_kinds(spec: &api::Listener, protocol: Option<Protocol>) -> (Vec<Kind>, Option<Problem>) {
    let possible = protocol.map_or(&[][..], Protocol::route_kinds);
    if spec.allowed_routes.kinds.is_empty() {
        return (possible.to_vec(), None);
    }
    let (mut kinds, mut problems) = (Vec::new(), Vec::new());
    for (index, wanted) in spec.allowed_routes.kinds.iter().enumerate() {
        match Kind::find(&wanted.group, &wanted.kind).filter(|kind| possible.contains(kind)) {
            Some(kind) if kinds.contains(&kind) => {}
            Some(kind) => kinds.push(kind),
            None => problems.push(
                Problem::new(
                    Reason::InvalidRouteKinds,
                    format!("{} cannot attach to a {} listener", wanted.kind, spec.protocol),
                )
                .at(format_args!("allowedRoutes.kinds[{index}]")),
            ),
        }
    }
    (kinds, Problem::join(&problems))
}
