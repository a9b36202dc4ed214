//! A Gateway's Service.

use std::collections::BTreeSet;
use std::net::IpAddr;

use portico_routing::listeners::{Port, Transport};
use portico_routing::status::Problem;
use serde_json::{Value, json};

use crate::operator::objects::Gateway;
use crate::operator::owned::{Error, Owned, Owner};
use crate::operator::parameters::ServiceType;
use crate::runtime::{Key, apply};

/// `spec.loadBalancerIP` holds one address; this is how a pair is asked for.
const ADDRESS_PAIR_ANNOTATION: &str = "metallb.io/loadBalancerIPs";

/// The static addresses in `spec.addresses`, IPv4 first. An entry without a value takes whatever is assigned.
pub fn requested_addresses(gateway: &Gateway) -> BTreeSet<IpAddr> {
    gateway.api.spec.addresses.iter().filter_map(|address| address.value.parse().ok()).collect()
}

/// Static addresses go to the load balancer, which decides. `externalIPs` would let a Gateway seize any address.
pub fn spec(gateway: &Gateway, type_: ServiceType, ports: &BTreeSet<Port>, selector: &Value) -> Result<Value, Problem> {
    let unusable = |cause: &str| Err(Problem::new("AddressNotUsable", format!("spec.addresses: {cause}")));
    let ports: Vec<Value> = ports
        .iter()
        .map(|Port { number, transport }| {
            let protocol = if *transport == Transport::Udp { "UDP" } else { "TCP" };
            let name = format!("{}-{number}", protocol.to_lowercase());
            json!({"name": name, "protocol": protocol, "port": number, "targetPort": number})
        })
        .collect();
    let mut spec = json!({"type": type_, "selector": selector, "ports": ports, "ipFamilyPolicy": "PreferDualStack"});
    match Vec::from_iter(requested_addresses(gateway))[..] {
        [] => {}
        _ if type_ != ServiceType::LoadBalancer => return unusable("a static address needs a LoadBalancer Service"),
        [address] => {
            spec["loadBalancerIP"] = json!(address);
            if gateway.api.spec.addresses.iter().all(|address| !address.value.is_empty()) {
                spec["ipFamilyPolicy"] = json!("SingleStack");
                spec["ipFamilies"] = json!([if address.is_ipv4() { "IPv4" } else { "IPv6" }]);
            }
        }
        [IpAddr::V4(_), IpAddr::V6(_)] => spec["ipFamilyPolicy"] = json!("RequireDualStack"),
        _ => return unusable("a load balancer has at most one IPv4 and one IPv6 address"),
    }
    Ok(spec)
}

pub fn annotate(mut metadata: Value, gateway: &Gateway) -> Value {
    if let [first, second] = Vec::from_iter(requested_addresses(gateway))[..] {
        metadata["annotations"][ADDRESS_PAIR_ANNOTATION] = json!(format!("{first},{second}"));
    }
    metadata
}

/// Returns a problem if the cluster, or the Service as it was made, lacks the family of a requested address.
pub async fn ensure(services: &Owned, key: &Key, owner: &Owner<'_>, wanted: Value) -> Result<Option<Problem>, Error> {
    let live = services.find(key, owner).await?;
    if let Some(ports) = live.as_ref().and_then(|live| renumbered_back(&live.body(), &wanted)) {
        services.merge(key, json!({"spec": {"ports": ports}})).await?;
    }
    let names_a_family = wanted["spec"]["ipFamilyPolicy"] != "PreferDualStack";
    match services.write(key, owner, live.as_deref(), wanted).await {
        Err(Error::Api { error, .. })
            if names_a_family
                && apply::code(&error) == Some(422)
                && apply::describe(&error).contains("spec.ipFamil") =>
        {
            Ok(Some(Problem::new("AddressNotUsable", format!("spec.addresses: {}", apply::describe(&error)))))
        }
        written => written.map(|_| None),
    }
}

/// Ports merge by number and protocol. After either was edited, an apply would add a second port of the same name,
/// and be refused. Returns the live ports with such edits undone, if there are any.
fn renumbered_back(live: &Value, wanted: &Value) -> Option<Vec<Value>> {
    let (live, wanted) = (live["spec"]["ports"].as_array()?, wanted["spec"]["ports"].as_array()?);
    let mut ports = live.clone();
    for port in &mut ports {
        if let Some(original) = wanted.iter().find(|original| original["name"] == port["name"]) {
            port["port"] = original["port"].clone();
            port["protocol"] = original["protocol"].clone();
        }
    }
    (ports != *live).then_some(ports)
}
