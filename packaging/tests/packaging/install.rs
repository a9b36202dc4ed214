//! The install manifests.

use clap::Parser;
use portico_packaging::permissions::{Holder, RULES};
use portico_packaging::{self as install, Options};
use serde_json::Value;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    options: Options,
}

pub fn options(arguments: &str) -> Result<Options, clap::Error> {
    Command::try_parse_from(["manifests"].into_iter().chain(arguments.split_whitespace())).map(|it| it.options)
}

/// What `portico manifests` prints, as a client reads it.
pub fn objects(options: &Options) -> Vec<Value> {
    install::objects::all(options).iter().map(|object| serde_json::to_value(object).unwrap()).collect()
}

#[test]
fn the_yaml_reads_back_as_the_same_objects_even_with_names_that_look_like_other_types() {
    for namespace in ["portico-system", "123", "no", "null", "1e3"] {
        let objects = objects(&options(&format!("--namespace {namespace}")).unwrap());
        let yaml = install::to_yaml(&objects).unwrap();
        assert_eq!(serde_saphyr::from_multiple::<Value>(&yaml).unwrap(), objects, "{namespace}");
    }
}

#[test]
fn no_permission_is_a_wildcard_or_over_rbac() {
    for rule in RULES.iter() {
        assert!(![rule.resources, rule.verbs, &[rule.group]].concat().iter().any(|word| word.contains('*')));
        assert_ne!(rule.group, "rbac.authorization.k8s.io");
    }
}

#[test]
fn the_control_plane_writes_only_status_events_and_leases() {
    let writing =
        RULES.iter().filter(|rule| rule.holder == Holder::ControlPlane && rule.verbs != ["get", "list", "watch"]);
    for resource in writing.flat_map(|rule| rule.resources) {
        assert!(resource.ends_with("/status") || ["events", "leases"].contains(resource), "{resource}");
    }
}

#[test]
fn two_installations_share_only_the_crds() {
    let identities = |arguments| -> Vec<_> {
        let objects = objects(&options(arguments).unwrap()).into_iter();
        objects
            .map(|it| (it["kind"].clone(), it["metadata"]["namespace"].clone(), it["metadata"]["name"].clone()))
            .collect()
    };
    let second = identities("--namespace other --controller-name example.com/other");
    for identity in identities("") {
        assert_eq!(second.contains(&identity), identity.0 == "CustomResourceDefinition", "{identity:?}");
    }
}

#[test]
fn bad_options_are_refused() {
    for arguments in ["--namespace Portico", "--namespace a-", "--controller-name portico", "--image a$(b)", "--image="]
    {
        assert!(options(arguments).is_err(), "{arguments}");
    }
}

#[test]
fn a_version_replaces_the_images_tag_and_digest() {
    for image in ["example.com:5000/portico", "example.com:5000/portico:1", "example.com:5000/portico:1@sha256:00"] {
        let installation = options(&format!("--image {image}")).unwrap().installation;
        assert_eq!(installation.image_at("2"), "example.com:5000/portico:2");
    }
}
