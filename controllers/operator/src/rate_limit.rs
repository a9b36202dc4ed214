//! Runs the rate limit service while any TrafficPolicy has a global limit.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::ApiResource;
use portico_common::endpoints::TLS_DIR;
use portico_common::endpoints::rate_limit::{NAME, PORT, host};
use portico_crds::{ControlPlane, RateLimitService};
use portico_runtime::{Cache, HEALTH_PORT, Key, Queue, Requeue, Source, api_resource};
use serde_json::{Value, json};

use super::certificates;
use super::owned::Owner;
use super::pki::Identity;
use super::{Context, pod};

const DEFAULT_REQUESTS: [(&str, &str); 2] = [("cpu", "50m"), ("memory", "64Mi")];

pub(super) fn start(context: &Arc<Context>) {
    let source = Source::new(api_resource(portico_crds::GROUP, "v1", "TrafficPolicy", "trafficpolicies"));
    let policies = Cache::watch_with(&context.runtime, source, |policy| {
        policy.data["spec"]["rateLimit"]["global"].is_object().then_some(())
    });
    let (queue, key) = (Queue::default(), Key::new(context.runtime.namespace(), NAME));
    let (pending, own) = (queue.clone(), key.clone());
    let changed = move || pending.push(own.clone());
    policies.on_any_change(changed.clone());
    context.classes.on_any_change(changed.clone());
    context.control_planes.on_any_change(changed.clone());
    context.on_cluster_facts_change(changed.clone());
    certificates::on_authority_change(context, changed.clone());
    for kind in context.owned.all() {
        let (changed, own) = (changed.clone(), key.clone());
        kind.cache.on_change(move |key, _, _| {
            if *key == own {
                changed();
            }
        });
    }
    let reconcile = move |context, key| reconcile(context, policies.clone(), key);
    context.control("rate-limit", &queue, move |_| vec![key.clone()], reconcile);
}

async fn reconcile(context: Arc<Context>, policies: Cache<()>, key: Key) -> anyhow::Result<Requeue> {
    policies.synced().await;
    // What a deleted ControlPlane owned is for the garbage collector.
    let Some(plane) = context.control_plane() else { return Ok(None) };
    let (resource, name, uid) = (ApiResource::erase::<ControlPlane>(&()), plane.name_any(), plane.uid());
    let owner = Owner { resource: &resource, name: &name, uid: uid.as_deref().unwrap_or_default() };
    let owned = &context.owned;
    if policies.count() == 0 || !context.has_classes() {
        for kind in [&owned.deployments, &owned.services, &owned.budgets, &owned.secrets] {
            kind.prune(&key.namespace, owner.uid).await?;
        }
        return Ok(None);
    }

    let selector = json!({"app.kubernetes.io/name": NAME});
    let metadata = json!({"labels": selector});
    let identity = Identity::ControlPlane { host: host(&key.namespace) };
    if !certificates::ensure(&context, &key, &owner, &identity, metadata.clone()).await? {
        return Ok(None);
    }
    let settings = plane.spec.rate_limit.clone().unwrap_or_default();
    // Two Pods that counted in memory would each give out the whole budget.
    let usual = if context.is_single_node() { 1 } else { 2 };
    let replicas = settings.redis.as_ref().map_or(1, |redis| redis.replicas.unwrap_or(usual));
    let ports = [("grpc", PORT), ("metrics", HEALTH_PORT)]
        .map(|(name, port)| json!({"name": name, "port": port, "protocol": "TCP", "targetPort": port}));
    for (kind, spec) in [
        (&owned.services, json!({"selector": selector, "ports": ports})),
        (&owned.budgets, pod::budget_spec(&selector)),
        (
            &owned.deployments,
            pod::deployment_spec(&selector, Some(replicas), metadata.clone(), pod(&context, &settings)),
        ),
    ] {
        kind.ensure(&key, &owner, json!({"metadata": metadata, "spec": spec})).await?;
    }
    Ok(Some(certificates::CHECK_PERIOD))
}

fn pod(context: &Context, settings: &RateLimitService) -> Value {
    let (installation, log) = (&context.settings.installation, &context.settings.runtime.log);
    let args = [
        "ratelimit".to_owned(),
        format!("--tls-dir={TLS_DIR}"),
        format!("--log-level={}", log.log_level.as_str().to_lowercase()),
        format!("--log-format={}", log.log_format.as_str()),
    ];
    let url = settings.redis.as_ref().map(|redis| {
        json!({"name": "PORTICO_REDIS_URL", "valueFrom": {"secretKeyRef": {"name": redis.secret_name, "key": "url"}}})
    });
    let mut container =
        pod::role_container("ratelimit", &installation.image, &installation.image_pull_policy, &args, url.as_slice());
    container["resources"] = pod::resources(settings.resources.as_ref(), DEFAULT_REQUESTS);
    container["volumeMounts"] = json!([{"name": "tls", "mountPath": TLS_DIR, "readOnly": true}]);
    json!({
        "serviceAccountName": NAME,
        "automountServiceAccountToken": false,
        "securityContext": pod::security(),
        "containers": [container],
        "volumes": [{"name": "tls", "secret": {"secretName": NAME}}],
    })
}
