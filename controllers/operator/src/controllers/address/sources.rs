//! Where a Gateway's addresses come from: its load balancer, its cluster IPs or Nodes.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use portico_crds::{AddressParameters, NodeAddressType};

use crate::objects::Address;
use crate::objects::nodes::Node;

/// Gateway API's limit.
const MAX_ADDRESSES: usize = 16;
const EXCLUDED_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// Without repeats, and as many as a status holds.
pub fn status_addresses(values: &[String]) -> Vec<Address> {
    let mut seen = BTreeSet::new();
    let address = |value: &String| {
        let type_ = if value.parse::<IpAddr>().is_ok() { "IPAddress" } else { "Hostname" };
        Address { r#type: type_.to_owned(), value: value.clone() }
    };
    values.iter().filter(|value| seen.insert(*value)).take(MAX_ADDRESSES).map(address).collect()
}

/// Which Nodes' addresses a Gateway may use.
pub struct NodeChoice<'a> {
    pub parameters: &'a AddressParameters,
    pub internal: bool,
    /// The Service's, as `IPv4` and `IPv6`.
    pub families: &'a [String],
    /// The Nodes that run a ready proxy, if only those answer.
    pub with_proxy: Option<BTreeSet<String>>,
    /// These are kept while they are good, so that a new Node does not change DNS.
    pub published: &'a [Address],
}

impl NodeChoice<'_> {
    /// `nodes` are in order of name, and so is the result.
    pub fn addresses(&self, nodes: &[Arc<Node>]) -> Vec<String> {
        let answers = |node: &Node| self.with_proxy.as_ref().is_none_or(|names| names.contains(&node.name));
        let mut usable: Vec<&Node> = nodes.iter().map(AsRef::as_ref).collect();
        usable.retain(|node| node.ready && node.matches(self.parameters.node_selector.as_ref()) && answers(node));
        // Control-plane Nodes carry this label even where they are the only ones.
        if usable.iter().any(|node| !node.labels.contains_key(EXCLUDED_LABEL)) {
            usable.retain(|node| !node.labels.contains_key(EXCLUDED_LABEL));
        }
        let candidates: Vec<&String> = usable.into_iter().flat_map(|node| self.of_node(node)).collect();
        let mut by_preference = candidates.clone();
        by_preference.sort_by_key(|candidate| !self.published.iter().any(|address| address.value == **candidate));
        by_preference.truncate(MAX_ADDRESSES);
        candidates.into_iter().filter(|candidate| by_preference.contains(candidate)).cloned().collect()
    }

    fn of_node<'n>(&self, node: &'n Node) -> Vec<&'n String> {
        use NodeAddressType::{ExternalIP, InternalIP};
        let default: &[_] = if self.internal { &[InternalIP] } else { &[ExternalIP, InternalIP] };
        let served = |address: &&String| match address.parse::<IpAddr>() {
            Ok(ip) => self.families.iter().any(|family| (family == "IPv4") == ip.is_ipv4()),
            Err(_) => true,
        };
        let of_type = |wanted: &NodeAddressType| -> Vec<_> {
            node.addresses
                .iter()
                .filter(|(type_, _)| type_ == wanted)
                .map(|(_, address)| address)
                .filter(served)
                .collect()
        };
        let types = self.parameters.node_address_types.as_deref().unwrap_or(default);
        types.iter().map(of_type).find(|found| !found.is_empty()).unwrap_or_default()
    }
}
