//! Objects of any kind, as JSON. A name is in the test's namespace unless it is written `namespace/name`.

use kube::Api;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use serde_json::{Value, json};

use super::{Test, check, eventually};

const CLUSTER_SCOPED: [&str; 9] = [
    "Namespace",
    "Node",
    "GatewayClass",
    "ControlPlane",
    "ControlPlaneRevision",
    "DNSZone",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
];

fn resource(kind: &str) -> ApiResource {
    let group = match kind {
        "Gateway" | "GatewayClass" | "ListenerSet" | "ReferenceGrant" | "BackendTLSPolicy" => {
            "gateway.networking.k8s.io"
        }
        _ if kind.ends_with("Route") => "gateway.networking.k8s.io",
        "GatewayParameters" | "ControlPlane" | "ControlPlaneRevision" | "DNSZone" | "DNSRecord" => "portico.dev",
        "SecurityPolicy" | "TrafficPolicy" | "ClientPolicy" | "EnvoyPatchPolicy" | "HostnameClaim" => "portico.dev",
        "Deployment" | "DaemonSet" => "apps",
        "HorizontalPodAutoscaler" => "autoscaling",
        "PodDisruptionBudget" => "policy",
        "EndpointSlice" => "discovery.k8s.io",
        "NetworkPolicy" => "networking.k8s.io",
        "Lease" => "coordination.k8s.io",
        "CustomResourceDefinition" => "apiextensions.k8s.io",
        _ if kind.contains("Role") => "rbac.authorization.k8s.io",
        _ => "",
    };
    let kind = GroupVersionKind::gvk(group, if group == "autoscaling" { "v2" } else { "v1" }, kind);
    match kind.kind.as_str() {
        "GatewayParameters" => ApiResource::from_gvk_with_plural(&kind, "gatewayparameters"),
        _ => ApiResource::from_gvk(&kind),
    }
}

/// The condition of this type in a status, a listener's status or a route's parent status; null if there is none.
pub fn condition<'a>(status: &'a Value, type_: &str) -> &'a Value {
    status["conditions"].as_array().into_iter().flatten().find(|it| it["type"] == type_).unwrap_or(&Value::Null)
}

impl Test {
    fn api(&self, kind: &str, name: &str) -> (Api<DynamicObject>, String) {
        let name = self.expand(name);
        let (namespace, name) = name.split_once('/').unwrap_or((&self.namespace, &name));
        let api = if CLUSTER_SCOPED.contains(&kind) {
            Api::all_with(self.client.clone(), &resource(kind))
        } else {
            Api::namespaced_with(self.client.clone(), namespace, &resource(kind))
        };
        (api, name.to_owned())
    }

    /// Applies YAML documents, after [`expand`](Self::expand).
    pub async fn apply(&self, yaml: &str) {
        for object in serde_saphyr::from_multiple::<Value>(&self.expand(yaml)).unwrap() {
            self.try_apply(&object).await.unwrap_or_else(|error| panic!("cannot apply {object}: {error}"));
        }
    }

    pub async fn try_apply(&self, object: &Value) -> kube::Result<()> {
        let metadata = &object["metadata"];
        let namespace = metadata["namespace"].as_str().unwrap_or(&self.namespace);
        let name = format!("{namespace}/{}", metadata["name"].as_str().unwrap());
        let (api, name) = self.api(object["kind"].as_str().unwrap(), &name);
        api.patch(&name, &PatchParams::apply("e2e").force(), &Patch::Apply(object)).await.map(drop)
    }

    /// A JSON merge patch.
    pub async fn patch(&self, kind: &str, name: &str, patch: Value) {
        self.try_patch(kind, name, patch).await.unwrap();
    }

    pub async fn try_patch(&self, kind: &str, name: &str, patch: Value) -> kube::Result<()> {
        let (api, name) = self.api(kind, name);
        api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
    }

    pub async fn patch_status(&self, kind: &str, name: &str, status: Value) {
        let (api, name) = self.api(kind, name);
        api.patch_status(&name, &PatchParams::default(), &Patch::Merge(json!({"status": status}))).await.unwrap();
    }

