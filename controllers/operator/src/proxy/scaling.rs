//! The Deployment or DaemonSet around a Gateway's Pods, with its autoscaler and disruption budget.

use portico_common::names;
use portico_crds::{HostAccess, Spread};
use portico_runtime::apply::Writer;
use serde_json::{Value, json};

use super::{Proxy, metadata};
use crate::owned::{Error, Live, Owned};
use crate::parameters::{Resolved, Scaling};
use crate::pod;

/// A workload's spec, without a number of replicas.
pub fn workload_spec(selector: &Value, parameters: &Resolved, mut metadata: Value, pod: Value) -> Value {
    for (field, entries) in [("labels", &parameters.proxy.labels), ("annotations", &parameters.proxy.annotations)] {
        entries.iter().flatten().for_each(|(key, value)| metadata[field][key] = json!(value));
    }
    // A new Pod cannot start beside the one whose host ports it needs.
    let update = match parameters.host_access {
        HostAccess::None => json!({"maxUnavailable": 0, "maxSurge": "25%"}),
        _ => json!({"maxUnavailable": 1, "maxSurge": 0}),
    };
    let mut spec = pod::deployment_spec(selector, None, metadata, pod);
    spec["strategy"]["rollingUpdate"] = update;
    let constraint = |spread: &Spread| {
        pod::spread(selector, &spread.topology_key, spread.max_skew.unwrap_or(1), spread.required == Some(true))
    };
    if parameters.scaling == Scaling::EveryNode {
        spec["updateStrategy"] = spec["strategy"].take();
        spec["template"]["spec"]["topologySpreadConstraints"] = Value::Null;
    } else if let Some(spread) = &parameters.proxy.spread {
        spec["template"]["spec"]["topologySpreadConstraints"] = spread.iter().map(constraint).collect();
    }
    spec
}

impl Proxy<'_> {
    pub(super) fn workload_kind(&self, scaling: Scaling) -> &Owned {
        let owned = &self.context.owned;
        if scaling == Scaling::EveryNode { &owned.daemon_sets } else { &owned.deployments }
    }

    pub(super) fn workload(&self, parameters: &Resolved, pod: Value) -> Value {
        let gateway = self.gateway;
        let (selector, mut of_pods) = (self.selector(), metadata(gateway));
        of_pods["labels"][names::GATEWAY_UID_LABEL] = selector[names::GATEWAY_UID_LABEL].clone();
        let spec = workload_spec(&selector, parameters, of_pods, pod);
        let mut workload = json!({"metadata": metadata(gateway), "spec": spec});
        workload["metadata"]["labels"][names::REVISION_LABEL] = json!(gateway.placement.revision);
        if let Scaling::Fixed(replicas) = parameters.scaling {
            workload["spec"]["replicas"] = json!(replicas);
        }
        workload
    }

    /// Returns false while a workload of the other kind has to stay, because the new one has no ready Pod yet.
    pub(super) async fn ensure_workload(&self, parameters: &Resolved, workload: Value) -> Result<bool, Error> {
        let Self { context, gateway, owner, key } = self;
        let (owned, scaling) = (&context.owned, parameters.scaling);
        let kind = self.workload_kind(scaling);
        let other_kind = if scaling == Scaling::EveryNode { &owned.deployments } else { &owned.daemon_sets };
        let object = |spec: Value| json!({"metadata": metadata(gateway), "spec": spec});
        let live = kind.find(key, owner).await?;
        if let Scaling::Automatic { min, max, cpu_percent } = scaling {
            let autoscaler = owned.autoscalers.find(key, owner).await?;
            if let Some(live) = &live {
                self.hand_over_replicas(live, min, autoscaler.is_some()).await?;
            }
            kind.write(key, owner, live.as_deref(), workload).await?;
            let wanted = object(autoscaler_spec(&key.name, min, max, cpu_percent));
            owned.autoscalers.write(key, owner, autoscaler.as_deref(), wanted).await?;
        } else {
            kind.write(key, owner, live.as_deref(), workload).await?;
            owned.autoscalers.prune(&key.namespace, owner.uid).await?;
        }
        match budget_spec(&self.selector(), parameters) {
            Some(spec) => owned.budgets.ensure(key, owner, object(spec)).await?,
            None => owned.budgets.prune(&key.namespace, owner.uid).await?,
        }

        let serves = live.is_some_and(|live| has_ready_pod(&live)) || scaling == Scaling::Fixed(0);
        if serves || parameters.host_access != HostAccess::None {
            other_kind.prune(&key.namespace, owner.uid).await?;
            return Ok(true);
        }
        Ok(!other_kind.cache.get(key).is_some_and(|old| old.is_owned_by(owner.uid)))
    }

    /// A field that its only manager stops applying is reset, here to one replica. So a second manager takes the
    /// count over until the autoscaler does. It also lifts a count below the minimum, as no autoscaler leaves zero.
    async fn hand_over_replicas(&self, live: &Live, min: i32, autoscaled: bool) -> Result<(), Error> {
        let replicas = live.body()["spec"]["replicas"].as_i64().unwrap_or(0);
        if autoscaled && replicas >= min.into() {
            return Ok(());
        }
        let deployments = &self.context.owned.deployments;
        let count = json!({"metadata": {"uid": live.uid}, "spec": {"replicas": replicas.max(min.into())}});
        let writer = Writer::new(self.context.runtime.client(), "portico-replicas");
        let applied = writer.apply(&deployments.resource, &self.key, count).await;
        applied.map(drop).map_err(|error| deployments.failed(&self.key, error))
    }
}

pub(super) fn has_ready_pod(workload: &Live) -> bool {
    let status = workload.status();
    ["readyReplicas", "numberReady"].iter().any(|count| status[count].as_i64() > Some(0))
}

/// A DaemonSet's Pods are not evicted when a Node is drained, and so need none.
fn budget_spec(selector: &Value, parameters: &Resolved) -> Option<Value> {
    let given = parameters.proxy.disruption_budget.clone().unwrap_or_default();
    let mut spec = pod::budget_spec(selector);
    if given.min_available.is_some() || given.max_unavailable.is_some() {
        (spec["minAvailable"], spec["maxUnavailable"]) = (json!(given.min_available), json!(given.max_unavailable));
    }
    (given.enabled != Some(false) && parameters.scaling != Scaling::EveryNode).then_some(spec)
}

fn autoscaler_spec(deployment: &str, min: i32, max: i32, cpu_percent: i32) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": cpu_percent});
    json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment},
        "minReplicas": min,
        "maxReplicas": max,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
    })
}
