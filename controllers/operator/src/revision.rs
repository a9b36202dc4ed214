//! The Deployment, Service, certificate and disruption budget of each ControlPlaneRevision.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::ApiResource;
use portico_common::endpoints::TLS_DIR;
use portico_common::endpoints::XDS_PORT;
use portico_common::names;
use portico_crds::{Condition, ControlPlaneRevision, ControlPlaneRevisionStatus};
use portico_runtime::{HEALTH_PORT, Key, Queue, Requeue, conditions, reference};
use serde_json::{Value, json};

use super::certificates;
use super::owned::{self, Live, Owner};
use super::pki::Identity;
use super::rollout::{self, IN_USE};
use super::{Context, pod};

/// Comes with the installation, since the operator writes no RBAC.
pub const SERVICE_ACCOUNT: &str = "portico-control-plane";
const ADMIN_ADDRESS: &str = "127.0.0.1:8081";
const DEFAULT_REQUESTS: [(&str, &str); 2] = [("cpu", "50m"), ("memory", "64Mi")];

fn object_name(revision: &str) -> String {
    names::dns_label(&["portico-control-plane", revision])
}

/// Where a revision serves xDS. The cluster's own domain is left to the Pods' search path.
pub(super) fn xds_host(context: &Context, revision: &str) -> String {
    format!("{}.{}.svc", object_name(revision), context.runtime.namespace())
}

pub(super) fn start(context: &Arc<Context>) {
    let queue = Queue::default();
    let (pending, revisions) = (queue.clone(), context.revisions.clone());
    let all = move || pending.extend(revisions.keys());
    context.revisions.on_any_change(all.clone());
    context.on_controller_names_change(all.clone());
    context.on_cluster_facts_change(all.clone());
    rollout::on_use_change(context, all.clone());
    for kind in context.owned.all() {
        let (all, namespace) = (all.clone(), context.runtime.namespace().to_owned());
        kind.cache.on_change(move |key, _, _| {
            if key.namespace == namespace {
                all();
            }
        });
    }
    context.control("revision", &queue, |context| context.revisions.keys(), reconcile);
}

async fn reconcile(context: Arc<Context>, key: Key) -> anyhow::Result<Requeue> {
    let Some(revision) = context.our_revision(&key.name) else { return Ok(None) };
    let resource = ApiResource::erase::<ControlPlaneRevision>(&());
    let uid = revision.uid().unwrap_or_default();
    let outcome = deploy(&context, &revision, &Owner { resource: &resource, name: &key.name, uid: &uid }).await;
    let ready = match &outcome {
        Ok(deployment) => readiness(deployment.as_deref()),
        Err(error) => match error.downcast_ref() {
            Some(owned::Error::Terminating { .. }) => Condition::new("Ready", false, "Progressing", error.to_string()),
            Some(owned::Error::Collision { .. }) => Condition::new("Ready", false, "NameCollision", error.to_string()),
            _ => Condition::new("Ready", false, "ProvisioningFailed", error.to_string()),
        },
    };
    let stored = revision.status.clone().unwrap_or_default();
    let in_use = if context.is_in_use(&key.name) {
        Condition::new(IN_USE, true, "InUse", "The ControlPlane or a Gateway needs this revision")
    } else {
        Condition::new(IN_USE, false, "Unused", "It is removed after the ControlPlane's pruneAfterSeconds")
    };
    let conditions = conditions::merge(&stored.conditions, [ready.clone(), in_use], revision.metadata.generation);
    let status = ControlPlaneRevisionStatus { conditions };
    if status != stored {
        context.writer.apply_status(&resource, &key, &status).await?;
        let (events, about) = (context.runtime.events(), reference(&resource, &key, &uid));
        match ready.reason.as_str() {
            _ if !conditions::is_news(&stored.conditions, &ready) => {}
            "Progressing" => {}
            "Ready" => events.normal(about, &ready.reason, &ready.message),
            _ => events.warning(about, &ready.reason, &ready.message),
        }
    }
    outcome.map(|_| Some(certificates::CHECK_PERIOD))
}

