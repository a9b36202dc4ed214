//! The Helm chart and the OLM bundle.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use clap::Parser;
use portico_operator::Settings;
use portico_packaging::packages;
use portico_packaging::permissions::{Holder, RULES, Scope};
use serde_json::{Value, json};

use crate::install::{objects, options};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const CSV: &str = "bundle/manifests/portico.clusterserviceversion.yaml";

type Objects = BTreeMap<String, Value>;

fn by_name(objects: Vec<Value>) -> Objects {
    let name = |it: &Value| format!("{}/{}", it["kind"].as_str().unwrap(), it["metadata"]["name"].as_str().unwrap());
    objects.into_iter().filter(|object| !object.is_null()).map(|object| (name(&object), object)).collect()
}

fn render(namespace: &str, values: &Value) -> Result<Objects, String> {
    let mut helm = Command::new(format!("{ROOT}/.tools/bin/helm"));
    helm.args(["template", "portico", &format!("{ROOT}/charts/portico"), "--namespace", namespace, "--values", "-"]);
    helm.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut helm = helm.spawn().expect("helm is missing: run `make tools`");
    helm.stdin.take().unwrap().write_all(values.to_string().as_bytes()).unwrap();
    let output = helm.wait_with_output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into_owned());
    }
    Ok(by_name(serde_saphyr::from_multiple(std::str::from_utf8(&output.stdout).unwrap()).unwrap()))
}

fn take_variables(objects: &mut Objects) -> Vec<Value> {
    let pod = &mut objects.get_mut("Deployment/portico-operator").unwrap()["spec"]["template"]["spec"];
    serde_json::from_value(pod["containers"][0]["env"].take()).unwrap()
}

fn generated(arguments: &str, path: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&packages::files(&options(arguments).unwrap(), None).unwrap()[path]).unwrap()
}

#[test]
fn the_generated_files_are_up_to_date() {
    let files = packages::files(&options("").unwrap(), None).unwrap();
    for (path, text) in &files {
        let stored = std::fs::read_to_string(Path::new(ROOT).join(path)).unwrap_or_default();
        assert!(stored == *text, "{path} is out of date: run `make generate`");
    }
    for entry in std::fs::read_dir(format!("{ROOT}/bundle/manifests")).unwrap() {
        let path = format!("bundle/manifests/{}", entry.unwrap().file_name().display());
        assert!(files.contains_key(&path), "{path} is no longer generated: run `make generate`");
    }
}

#[test]
fn the_chart_installs_what_the_manifests_do() {
    let mut chart = render("123", &json!({"imagePullSecrets": [{"name": "mirror"}]})).unwrap();
    let mut manifests = by_name(objects(&options("--namespace 123 --image-pull-secret mirror").unwrap()));
    manifests.remove("Namespace/123").unwrap();
    // The chart also spells out the flags that the manifests leave at their defaults.
    let variables = take_variables(&mut chart);
    take_variables(&mut manifests).iter().for_each(|variable| assert!(variables.contains(variable), "{variable}"));

    assert_eq!(Vec::from_iter(chart.keys()), Vec::from_iter(manifests.keys()));
    for (name, mut object) in chart {
        let annotations = object["metadata"]["annotations"].as_object_mut().unwrap();
        let is_kept = annotations.remove("helm.sh/resource-policy").is_some();
        if annotations.is_empty() {
            object["metadata"].as_object_mut().unwrap().remove("annotations");
        }
        assert!(object == manifests[&name], "{name} differs: {object:#}");
        assert_eq!(is_kept, !["-operator", "-view", "-edit"].iter().any(|ending| name.ends_with(ending)), "{name}");
    }
}

