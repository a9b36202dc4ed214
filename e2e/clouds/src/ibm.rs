//! IBM Cloud Internet Services, DNS Services and IAM. Records are single values, and no write is conditional.

use serde_json::{Value, json};

use crate::{
    Service, Set, State, Zone,
    account::{Account, IBM_TRUSTED_PROFILE, OWNER, random},
    wire::{Answer, Reply, Request, ensure, has_only, page},
    zone::{Record, bare},
};

const INSTANCE: &str = "44444444-4444-4444-4444-444444444444";
const ZONE_ID: &str = "55555555555555555555555555555555";
const MAX_PAGE_SIZE: usize = 1_000;
const DNS_SERVICES_TTLS: [u64; 11] = [1, 60, 120, 300, 600, 900, 1_800, 3_600, 7_200, 18_000, 43_200];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ibm {
    Cis,
    DnsServices,
}

impl Service for Ibm {
    fn provider(&self, state: &State) -> Value {
        let url = &state.url;
        json!({ "ibm": { "instanceCRN": self.crn(), "zoneID": ZONE_ID, "endpoint": url, "tokenEndpoint": url } })
    }

    fn secret(&self, state: &State) -> Vec<(&'static str, String)> {
        vec![("ibmcloud_api_key", state.account.secret.clone())]
    }

    fn sign_in(&self, state: &mut State, request: &Request) -> Option<Answer> {
        (request.uri.path() == "/identity/token").then(|| iam(&mut state.account, request))
    }

    fn authenticate(&self, state: &State, request: &Request) -> Result<(), Reply> {
        let principal = state.account.principal(request.bearer()).ok_or_else(|| self.error(401, "Invalid token."))?;
        ensure(state.account.admits(principal), || self.error(403, "Not authorized."))
    }

    fn call(&self, state: &mut State, request: &Request) -> Answer {
        let segments = request.segments();
        let path: Vec<&str> = segments.iter().map(String::as_str).collect();
        let (collection, rest) = match (self, path.as_slice()) {
            (Self::Cis, ["v1", crn, "zones", ZONE_ID, rest @ ..]) if *crn == self.crn() => ("dns_records", rest),
            (Self::DnsServices, ["v1", "instances", INSTANCE, "dnszones", ZONE_ID, rest @ ..]) => {
                ("resource_records", rest)
            }
            _ => return Err(self.error(404, "No such zone.")),
        };
        ensure(rest.first().is_none_or(|first| *first == collection), || Reply::empty(404))?;
        match (request.method.as_str(), rest) {
            ("GET", []) => Ok(self.one(json!({ "id": ZONE_ID, "name": state.zone.domain }))),
            ("GET", [_]) => self.list(state, request),
            ("POST", [_]) => self.store(&mut state.zone, request, random(), None),
            ("PUT", [_, id]) => {
                let mut zone = state.zone.clone();
                let kind = self.take(&mut zone, id)?;
                let reply = self.store(&mut zone, request, (*id).to_owned(), Some(&kind))?;
                state.zone = zone;
                Ok(reply)
            }
            ("DELETE", [_, id]) => {
                self.take(&mut state.zone, id)?;
                Ok(if *self == Self::Cis { self.one(json!({ "id": id })) } else { Reply::empty(204) })
            }
            _ => Err(Reply::empty(405)),
        }
    }

    fn throttled(&self) -> Reply {
        self.error(429, "Too many requests.")
    }

    fn unavailable(&self) -> Reply {
        self.error(503, "Try again.")
    }
}

impl Ibm {
    fn crn(self) -> String {
        let service = if self == Self::Cis { "internet-svcs" } else { "dns-svcs" };
        format!("crn:v1:bluemix:public:{service}:global:a/0123456789abcdef:{INSTANCE}::")
    }

    fn error(self, status: u16, message: &str) -> Reply {
        let body = match self {
            Self::Cis => json!({ "success": false, "errors": [{ "code": 1004, "message": message }], "result": null }),
            Self::DnsServices => json!({ "code": "request_failed", "message": message, "trace": random() }),
        };
        Reply::json(status, &body)
    }

    fn one(self, object: Value) -> Reply {
        let wrap = |result: Value| json!({ "success": true, "errors": [], "messages": [], "result": result });
        Reply::json(200, &if self == Self::Cis { wrap(object) } else { object })
    }

    fn list(self, state: &State, request: &Request) -> Answer {
        let (name, kind) = (request.query("name"), request.query("type"));
        let sets = state.zone.sets().filter(|set| {
            let is_the_services_own = set.name == state.zone.domain && matches!(set.kind.as_str(), "SOA" | "NS");
            !is_the_services_own
                && name.as_ref().is_none_or(|name| set.name == *name)
                && kind.as_ref().is_none_or(|kind| set.kind == *kind)
        });
        let records: Vec<_> = sets.flat_map(|set| set.records.iter().map(move |record| (set, record))).collect();
        let (size, position) = match self {
            Self::Cis => (request.number("per_page").unwrap_or(20), request.number("page").unwrap_or(1).checked_sub(1)),
            Self::DnsServices => (request.number("limit").unwrap_or(200), request.number("offset").or(Some(0))),
        };
        let position = match position {
            Some(position) if (1..=MAX_PAGE_SIZE).contains(&size) => position,
            _ => return Err(self.error(400, "Invalid paging parameters.")),
        };
        let size = size.min(state.page_size);
        let start = if self == Self::Cis { position.saturating_mul(size) } else { position };
        let (listed, _) = page(records.iter().map(|(set, record)| self.record_json(set, record)), start, size);
        let (count, total) = (listed.len(), records.len());
        let body = match self {
            Self::Cis => {
                let info = json!({ "page": position + 1, "per_page": size, "count": count, "total_count": total });
                json!({ "success": true, "errors": [], "messages": [], "result": listed, "result_info": info })
            }
            Self::DnsServices => {
                json!({ "resource_records": listed, "offset": start, "limit": size, "count": count, "total_count": total })
            }
        };
        Ok(Reply::json(200, &body))
    }

