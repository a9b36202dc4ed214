//! Reads objects that an API server has stored, whose CRDs may be newer or older than these types.
//!
//! A field that is not known here might restrict access, so whatever it is part of fails closed.

use serde_ignored::Path;
use serde_json::Value;

use super::salvage::salvage;
use super::{Listener, Object, PolicySpec, Route, Rule};
use crate::key::Kind;
use crate::model::Feature;

/// Parts of a route's rule that only tune how admitted requests are handled.
const HARMLESS_IN_RULES: [&str; 3] = ["sessionPersistence", "timeouts", "retry"];
/// A Gateway's certificate for backends, up to Gateway API v1.3.
const HARMLESS_IN_GATEWAYS: [&str; 1] = ["backendTLS"];
const ADMISSION_PARAMETERS: [&str; 2] = ["hostnames", "listenerSets"];
const HARMLESS_IN_PARAMETERS: [&str; 1] = ["telemetry"];

#[derive(Clone, PartialEq)]
enum Step {
    Field(String),
    Item(usize),
}

/// The way to a field from `spec`.
struct UnknownField(Vec<Step>);

impl UnknownField {
    fn in_spec(path: &Path<'_>) -> Option<Self> {
        let (parent, step) = match path {
            Path::Root => return None,
            Path::Map { parent: Path::Root, key } => return (key == "spec").then(|| Self(Vec::new())),
            Path::Map { parent, key } => (parent, Some(Step::Field(key.clone()))),
            Path::Seq { parent, index } => (parent, Some(Step::Item(*index))),
            Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => (parent, None),
        };
        let mut field = Self::in_spec(parent)?;
        field.0.extend(step);
        Some(field)
    }

    /// A CRD's defaults put such values into objects whose authors never heard of the field.
    fn is_unset(&self, spec: &Value) -> bool {
        let value = self.0.iter().fold(spec, |value, step| match step {
            Step::Field(name) => &value[name],
            Step::Item(index) => &value[index],
        });
        value.is_null() || *value == false || *value == "" || value.as_array().is_some_and(Vec::is_empty)
    }

    fn has_at(&self, depth: usize, names: &[&str]) -> bool {
        matches!(self.0.get(depth), Some(Step::Field(name)) if names.contains(&name.as_str()))
    }

    /// Whether it lies inside a feature of this kind of policy that tolerates unknown fields.
    fn is_tolerated_in(&self, kind: Kind) -> bool {
        let mut features = Feature::all().filter(|feature| feature.kind() == kind);
        let outer = features.find(|feature| self.has_at(0, &[feature.name()]));
        self.0.len() > 1 && outer.is_some_and(|feature| feature.declaration().tolerates_unknown_fields)
    }

    /// The item of the spec's `list` that it lies in.
    fn item_of(&self, list: &str) -> Option<usize> {
        match self.0.as_slice() {
            [Step::Field(name), Step::Item(index), ..] if name == list => Some(*index),
            _ => None,
        }
    }

    fn cause(&self) -> String {
        let step = |step: &Step| match step {
            Step::Field(name) => format!(".{name}"),
            Step::Item(index) => format!("[{index}]"),
        };
        let path: String = self.0.iter().map(step).collect();
        format!("the field spec{path} is not known to this release of Portico")
    }
}

impl Object {
    /// `Err` for an object of which nothing can be used.
    pub fn read_stored(kind: Kind, manifest: &str) -> serde_json::Result<Self> {
        let mut text = serde_json::Deserializer::from_str(manifest);
        // Of these kinds routing reads only a part, on purpose.
        if kind.group() != crate::GATEWAY_GROUP && kind.group() != crate::PORTICO_GROUP {
            return Self::read(kind, &mut text);
        }
        let mut unknown = Vec::new();
        let mut note = |path: Path<'_>| unknown.extend(UnknownField::in_spec(&path));
        let mut object = match Self::read(kind, serde_ignored::Deserializer::new(&mut text, &mut note)) {
            Ok(object) => object,
            Err(error) => return salvage(kind, manifest, &error.to_string()).ok_or(error),
        };
        if !unknown.is_empty() {
            let whole: Value = serde_json::from_str(manifest)?;
            for field in unknown.iter().filter(|field| !field.is_unset(&whole["spec"])) {
                object.close(field);
            }
        }
        Ok(object)
    }

    fn close(&mut self, field: &UnknownField) {
        match self {
            Self::Gateway(_) if field.has_at(0, &HARMLESS_IN_GATEWAYS) => {}
            Self::Gateway(gateway) => close_listeners(&mut gateway.spec.listeners, field),
            Self::ListenerSet(set) => close_listeners(&mut set.spec.listeners, field),
            Self::Route(_, route) => close_rules(route, field),
            Self::ReferenceGrant(grant) => grant.spec.from = Box::default(),
            Self::BackendTlsPolicy(policy) => policy.unreadable = Some(field.cause()),
            Self::GatewayParameters(parameters) if field.has_at(0, &ADMISSION_PARAMETERS) => {
                parameters.unreadable = Some(field.cause());
            }
            Self::GatewayParameters(_) if field.has_at(0, &HARMLESS_IN_PARAMETERS) => {}
            Self::GatewayParameters(parameters) => parameters.unknown_field = Some(field.cause()),
            Self::Policy(policy) if field.is_tolerated_in(policy.kind) => {
                policy.ignored = Some(field.cause());
            }
            Self::Policy(policy) => {
                policy.spec = PolicySpec::Unreadable { targets: policy.target_refs().to_vec(), cause: field.cause() };
            }
            Self::GatewayClass(_)
            | Self::HostnameClaim(_)
            | Self::EnvoyPatchPolicy(_)
            | Self::CustomFilter(_)
            | Self::Namespace(_)
            | Self::Service(..)
            | Self::EndpointSlice(_)
            | Self::Credentials(..) => {}
        }
    }
}

fn close_listeners(listeners: &mut [Listener], field: &UnknownField) {
    let only = field.item_of("listeners");
    for (index, listener) in listeners.iter_mut().enumerate() {
        if only.is_none_or(|only| only == index) {
            listener.unreadable.get_or_insert_with(|| field.cause().into());
        }
    }
}

/// A closed rule keeps its matches, so that their requests fail instead of reaching a broader rule.
fn close_rules(route: &mut Route, field: &UnknownField) {
    let only = field.item_of("rules");
    if only.is_some() && field.has_at(2, &HARMLESS_IN_RULES) {
        return;
    }
    let mut unreadable = std::mem::take(&mut route.unreadable).into_vec();
    for (index, rule) in route.spec.rules.get_or_insert_with(|| [Rule::default()].into()).iter_mut().enumerate() {
        if only.is_none_or(|only| only == index) && unreadable.iter().all(|(closed, _)| *closed != index) {
            *rule = Rule { name: rule.name.take(), matches: std::mem::take(&mut rule.matches), ..Rule::default() };
            unreadable.push((index, field.cause()));
        }
    }
    route.unreadable = unreadable.into();
}
