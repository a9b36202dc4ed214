//! An installation of Portico: the cluster's own, or a second one that a test may stop.

use serde_json::{Value, json};

use super::{Test, check, eventually, kubectl};

pub struct Installation {
    pub namespace: String,
    pub controller_name: String,
}

impl Installation {
    pub fn shared() -> Self {
        Self { namespace: "portico-system".to_owned(), controller_name: portico_crds::CONTROLLER_NAME.to_owned() }
    }

    /// The names of the test's own installation.
    pub fn second(test: &Test) -> Self {
        Self { namespace: test.expand("$NS-system"), controller_name: test.expand("example.com/$NS") }
    }

    pub fn manifest_arguments(&self) -> String {
        format!("manifests --namespace {} --controller-name {} --replicas 1", self.namespace, self.controller_name)
    }

    /// What the cluster's own operator prints for this namespace and controller name.
    pub fn manifests(&self) -> String {
        let program = "exec --namespace portico-system deployment/portico-operator -- /usr/local/bin/portico";
        kubectl(&format!("{program} {}", self.manifest_arguments()), "").unwrap()
    }

    pub(super) async fn install(test: &Test) -> Self {
        let own = Self::second(test);
        own.install_from(test, &own.manifests()).await;
        own
    }

    /// Applies all but the CRDs, and removes them again when the test ends.
    pub async fn install_from(&self, test: &Test, manifests: &str) {
        let mut cluster_wide = String::new();
        for object in serde_saphyr::from_multiple::<Value>(manifests).unwrap() {
            let (kind, name) = (object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
            if kind == "CustomResourceDefinition" {
                continue;
            }
            if object["metadata"]["namespace"].is_null() {
                cluster_wide.push_str(&format!(" {kind}/{name}"));
            }
            test.try_apply(&object).await.unwrap();
        }
        // In reverse: the operator has to clear its finalizers and its ControlPlane before it goes.
        test.defer(&format!("delete --wait=false{cluster_wide}"));
        test.defer("wait --for=delete --timeout=60s deployment --namespace $NS-system --selector portico.dev/revision");
        test.defer("delete gateways,dnsrecords --all --namespace $NS --timeout=60s");
        test.defer("scale deployment/portico-operator --namespace $NS-system --replicas 1");
        test.wait_rolled_out(&self.operator()).await;
    }

    /// The operator's Deployment, as `namespace/name`. Its Lease has the same name.
    pub fn operator(&self) -> String {
        format!("{}/portico-operator", self.namespace)
    }

    /// The name of the ControlPlane, and of its revision, once they exist.
    pub async fn control_plane(&self, test: &Test) -> String {
        let find = async || {
            let all = test.list("ControlPlaneRevision", "").await;
            let ours = all.iter().find(|revision| revision["spec"]["controllerName"] == self.controller_name);
            ours.map(|revision| revision["metadata"]["name"].as_str().unwrap().to_owned()).ok_or("none")
        };
        eventually("a ControlPlaneRevision", find).await
    }

    /// The control plane's Deployment and Service, as `namespace/name`.
    pub async fn control_plane_deployment(&self, test: &Test) -> String {
        let find = async || {
            let found =
                test.list_in(&self.namespace, "Deployment", "app.kubernetes.io/name=portico-control-plane").await;
            found
                .first()
                .map(|it| format!("{}/{}", self.namespace, it["metadata"]["name"].as_str().unwrap()))
                .ok_or("none")
        };
        eventually("a control plane's Deployment", find).await
    }

    /// The Pods of a role, `operator` or `control-plane`.
    pub async fn pods(&self, test: &Test, role: &str) -> Vec<Value> {
        test.list_in(&self.namespace, "Pod", &format!("app.kubernetes.io/name=portico-{role}")).await
    }

    /// Scales a role's Deployment, and waits until it has exactly that many Pods, ready or not.
    pub async fn scale(&self, test: &Test, role: &str, replicas: usize) {
        let deployment = if role == "operator" { self.operator() } else { self.control_plane_deployment(test).await };
        test.patch("Deployment", &deployment, json!({"spec": {"replicas": replicas}})).await;
        let count = async || check(self.pods(test, role).await.len(), |count| *count == replicas);
        eventually(&format!("{replicas} {role} Pods"), count).await;
    }

    /// The operator Pod that holds the lease, once there is one.
    pub async fn leader(&self, test: &Test) -> Value {
        let find = async || {
            let holder = test.get("Lease", &self.operator()).await["spec"]["holderIdentity"].take();
            self.pods(test, "operator").await.into_iter().find(|pod| pod["metadata"]["name"] == holder).ok_or(holder)
        };
        eventually("an operator to lead", find).await
    }

    /// Changes the operator's image and variables, and waits until only new Pods are left and one of them leads.
    pub async fn configure(&self, test: &Test, image: Option<&str>, variables: &[(&str, &str)]) {
        let variables: Vec<_> = variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        let mut container = json!({"name": "operator", "env": variables});
        image.iter().for_each(|image| container["image"] = json!(image));
        let patch = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        kubectl(&format!("patch deployment portico-operator -n {} --patch {patch}", self.namespace), "").unwrap();
        let replicas = test.wait_rolled_out(&self.operator()).await["spec"]["replicas"].take();
        let count = async || check(self.pods(test, "operator").await.len(), |count| replicas == *count);
        eventually("the old operators to go", count).await;
        self.leader(test).await;
    }

    /// Replaces all operator Pods, and waits until a new one leads.
    pub async fn restart_operator(&self, test: &Test) {
        let replicas = test.get("Deployment", &self.operator()).await["spec"]["replicas"].as_u64().unwrap();
        self.scale(test, "operator", 0).await;
        self.scale(test, "operator", replicas as usize).await;
        test.wait_rolled_out(&self.operator()).await;
        self.leader(test).await;
    }
}
