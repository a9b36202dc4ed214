//! SecurityPolicy, TrafficPolicy and ClientPolicy. Their CRDs ship with Portico, so their specs are the CRDs' own types.

use portico_crds::policy::{ClientPolicySpec, SecurityPolicySpec, TargetKind, TargetRef, TrafficPolicySpec};
use serde::{Deserialize, Deserializer};

use super::Metadata;
use crate::key::{Key, Kind, ObjectId};
use crate::model::Feature;

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub kind: Kind,
    pub metadata: Metadata,
    pub spec: PolicySpec,
    /// About a field that is not known, and cannot restrict access.
    pub ignored: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PolicySpec {
    Security(Box<SecurityPolicySpec>),
    Traffic(Box<TrafficPolicySpec>),
    Client(Box<ClientPolicySpec>),
    /// See [`Policy::salvage`].
    Unreadable {
        targets: Vec<TargetRef>,
        cause: String,
    },
}

#[derive(Deserialize)]
struct Manifest<S> {
    metadata: Metadata,
    spec: S,
}

impl Policy {
    pub(super) fn read<'de, S: Deserialize<'de>, D: Deserializer<'de>>(
        kind: Kind,
        manifest: D,
        variant: fn(S) -> PolicySpec,
    ) -> Result<Box<Self>, D::Error> {
        let Manifest { metadata, spec } = Manifest::deserialize(manifest)?;
        Ok(Box::new(Self { kind, metadata, spec: variant(spec), ignored: None }))
    }

    /// Reads just the targets of a policy that does not parse, so that they are not left unprotected.
    pub(super) fn salvage(kind: Kind, manifest: &str, cause: &str) -> Option<Self> {
        let Manifest::<serde_json::Value> { metadata, spec } = serde_json::from_str(manifest).ok()?;
        let targets = spec["targetRefs"].as_array()?.iter().filter_map(|target| TargetRef::deserialize(target).ok());
        let spec = PolicySpec::Unreadable { targets: targets.collect(), cause: cause.into() };
        Some(Self { kind, metadata, spec, ignored: None })
    }

    pub(super) fn target_refs(&self) -> &[TargetRef] {
        match &self.spec {
            PolicySpec::Security(spec) => &spec.target_refs,
            PolicySpec::Traffic(spec) => &spec.target_refs,
            PolicySpec::Client(spec) => &spec.target_refs,
            PolicySpec::Unreadable { targets, .. } => targets,
        }
    }

    /// Each with the listener or rule that it is narrowed to.
    pub fn targets(&self) -> impl Iterator<Item = (ObjectId, Option<&str>)> {
        self.target_refs().iter().map(|target| {
            let kind = match target.kind {
                TargetKind::Gateway => Kind::Gateway,
                TargetKind::ListenerSet => Kind::ListenerSet,
                TargetKind::HTTPRoute => Kind::HttpRoute,
                TargetKind::GRPCRoute => Kind::GrpcRoute,
                TargetKind::TLSRoute => Kind::TlsRoute,
                TargetKind::TCPRoute => Kind::TcpRoute,
            };
            (ObjectId::new(kind, Key::new(&self.metadata.namespace, &target.name)), target.section_name.as_deref())
        })
    }

    /// The features that the spec sets, whether or not they are valid.
    pub fn features(&self) -> impl Iterator<Item = Feature> {
        Feature::all().filter(|feature| match (*feature, &self.spec) {
            (Feature::Security(feature), PolicySpec::Security(spec)) => feature.is_set_in(spec),
            (Feature::Traffic(feature), PolicySpec::Traffic(spec)) => feature.is_set_in(spec),
            (Feature::Client(feature), PolicySpec::Client(spec)) => feature.is_set_in(spec),
            _ => false,
        })
    }

    pub fn asks_for_http3(&self) -> bool {
        matches!(&self.spec, PolicySpec::Client(spec) if spec.http3 == Some(true))
    }

    pub fn has_global_rate_limit(&self) -> bool {
        let PolicySpec::Traffic(spec) = &self.spec else { return false };
        spec.rate_limit.as_ref().is_some_and(|limits| limits.global.is_some())
    }
}