    pub async fn annotate(&self, kind: &str, name: &str, key: &str, value: Option<&str>) {
        self.patch(kind, name, json!({"metadata": {"annotations": {key: value}}})).await;
    }

    pub async fn delete(&self, kind: &str, name: &str) {
        assert!(self.try_delete(kind, name).await.unwrap(), "there is no {kind} {name}");
    }

    /// Says whether there was such an object.
    pub async fn try_delete(&self, kind: &str, name: &str) -> kube::Result<bool> {
        let (api, name) = self.api(kind, name);
        match api.delete(&name, &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    /// Null if there is no such object.
    pub async fn get(&self, kind: &str, name: &str) -> Value {
        let (api, name) = self.api(kind, name);
        json!(api.get_opt(&name).await.unwrap())
    }

    /// The objects in the test's namespace that a label selector, which may be empty, matches.
    pub async fn list(&self, kind: &str, selector: &str) -> Vec<Value> {
        self.list_in(&self.namespace, kind, selector).await
    }

    pub async fn list_in(&self, namespace: &str, kind: &str, selector: &str) -> Vec<Value> {
        let (api, _) = self.api(kind, &format!("{namespace}/"));
        api.list(&ListParams::default().labels(selector)).await.unwrap().iter().map(|object| json!(object)).collect()
    }

    /// Waits for the object to exist and be as `wanted`.
    pub async fn wait(&self, kind: &str, name: &str, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let attempt = async || {
            check(self.get(kind, name).await, |object| !object.is_null() && wanted(object)).map_err(|object| {
                format!(
                    "generation {}, spec {}, status {}",
                    object["metadata"]["generation"], object["spec"], object["status"]
                )
            })
        };
        eventually(&format!("{kind} {name}: {what}"), attempt).await
    }

    pub async fn wait_exists(&self, kind: &str, name: &str) -> Value {
        self.wait(kind, name, "to exist", |_| true).await
    }

    pub async fn wait_gone(&self, kind: &str, name: &str) {
        let attempt = async || check(self.get(kind, name).await["metadata"].take(), Value::is_null);
        eventually(&format!("{kind} {name} to go"), attempt).await;
    }

    /// Waits for a condition of the current generation, written `Type=Status/Reason`, and returns its message.
    /// `Type=Status` takes any reason.
    pub async fn wait_condition(&self, kind: &str, name: &str, wanted: &str) -> String {
        self.wait_condition_at(kind, name, "/status", wanted).await
    }

    /// The same for the status at a JSON pointer, such as `/status/listeners/0` or `/status/parents/0`.
    pub async fn wait_condition_at(&self, kind: &str, name: &str, pointer: &str, wanted: &str) -> String {
        self.wait_message_at(kind, name, pointer, wanted, "").await
    }

    /// The same, until the message contains `text`. The condition may first have another cause, such as an object
    /// that a watch has not shown yet.
    pub async fn wait_message_at(&self, kind: &str, name: &str, pointer: &str, wanted: &str, text: &str) -> String {
        let text = self.expand(text);
        let (type_, rest) = wanted.split_once('=').unwrap();
        let (status, reason) = rest.split_once('/').unwrap_or((rest, ""));
        let find = |object: &Value| condition(object.pointer(pointer).unwrap_or(&Value::Null), type_).clone();
        let holds = |object: &Value| {
            let found = find(object);
            found["status"] == status
                && (reason.is_empty() || found["reason"] == reason)
                && found["observedGeneration"] == object["metadata"]["generation"]
                && found["message"].as_str().is_some_and(|message| message.contains(&text))
        };
        find(&self.wait(kind, name, format!("{wanted} {text}").trim_end(), holds).await)["message"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Waits until all of a Deployment's Pods are of its current spec and ready.
    pub async fn wait_rolled_out(&self, name: &str) -> Value {
        let done = |deployment: &Value| {
            let (status, wanted) = (&deployment["status"], deployment["spec"]["replicas"].as_i64());
            let counts = ["replicas", "updatedReplicas", "readyReplicas"];
            status["observedGeneration"] == deployment["metadata"]["generation"]
                && counts.iter().all(|count| status[count].as_i64().or(Some(0)) == wanted)
        };
        self.wait("Deployment", name, "to roll out", done).await
    }
}
