//! Installing by Helm and from the OLM bundle, and removing Portico. Each test has an installation of its own.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::harness::*;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// As OpenShift would assign it.
const ARBITRARY_ID: u32 = 1_000_680_000;

struct Scene {
    test: Test,
    portico: Installation,
    image: String,
    hostname: String,
}

fn finish(child: Child) -> Result<String, String> {
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(text) } else { Err(text) }
}

impl Scene {
    async fn start(name: &str) -> Self {
        let mut test = Test::start(name).await;
        let shared = test.get("Deployment", &Installation::shared().operator()).await;
        let image = shared["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap().to_owned();
        test.defer("delete namespace $NS-system --wait=false");
        test.apply(
            "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-system, labels: {pod-security.kubernetes.io/enforce: restricted}}}",
        )
        .await;
        test.class = test.expand("own-$NS");
        let portico =
            Installation { namespace: test.expand("$NS-system"), controller_name: test.expand("example.com/$NS") };
        Self { hostname: test.expand("www.$NS.example.com"), test, portico, image }
    }

    fn spawn(&self, program: impl AsRef<std::ffi::OsStr>, arguments: &str) -> Child {
        let mut command = Command::new(program);
        command.args(self.test.expand(arguments).split_whitespace()).current_dir(ROOT);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn install_chart(&self) {
        let values = format!("image={},controllerName=example.com/$NS,replicas=1,installCrds=false", self.image);
        finish(self.spawn("helm", &format!("install portico charts/portico --namespace $NS-system --set {values}")))
            .unwrap();
    }

    fn uninstall(&self, arguments: &str) -> Child {
        self.spawn(program(), &format!("uninstall {arguments}"))
    }

    /// From a class to an answer by name, which takes most of the operator's and the control plane's permissions.
    async fn serve(&self) -> String {
        let test = &self.test;
        test.wait_rolled_out(&self.portico.operator()).await;
        let provider = test.get("DNSZone", "example-com").await["spec"]["provider"].take();
        test.apply(&format!(
            "
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {{name: $CLASS}}
spec:
  controllerName: example.com/$NS
  parametersRef: {{group: portico.dev, kind: GatewayParameters, namespace: $NS, name: class}}
---
apiVersion: portico.dev/v1
kind: DNSZone
metadata: {{name: $NS}}
spec:
  controllerName: example.com/$NS
  domain: example.com
  provider: {provider}
  credentialsSecretRef: {{name: example-com-tsig, namespace: portico-system}}
  allowedNamespaces: {{from: All}}
"
        ))
        .await;
        let listener = json!({"name": "http", "protocol": "HTTP", "port": 80, "hostname": self.hostname});
        test.backend("app").await;
        test.gateway("web", json!({"listeners": [listener]})).await;
        test.route("web", "web", "/", "app").await;
        test.wait_programmed("web").await;
        test.wait_condition("Gateway", "web", "DNSReady=True").await;
        let url = url(&self.hostname, 80, "/");
        wait_served(&url, "app").await;
        url
    }

    /// Only the test's own objects are left, with nothing of Portico's on them, and the other installation is whole.
    async fn assert_removed(&self) {
        let test = &self.test;
        let kinds =
            "deployments,services,serviceaccounts,secrets,poddisruptionbudgets,leases,roles,rolebindings,dnsrecords";
        let left =
            |namespace: &str| kubectl(&test.expand(&format!("get {kinds} --output name --namespace {namespace}")), "");
        assert_eq!(left("$NS").unwrap(), "deployment.apps/app\nservice/app\nserviceaccount/default\n");
        assert_eq!(left("$NS-system").unwrap(), "serviceaccount/default\n");
        let cluster_wide =
            "get gatewayclasses,dnszones,controlplanes,controlplanerevisions,clusterroles,clusterrolebindings";
        let all = kubectl(&format!("{cluster_wide} --output json"), "").unwrap();
        assert!(!all.contains(&format!("\"{}\"", self.portico.controller_name)));

        let gateway = test.get("Gateway", "web").await;
        assert!(gateway["metadata"]["labels"].is_null() && gateway["status"]["addresses"].is_null(), "{gateway}");
        assert_eq!(condition(&gateway["status"], "Programmed")["status"], "Unknown");
        assert_eq!(test.get("HTTPRoute", "web").await["status"]["parents"], json!([]));
        for (kind, name) in
            [("GatewayClass", "portico"), ("DNSZone", "example-com"), ("ClusterRole", "portico-operator")]
        {
            assert!(!test.get(kind, name).await.is_null(), "{kind} {name}");
        }
        let again = finish(self.uninstall("--controller-name example.com/$NS")).unwrap();
        assert!(again.starts_with("Nothing of"), "{again}");
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{:?}",
                finish(self.uninstall("--controller-name example.com/$NS --keep-dns --yes --timeout 30"))
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn traffic_outlives_a_helm_release_and_uninstall_clears_up_without_the_operator() {
    let scene = Scene::start("helm").await;
    let test = &scene.test;
    scene.install_chart();
    let url = scene.serve().await;

    let load = Load::start([url.clone()]);
    let plane = scene.portico.control_plane_deployment(test).await;
    let next = &tag(&scene.image, &test.namespace);
    for (command, image) in [
        (format!("upgrade portico charts/portico --reuse-values --set image={next}"), next),
        ("rollback portico".to_owned(), &scene.image),
    ] {
        finish(scene.spawn("helm", &format!("{command} --namespace $NS-system"))).unwrap();
        for deployment in [scene.portico.operator(), plane.clone()] {
            let runs_it = |it: &Value| it["spec"]["template"]["spec"]["containers"][0]["image"] == *image;
            test.wait("Deployment", &deployment, image, runs_it).await;
            test.wait_rolled_out(&deployment).await;
        }
    }
    finish(scene.spawn("helm", "uninstall portico --namespace $NS-system")).unwrap();
    eventually("the operator to end", async || check(scene.portico.pods(test, "operator").await, Vec::is_empty)).await;
    test.route("missing", "web", "/missing", "missing").await;
    wait_served(&format!("{url}missing"), "500").await;
    load.finish().await;

    test.delete("GatewayClass", "$CLASS").await;
    assert!(!test.get("GatewayClass", "$CLASS").await["metadata"]["finalizers"].is_null());
    let output = finish(scene.uninstall("--namespace $NS-system --yes")).unwrap();
    assert!(output.contains("no operator is running") && output.contains("CRDs stay"), "{output}");
    assert_eq!(dig(&scene.hostname, "A").len(), 1);
    scene.assert_removed().await;
}

/// Makes of the bundle what OLM would, but for what the cluster's own installation has already made.
async fn install_bundle(Scene { test, portico, image, .. }: &Scene) -> Value {
    let mut csv = Value::Null;
    for file in std::fs::read_dir(format!("{ROOT}/bundle/manifests")).unwrap() {
        let text = std::fs::read_to_string(file.unwrap().path()).unwrap();
        let text = text.replace(concat!("localhost/portico:", env!("CARGO_PKG_VERSION")), image);
        let text = text.replace(portico_crds::CONTROLLER_NAME, &portico.controller_name);
        let mut object: Value = serde_saphyr::from_str(&text).unwrap();
        object["metadata"]["namespace"] = json!(portico.namespace);
        match object["kind"].as_str().unwrap() {
            "ClusterServiceVersion" => csv = object,
            "CustomResourceDefinition" | "ClusterRole" => {}
            _ => test.try_apply(&object).await.unwrap(),
        }
    }
    let install = &csv["spec"]["install"]["spec"];
    for permission in install["clusterPermissions"].as_array().unwrap() {
        let (account, rules) = (permission["serviceAccountName"].as_str().unwrap(), &permission["rules"]);
        let marks =
            "labels: {app.kubernetes.io/part-of: portico}, annotations: {portico.dev/controller-name: example.com/$NS}";
        test.apply(&format!(
            "
{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {account}, namespace: $NS-system, {marks}}}}}
---
{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: $NS-{account}, {marks}}}, rules: {rules}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{name: $NS-{account}, {marks}}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS-{account}}}
subjects: [{{kind: ServiceAccount, name: {account}, namespace: $NS-system}}]
"
        ))
        .await;
    }
    let (name, mut spec) = (&install["deployments"][0]["name"], install["deployments"][0]["spec"].clone());
    spec["replicas"] = json!(1);
    spec["template"]["spec"]["securityContext"]["runAsUser"] = json!(ARBITRARY_ID);
    let (metadata, csv_name) = (
        json!({"name": name, "namespace": portico.namespace, "labels": {"olm.owner": csv["metadata"]["name"]}}),
        &csv["metadata"]["name"],
    );
    test.foreign_crds().await;
    kubectl("create --validate=strict --filename -", &csv.to_string()).unwrap();
    for (name, installed) in [("portico", csv_name), ("other", &json!("other.v1"))] {
        let subscription = json!({
            "apiVersion": "operators.coreos.com/v1alpha1", "kind": "Subscription", "metadata": {"name": name},
            "spec": {"name": name, "source": "catalog", "sourceNamespace": "olm"},
        });
        kubectl(&test.expand("create --namespace $NS-system --filename -"), &subscription.to_string()).unwrap();
        let status = json!({"status": {"installedCSV": installed, "lastUpdated": "2026-01-01T00:00:00Z"}});
        let patch =
            format!("patch subscription {name} -n $NS-system --subresource status --type merge --patch {status}");
        kubectl(&test.expand(&patch), "").unwrap();
    }
    test.try_apply(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}))
        .await
        .unwrap();
    csv
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_csv_works_under_any_uid_and_uninstall_removes_dns_first() {
    let scene = Scene::start("csv").await;
    let test = &scene.test;
    let csv = install_bundle(&scene).await;
    let examples: Value =
        serde_json::from_str(csv["metadata"]["annotations"]["alm-examples"].as_str().unwrap()).unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": examples}).to_string();
    kubectl("apply --server-side --force-conflicts --dry-run=server --validate=strict -f -", &list).unwrap();
    // With a drain comes the sidecar, which shares a socket with Envoy.
    test.configure_class(json!({"proxy": {"drain": {"timeoutSeconds": 1}}})).await;
    let url = scene.serve().await;

    let proxy = test.proxy_name("web");
    let deployments = [scene.portico.control_plane_deployment(test).await, proxy.clone()];
    let assigned = json!({"securityContext": {"runAsUser": ARBITRARY_ID, "runAsGroup": 0, "fsGroup": ARBITRARY_ID}});
    for deployment in &deployments {
        test.patch("Deployment", deployment, json!({"spec": {"template": {"spec": assigned}}})).await;
    }
    for deployment in &deployments {
        let rolled = test.wait_rolled_out(deployment).await;
        assert_eq!(rolled["spec"]["template"]["spec"]["securityContext"]["runAsUser"], ARBITRARY_ID);
    }
    wait_served(&url, "app").await;

    let preview = finish(scene.uninstall("-n $NS-system --dry-run")).unwrap();
    let place = |text: &str| preview.find(&test.expand(text)).unwrap_or_else(|| panic!("no {text} in {preview}"));
    assert!(place("(www.$NS.example.com. A)") < place(&format!("delete Service $NS/{proxy}")));
    assert!(!preview.contains("delete CustomResourceDefinition") && !preview.contains("portico-system"), "{preview}");
    let keeping = finish(scene.uninstall("-n $NS-system --dry-run --keep-dns")).unwrap();
    assert!(keeping.contains("stay in DNS because of --keep-dns") && !keeping.contains("DNS records"), "{keeping}");
    assert!(finish(scene.uninstall("-n $NS-system")).unwrap_err().contains("pass --yes"));
    assert_eq!(answer(&url).await, "app");

    // As a cloud's controller would, this holds the Service until the load balancer is gone.
    let release = r#"{"metadata":{"finalizers":null}}"#;
    test.defer(&format!("patch service {proxy} --namespace $NS --type merge --patch {release}"));
    test.patch("Service", &proxy, json!({"metadata": {"finalizers": ["example.com/load-balancer"]}})).await;
    let removal = scene.uninstall("-n $NS-system --yes");
    test.wait("Service", &proxy, "its deletion", |it| !it["metadata"]["deletionTimestamp"].is_null()).await;
    assert_eq!([dig(&scene.hostname, "A"), dig(&scene.hostname, "AAAA")].concat(), [""; 0]);
    assert!(!test.get("Deployment", &proxy).await.is_null());
    test.patch("Service", &proxy, serde_json::from_str(release).unwrap()).await;
    finish(removal).unwrap();
    scene.assert_removed().await;
    let of_olm = kubectl(&test.expand("get subscriptions,clusterserviceversions -n $NS-system --output name"), "");
    assert_eq!(of_olm.unwrap(), "subscription.operators.coreos.com/other\n");
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn uninstall_can_leave_the_records_while_the_operator_runs() {
    let scene = Scene::start("keep").await;
    scene.install_chart();
    scene.serve().await;
    let published = dig(&scene.hostname, "A");
    finish(scene.uninstall("-n $NS-system --keep-dns --yes")).unwrap();
    finish(scene.spawn("helm", "uninstall portico --namespace $NS-system")).unwrap();
    scene.assert_removed().await;
    assert_eq!((published.len(), dig(&scene.hostname, "A")), (1, published));
}
