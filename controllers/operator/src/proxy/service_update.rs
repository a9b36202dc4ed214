//! Bringing a live Service to what is wanted, without replacing its load balancer unasked.

use portico_common::names;
use portico_crds::{Platform, Reason};
use portico_routing::status::Problem;
use portico_runtime::apply;
use serde_json::{Value, json};

use super::Proxy;
use super::service::{MADE_WITH, WantedService};
use crate::address::{FORMER_ADDRESSES, load_balancer_addresses};
use crate::objects::APPROVAL_ANNOTATION;
use crate::owned::{Error, Live};

impl Proxy<'_> {
    /// A problem that it returns leaves the Service as it was.
    pub(super) async fn ensure_service(
        &self,
        wanted: &WantedService,
        platform: Option<Platform>,
    ) -> Result<Option<Problem>, Error> {
        let Self { context, gateway, owner, key } = self;
        let (services, mut object) = (&context.owned.services, wanted.object.clone());
        object["spec"]["selector"] = self.selector();
        let live = services.find(key, owner).await?;
        if let Some(live) = &live {
            let body = live.body();
            if let Some(change) = replacing_change(&body, &object) {
                // Good for this change to this Service only, so that an approval left in place approves nothing more.
                let token = names::hash(&[&live.uid, &change]);
                if gateway.approval.as_ref() != Some(&token) {
                    let message = format!(
                        "Changing {change} replaces the load balancer and its address. Service {key} stays as it is \
                         until the Gateway is annotated with {APPROVAL_ANNOTATION}={token}"
                    );
                    return Ok(Some(Problem::new(Reason::ReplacementPending, message)));
                }
                services.prune(&key.namespace, owner.uid).await?;
                return Err(Error::Terminating { kind: services.resource.kind.clone(), key: key.clone() });
            }
            if let Some(ports) = renumbered_back(&body, &object) {
                services.merge(key, json!({"spec": {"ports": ports}})).await?;
            }
            if matches!(platform, Some(Platform::Gcp | Platform::Azure)) {
                object["metadata"]["annotations"][FORMER_ADDRESSES] = json!(former_addresses(live, &object));
            }
        }
        match services.write(key, owner, live.as_deref(), object).await {
            Err(Error::Api { error, .. })
                if !wanted.expected.is_empty() && apply::describe(&error).contains("spec.ipFamil") =>
            {
                Ok(Some(Problem::new(Reason::AddressNotUsable, format!("spec.addresses: {}", apply::describe(&error)))))
            }
            written => written.map(|_| None),
        }
    }
}

/// What differs between `live` and `wanted` and cannot be changed in place, in words.
pub fn replacing_change(live: &Value, wanted: &Value) -> Option<String> {
    let family = &wanted["spec"]["ipFamilies"][0];
    if !family.is_null() && *family != live["spec"]["ipFamilies"][0] {
        return Some(format!("the primary IP family to {family}"));
    }
    let made_with = |service: &Value| service["metadata"]["annotations"][MADE_WITH].as_str().unwrap_or("{}").to_owned();
    let stays_balanced = [live, wanted].iter().all(|service| service["spec"]["type"] == "LoadBalancer");
    (stays_balanced && made_with(live) != made_with(wanted))
        .then(|| format!("{} to {}", made_with(live), made_with(wanted)))
}

/// Where the scope changes in place, the status keeps the old addresses for a while. They are noted for as long as
/// it does, so that an internal address is never published to a public zone.
fn former_addresses(live: &Live, wanted: &Value) -> Option<String> {
    let (body, current) = (live.body(), load_balancer_addresses(live));
    let annotations = &body["metadata"]["annotations"];
    if annotations[names::SCOPE_ANNOTATION] != wanted["metadata"]["annotations"][names::SCOPE_ANNOTATION] {
        // Going back before the platform has acted makes the noted addresses the right ones again.
        let noted = annotations[FORMER_ADDRESSES].as_str() == Some(&current.join(","));
        return (!current.is_empty() && !noted).then(|| current.join(","));
    }
    let noted = annotations[FORMER_ADDRESSES].as_str()?;
    noted.split(',').any(|former| current.iter().any(|address| address == former)).then(|| noted.to_owned())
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
