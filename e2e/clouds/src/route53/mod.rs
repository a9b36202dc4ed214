//! Route53's API of 2013-04-01.

mod changes;
mod iam;

use serde_json::{Value, json};

use crate::{
    Service, Set, State,
    account::{AWS_ACCESS_KEY_ID, AWS_ZONE_ID, random},
    wire::{Answer, Reply, Request, ensure, page},
    zone,
};

const NAMESPACE: &str = "https://route53.amazonaws.com/doc/2013-04-01/";
const SETS_PER_PAGE: usize = 300;
const ZONES_PER_PAGE: usize = 100;
const ZONES_PER_TAG_REQUEST: usize = 10;

pub struct Route53;

impl Service for Route53 {
    fn provider(&self, state: &State) -> Value {
        json!({ "route53": { "hostedZoneID": AWS_ZONE_ID, "endpoint": state.url, "stsEndpoint": state.url } })
    }

    fn secret(&self, state: &State) -> Vec<(&'static str, String)> {
        vec![("aws_access_key_id", AWS_ACCESS_KEY_ID.into()), ("aws_secret_access_key", state.account.secret.clone())]
    }

    fn sign_in(&self, state: &mut State, request: &Request) -> Option<Answer> {
        match request.uri.path() {
            "/" => Some(iam::sts(&mut state.account, request)),
            "/v1/credentials" => Some(iam::pod_identity_agent(&mut state.account, request)),
            _ => None,
        }
    }

    fn authenticate(&self, state: &State, request: &Request) -> Result<(), Reply> {
        let principal = iam::verify(&state.account, request, "route53")?;
        ensure(state.account.admits(principal), || {
            error(403, "AccessDenied", &format!("{principal} is not authorized"))
        })
    }

    fn call(&self, state: &mut State, request: &Request) -> Answer {
        let path: Vec<&str> = request.uri.path().trim_matches('/').split('/').collect();
        match (request.method.as_str(), path.as_slice()) {
            ("GET", ["2013-04-01", "hostedzone"]) => Ok(list_zones(state, request)),
            ("GET", ["2013-04-01", "hostedzone", AWS_ZONE_ID, "rrset"]) => list_sets(state, request),
            ("POST", ["2013-04-01", "hostedzone", AWS_ZONE_ID, "rrset"]) => {
                state.zone = changes::apply(&state.zone, request)?;
                let id = state.submit_change().to_string();
                Ok(change_info("ChangeResourceRecordSets", &id, false))
            }
            ("GET", ["2013-04-01", "hostedzone", id, ..]) | ("POST", ["2013-04-01", "hostedzone", id, "rrset"]) => {
                let zone = zones(state).find(|(zone_id, _)| zone_id == id && path.len() == 3);
                let missing = || error(404, "NoSuchHostedZone", &format!("No hosted zone found with ID: {id}"));
                Ok(response("GetHostedZone", &zone.ok_or_else(missing)?.1))
            }
            ("POST", ["2013-04-01", "tags", "hostedzone"]) => list_tags(state, request),
            ("GET", ["2013-04-01", "change", id]) => {
                let id = id.trim_start_matches('C');
                let in_sync = state.has_propagated(id).ok_or_else(|| error(404, "NoSuchChange", "No such change"))?;
                Ok(change_info("GetChange", id, in_sync))
            }
            _ => Err(error(404, "UnknownOperationException", "No such operation")),
        }
    }

    fn throttled(&self) -> Reply {
        error(400, "Throttling", "Rate exceeded")
    }

    fn unavailable(&self) -> Reply {
        error(503, "ServiceUnavailable", "Try again")
    }
}

fn element(name: &str, inner: impl std::fmt::Display) -> String {
    format!("<{name}>{inner}</{name}>")
}