/// Returns the Deployment if it was already as wanted.
async fn deploy(
    context: &Context,
    revision: &ControlPlaneRevision,
    owner: &Owner<'_>,
) -> anyhow::Result<Option<Arc<Live>>> {
    let key = Key::new(context.runtime.namespace(), object_name(owner.name));
    let selector = json!({"app.kubernetes.io/name": "portico-control-plane", names::REVISION_LABEL: owner.name});
    let metadata = json!({"labels": selector});
    let owned = &context.owned;

    let identity = Identity::ControlPlane { host: xds_host(context, owner.name) };
    if !certificates::ensure(context, &key, owner, &identity, metadata.clone()).await? {
        return Ok(None);
    }
    let port = |name: &str, port: u16| json!({"name": name, "port": port, "protocol": "TCP", "targetPort": port});
    let service = json!({"selector": selector, "ports": [port("xds", XDS_PORT), port("metrics", HEALTH_PORT)]});
    owned.services.ensure(&key, owner, json!({"metadata": metadata, "spec": service})).await?;
    owned.budgets.ensure(&key, owner, json!({"metadata": metadata, "spec": pod::budget_spec(&selector)})).await?;

    let replicas = revision.spec.pods.replicas.unwrap_or(if context.is_single_node() { 1 } else { 2 });
    let spec =
        pod::deployment_spec(&selector, Some(replicas), metadata.clone(), pod_spec(context, revision, &key.name));
    let live = owned.deployments.find(&key, owner).await?;
    let changed =
        owned.deployments.write(&key, owner, live.as_deref(), json!({"metadata": metadata, "spec": spec})).await?;
    Ok(live.filter(|_| !changed))
}

fn pod_spec(context: &Context, revision: &ControlPlaneRevision, secret: &str) -> Value {
    let (settings, pods) = (&context.settings, &revision.spec.pods);
    let log = &settings.runtime.log;
    let mut args = vec![
        "control-plane".to_owned(),
        format!("--revision={}", revision.name_any()),
        format!("--tls-dir={TLS_DIR}"),
        format!("--log-level={}", log.log_level.as_str().to_lowercase()),
        format!("--log-format={}", log.log_format.as_str()),
    ];
    args.extend(context.controller_names().iter().map(|name| format!("--controller-name={name}")));
    // Variables and not flags, which an older version would refuse.
    let watched = context.control_plane().and_then(|plane| plane.spec.watched_namespaces.clone());
    let mut variables = vec![
        json!({"name": "PORTICO_REVISION_UID", "value": revision.uid()}),
        json!({"name": "PORTICO_ADMIN_ADDRESS", "value": ADMIN_ADDRESS}),
        pod::field_variable("PORTICO_POD_UID", "metadata.uid"),
        pod::field_variable("PORTICO_POD_IPS", "status.podIPs"),
    ];
    variables.extend(context.openshift.tls_variables());
    variables.extend(watched.map(|it| json!({"name": "PORTICO_WATCHED_NAMESPACES", "value": json!(it).to_string()})));
    let extensions = revision.spec.extensions.as_ref();
    variables.extend(extensions.map(|it| json!({"name": "PORTICO_EXTENSIONS", "value": json!(it).to_string()})));
    let pull_policy = &settings.installation.image_pull_policy;
    let mut container = pod::role_container("control-plane", &revision.spec.image, pull_policy, &args, &variables);
    container["resources"] = pod::resources(pods.resources.as_ref(), DEFAULT_REQUESTS);
    container["volumeMounts"] = json!([{"name": "xds", "mountPath": TLS_DIR, "readOnly": true}]);
    json!({
        "serviceAccountName": SERVICE_ACCOUNT,
        "securityContext": pod::security(),
        "nodeSelector": pods.node_selector,
        "tolerations": pods.tolerations,
        "priorityClassName": pods.priority_class_name,
        "containers": [container],
        "volumes": [{"name": "xds", "secret": {"secretName": secret}}],
    })
}

fn readiness(deployment: Option<&Live>) -> Condition {
    let not_ready = |reason: &str, message: &str| Condition::new("Ready", false, reason, message);
    let (body, status) = deployment.map(|live| (live.body(), live.status())).unwrap_or_default();
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let stuck = status["conditions"].as_array().into_iter().flatten().find(|condition| {
        (condition["type"] == "ReplicaFailure" && condition["status"] == "True")
            || condition["reason"] == "ProgressDeadlineExceeded"
    });
    let observed =
        !status["observedGeneration"].is_null() && status["observedGeneration"] == body["metadata"]["generation"];
    if body["spec"]["replicas"] == 0 {
        not_ready("ScaledToZero", "spec.replicas is 0")
    } else if observed && count("availableReplicas") > 0 && count("updatedReplicas") == count("replicas") {
        Condition::new("Ready", true, "Ready", "The control plane is serving")
    } else if let Some(stuck) = stuck.filter(|_| observed) {
        not_ready("RolloutFailed", stuck["message"].as_str().unwrap_or_default())
    } else {
        not_ready("Progressing", "Waiting for the control plane's Pods")
    }
}
