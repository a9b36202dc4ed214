//! The objects that most tests need.

use serde_json::{Value, json};

use super::Test;

impl Test {
    pub async fn create_class(&self, controller_name: &str) {
        self.defer("delete gatewayclass $CLASS --wait=false --ignore-not-found");
        self.apply(&format!(
            "
apiVersion: portico.dev/v1
kind: GatewayParameters
metadata: {{name: class}}
spec:
  proxy:
    replicas: 1
    resources: {{requests: {{cpu: 5m, memory: 32Mi}}}}
    drain: {{delaySeconds: 0, timeoutSeconds: 0}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {{name: $CLASS}}
spec:
  controllerName: {controller_name}
  parametersRef: {{group: portico.dev, kind: GatewayParameters, namespace: $NS, name: class}}
"
        ))
        .await;
    }

    /// An echo server behind the Service `name`, port 8080. Its answer holds `"pod": "<name>"`.
    pub async fn backend(&self, name: &str) {
        self.apply(&format!(
            "
apiVersion: v1
kind: Service
metadata: {{name: {name}}}
spec:
  selector: {{app: {name}}}
  ports: [{{port: 8080, targetPort: 3000}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: {name}}}
spec:
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {{runAsNonRoot: true, seccompProfile: {{type: RuntimeDefault}}}}
      containers:
        - name: echo
          image: localhost/echo:dev
          env: [{{name: POD_NAME, value: {name}}}]
          readinessProbe: {{tcpSocket: {{port: 3000}}, periodSeconds: 1}}
          securityContext: {{allowPrivilegeEscalation: false, capabilities: {{drop: [ALL]}}}}
"
        ))
        .await;
    }

    /// A Gateway of the test's class. `spec` is laid over one with a listener `http` on port 80, for any hostname.
    pub async fn gateway(&self, name: &str, spec: Value) {
        let mut whole =
            json!({"gatewayClassName": self.class, "listeners": [{"name": "http", "protocol": "HTTP", "port": 80}]});
        whole.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        self.apply_spec("gateway.networking.k8s.io/v1", "Gateway", name, whole).await;
    }

    /// Applies the GatewayParameters `name`, and returns a Gateway's `infrastructure` that refers to them.
    pub async fn parameters(&self, name: &str, spec: Value) -> Value {
        self.apply_spec("portico.dev/v1", "GatewayParameters", name, spec).await;
        json!({"parametersRef": {"group": "portico.dev", "kind": "GatewayParameters", "name": name}})
    }

    /// Merges `spec` into the class's parameters.
    pub async fn configure_class(&self, spec: Value) {
        self.patch("GatewayParameters", "class", json!({"spec": spec})).await;
    }

    /// Waits until the Gateway has these addresses, in this order.
    pub async fn wait_addresses(&self, gateway: &str, wanted: &[&str]) {
        let attempt = async || super::check(self.addresses(gateway).await, |got| got == wanted);
        super::eventually(&format!("the addresses {wanted:?}"), attempt).await;
    }

    /// An HTTPRoute that sends paths under `prefix` on `gateway` to the [`backend`](Self::backend).
    pub async fn route(&self, name: &str, gateway: &str, prefix: &str, backend: &str) {
        let rule = json!({"matches": [{"path": {"value": prefix}}], "backendRefs": [{"name": backend, "port": 8080}]});
        let spec = json!({"parentRefs": [{"name": gateway}], "rules": [rule]});
        self.apply_spec("gateway.networking.k8s.io/v1", "HTTPRoute", name, spec).await;
    }

    /// A Gateway with a route to the backend `app`. Returns its address, once that answers.
    pub async fn serving_gateway(&self, name: &str, spec: Value) -> String {
        self.backend("app").await;
        self.gateway(name, spec).await;
        self.route(name, name, "/", "app").await;
        let address = self.wait_programmed(name).await;
        super::wait_served(&super::url(&address, 80, "/"), "app").await;
        address
    }

    /// Returns the Gateway's first address.
    pub async fn wait_programmed(&self, gateway: &str) -> String {
        self.wait_condition("Gateway", gateway, "Programmed=True").await;
        self.addresses(gateway).await.remove(0)
    }

    pub async fn addresses(&self, gateway: &str) -> Vec<String> {
        let gateway = self.get("Gateway", gateway).await;
        let addresses = gateway["status"]["addresses"].as_array().into_iter().flatten();
        addresses.map(|address| address["value"].as_str().unwrap().to_owned()).collect()
    }

    /// The name of a Gateway's Deployment and Service, if it needs no shortening.
    pub fn proxy_name(&self, gateway: &str) -> String {
        format!("{gateway}-{}", self.class)
    }

    /// The objects of a kind that were generated for a Gateway.
    pub async fn generated(&self, kind: &str, gateway: &str) -> Vec<Value> {
        let uid = self.get("Gateway", gateway).await["metadata"]["uid"].take();
        self.list(kind, &format!("portico.dev/gateway-uid={}", uid.as_str().unwrap())).await
    }

    /// A TLS Secret with a self-signed certificate for `hostname`. Returns the certificate, for clients to trust.
    pub async fn tls_secret(&self, name: &str, hostname: &str) -> String {
        let made = rcgen::generate_simple_self_signed([self.expand(hostname)]).unwrap();
        let files = json!({"tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem()});
        let metadata = json!({"name": name});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/tls", "stringData": files});
        self.try_apply(&secret).await.unwrap();
        made.cert.pem()
    }

    /// Installs the CRDs of OLM and cert-manager, without their controllers. They stay, for other tests.
    pub async fn foreign_crds(&self) {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../.tools/foreign-crds");
        super::kubectl(&format!("apply --server-side --filename {folder}"), "").unwrap();
        super::kubectl(&format!("wait --for condition=Established --filename {folder}"), "").unwrap();
    }

    async fn apply_spec(&self, api_version: &str, kind: &str, name: &str, spec: Value) {
        self.apply(
            &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string(),
        )
        .await;
    }
}