#[test]
fn values_reach_the_pod_as_they_were_written() {
    #[derive(Parser)]
    struct Operator {
        #[command(flatten)]
        settings: Settings,
    }
    let text = "a: {{ .Release.Name }}\n- \"b\" # c";
    let image = format!("mirror.example.com:5000/portico:1@sha256:{}", "0".repeat(64));
    let values = json!({
        "image": image,
        "controllerName": "example.com/other",
        "certificateDays": 30,
        "openshiftDns": false,
        "awsRoleArn": "arn:aws:iam::1:role/portico",
        "installCrds": false,
        "podLabels": {"team": "no", "app.kubernetes.io/name": "other"},
        "podAnnotations": {"note": text},
        "serviceAccountAnnotations": {"note": text},
        "tolerations": [{"operator": "Exists"}],
        "extraEnv": [{"name": "NOTE", "value": text}],
    });
    let mut chart = render("other", &values).unwrap();
    let pod = &chart["Deployment/portico-operator"]["spec"]["template"];
    assert_eq!(pod["metadata"]["labels"], json!({"team": "no", "app.kubernetes.io/name": "portico-operator"}));
    assert_eq!(pod["metadata"]["annotations"]["note"], text);
    assert_eq!(pod["spec"]["tolerations"], values["tolerations"]);
    assert_eq!(pod["spec"]["containers"][0]["image"], image);
    assert_eq!(chart["ServiceAccount/portico-operator"]["metadata"]["annotations"]["note"], text);

    let variables = take_variables(&mut chart);
    assert_eq!(variables.last(), Some(&values["extraEnv"][0]));
    let flags = <Operator as clap::CommandFactory>::command();
    let arguments = variables.iter().filter_map(|variable| {
        let flag = flags
            .get_arguments()
            .find(|flag| flag.get_env().is_some_and(|name| name.to_str() == variable["name"].as_str()))?;
        Some(format!("--{}={}", flag.get_long()?, variable["value"].as_str()?))
    });
    let settings = Operator::try_parse_from(["operator".to_owned()].into_iter().chain(arguments)).unwrap().settings;
    assert_eq!((settings.installation.image, settings.certificate_days), (image, 30));
    assert_eq!(settings.openshift.identity.aws_role_arn.as_deref(), values["awsRoleArn"].as_str());
    assert!(!settings.openshift.openshift_dns && settings.openshift.identity.azure_client_id.is_none());

    let first = by_name(objects(&options("").unwrap()));
    let shared = chart.iter().filter(|(name, it)| it["metadata"]["namespace"].is_null() && first.contains_key(*name));
    assert_eq!(shared.map(|(name, _)| name.as_str()).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_schema_names_a_bad_value() {
    for (name, value) in [
        ("replica", json!(3)),
        ("replicas", json!(-1)),
        ("image", json!("a$(b)")),
        ("controllerName", json!("portico")),
        ("logLevel", json!("loud")),
        ("imagePullPolicy", json!("Sometimes")),
    ] {
        let refusal = render("portico-system", &json!({name: value})).map(drop).unwrap_err();
        assert!(refusal.contains(name) && refusal.contains("schema"), "{refusal}");
    }
}

#[test]
fn the_csv_grants_the_cluster_wide_rules_and_no_others() {
    let csv = &generated("", CSV)[0];
    let install = &csv["spec"]["install"]["spec"];
    assert!(install["permissions"].is_null(), "OLM would grant these in every namespace");
    let granted = install["clusterPermissions"].as_array().unwrap();
    for (holder, account) in [(Holder::Operator, "portico-operator"), (Holder::ControlPlane, "portico-control-plane")] {
        let rules = granted.iter().find(|it| it["serviceAccountName"] == account).unwrap()["rules"].as_array().unwrap();
        let wanted = RULES.iter().filter(|rule| rule.holder == holder && rule.scope == Scope::Cluster);
        let wanted: Vec<_> = wanted.map(|rule| json!([rule.resources, rule.verbs])).collect();
        assert_eq!(rules.iter().map(|rule| json!([rule["resources"], rule["verbs"]])).collect::<Vec<_>>(), wanted);
    }
}

#[test]
fn the_csv_has_an_example_of_each_kind() {
    let csv = &generated("", CSV)[0];
    let examples: Vec<Value> =
        serde_json::from_str(csv["metadata"]["annotations"]["alm-examples"].as_str().unwrap()).unwrap();
    for crd in portico_crds::definitions() {
        let kind = crd.spec.names.kind;
        assert!(examples.iter().any(|example| example["kind"] == kind), "add a {kind} to install/bundle/examples.yaml");
    }
}

#[test]
fn only_a_bundle_with_digests_claims_to_work_disconnected() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let (image, envoy) = (format!("example.com/portico:1@{digest}"), format!("example.com/envoy@{digest}"));
    let claim = |arguments: &str| {
        generated(arguments, CSV)[0]["metadata"]["annotations"]["features.operators.openshift.io/disconnected"].take()
    };
    let pinned = format!("--image {image} --envoy-image {envoy}");
    assert_eq!([claim(&format!("--image {image}")), claim(&pinned)], ["false", "true"]);

    let catalog = generated(&pinned, "bundle/catalog/portico.yaml");
    let images: Vec<_> = catalog[2]["relatedImages"].as_array().unwrap().iter().map(|it| it["image"].clone()).collect();
    assert_eq!(images, [image, envoy, concat!("example.com/portico-bundle:v", env!("CARGO_PKG_VERSION")).to_owned()]);
    assert_eq!(catalog[1]["entries"][0]["name"], catalog[2]["name"]);
}
