//! Objects on the shared API server.

use kube::Api;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use portico_routing::{Kind, ObjectId};
use portico_runtime::api_resource;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

/// Creates a test's namespace, on a server that has the CRDs.
pub async fn prepare(namespace: &str) {
    static CRDS: OnceCell<()> = OnceCell::const_new();
    CRDS.get_or_init(async || {
        for plural in ["gatewayclasses", "gateways", "listenersets", "httproutes", "referencegrants"] {
            portico_api_server::install_gateway_api_crd(plural).await.unwrap();
        }
        for crd in portico_crds::definitions() {
            portico_api_server::install_crd(&crd).await.unwrap();
        }
    })
    .await;
    portico_api_server::create_namespace(namespace).await.unwrap();
}

pub fn resource(kind: Kind) -> ApiResource {
    api_resource(kind.group(), "v1", kind.name(), kind.plural())
}

/// One object, as another client of the API server sees and edits it.
pub struct Handle {
    pub id: ObjectId,
    pub resource: ApiResource,
    pub api: Api<DynamicObject>,
}

impl Handle {
    pub async fn create(kind: Kind, namespace: &str, name: &str, body: Value) -> Self {
        Self::create_as(resource(kind), kind, namespace, name, body).await
    }

    pub async fn create_as(resource: ApiResource, kind: Kind, namespace: &str, name: &str, body: Value) -> Self {
        let api = portico_runtime::apply::api(portico_api_server::client().await.unwrap(), &resource, namespace);
        let handle = Self { id: ObjectId::new(kind, portico_routing::Key::new(namespace, name)), resource, api };
        handle.api.patch(name, &PatchParams::apply("test"), &Patch::Apply(handle.typed(body))).await.unwrap();
        handle
    }

    pub async fn get(&self) -> Value {
        json!(self.api.get(self.id.key.name()).await.unwrap())
    }

    pub async fn status(&self) -> Value {
        self.get().await["status"].take()
    }

    /// Writes as another controller.
    pub async fn apply_status(&self, status: Value) {
        let patch = Patch::Apply(self.typed(json!({"status": status})));
        self.api.patch_status(self.id.key.name(), &PatchParams::apply("other").force(), &patch).await.unwrap();
    }

    fn typed(&self, mut body: Value) -> Value {
        body["apiVersion"] = json!(self.resource.api_version);
        body["kind"] = json!(self.resource.kind);
        body["metadata"]["name"] = json!(self.id.key.name());
        body
    }
}

/// The condition of this type, as `Status/Reason`.
pub fn condition(holder: &Value, type_: &str) -> String {
    let found = holder["conditions"].as_array().into_iter().flatten().find(|condition| condition["type"] == type_);
    found.map(|it| format!("{}/{}", it["status"].as_str().unwrap(), it["reason"].as_str().unwrap())).unwrap_or_default()
}
