//! Istio's Gateway and VirtualService.

mod gateway;
mod http;
mod service;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::job::{Job, title};
use crate::{Note, Severity, Shared, is_istio_restriction, items, key, text};

/// `others` are the policies, filters and destination rules beside them.
pub fn convert(gateways: Vec<Value>, services: Vec<Value>, others: Vec<Value>, shared: &mut Shared<'_>) {
    let is_nearby = |other: &Value| gateways.iter().chain(&services).any(|it| key(it).0 == key(other).0);
    let restricts =
        |other: &Value, gateway: &Value| is_istio_restriction(text(other, "/kind")) && may_apply(other, gateway);
    for other in
        others.iter().filter(|other| is_nearby(other) && !gateways.iter().any(|gateway| restricts(other, gateway)))
    {
        // Without its Gateway, nothing tells that a restriction is not meant for it.
        let (severity, message) = if !is_istio_restriction(text(other, "/kind")) {
            (Severity::Lost, "it is not converted; see TrafficPolicy's backend, and BackendTLSPolicy")
        } else if gateways.is_empty() {
            (Severity::Restriction, "it is not converted, and the input has no Gateway to close")
        } else {
            (Severity::Lost, "it selects no gateway, and holds only while its Pods are in the mesh")
        };
        shared.output.notes.push(Note {
            severity,
            object: title(other),
            field: "spec".to_owned(),
            message: message.to_owned(),
        });
    }
    let mut listeners = BTreeMap::new();
    for gateway in gateways {
        let restrictions: Vec<String> = others.iter().filter(|other| restricts(other, &gateway)).map(title).collect();
        listeners.insert(
            key(&gateway),
            Job::run(gateway, shared, |job, source| gateway::convert(job, source, &restrictions)),
        );
    }
    let mut tried = Vec::new();
    for service in services {
        Job::run(service, shared, |job, source| service::convert(job, source, &listeners, &mut tried));
    }
}

/// The gateway's Pods are not known, so this errs towards yes.
fn may_apply(policy: &Value, gateway: &Value) -> bool {
    let spec = &policy["spec"];
    let labels = spec["selector"]["matchLabels"].as_object().or(spec["workloadSelector"]["labels"].as_object());
    let selects = |(name, value): (&String, &Value)| {
        gateway["spec"]["selector"][name] == *value || sounds_like_a_gateway(&value.to_string())
    };
    let targets_gateway =
        items(spec, "/targetRefs").iter().chain([&spec["targetRef"]]).any(|target| target["kind"] == "Gateway");
    let is_near = key(policy).0 == key(gateway).0 || sounds_like_a_gateway(&key(policy).0);
    targets_gateway || labels.filter(|labels| !labels.is_empty()).map_or(is_near, |labels| labels.iter().any(selects))
}

fn sounds_like_a_gateway(name: &str) -> bool {
    ["gateway", "ingress", "istio"].iter().any(|word| name.contains(word))
}
