//! A Gateway with its ListenerSets: each listener's verdict and TLS settings.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::overlap::{self, Overlap};
use super::policy::precedence::{Layer, Standing};
use super::policy::{self, Attached};
use super::{backend_tls, text};
use crate::api::{self, AllowedNamespaces, FrontendValidation, Gateway, Object, SecretObjectReference};
use crate::certificate::KeyPair;
use crate::hostname::{self, Hostname};
use crate::key::{Key, Kind, ObjectId};
use crate::listeners::{self, Port, Protocol};
use crate::model::{ClientValidation, ListenerId, Policies, Secret, SecretId, Termination};
use crate::reservations::Reservations;
use crate::status::Problem;
use crate::store::Reader;

#[derive(Debug, Default, PartialEq)]
pub struct CompiledGateway {
    /// The Gateway itself and each ListenerSet that names it.
    pub members: BTreeMap<ObjectId, Member>,
    /// The listener that holds each hostname pattern of each port.
    pub claims: BTreeMap<(Port, Hostname), Claim>,
    pub http_ports: BTreeSet<Port>,
    pub reservations: Arc<Reservations>,
    pub secrets: BTreeMap<SecretId, Secret>,
    pub invalid: Option<Problem>,
    pub bad_client_certificate: Option<Problem>,
    pub insecure_frontend: bool,
    pub standings: Vec<Standing>,
}

#[derive(Debug, PartialEq)]
pub struct Member {
    pub generation: i64,
    pub parent: Arc<Parent>,
    /// In the order of `parent.listeners`.
    pub verdicts: Vec<Verdict>,
}

/// All that routes can see of a Gateway or ListenerSet. While it stays equal, no route is attached anew.
#[derive(Debug, PartialEq)]
pub struct Parent {
    pub gateway: Key,
    pub controller: Arc<str>,
    pub allowed: bool,
    pub takes_default_routes: bool,
    pub listeners: Vec<Offer>,
    pub reservations: Arc<Reservations>,
}

/// What a listener offers to routes.
#[derive(Debug, PartialEq)]
pub struct Offer {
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
}

#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    pub refused: Option<Problem>,
    pub unresolved: Option<Problem>,
    /// Whether it can take traffic.
    pub usable: bool,
    pub overlap: Option<Overlap>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub listener: ListenerId,
    pub protocol: Protocol,
    /// `None` where the protocol needs no certificate, or none can be used.
    pub termination: Option<Termination>,
    /// The features of ClientPolicies.
    pub policies: Option<Arc<Policies>>,
}

impl Claim {
    pub fn serves_http3(&self) -> bool {
        self.policies.as_ref().is_some_and(|policies| policies.serves_http3())
    }
}

impl CompiledGateway {
    /// The listener that requests for `pattern` belong to, with its own pattern.
    pub fn owner(&self, port: Port, pattern: &str) -> Option<(&Hostname, &Claim)> {
        let claim =
            hostname::covering(pattern).find_map(|covering| self.claims.get_key_value(&(port, covering.into())));
        claim.map(|((_, pattern), claim)| (pattern, claim))
    }

    pub fn claims_on(&self, port: Port) -> impl Iterator<Item = (&Hostname, &Claim)> {
        let claims = self.claims.range((port, Hostname::from(""))..);
        claims.take_while(move |((other, _), _)| *other == port).map(|((_, pattern), claim)| (pattern, claim))
    }
}

struct Compiler<'a> {
    reader: &'a Reader<'a>,
    id: &'a ObjectId,
    gateway: &'a Gateway,
    compiled: CompiledGateway,
    client_validations: HashMap<u16, ClientTrust>,
}

/// A port's client certificate validation: `Err` where it is asked for and cannot be done.
#[derive(Clone)]
struct ClientTrust {
    validation: Result<Option<ClientValidation>, Problem>,
    unresolved: Option<Problem>,
}