    fn record_json(self, set: &Set, record: &Record) -> Value {
        let mut json = json!({ "id": record.id, "name": set.name, "type": set.kind, "ttl": record.ttl });
        match self {
            Self::Cis => {
                json["content"] = json!(record.value);
                json["proxied"] = json!(set.routing.is_some());
            }
            Self::DnsServices => json["rdata"] = json!({ rdata_field(&set.kind): record.value }),
        }
        json
    }

    /// Removes a record, and returns its type.
    fn take(self, zone: &mut Zone, id: &str) -> Result<String, Reply> {
        let set = zone.sets.values_mut().find(|set| set.records.iter().any(|record| record.id == id));
        let set = set.ok_or_else(|| self.error(404, "No such record."))?;
        set.records.retain(|record| record.id != id);
        let kind = set.kind.clone();
        zone.sets.retain(|_, set| !set.records.is_empty());
        Ok(kind)
    }

    /// A record that differs from its set's others in value simply joins them.
    fn store(self, zone: &mut Zone, request: &Request, id: String, old_kind: Option<&str>) -> Answer {
        let (name, kind, ttl, value) = self.read(request, old_kind).ok_or_else(|| self.error(400, "Invalid body."))?;
        let has_valid_ttl = match self {
            Self::Cis => ttl == 1 || (120..=86_400).contains(&ttl),
            Self::DnsServices => DNS_SERVICES_TTLS.contains(&ttl),
        };
        ensure(has_valid_ttl, || self.error(400, "Invalid TTL."))?;
        // A name that does not end in the domain is taken as relative.
        let name = if bare(&name).ends_with(&zone.domain) { name } else { format!("{name}.{}", zone.domain) };
        let mut set = Set::new(&name, &kind, ttl, [&value]);
        zone.check(&set).map_err(|cause| self.error(400, &cause))?;
        let siblings = zone.get(&name, &kind);
        let is_duplicate =
            siblings.is_some_and(|siblings| kind == "CNAME" || siblings.values().contains(value.as_str()));
        let status = if self == Self::Cis { 400 } else { 409 };
        ensure(!is_duplicate && !zone.clashes(&set), || self.error(status, "A record with that name already exists."))?;
        let record = Record { id, ttl, value };
        let reply = self.one(self.record_json(&set, &record));
        set.records =
            zone.remove(&name, &kind).into_iter().flat_map(|siblings| siblings.records).chain([record]).collect();
        zone.put(set);
        Ok(reply)
    }

    /// The name, type, TTL and value in a request. DNS Services takes no type in an update.
    fn read(self, request: &Request, old_kind: Option<&str>) -> Option<(String, String, u64, String)> {
        let body = request.json(match (self, old_kind) {
            (Self::Cis, _) => &["name", "type", "ttl", "content", "proxied"],
            (Self::DnsServices, None) => &["name", "type", "ttl", "rdata"],
            (Self::DnsServices, Some(_)) => &["name", "ttl", "rdata"],
        })?;
        let kind = match self {
            Self::Cis => body["type"].as_str()?,
            Self::DnsServices => body["type"].as_str().or(old_kind)?,
        };
        let value = match self {
            Self::Cis => &body["content"],
            Self::DnsServices if has_only(&body["rdata"], &[rdata_field(kind)]) => &body["rdata"][rdata_field(kind)],
            Self::DnsServices => return None,
        };
        Some((body["name"].as_str()?.into(), kind.into(), body["ttl"].as_u64()?, value.as_str()?.into()))
    }
}

fn rdata_field(kind: &str) -> &'static str {
    match kind {
        "A" | "AAAA" => "ip",
        "CNAME" => "cname",
        "TXT" => "text",
        _ => "exchange",
    }
}

fn iam(account: &mut Account, request: &Request) -> Answer {
    let is_valid = match request.field("grant_type").as_deref() {
        Some("urn:ibm:params:oauth:grant-type:apikey") => request.has_field("apikey", &account.secret),
        Some("urn:ibm:params:oauth:grant-type:cr-token") => {
            request.has_field("cr_token", &account.pod_token) && request.has_field("profile_id", IBM_TRUSTED_PROFILE)
        }
        _ => false,
    };
    let body = json!({ "errorCode": "BXNIM0415E", "errorMessage": "Unknown credentials.", "context": { "requestId": random() } });
    ensure(is_valid, || Reply::json(400, &body))?;
    Ok(Reply::token(account, OWNER))
}
