//! Which Gateway API CRDs the operator creates or upgrades.

use std::path::Path;
use std::sync::Arc;

use kube::ResourceExt;
use portico_operator::controllers::gateway_api::due;
use portico_operator::objects::Definition;
use serde_json::json;

const GROUP: &str = "gateway.networking.k8s.io";

#[test]
fn crds_follow_the_carried_release_only_if_all_are_porticos_and_none_is_newer() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("carried-crds");
    std::fs::create_dir_all(&folder).unwrap();
    for plural in ["a", "b"] {
        let annotations = json!({format!("{GROUP}/bundle-version"): "v1.6.3", format!("{GROUP}/channel"): "standard"});
        let metadata = json!({"name": format!("{plural}.{GROUP}"), "annotations": annotations});
        let crd =
            json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata});
        std::fs::write(folder.join(format!("{GROUP}_{plural}.yaml")), crd.to_string()).unwrap();
    }
    let (current, older) = ("v1.6.3/standard", "v1.5.1/standard");
    let ours = |release| (release, Some(release));
    for (installed, wanted) in [
        (vec![], "ab"),
        (vec![(current, None)], "b"),
        (vec![ours(current), ours(current)], ""),
        (vec![ours(older)], "ab"),
        (vec![ours(current), ours(older)], "b"),
        (vec![(older, None)], ""),
        (vec![ours(older), (older, None)], ""),
        (vec![(older, Some("v1.4.1/standard"))], ""),
        (vec![ours("v1.10.0/standard")], ""),
        (vec![ours("v1.5.1/experimental")], ""),
        (vec![ours("v1.6.0-rc.1/standard")], ""),
    ] {
        let definition = |((release, installed_as), plural): (&(&str, Option<&str>), &str)| {
            let (bundle_version, channel) = release.split_once('/').map(|(a, b)| (a.into(), b.into())).unzip();
            let (name, installed_as) = (format!("{plural}.{GROUP}"), installed_as.map(str::to_owned));
            Arc::new(Definition { name, uid: None, generation: None, bundle_version, channel, installed_as })
        };
        let definitions: Vec<_> = installed.iter().zip(["a", "b"]).map(definition).collect();
        let due = due(&folder, &definitions).unwrap();
        assert_eq!(due.iter().map(|crd| crd.name_any().remove(0)).collect::<String>(), wanted, "{installed:?}");
    }
}
