//! The backends that a route names. The engine knows them only for routes that are in force and may reach them.

use std::collections::BTreeSet;

use portico_routing::api::{Filter, Object, Target};
use portico_routing::{Key, ObjectId};

use super::change::Objects;

/// Those of the route's version in force, and of each that may come to be.
pub fn backends_of(objects: Objects<'_>, route: &ObjectId) -> BTreeSet<Key> {
    let mut targets = Vec::new();
    for object in objects.versions(route) {
        let Object::Route(_, version) = object else { continue };
        for rule in version.spec.rules.iter().flatten() {
            targets.extend(rule.filters.iter().flat_map(called_by));
            for backend in &rule.backend_refs {
                targets.push(backend.target());
                targets.extend(backend.filters.iter().flat_map(called_by));
            }
        }
    }
    targets.iter().map(|target| target.key(route.key.namespace())).collect()
}

fn called_by(filter: &Filter) -> impl Iterator<Item = Target<'_>> {
    let mirror = filter.request_mirror.iter().map(|mirror| mirror.backend_ref.target());
    mirror.chain(filter.external_auth.iter().map(|auth| auth.backend_ref.target()))
}
