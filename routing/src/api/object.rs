//! Any object that routing reads.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::secret::{ConfigMap, Secret};
use super::{
    BackendTlsPolicy, Credentials, CustomFilter, EndpointSlice, EnvoyPatchPolicy, Gateway, GatewayClass,
    GatewayParameters, HostnameClaim, ListenerSet, Namespace, Policy, PolicySpec, ReferenceGrant, Route, Service,
};
use crate::key::{Key, Kind, ObjectId};

/// Where several kinds share a type, the variant names the kind.
#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    GatewayClass(Box<GatewayClass>),
    Gateway(Box<Gateway>),
    ListenerSet(Box<ListenerSet>),
    Route(Kind, Box<Route>),
    ReferenceGrant(Box<ReferenceGrant>),
    BackendTlsPolicy(Box<BackendTlsPolicy>),
    GatewayParameters(Box<GatewayParameters>),
    HostnameClaim(Box<HostnameClaim>),
    Policy(Box<Policy>),
    EnvoyPatchPolicy(Box<EnvoyPatchPolicy>),
    CustomFilter(Box<CustomFilter>),
    Namespace(Box<Namespace>),
    Service(Kind, Box<Service>),
    EndpointSlice(Box<EndpointSlice>),
    Credentials(Kind, Box<Credentials>),
}

impl Object {
    /// Reads a whole manifest of the given kind.
    pub fn read<'de, D: Deserializer<'de>>(kind: Kind, manifest: D) -> Result<Self, D::Error> {
        Ok(match kind {
            Kind::GatewayClass => Self::GatewayClass(Box::deserialize(manifest)?),
            Kind::Gateway => Self::Gateway(Box::deserialize(manifest)?),
            Kind::ListenerSet => Self::ListenerSet(Box::deserialize(manifest)?),
            Kind::HttpRoute | Kind::GrpcRoute | Kind::TlsRoute | Kind::TcpRoute | Kind::UdpRoute => {
                Self::Route(kind, Box::deserialize(manifest)?)
            }
            Kind::ReferenceGrant => Self::ReferenceGrant(Box::deserialize(manifest)?),
            Kind::BackendTlsPolicy => Self::BackendTlsPolicy(Box::deserialize(manifest)?),
            Kind::GatewayParameters => Self::GatewayParameters(Box::deserialize(manifest)?),
            Kind::HostnameClaim => Self::HostnameClaim(Box::deserialize(manifest)?),
            Kind::SecurityPolicy => Self::Policy(Policy::read(kind, manifest, PolicySpec::Security)?),
            Kind::TrafficPolicy => Self::Policy(Policy::read(kind, manifest, PolicySpec::Traffic)?),
            Kind::ClientPolicy => Self::Policy(Policy::read(kind, manifest, PolicySpec::Client)?),
            Kind::EnvoyPatchPolicy => Self::EnvoyPatchPolicy(Box::deserialize(manifest)?),
            Kind::CustomFilter => {
                let filter = CustomFilter::read(serde_json::Value::deserialize(manifest)?);
                Self::CustomFilter(Box::new(filter.ok_or_else(|| D::Error::missing_field("metadata.name"))?))
            }
            Kind::Namespace => Self::Namespace(Box::deserialize(manifest)?),
            Kind::Service | Kind::ServiceImport => Self::Service(kind, Box::deserialize(manifest)?),
            Kind::EndpointSlice => Self::EndpointSlice(Box::deserialize(manifest)?),
            Kind::Secret => Self::Credentials(kind, Box::new(Secret::deserialize(manifest)?.into())),
            Kind::ConfigMap => Self::Credentials(kind, Box::new(ConfigMap::deserialize(manifest)?.into())),
        })
    }

    pub fn id(&self) -> ObjectId {
        let (kind, key) = match self {
            Self::GatewayClass(class) => (Kind::GatewayClass, Key::global(&class.metadata.name)),
            Self::Gateway(gateway) => (Kind::Gateway, gateway.metadata.key()),
            Self::ListenerSet(set) => (Kind::ListenerSet, set.metadata.key()),
            Self::Route(kind, route) => (*kind, route.metadata.key()),
            Self::ReferenceGrant(grant) => (Kind::ReferenceGrant, grant.metadata.key()),
            Self::BackendTlsPolicy(policy) => (Kind::BackendTlsPolicy, policy.metadata.key()),
            Self::GatewayParameters(parameters) => (Kind::GatewayParameters, parameters.metadata.key()),
            Self::HostnameClaim(claim) => (Kind::HostnameClaim, claim.metadata.key()),
            Self::Policy(policy) => (policy.kind, policy.metadata.key()),
            Self::EnvoyPatchPolicy(policy) => (Kind::EnvoyPatchPolicy, policy.metadata.key()),
            Self::CustomFilter(filter) => return filter.id.clone(),
            Self::Namespace(namespace) => (Kind::Namespace, Key::global(&namespace.metadata.name)),
            Self::Service(kind, service) => (*kind, service.metadata.key()),
            Self::EndpointSlice(slice) => (Kind::EndpointSlice, slice.key()),
            Self::Credentials(kind, credentials) => (*kind, credentials.metadata.key()),
        };
        ObjectId::new(kind, key)
    }

    /// The objects that this one speaks about. The store indexes it under each, and an edit of it concerns them.
    pub(crate) fn subjects(&self) -> Vec<ObjectId> {
        match self {
            Self::EndpointSlice(slice) => slice.owners().collect(),
            Self::BackendTlsPolicy(policy) => policy.targets().map(|(backend, _)| backend).collect(),
            Self::ListenerSet(set) => set.gateway().map(|key| ObjectId::new(Kind::Gateway, key)).into_iter().collect(),
            Self::HostnameClaim(claim) => {
                vec![ObjectId::new(Kind::Gateway, Key::new(&claim.metadata.namespace, &claim.spec.gateway_name))]
            }
            Self::ReferenceGrant(grant) => vec![ObjectId::new(Kind::Namespace, Key::global(&grant.metadata.namespace))],
            Self::GatewayClass(_)
            | Self::Gateway(_)
            | Self::Route(..)
            | Self::GatewayParameters(_)
            | Self::Policy(_)
            | Self::EnvoyPatchPolicy(_)
            | Self::CustomFilter(_)
            | Self::Namespace(_)
            | Self::Service(..)
            | Self::Credentials(..) => Vec::new(),
        }
    }
}
