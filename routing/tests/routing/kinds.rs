//! The table of kinds, held to the CRDs that define them.

use portico_routing::kind::{Scope, Startup};
use portico_routing::{Kind, PORTICO_GROUP};

#[test]
fn porticos_kinds_are_listed_as_their_crds_define_them() {
    let definitions = portico_crds::definitions();
    for kind in Kind::ALL.iter().filter(|kind| kind.group() == PORTICO_GROUP) {
        let crd = definitions.iter().find(|crd| crd.spec.names.kind == kind.name()).unwrap();
        assert_eq!(crd.metadata.name, Some(kind.crd_name()));
        assert_eq!(crd.spec.scope == "Namespaced", kind.is_namespaced(), "{kind}");
        let versions: Vec<&str> = crd.spec.versions.iter().map(|version| version.name.as_str()).collect();
        assert_eq!(versions, kind.versions(), "{kind}");
    }
}

#[test]
fn no_replica_serves_without_a_kind_that_guards_routes() {
    for kind in Kind::ALL.iter().filter(|kind| kind.is_guard()) {
        assert!([Startup::Required, Startup::RequiredWithCrd].contains(&kind.startup()), "{kind}");
        assert_ne!(kind.scope(), Scope::WatchedNamespaces, "{kind}");
    }
}

#[test]
fn every_policy_guards_routes() {
    for kind in Kind::ALL.iter().filter(|kind| kind.is_policy()) {
        assert!(kind.is_guard(), "{kind}");
    }
}

#[test]
fn a_kind_is_found_by_its_group_and_name() {
    for kind in Kind::ALL {
        assert_eq!(Kind::find(kind.group(), kind.name()), Some(*kind));
    }
    assert_eq!(Kind::find("example.com", "Service"), None);
}