pub fn compile(
    reader: &Reader<'_>,
    id: &ObjectId,
    gateway: &Gateway,
    controller: Arc<str>,
    attached: &Attached,
) -> CompiledGateway {
    let mut compiler =
        Compiler { reader, id, gateway, compiled: CompiledGateway::default(), client_validations: HashMap::new() };
    let mut order = Vec::new();
    let (reservations, sets) = (Arc::new(reservations(reader, gateway)), reader.store.listener_sets(id));
    for merged in listeners::merge_around(&reservations, gateway, sets, |name| reader.namespace_labels(name)) {
        let (listeners, verdicts) =
            merged.listeners.into_iter().map(|(spec, verdict)| compiler.listener(&merged.id, spec, verdict)).unzip();
        let parent = Parent {
            gateway: id.key.clone(),
            controller: controller.clone(),
            allowed: merged.allowed,
            takes_default_routes: merged.id == *id && gateway.spec.default_scope.as_deref() == Some("All"),
            listeners,
            reservations: reservations.clone(),
        };
        let member = Member { generation: merged.generation, parent: Arc::new(parent), verdicts };
        order.push(merged.id.clone());
        compiler.compiled.members.insert(merged.id, member);
    }
    compiler.compiled.reservations = reservations;
    policy::listeners::attach(attached, &order, &mut compiler.compiled);
    compiler.backend_client_certificate();
    compiler.compiled.invalid = listeners::unsupported_address(gateway).or_else(|| compiler.parameters().err());
    overlap::mark(&mut compiler.compiled);
    compiler.compiled
}

fn reservations(reader: &Reader<'_>, gateway: &Gateway) -> Reservations {
    let home = &gateway.metadata.namespace;
    let of_class = match reader.get(&ObjectId::new(Kind::GatewayClass, Key::global(&gateway.spec.gateway_class_name))) {
        Some(Object::GatewayClass(class)) => class.spec.parameters_ref.as_ref().map(|it| (it.target(), "")),
        _ => None,
    };
    let own = gateway.spec.infrastructure.parameters_ref.as_ref().map(|it| (it.target(), home.as_str()));
    let parameters = [of_class, own].into_iter().flatten().filter_map(|(target, home)| {
        let kind = target.known_kind().filter(|kind| *kind == Kind::GatewayParameters)?;
        let Object::GatewayParameters(found) = reader.get(&ObjectId::new(kind, target.key(home)))? else { return None };
        Some(&found.spec)
    });
    Reservations::new(home, parameters)
}