fn text(name: &str, text: &str) -> String {
    element(name, text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;"))
}

fn response(operation: &str, inner: &str) -> Reply {
    Reply::xml(200, &format!("<{operation}Response xmlns=\"{NAMESPACE}\">{inner}</{operation}Response>"))
}

fn error(status: u16, code: &str, message: &str) -> Reply {
    let error = element("Error", text("Type", "Sender") + &text("Code", code) + &text("Message", message));
    Reply::xml(status, &element("ErrorResponse", error + &text("RequestId", &random())))
}

fn change_info(operation: &str, id: &str, in_sync: bool) -> Reply {
    let status = text("Status", if in_sync { "INSYNC" } else { "PENDING" });
    let fields = text("Id", &format!("/change/C{id}")) + &status + &element("SubmittedAt", jiff::Timestamp::now());
    response(operation, &element("ChangeInfo", fields))
}

/// Each zone's id and XML. The fake's own comes last, so that finding it takes every page.
fn zones(state: &State) -> impl Iterator<Item = (String, String)> {
    let others = state.account.other_zones.iter().enumerate();
    let others = others.map(|(index, (domain, private))| (format!("Z{index}OTHER"), domain, *private));
    others.chain([(AWS_ZONE_ID.to_owned(), &state.zone.domain, state.zone.private)]).map(|(id, domain, private)| {
        let names = text("Id", &format!("/hostedzone/{id}")) + &text("Name", &format!("{domain}."));
        let rest = text("CallerReference", &id) + &element("Config", element("PrivateZone", private));
        (id, element("HostedZone", names + &rest))
    })
}

fn list_zones(state: &State, request: &Request) -> Reply {
    let size = state.page_size.min(ZONES_PER_PAGE);
    let (zones, next) = page(zones(state).map(|(_, xml)| xml), request.number("marker").unwrap_or(0), size);
    let paging =
        element("IsTruncated", next.is_some()) + &next.map(|next| element("NextMarker", next)).unwrap_or_default();
    response("ListHostedZones", &(element("HostedZones", zones.concat()) + &paging + &element("MaxItems", size)))
}

fn list_tags(state: &State, request: &Request) -> Answer {
    let document = changes::parse(request, "ListTagsForResourcesRequest")?;
    let ids = document.descendants().filter(|node| node.has_tag_name("ResourceId")).filter_map(|node| node.text());
    let ids: Vec<&str> = ids.collect();
    let are_known = ids.iter().all(|id| zones(state).any(|(known, _)| known == *id));
    let is_valid = are_known && (1..=ZONES_PER_TAG_REQUEST).contains(&ids.len());
    ensure(is_valid, || error(400, "InvalidInput", "ResourceIds must name between 1 and 10 hosted zones"))?;
    let tag_set = |id: &str| {
        let tag = text("Key", "cluster") + &text("Value", if id == AWS_ZONE_ID { "one" } else { "other" });
        let resource = text("ResourceType", "hostedzone") + &text("ResourceId", id);
        element("ResourceTagSet", resource + &element("Tags", element("Tag", tag)))
    };
    Ok(response("ListTagsForResources", &element("ResourceTagSets", ids.into_iter().map(tag_set).collect::<String>())))
}

/// The name and type say where to start. They are no filter.
fn list_sets(state: &State, request: &Request) -> Answer {
    let (name, kind) = (request.query("name"), request.query("type"));
    ensure(name.is_some() || kind.is_none(), || error(400, "InvalidInput", "A type needs a name"))?;
    let name = name.unwrap_or_default().replace("\\052", "*");
    let start = zone::key(&name, &kind.unwrap_or_default(), request.query("identifier").as_deref());
    let size = request.number("maxitems").unwrap_or(SETS_PER_PAGE).min(SETS_PER_PAGE).min(state.page_size);
    let mut rest = state.zone.sets.range(start..).map(|(_, set)| set);
    let sets = element("ResourceRecordSets", rest.by_ref().take(size).map(set_xml).collect::<String>());
    let next = rest.next().map(|set| {
        let identifier = set.routing.as_deref().map(|routing| text("NextRecordIdentifier", routing));
        text("NextRecordName", &escaped(set)) + &text("NextRecordType", &set.kind) + &identifier.unwrap_or_default()
    });
    let paging = element("IsTruncated", next.is_some()) + &next.unwrap_or_default() + &element("MaxItems", size);
    Ok(response("ListResourceRecordSets", &(sets + &paging)))
}

fn escaped(set: &Set) -> String {
    set.name.replace('*', "\\052") + "."
}

fn set_xml(set: &Set) -> String {
    let mut xml = text("Name", &escaped(set)) + &text("Type", &set.kind);
    if let Some(identifier) = &set.routing {
        xml += &(text("SetIdentifier", identifier) + &element("Weight", 1));
    }
    let values = set.records.iter().map(|record| record.value.as_str());
    xml += &match &set.alias_zone {
        Some(zone) => {
            let target = text("HostedZoneId", zone) + &text("DNSName", &values.collect::<String>());
            element("AliasTarget", target + &element("EvaluateTargetHealth", false))
        }
        None => {
            let records: String = values.map(|value| element("ResourceRecord", text("Value", value))).collect();
            element("TTL", set.ttl()) + &element("ResourceRecords", records)
        }
    };
    element("ResourceRecordSet", xml)
}
