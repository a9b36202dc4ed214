//! The namespaces that a ControlPlane is limited to.

use kube::core::{Selector, SelectorExt};
use portico_crds::WatchedNamespaces;
use portico_routing::api::Labels;

/// `labels` is `None` for a namespace that is not known, which must not pass a selector that only excludes.
pub fn includes(watched: &WatchedNamespaces, name: &str, labels: Option<&Labels>) -> bool {
    let selector = watched.selector.clone().and_then(|selector| Selector::try_from(selector).ok());
    watched.names.iter().flatten().any(|listed| listed == name)
        || selector.zip(labels).is_some_and(|(selector, labels)| selector.matches(labels))
}
