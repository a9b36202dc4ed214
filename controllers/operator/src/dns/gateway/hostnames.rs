//! The hostnames that a Gateway publishes, out of those that routing lets it serve.

use std::collections::{BTreeMap, BTreeSet};

use portico_crds::DnsParameters;
use portico_routing::exposure::{Exposure, Mention};
use portico_routing::{Kind, ObjectId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hostname {
    /// Whether a valid listener serves it. A name that only a broken listener or a route that fails to attach names
    /// gets no new record, but is not gone either.
    pub is_served: bool,
    /// The namespace that holds it, on a Gateway whose names are exclusive.
    pub holder: Option<String>,
    /// The Gateway, ListenerSets and routes that name it.
    pub sources: BTreeSet<ObjectId>,
}

/// `home` is the Gateway's namespace.
pub fn hostnames(exposure: &Exposure, home: &str, parameters: &DnsParameters) -> BTreeMap<String, Hostname> {
    let is_published = |mention: &&Mention| {
        (mention.parent.kind == Kind::Gateway || parameters.listener_set_hostnames == Some(true))
            && (!mention.source.kind.is_route() || parameters.route_hostnames == Some(true))
    };
    let mut found = BTreeMap::new();
    for (name, mentions) in &exposure.hostnames {
        let mentions: Vec<&Mention> = mentions.iter().filter(is_published).collect();
        if mentions.is_empty() {
            continue;
        }
        let hostname = Hostname {
            is_served: mentions.iter().any(|mention| mention.is_served),
            holder: exposure.is_exclusive.then(|| holder(exposure, home, name, &mentions).to_owned()),
            sources: mentions.iter().map(|mention| mention.source.clone()).collect(),
        };
        found.insert(name.to_string(), hostname);
    }
    found
}

/// A name of the administrator's own listeners is the Gateway's. So is a reserved one that several namespaces serve.
fn holder<'a>(exposure: &'a Exposure, home: &'a str, name: &str, mentions: &[&'a Mention]) -> &'a str {
    if mentions.iter().any(|mention| mention.source == mention.parent && mention.source.key.namespace() == home) {
        return home;
    }
    // Anyone can make a default Gateway, and must not gain another namespace's rights in a zone by it.
    let chosen = mentions.iter().filter(|mention| !mention.is_by_default);
    let users: BTreeSet<&str> = chosen.map(|mention| mention.source.key.namespace()).collect();
    match (exposure.holders.get(name), users.first()) {
        (Some(holding), _) if users.contains(&*holding.namespace) => &holding.namespace,
        (None, Some(only)) if users.len() == 1 => only,
        _ => home,
    }
}
