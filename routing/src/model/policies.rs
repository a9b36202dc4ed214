//! What policies ask for, feature by feature.

use std::sync::Arc;

pub use portico_crds::policy::{
    BalancingAlgorithm, CompressionAlgorithm, CredentialPlace, EscapedSlashes, PathParameters, ProbeProtocol,
    ProcessedPart, ProxyProtocol, RateLimitUnit, TlsVersion, UnderscoreHeaders,
};

use super::feature::Declaration;
use super::size::{self, FILTER_BYTES};
use super::{
    ClientFeature, ClientFeatures, ExternalAuth, SecurityFeature, SecurityFeatures, TrafficFeature, TrafficFeatures,
};
use crate::key::Kind;

/// A part of a policy that is set, inherited, overridden and disabled as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Feature {
    Security(SecurityFeature),
    Traffic(TrafficFeature),
    Client(ClientFeature),
}

impl From<SecurityFeature> for Feature {
    fn from(feature: SecurityFeature) -> Self {
        Self::Security(feature)
    }
}

impl From<TrafficFeature> for Feature {
    fn from(feature: TrafficFeature) -> Self {
        Self::Traffic(feature)
    }
}

impl From<ClientFeature> for Feature {
    fn from(feature: ClientFeature) -> Self {
        Self::Client(feature)
    }
}

impl Feature {
    pub fn all() -> impl Iterator<Item = Self> {
        let security = SecurityFeature::ALL.iter().copied().map(Self::Security);
        let traffic = TrafficFeature::ALL.iter().copied().map(Self::Traffic);
        let client = ClientFeature::ALL.iter().copied().map(Self::Client);
        security.chain(traffic).chain(client)
    }

    /// The kind of policy that has the feature.
    pub fn kind(self) -> Kind {
        match self {
            Self::Security(_) => Kind::SecurityPolicy,
            Self::Traffic(_) => Kind::TrafficPolicy,
            Self::Client(_) => Kind::ClientPolicy,
        }
    }

    /// The feature's path in the spec, such as `rateLimit.local`.
    pub fn name(self) -> &'static str {
        self.declaration().name
    }

    pub(crate) fn declaration(self) -> Declaration {
        match self {
            Self::Security(feature) => feature.declaration(),
            Self::Traffic(feature) => feature.declaration(),
            Self::Client(feature) => feature.declaration(),
        }
    }
}

/// The features in force in one place. Each comes whole from one policy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policies {
    pub security: SecurityFeatures,
    pub traffic: TrafficFeatures,
    pub client: ClientFeatures,
    /// The listener's own `ExternalAuth` filter, which no policy can replace.
    pub listener_auth: Option<Arc<ExternalAuth>>,
}

impl Policies {
    pub(crate) fn has(&self, feature: Feature) -> bool {
        match feature {
            Feature::Security(feature) => self.security.has(feature),
            Feature::Traffic(feature) => self.traffic.has(feature),
            Feature::Client(feature) => self.client.has(feature),
        }
    }

    pub(crate) fn copy(&mut self, feature: Feature, source: &Self) {
        match feature {
            Feature::Security(feature) => self.security.copy(feature, &source.security),
            Feature::Traffic(feature) => self.traffic.copy(feature, &source.traffic),
            Feature::Client(feature) => self.client.copy(feature, &source.client),
        }
    }

    /// The bytes that the features add to every match that they apply to.
    pub(crate) fn weight(&self) -> u64 {
        let Self { security, traffic, client, listener_auth } = self;
        let listener_auth = listener_auth.as_deref().map_or(0, |auth| FILTER_BYTES + size::authorization(auth));
        security.weight(self) + traffic.weight(self) + client.weight(self) + listener_auth
    }

    pub fn authenticates(&self) -> bool {
        Feature::all().any(|feature| self.has(feature) && feature.declaration().authenticates)
    }

    pub fn serves_http3(&self) -> bool {
        self.client.http3.as_deref() == Some(&true)
    }

    pub fn ignores_path_case(&self) -> bool {
        self.traffic.case_insensitive_paths.as_deref() == Some(&true)
    }

    pub(crate) fn shared(self) -> Option<Arc<Self>> {
        (self != Self::default()).then(|| Arc::new(self))
    }
}

impl From<SecurityFeatures> for Policies {
    fn from(security: SecurityFeatures) -> Self {
        Self { security, ..Self::default() }
    }
}

impl From<TrafficFeatures> for Policies {
    fn from(traffic: TrafficFeatures) -> Self {
        Self { traffic, ..Self::default() }
    }
}

impl From<ClientFeatures> for Policies {
    fn from(client: ClientFeatures) -> Self {
        Self { client, ..Self::default() }
    }
}