impl Compiler<'_> {
    fn listener(
        &mut self,
        owner: &ObjectId,
        spec: &api::Listener,
        merged: Result<Protocol, Problem>,
    ) -> (Offer, Verdict) {
        let protocol = Protocol::of(spec).ok();
        let (kinds, bad_kinds) = route_kinds(spec, protocol);
        let offer = Offer {
            id: ListenerId::new(owner, &spec.name),
            name: spec.name.clone(),
            port: spec.port,
            hostname: spec.hostname_pattern().into(),
            protocol,
            kinds,
            namespaces: spec.allowed_routes.namespaces.clone(),
            policies: Vec::new(),
        };
        let mut unresolved = Vec::new();
        let mut verdict = Verdict::default();
        match merged {
            Err(problem) => verdict.refused = Some(problem),
            Ok(protocol) => {
                let terminates = matches!(protocol, Protocol::Https | Protocol::TlsTerminate);
                let mut termination = None;
                if terminates {
                    let certificates = self.certificates(owner, &offer.id, spec, &mut unresolved);
                    let trust = self.client_trust(protocol, spec.port);
                    unresolved.extend(trust.unresolved);
                    match trust.validation {
                        Err(problem) => verdict.refused = Some(problem),
                        Ok(_) if certificates.is_empty() => {}
                        Ok(client_validation) => termination = Some(Termination { certificates, client_validation }),
                    }
                }
                verdict.usable = (termination.is_some() || !terminates) && !offer.kinds.is_empty();
                let claim = Claim { listener: offer.id.clone(), protocol, termination, policies: None };
                let port = protocol.port(spec.port);
                self.compiled.claims.insert((port, offer.hostname.clone()), claim);
                self.compiled.http_ports.extend(protocol.is_http().then_some(port));
            }
        }
        unresolved.extend(bad_kinds);
        verdict.unresolved = Problem::join(&unresolved);
        (offer, verdict)
    }

    fn certificates(
        &mut self,
        owner: &ObjectId,
        listener: &ListenerId,
        spec: &api::Listener,
        unresolved: &mut Vec<Problem>,
    ) -> Vec<SecretId> {
        const REASON: &str = "InvalidCertificateRef";
        let references = spec.tls.as_ref().map_or(&[][..], |tls| &tls.certificate_refs);
        if references.is_empty() {
            unresolved.push(Problem::new(REASON, "tls.certificateRefs: terminating TLS needs a certificate"));
        }
        let mut certificates = Vec::new();
        for (index, reference) in references.iter().enumerate() {
            match self.key_pair(owner, reference, REASON) {
                Ok(key_pair) => {
                    let id = SecretId::Certificate(listener.clone(), certificates.len());
                    self.compiled.secrets.insert(id.clone(), Secret::KeyPair(key_pair));
                    certificates.push(id);
                }
                Err(problem) => unresolved.push(problem.at(format_args!("tls.certificateRefs[{index}]"))),
            }
        }
        certificates
    }

    fn key_pair(
        &self,
        referrer: &ObjectId,
        reference: &SecretObjectReference,
        reason: &'static str,
    ) -> Result<Arc<KeyPair>, Problem> {
        let secret = self.reader.resolve(referrer, reference.target(), &[Kind::Secret], reason)?;
        self.reader.credential(&secret, |credentials| &credentials.key_pair, reason)
    }

    fn client_trust(&mut self, protocol: Protocol, port: u16) -> ClientTrust {
        let none = ClientTrust { validation: Ok(None), unresolved: None };
        let Some(frontend) = self.gateway.spec.tls.frontend.as_ref().filter(|_| protocol == Protocol::Https) else {
            return none;
        };
        if let Some(known) = self.client_validations.get(&port) {
            return known.clone();
        }
        let (config, field) = match frontend.per_port.iter().enumerate().find(|(_, entry)| entry.port == port) {
            Some((index, entry)) => (&entry.tls, format!("spec.tls.frontend.perPort[{index}].tls.validation")),
            None => (&frontend.default, "spec.tls.frontend.default.validation".to_owned()),
        };
        let trust = config.validation.as_ref().map_or(none, |spec| self.compile_client_trust(spec, port, &field));
        self.client_validations.insert(port, trust.clone());
        trust
    }

    fn compile_client_trust(&mut self, spec: &FrontendValidation, port: u16, field: &str) -> ClientTrust {
        let targets = spec.ca_certificate_refs.iter().map(|reference| reference.target());
        let references = format!("{field}.caCertificateRefs");
        let (bundle, unresolved) =
            backend_tls::authorities(self.reader, self.id, targets, &references, "InvalidCACertificateKind");
        let validation = match (bundle, spec.mode.as_str()) {
            (None, _) => Err(Problem::new("NoValidCACertificate", format!("{references}: none can be used"))),
            (Some(bundle), mode @ ("AllowValidOnly" | "AllowInsecureFallback")) => {
                let (authorities, required) = (SecretId::ClientAuthorities(port), mode == "AllowValidOnly");
                self.compiled.secrets.insert(authorities.clone(), Secret::Authorities(bundle));
                self.compiled.insecure_frontend |= !required;
                Ok(Some(ClientValidation { authorities, required }))
            }
            (_, other) => {
                Err(text::unknown(other, "AllowValidOnly and AllowInsecureFallback").at(format!("{field}.mode")))
            }
        };
        ClientTrust { validation, unresolved }
    }

    fn backend_client_certificate(&mut self) {
        let backend = self.gateway.spec.tls.backend.as_ref();
        let Some(reference) = backend.and_then(|backend| backend.client_certificate_ref.as_ref()) else { return };
        match self.key_pair(self.id, reference, "InvalidClientCertificateRef") {
            Ok(key_pair) => {
                drop(self.compiled.secrets.insert(SecretId::BackendClientCertificate, Secret::KeyPair(key_pair)))
            }
            Err(problem) => {
                self.compiled.bad_client_certificate = Some(problem.at("spec.tls.backend.clientCertificateRef"))
            }
        }
    }

    fn parameters(&self) -> Result<(), Problem> {
        let Some(reference) = &self.gateway.spec.infrastructure.parameters_ref else { return Ok(()) };
        let found = self.reader.resolve(self.id, reference.target(), &[Kind::GatewayParameters], "InvalidParameters");
        found
            .and_then(|id| match self.reader.get(&id) {
                Some(_) => Ok(()),
                None => Err(Problem::new("InvalidParameters", format!("{id} does not exist"))),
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
            None => problems.push(Problem::new(
                "InvalidRouteKinds",
                format!("allowedRoutes.kinds[{index}]: {} cannot attach to a {} listener", wanted.kind, spec.protocol),
            )),
        }
    }
    (kinds, Problem::join(&problems))
}
