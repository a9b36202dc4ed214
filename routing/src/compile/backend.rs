//! References to backends, and the clusters that a route needs for them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use portico_crds::Reason;

use super::backend_tls::{self, CompiledPolicy};
use crate::api::{BackendObjectReference, Object, PortProtocol, ServicePort, Target, Text};
use crate::key::{Key, Kind, ObjectId};
use crate::kind::RouteProtocol;
use crate::model::{BackendSettings, BackendTls, ClusterId, ClusterSettings, UpstreamProtocol};
use crate::status::Problem;
use crate::store::Reader;

/// What a route wants to send to a backend.
#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    Http,
    Grpc,
    /// A stream that the Gateway has decrypted, and encrypts again where a policy says so.
    TerminatedTls,
    Tcp,
    Udp,
}

impl Traffic {
    pub fn of(route: Kind) -> Self {
        match route.route_protocol() {
            Some(RouteProtocol::Http) => Self::Http,
            Some(RouteProtocol::Grpc) => Self::Grpc,
            Some(RouteProtocol::Udp) => Self::Udp,
            Some(RouteProtocol::Tls | RouteProtocol::Tcp) | None => Self::Tcp,
        }
    }
}

/// One usable port of a Service or ServiceImport.
#[derive(Clone, Debug, PartialEq)]
pub struct Backend {
    pub id: ObjectId,
    pub port: u16,
    pub port_name: Text,
    pub protocol: UpstreamProtocol,
    /// Whether HTTP/2 is the route's demand and not the port's own word.
    forced_http2: bool,
    pub tls: Option<Arc<BackendTls>>,
}

/// A TrafficPolicy, and its `backend` settings.
pub type Tuning<'a> = (&'a Key, &'a Arc<BackendSettings>);

/// What a cluster is made of.
#[derive(Clone, Debug, PartialEq)]
pub struct Upstream {
    pub protocol: UpstreamProtocol,
    /// Weighted shares; `None` is that of a backend that cannot be used.
    pub shares: Box<[(u32, Option<Backend>)]>,
    pub settings: Option<Arc<ClusterSettings>>,
}

impl Upstream {
    pub fn backends(&self) -> impl Iterator<Item = &Backend> {
        self.shares.iter().filter_map(|(_, backend)| backend.as_ref())
    }
}

/// Resolves one route's references, and collects its clusters and what did not resolve.
pub struct Backends<'a> {
    pub route: &'a ObjectId,
    pub reader: &'a Reader<'a>,
    policies: &'a HashMap<Key, CompiledPolicy>,
    pub clusters: BTreeMap<ClusterId, Upstream>,
    pub unresolved: Vec<Problem>,
}

impl<'a> Backends<'a> {
    pub fn new(route: &'a ObjectId, reader: &'a Reader<'a>, policies: &'a HashMap<Key, CompiledPolicy>) -> Self {
        Self { route, reader, policies, clusters: BTreeMap::new(), unresolved: Vec::new() }
    }

    pub fn resolve(&mut self, target: Target<'_>, port: Option<u16>, traffic: Traffic, field: &str) -> Option<Backend> {
        let problem = match self.find(target, port, traffic) {
            Ok(backend) => return Some(backend),
            Err(problem) => problem.at(field),
        };
        if !self.unresolved.contains(&problem) {
            self.unresolved.push(problem);
        }
        None
    }

    /// The shared cluster of the backend that a filter names.
    pub fn cluster(&mut self, reference: &BackendObjectReference, traffic: Traffic, field: &str) -> Option<ClusterId> {
        self.resolve(reference.target(), reference.port, traffic, field).map(|backend| self.shared(backend))
    }

    pub fn shared(&mut self, backend: Backend) -> ClusterId {
        self.single(backend, None)
    }

