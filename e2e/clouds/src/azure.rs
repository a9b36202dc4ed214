//! Azure DNS (2018-05-01), Azure Private DNS (2024-06-01) and Entra's token endpoint.

use serde_json::{Value, json};

use crate::{
    Service, Set, State, Zone,
    account::{AZURE_CLIENT_ID, AZURE_TENANT_ID, Account, OWNER, random},
    wire::{Answer, Reply, Request, ensure, has_only, page},
};

const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000000";
const SETS_PER_PAGE: usize = 100;
const MAX_RECORDS_PER_SET: usize = 20;

pub struct Azure {
    resource_type: &'static str,
    api_version: &'static str,
    ttl: &'static str,
    /// Each type, the property that holds its records, and the field that holds a record's value.
    types: &'static [(&'static str, &'static str, &'static str)],
}

pub const PUBLIC: Azure = Azure {
    resource_type: "dnsZones",
    api_version: "2018-05-01",
    ttl: "TTL",
    types: &[
        ("A", "ARecords", "ipv4Address"),
        ("AAAA", "AAAARecords", "ipv6Address"),
        ("CNAME", "CNAMERecord", "cname"),
        ("NS", "NSRecords", "nsdname"),
        ("TXT", "TXTRecords", "value"),
    ],
};

pub const PRIVATE: Azure = Azure {
    resource_type: "privateDnsZones",
    api_version: "2024-06-01",
    ttl: "ttl",
    types: &[
        ("A", "aRecords", "ipv4Address"),
        ("AAAA", "aaaaRecords", "ipv6Address"),
        ("CNAME", "cnameRecord", "cname"),
        ("TXT", "txtRecords", "value"),
    ],
};

impl Service for Azure {
    fn provider(&self, state: &State) -> Value {
        json!({ "azure": { "zoneID": self.zone_id(&state.zone), "endpoint": state.url, "tokenEndpoint": state.url } })
    }

    fn secret(&self, state: &State) -> Vec<(&'static str, String)> {
        vec![
            ("azure_subscription_id", SUBSCRIPTION.into()),
            ("azure_tenant_id", AZURE_TENANT_ID.into()),
            ("azure_client_id", AZURE_CLIENT_ID.into()),
            ("azure_client_secret", state.account.secret.clone()),
        ]
    }

    fn sign_in(&self, state: &mut State, request: &Request) -> Option<Answer> {
        let tenant = request.uri.path().strip_suffix("/oauth2/v2.0/token")?.trim_start_matches('/');
        Some(entra(&mut state.account, tenant, request))
    }

    fn authenticate(&self, state: &State, request: &Request) -> Result<(), Reply> {
        let principal = state.account.principal(request.bearer());
        let principal = principal.ok_or_else(|| gateway_error(401, "InvalidAuthenticationToken", "Invalid token."))?;
        ensure(state.account.admits(principal), || gateway_error(403, "AuthorizationFailed", "Not authorized."))
    }

    fn call(&self, state: &mut State, request: &Request) -> Answer {
        let has_version = request.query("api-version").as_deref() == Some(self.api_version);
        ensure(has_version, || gateway_error(400, "InvalidApiVersionParameter", "Wrong api-version."))?;
        let path = format!("/{}", request.segments().join("/")).to_ascii_lowercase();
        let rest = path.strip_prefix(&format!("{}/", self.zone_id(&state.zone)).to_ascii_lowercase());
        let rest = rest.ok_or_else(|| gateway_error(404, "ParentResourceNotFound", "The zone was not found."))?;
        match (request.method.as_str(), rest.split_once('/')) {
            ("GET", None) if rest == "all" => Ok(self.list(state, request)),
            (method, Some((kind, label))) => {
                self.one_set(&mut state.zone, method, &kind.to_uppercase(), label, request)
            }
            _ => Err(Reply::empty(405)),
        }
    }

    fn throttled(&self) -> Reply {
        Reply { retry_after: Some(1), ..gateway_error(429, "TooManyRequests", "Too many requests.") }
    }

    fn unavailable(&self) -> Reply {
        gateway_error(503, "ServiceUnavailable", "Try again.")
    }
}

impl Azure {
    fn zone_id(&self, zone: &Zone) -> String {
        let provider = format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/dns/providers/Microsoft.Network");
        format!("{provider}/{}/{}", self.resource_type, zone.domain)
    }

    /// As behind a private endpoint, the link does not name the host that the client called.
    fn list(&self, state: &State, request: &Request) -> Reply {
        let size = request.number("$top").unwrap_or(SETS_PER_PAGE).min(state.page_size);
        let sets = state.zone.sets().map(|set| self.set_json(&state.zone, set));
        let (sets, next) = page(sets, request.number("$skipToken").unwrap_or(0), size);
        let mut body = json!({ "value": sets });
        if let Some(next) = next {
            let query = format!("api-version={}&$skipToken={next}", self.api_version);
            body["nextLink"] = format!("https://management.invalid{}?{query}", request.uri.path()).into();
        }
        Reply::json(200, &body)
    }

