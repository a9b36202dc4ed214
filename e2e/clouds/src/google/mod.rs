//! Cloud DNS, version 1.

mod iam;

use serde_json::{Value, json};

use crate::{
    Service, Set, State, Zone,
    account::GOOGLE_PROJECT,
    wire::{Answer, Reply, Request, ensure, has_only, page},
    zone::is_quoted_text,
};

const ZONE_NAME: &str = "fake-zone";
const SETS_PER_PAGE: usize = 500;
const MAX_SETS_PER_DIRECTION: usize = 1_000;
const MAX_DATA_BYTES: usize = 100_000;
const MAX_RECORDS_PER_SET: usize = 100;

pub struct Google;

impl Service for Google {
    fn provider(&self, state: &State) -> Value {
        json!({ "google": { "managedZone": ZONE_NAME, "endpoint": state.url } })
    }

    fn secret(&self, state: &State) -> Vec<(&'static str, String)> {
        vec![("service_account.json", iam::key_file(&state.account).to_string())]
    }

    fn sign_in(&self, state: &mut State, request: &Request) -> Option<Answer> {
        iam::sign_in(&mut state.account, request)
    }

    fn authenticate(&self, state: &State, request: &Request) -> Result<(), Reply> {
        let principal = iam::principal(&state.account, request);
        let principal = principal.ok_or_else(|| error(401, "authError", "Invalid authentication credentials"))?;
        ensure(state.account.admits(principal), || error(403, "forbidden", "Forbidden"))
    }

    fn call(&self, state: &mut State, request: &Request) -> Answer {
        let path: Vec<&str> = request.uri.path().split('/').skip(1).collect();
        let ["dns", "v1", "projects", GOOGLE_PROJECT, "managedZones", ZONE_NAME, rest @ ..] = path.as_slice() else {
            return Err(missing("parameters.managedZone"));
        };
        let body = match (request.method.as_str(), rest) {
            ("GET", []) => json!({
                "kind": "dns#managedZone",
                "id": "1",
                "name": ZONE_NAME,
                "dnsName": format!("{}.", state.zone.domain),
                "visibility": if state.zone.private { "private" } else { "public" },
            }),
            ("GET", ["rrsets"]) => {
                let size = request.number("maxResults").unwrap_or(SETS_PER_PAGE).min(state.page_size);
                let (sets, next) =
                    page(state.zone.sets().map(set_json), request.number("pageToken").unwrap_or(0), size);
                let mut body = json!({ "kind": "dns#resourceRecordSetsListResponse", "rrsets": sets });
                if let Some(next) = next {
                    body["nextPageToken"] = next.to_string().into();
                }
                body
            }
            ("POST", ["changes"]) => {
                state.zone = apply(&state.zone, request)?;
                change_json(&state.submit_change().to_string(), false)
            }
            ("GET", ["changes", id]) => {
                change_json(id, state.has_propagated(id).ok_or_else(|| missing("parameters.changeId"))?)
            }
            _ => return Err(Reply::empty(404)),
        };
        Ok(Reply::json(200, &body))
    }

    fn throttled(&self) -> Reply {
        error(403, "rateLimitExceeded", "Rate limit exceeded")
    }

    fn unavailable(&self) -> Reply {
        error(503, "backendError", "Try again")
    }
}

fn error(status: u16, reason: &str, message: &str) -> Reply {
    let errors = json!([{ "domain": "global", "reason": reason, "message": message }]);
    Reply::json(status, &json!({ "error": { "code": status, "message": message, "errors": errors } }))
}

fn missing(resource: &str) -> Reply {
    error(404, "notFound", &format!("The '{resource}' resource does not exist."))
}

fn invalid(what: &str) -> Reply {
    error(400, "invalid", &format!("Invalid value: {what}"))
}

fn change_json(id: &str, is_done: bool) -> Value {
    json!({ "kind": "dns#change", "id": id, "status": if is_done { "done" } else { "pending" } })
}

fn set_json(set: &Set) -> Value {
    let name = format!("{}.", set.name);
    let mut json = json!({ "kind": "dns#resourceRecordSet", "name": name, "type": set.kind, "ttl": set.ttl() });
    match set.routing {
        Some(_) => json["routingPolicy"] = json!({ "wrr": { "items": [{ "weight": 1, "rrdatas": set.values() }] } }),
        None => json["rrdatas"] = json!(set.values()),
    }
    json
}

/// The zone as it is after the request: all deletions, then all additions, or nothing.
fn apply(zone: &Zone, request: &Request) -> Result<Zone, Reply> {
    let change = request.json(&["additions", "deletions", "kind"]).ok_or_else(|| invalid("entity.change"))?;
    let read = |field: &str| change[field].as_array().into_iter().flatten().map(read_set).collect::<Option<Vec<_>>>();
    let deletions = read("deletions").ok_or_else(|| invalid("entity.change.deletions"))?;
    let additions = read("additions").ok_or_else(|| invalid("entity.change.additions"))?;
    ensure(deletions.len() + additions.len() > 0, || error(400, "required", "The change is empty."))?;
    let bytes: usize = deletions.iter().chain(&additions).flat_map(Set::values).map(str::len).sum();
    let is_within_quota = deletions.len().max(additions.len()) <= MAX_SETS_PER_DIRECTION
        && bytes <= MAX_DATA_BYTES
        && additions.iter().all(|set| set.records.len() <= MAX_RECORDS_PER_SET);
    ensure(is_within_quota, || error(403, "quotaExceeded", "The change would exceed a quota."))?;

    let mut zone = zone.clone();
    for set in deletions {
        let stored = zone.remove(&set.name, &set.kind).ok_or_else(|| missing("entity.change.deletions"))?;
        ensure(stored.has_same_data(&set), || error(412, "conditionNotMet", "Precondition not met for a deletion"))?;
    }
    for set in additions {
        zone.check(&set).map_err(|cause| invalid(&cause))?;
        let is_new = zone.get(&set.name, &set.kind).is_none();
        ensure(is_new, || error(409, "alreadyExists", &format!("{}. ({}) already exists", set.name, set.kind)))?;
        ensure(!zone.clashes(&set), || error(400, "cnameResourceRecordSetConflict", "A CNAME must stand alone"))?;
        zone.put(set);
    }
    Ok(zone)
}

/// Names must end in a dot, in values too.
fn read_set(json: &Value) -> Option<Set> {
    let (name, kind) = (json["name"].as_str().filter(|name| name.ends_with('.'))?, json["type"].as_str()?);
    let values: Vec<&str> = json["rrdatas"].as_array()?.iter().map(Value::as_str).collect::<Option<_>>()?;
    let is_spelled_right = |value: &&str| match kind {
        "CNAME" | "NS" => value.ends_with('.'),
        "TXT" => is_quoted_text(value),
        _ => true,
    };
    let is_valid = values.iter().all(is_spelled_right) && has_only(json, &["kind", "name", "type", "ttl", "rrdatas"]);
    if !is_valid {
        return None;
    }
    Some(Set::new(name, kind, json["ttl"].as_u64()?, values))
}
