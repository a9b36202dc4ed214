//! Parts that all of Portico's Pods have in common.

use std::collections::BTreeMap;

use portico_crds::Resources;
use portico_runtime::HEALTH_PORT;
use serde_json::{Value, json};

/// With [`container_security`], meets the `restricted` level. It names no user, so that a platform may assign one.
pub fn security() -> Value {
    json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}})
}

pub fn container_security() -> Value {
    json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}})
}

pub fn field_variable(name: &str, field_path: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field_path}}})
}

pub fn spread(selector: &Value, topology_key: &str, max_skew: i32, required: bool) -> Value {
    json!({
        "topologyKey": topology_key,
        "maxSkew": max_skew,
        "whenUnsatisfiable": if required { "DoNotSchedule" } else { "ScheduleAnyway" },
        "labelSelector": {"matchLabels": selector},
        // Counting the old Pods of a rolling update would leave the new ones bunched.
        "matchLabelKeys": ["pod-template-hash"],
    })
}

/// The spec of a Deployment that never has fewer ready Pods during an update, and spreads them where it can.
pub fn deployment_spec(selector: &Value, replicas: Option<i32>, metadata: Value, mut pod: Value) -> Value {
    let spread = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"].map(|key| spread(selector, key, 1, false));
    pod["topologySpreadConstraints"] = json!(spread);
    pod["enableServiceLinks"] = json!(false);
    json!({
        "replicas": replicas,
        "revisionHistoryLimit": 2,
        "selector": {"matchLabels": selector},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"}},
        "template": {"metadata": metadata, "spec": pod},
    })
}

/// Lets Nodes be drained one Pod at a time, even with a single replica or with broken ones.
pub fn budget_spec(selector: &Value) -> Value {
    json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": {"matchLabels": selector}})
}

/// A container that runs one of Portico's roles, with the variables and probes of the shared runtime.
pub fn role_container(name: &str, image: &str, pull_policy: &str, args: &[String], variables: &[Value]) -> Value {
    let shared = [
        field_variable("PORTICO_NAMESPACE", "metadata.namespace"),
        field_variable("PORTICO_POD_NAME", "metadata.name"),
    ];
    let probe = |path: &str, period: u32, failures: u32| {
        json!({
            "httpGet": {"path": path, "port": HEALTH_PORT},
            "periodSeconds": period,
            "timeoutSeconds": 5,
            "failureThreshold": failures,
        })
    };
    let variables = [&shared, variables].concat();
    json!({
        "name": name,
        "image": image,
        "imagePullPolicy": pull_policy,
        "args": args,
        "env": variables,
        "ports": [{"name": "metrics", "containerPort": HEALTH_PORT, "protocol": "TCP"}],
        "readinessProbe": probe("/readyz", 1, 3),
        "livenessProbe": probe("/healthz", 10, 6),
        "securityContext": container_security(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    })
}

/// `given`, with a default request for each resource that it says nothing about.
pub fn resources(given: Option<&Resources>, default_requests: [(&str, &str); 2]) -> Value {
    let texts = |quantities: &BTreeMap<String, Value>| -> BTreeMap<String, String> {
        quantities.iter().map(|(name, quantity)| (name.clone(), quantity_text(quantity))).collect()
    };
    let (mut requests, limits) = given.map(|given| (texts(&given.requests), texts(&given.limits))).unwrap_or_default();
    for (name, quantity) in default_requests {
        if !limits.contains_key(name) {
            requests.entry(name.to_owned()).or_insert_with(|| quantity.to_owned());
        }
    }
    json!({"requests": requests, "limits": (!limits.is_empty()).then_some(limits)})
}

/// The first thing in `resources` that the API server would refuse on a container.
pub fn check_resources(resources: &Resources) -> Result<(), String> {
    for (list, quantities) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        for (name, quantity) in quantities {
            let known = ["cpu", "memory", "ephemeral-storage"].contains(&name.as_str());
            if !known && !name.starts_with("hugepages-") && !name.contains('/') {
                return Err(format!("{list}.{name}: not a resource of containers"));
            }
            let Some(value) = amount(quantity).filter(|value| *value >= 0.0) else {
                return Err(format!("{list}.{name}: {quantity} is not a quantity of zero or more"));
            };
            // The margin absorbs rounding between spellings of one amount, such as 0.3 and 300m.
            if resources.limits.get(name).and_then(amount).is_some_and(|limit| value > limit * (1.0 + 1e-12)) {
                return Err(format!("{list}.{name}: {} is more than its limit", quantity_text(quantity)));
            }
        }
    }
    Ok(())
}

fn quantity_text(quantity: &Value) -> String {
    quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned)
}

pub fn amount(quantity: &Value) -> Option<f64> {
    let text = quantity_text(quantity);
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let suffix = &text[number.len()..];
    let binary =
        ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).map(|(unit, power)| (unit, 1024f64.powi(power)));
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..);
    let mut units = binary.chain(decimal.map(|(unit, power)| (unit, 1000f64.powi(power))));
    Some(number.parse::<f64>().ok()? * units.find(|(unit, _)| *unit == suffix)?.1)
}