    pub fn single(&mut self, backend: Backend, tuning: Option<Tuning<'_>>) -> ClusterId {
        let id = ClusterId::Backend { backend: backend.id.clone(), port: backend.port, grpc: backend.forced_http2 };
        self.hold(id, backend.protocol, [(1, Some(backend))].into(), tuning)
    }

    /// A cluster that a TrafficPolicy tunes is one of its own, so that other routes to the backend stay as they are.
    pub fn hold(
        &mut self,
        mut id: ClusterId,
        protocol: UpstreamProtocol,
        shares: Box<[(u32, Option<Backend>)]>,
        tuning: Option<Tuning<'_>>,
    ) -> ClusterId {
        let mut settings = None;
        if let Some((policy, tuning)) = tuning {
            id = ClusterId::Tuned(Arc::new((id, policy.clone())));
            settings = Some(Arc::new(ClusterSettings::Tuned(tuning.clone())));
        }
        self.clusters.insert(id.clone(), Upstream { protocol, shares, settings });
        id
    }

    pub fn find(&self, target: Target<'_>, port: Option<u16>, traffic: Traffic) -> Result<Backend, Problem> {
        let id = self.reader.resolve(self.route, target, &[Kind::Service, Kind::ServiceImport], Reason::InvalidKind)?;
        let id = self.reader.store.own_id(id);
        let not_found = |message| Problem::new(Reason::BackendNotFound, message);
        let Some(Object::Service(_, service)) = self.reader.get(&id) else {
            return Err(not_found(format!("{id} does not exist")));
        };
        if service.spec.r#type.as_deref() == Some("ExternalName") {
            let message = format!(
                "{id} is of type ExternalName, which would let a route reach any address; \
                 use a Service without a selector and an EndpointSlice"
            );
            return Err(Problem::new(Reason::InvalidKind, message));
        }
        let number = port.ok_or_else(|| not_found(format!("a port of {id} must be given")))?;
        let (transport, name) =
            if traffic == Traffic::Udp { (PortProtocol::Udp, "UDP") } else { (PortProtocol::Tcp, "TCP") };
        let numbered = || service.spec.ports.iter().filter(|port| port.port == number);
        let Some(port) = numbered().find(|port| port.protocol == transport) else {
            if numbered().next().is_some() {
                return Err(Problem::new(
                    Reason::UnsupportedProtocol,
                    format!("port {number} of {id} is not a {name} port"),
                ));
            }
            let ports: Vec<_> = service.spec.ports.iter().map(|port| port.port).collect();
            return Err(not_found(format!("{id} has no port {number}, only {ports:?}")));
        };
        let protocol = match traffic {
            Traffic::Http if !speaks_http2(port) => UpstreamProtocol::Http1,
            Traffic::Http | Traffic::Grpc => UpstreamProtocol::Http2,
            Traffic::TerminatedTls | Traffic::Tcp => UpstreamProtocol::Tcp,
            Traffic::Udp => UpstreamProtocol::Udp,
        };
        let tls = match traffic {
            Traffic::Tcp | Traffic::Udp => None,
            _ => backend_tls::in_force(self.reader.store, self.policies, &id, &port.name)?,
        };
        if traffic == Traffic::Http && tls.is_none() && port.app_protocol.as_deref() == Some("kubernetes.io/wss") {
            let message = format!("port {number} of {id} speaks WebSocket over TLS, which needs a BackendTLSPolicy");
            return Err(Problem::new(Reason::UnsupportedProtocol, message));
        }
        let forced_http2 = traffic == Traffic::Grpc && !speaks_http2(port);
        Ok(Backend { id, port: number, port_name: port.name.clone(), protocol, forced_http2, tls })
    }
}

fn speaks_http2(port: &ServicePort) -> bool {
    let is_http2 = |name: &str| matches!(name, "kubernetes.io/h2c" | "h2c" | "http2" | "grpc");
    port.app_protocol.as_ref().is_some_and(|name| is_http2(&name.to_ascii_lowercase()))
}