    fn one_set(&self, zone: &mut Zone, method: &str, kind: &str, label: &str, request: &Request) -> Answer {
        let name = if label == "@" { zone.domain.clone() } else { format!("{label}.{}", zone.domain) };
        let stored = zone.get(&name, kind);
        if method == "GET" {
            let stored = stored.ok_or_else(|| error(404, "NotFound", "The record set does not exist."))?;
            return Ok(Reply::json(200, &self.set_json(zone, stored)));
        }
        let existed = stored.is_some();
        let matches = request.header("if-match").is_none_or(|etag| stored.is_some_and(|stored| stored.etag == etag));
        let is_met = matches && !(existed && request.header("if-none-match") == Some("*"));
        ensure(is_met, || error(412, "PreconditionFailed", "The condition on the ETag is not met."))?;
        match method {
            "DELETE" => Ok(Reply::empty(if zone.remove(&name, kind).is_some() { 200 } else { 204 })),
            "PUT" => {
                let set =
                    self.read_set(&name, kind, request).ok_or_else(|| error(400, "BadRequest", "Invalid body."))?;
                zone.check(&set).map_err(|cause| error(400, "BadRequest", &cause))?;
                ensure(set.records.len() <= MAX_RECORDS_PER_SET, || error(400, "BadRequest", "Too many records."))?;
                ensure(!zone.clashes(&set), || error(409, "Conflict", "A CNAME must stand alone at its name."))?;
                let reply = Reply::json(if existed { 200 } else { 201 }, &self.set_json(zone, &set));
                zone.remove(&name, kind);
                zone.put(set);
                Ok(reply)
            }
            _ => Err(Reply::empty(405)),
        }
    }

    fn read_set(&self, name: &str, kind: &str, request: &Request) -> Option<Set> {
        let (_, property, field) = self.types.iter().find(|(known, ..)| *known == kind)?;
        let body = request.json(&["properties", "etag"])?;
        let properties = Some(&body["properties"]).filter(|all| has_only(all, &[self.ttl, property, "metadata"]))?;
        let records = match kind {
            "CNAME" => std::slice::from_ref(&properties[property]),
            _ => properties[property].as_array()?,
        };
        let value = |record: &Value| match (kind, &record[field]) {
            ("TXT", strings) => {
                strings.as_array()?.iter().map(|string| string.as_str().filter(|text| text.len() <= 255)).collect()
            }
            (_, value) => value.as_str().map(str::to_owned),
        };
        let values: Vec<String> = records.iter().map(value).collect::<Option<_>>()?;
        Some(Set {
            metadata: properties["metadata"].clone(),
            ..Set::new(name, kind, properties[self.ttl].as_u64()?, values)
        })
    }

    fn set_json(&self, zone: &Zone, set: &Set) -> Value {
        let mut properties = json!({ self.ttl: set.ttl(), "fqdn": format!("{}.", set.name) });
        if let Some((_, property, field)) = self.types.iter().find(|(kind, ..)| *kind == set.kind) {
            let record = |value: &str| match set.kind.as_str() {
                "TXT" => {
                    json!({ *field: value.as_bytes().chunks(255).map(String::from_utf8_lossy).collect::<Vec<_>>() })
                }
                _ => json!({ *field: value }),
            };
            let records: Value = set.values().into_iter().map(record).collect();
            properties[property] = if set.kind == "CNAME" { records[0].clone() } else { records };
        }
        match (zone.private, &set.routing) {
            (true, routing) => properties["isAutoRegistered"] = routing.is_some().into(),
            (false, Some(resource)) => properties["targetResource"] = json!({ "id": resource }),
            (false, None) => properties["targetResource"] = json!({}),
        }
        if !set.metadata.is_null() {
            properties["metadata"] = set.metadata.clone();
        }
        let label = set.name.strip_suffix(&format!(".{}", zone.domain)).unwrap_or("@");
        json!({
            "id": format!("{}/{}/{label}", self.zone_id(zone), set.kind),
            "name": label,
            "type": format!("Microsoft.Network/{}/{}", self.resource_type, set.kind),
            "etag": set.etag,
            "properties": properties,
        })
    }
}

/// The DNS service's own errors come bare.
fn error(status: u16, code: &str, message: &str) -> Reply {
    Reply::json(status, &json!({ "code": code, "message": message }))
}

/// Resource Manager wraps its own.
fn gateway_error(status: u16, code: &str, message: &str) -> Reply {
    Reply::json(status, &json!({ "error": { "code": code, "message": message } }))
}

fn entra(account: &mut Account, tenant: &str, request: &Request) -> Answer {
    let has_assertion = request.has_field("client_assertion", &account.pod_token)
        && request.has_field("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
    let checks = [
        (tenant == AZURE_TENANT_ID, 90_002, "Unknown tenant."),
        (request.has_field("grant_type", "client_credentials"), 70_003, "Unsupported grant type."),
        (request.has_field("client_id", AZURE_CLIENT_ID), 700_016, "Unknown application."),
        (request.has_field("scope", &format!("{}/.default", account.resource_manager)), 500_011, "Unknown resource."),
        (has_assertion || request.has_field("client_secret", &account.secret), 7_000_215, "Invalid client secret."),
    ];
    for (holds, code, cause) in checks {
        let description = format!("AADSTS{code}: {cause}\r\nTrace ID: {}\r\nCorrelation ID: {}", random(), random());
        let body = json!({ "error": "invalid_client", "error_description": description, "error_codes": [code] });
        ensure(holds, || Reply::json(401, &body))?;
    }
    Ok(Reply::token(account, OWNER))
}
