//! A VirtualService's HTTP routes as rules, with a TrafficPolicy for what a rule cannot hold.

use portico_routing::literal_regex;
use serde_json::{Value, json};

use super::service::{backends, destination};
use crate::field::Field;
use crate::job::Job;
use crate::policy::{Abort, Delay, DirectResponse, Retry, TrafficSpec};
use crate::route::{Header, HeaderChanges, Match, MatchType, NamedMatch, Rule, Timeouts};
use crate::{Severity, parts};

const SECOND: u64 = 1000;

/// The rules, and the spec of each policy with the names of the rules that it is for.
///
/// `earlier` has the matches that Istio tries before these, each with whether it refuses its requests.
pub fn rules(
    job: &mut Job<'_, '_>,
    entries: Vec<Field>,
    earlier: &mut Vec<(Match, bool)>,
) -> (Vec<Rule>, Vec<(Vec<String>, TrafficSpec)>) {
    let (mut rules, mut policies) = (Vec::new(), Vec::new());
    for (index, mut entry) in entries.into_iter().enumerate() {
        entry.take("name").discard();
        let mut policy = policy(&mut entry);
        // Such a route may be there to keep clients from those after it.
        let refuses = policy.refuses_requests();
        let redirects = entry.peek()["redirect"].is_object();
        let written = entry.take("match").items();
        let mut matches = Vec::from_iter(written.is_empty().then(|| Match::prefix("/")));
        matches
            .extend(written.into_iter().filter_map(|field| condition(job, field, &mut policy, (refuses, redirects))));
        for (first, first_refuses) in earlier.iter() {
            if matches.iter().any(|later| overtakes(later, first)) {
                let message = "Gateway API prefers the more specific match, so it now comes before an earlier route";
                if *first_refuses {
                    job.close(&entry.path, message)
                } else {
                    job.note(Severity::Differs, &entry.path, message)
                }
            }
        }
        earlier.extend(matches.iter().map(|condition| (condition.clone(), refuses)));

        let rule = Rule {
            filters: filters(job, &mut entry),
            backend_refs: backends(job, "HTTPRoute", entry.take("route")),
            timeouts: entry.take("timeout").parse(|it| parts::duration(it, SECOND)).map(|request| Timeouts { request }),
            ..Rule::default()
        };
        let mut rewrite = entry.take("rewrite");
        let (path, host) = (rewrite.take("uri").filled_text(), rewrite.take("authority").parse(parts::hostname));
        // The replacement of a prefix needs a rule to itself.
        let groups = if path.is_some() { matches.chunks(1) } else { matches.chunks(8) };
        let mut names = Vec::new();
        for (part, matches) in groups.enumerate() {
            let is_prefix = matches.iter().all(|condition| condition.path.r#type == MatchType::PathPrefix);
            let path = path.as_deref().map(if is_prefix { parts::replace_prefix } else { parts::replace_path });
            let mut rule = rule.clone();
            if path.is_some() || host.is_some() {
                rule.filters.push(parts::filter("URLRewrite", json!({"hostname": host, "path": path})));
            }
            names.push(if part == 0 { format!("http-{index}") } else { format!("http-{index}-{part}") });
            rule.name = names.last().cloned();
            rule.matches = matches.to_vec();
            rules.push(rule);
        }
        if !policy.is_empty() {
            policies.push((names, policy));
        }
    }
    (rules, policies)
}

/// Whether `later` may win a request that Istio gives to `first`.
fn overtakes(later: &Match, first: &Match) -> bool {
    let rank = |it: &Match| {
        (it.path.r#type, it.path.value.len(), it.method.is_some(), it.headers.len(), it.query_params.len())
    };
    let [own, other] = [later, first].map(fixed_start);
    let extends = |longer: &str, (shorter, condition): (&str, &Match)| {
        longer == shorter || (longer.starts_with(shorter) && condition.path.r#type != MatchType::Exact)
    };
    rank(later) > rank(first) && (extends(own, (other, first)) || extends(other, (own, later)))
}

/// What all the paths that `condition` matches start with.
fn fixed_start(condition: &Match) -> &str {
    let path = &condition.path.value;
    if condition.path.r#type == MatchType::RegularExpression { parts::fixed_start(path) } else { path }
}

fn text_match(mut field: Field) -> Option<(MatchType, String)> {
    let pattern = |text: String| (MatchType::RegularExpression, text);
    (field.take("exact").text().map(|text| (MatchType::Exact, text)))
        .or_else(|| field.take("prefix").text().map(|text| pattern(format!("{}.*", literal_regex(&text)))))
        .or_else(|| field.take("regex").text().map(pattern))
        .or_else(|| field.names().is_empty().then(|| pattern(".*".to_owned())))
}

/// `None` for one that cannot be kept as narrow as it was.
fn condition(
    job: &mut Job<'_, '_>,
    mut field: Field,
    policy: &mut TrafficSpec,
    (refuses, redirects): (bool, bool),
) -> Option<Match> {
    field.take("name").discard();
    let (mut uri, place) = (field.take("uri"), field.path.clone());
    let mut condition = match uri.take("prefix").filled_text() {
        Some(prefix) if refuses && !prefix.ends_with('/') => {
            Match::path(MatchType::RegularExpression, &format!("{}.*", literal_regex(&prefix)))
        }
        Some(prefix) => {
            if !prefix.ends_with('/') {
                job.note(Severity::Differs, &place, format!("it now matches whole segments, and so not {prefix}x"));
            }
            Match::prefix(&prefix)
        }
        None if uri.names().is_empty() => Match::prefix("/"),
        None => text_match(uri).map(|(kind, value)| Match::path(kind, &value))?,
    };
    if field.take("ignoreUriCase").flag() == Some(true) {
        policy.case_insensitive_paths = Some(true);
    }
    let mut is_whole = true;
    let mut method = field.take("method");
    condition.method = method.take("exact").text();
    for (list, conditions) in [("headers", &mut condition.headers), ("queryParams", &mut condition.query_params)] {
        for (name, value) in field.take(list).entries() {
            match text_match(value) {
                Some((r#type, value)) => conditions.push(NamedMatch { name, r#type, value }),
                None => is_whole = false,
            }
        }
    }
    if is_whole && field.names().is_empty() && method.names().is_empty() {
        return Some(condition);
    }
    let message = "it is left out, since some of its conditions have no counterpart";
    // A redirect may be what sends strangers to log in.
    if refuses || redirects {
        job.close(&place, message)
    } else {
        job.note(Severity::Lost, &place, message)
    }
    None
}

pub fn header_filters(mut headers: Field) -> Vec<Value> {
    let of_side = |(side, kind): (&str, &str)| {
        let mut changes = headers.take(side);
        let [set, add] = ["set", "add"].map(|verb| {
            // Istio passes Envoy's format operators on; here they would be text.
            let literal = |(name, value): (String, Field)| {
                value.parse(|it| (!it.contains('%')).then(|| Header { name, value: it.to_owned() }))
            };
            changes.take(verb).entries().into_iter().filter_map(literal).collect::<Vec<_>>()
        });
        let remove = changes.take("remove").texts();
        (set.len() + add.len() + remove.len() > 0)
            .then(|| parts::filter(kind, json!(HeaderChanges { set, add, remove })))
    };
    [("request", "RequestHeaderModifier"), ("response", "ResponseHeaderModifier")]
        .into_iter()
        .filter_map(of_side)
        .collect()
}

fn percent(mut field: Field) -> Option<f64> {
    field.take("value").parse(|text| text.parse().ok().filter(|share| (0.0..=100.0).contains(share)))
}

fn filters(job: &mut Job<'_, '_>, entry: &mut Field) -> Vec<Value> {
    let mut filters = header_filters(entry.take("headers"));
    let mut redirect = entry.take("redirect");
    if redirect.is_set() {
        let settings = json!({
            "scheme": redirect.take("scheme").text(),
            "hostname": redirect.take("authority").parse(parts::hostname),
            "port": redirect.take("port").number(),
            "path": redirect.take("uri").text().map(|path| parts::replace_path(&path)),
            "statusCode": redirect.take("redirectCode").parse(parts::redirect_status).unwrap_or(301),
        });
        filters.push(parts::filter("RequestRedirect", settings));
    }
    if let Some(backend) = destination(job, "HTTPRoute", entry.take("mirror")) {
        let share = percent(entry.take("mirrorPercentage"));
        let fraction = share.map(|share| json!({"numerator": (share * 1e4).round() as u32, "denominator": 1_000_000}));
        filters.push(parts::filter("RequestMirror", json!({"backendRef": backend, "fraction": fraction})));
    }
    let mut cors = entry.take("corsPolicy");
    if cors.is_set() {
        let exact = cors.take("allowOrigins").items().into_iter().filter_map(|mut origin| origin.take("exact").text());
        let origins: Vec<_> = exact.chain(cors.take("allowOrigin").texts()).collect();
        let max_age = cors.take("maxAge").parse(|it| parts::milliseconds(it, SECOND)).map(|it| (it / SECOND).max(1));
        let settings = json!({
            "allowOrigins": origins,
            "allowCredentials": cors.take("allowCredentials").flag(),
            "maxAge": max_age,
            "allowMethods": cors.take("allowMethods").texts(),
            "allowHeaders": cors.take("allowHeaders").texts(),
            "exposeHeaders": cors.take("exposeHeaders").texts(),
        });
        filters.push(parts::filter("CORS", settings));
    }
    filters
}

fn policy(entry: &mut Field) -> TrafficSpec {
    let duration = |field: Field| field.parse(|text| parts::duration(text, SECOND));
    let mut policy = TrafficSpec::default();
    let mut retries = entry.take("retries");
    if let Some(attempts @ 1..) = retries.take("attempts").number() {
        let codes = retries.take("retryOn").parse(retry_codes);
        policy.retry = Some(Retry { attempts, attempt_timeout: duration(retries.take("perTryTimeout")), codes });
    }
    let mut response = entry.take("directResponse");
    if let Some(status) = response.take("status").number() {
        policy.direct_response = Some(DirectResponse { status, body: response.take("body").take("string").text() });
    }
    let mut fault = entry.take("fault");
    let (mut delay, mut abort) = (fault.take("delay"), fault.take("abort"));
    if let Some(length) = duration(delay.take("fixedDelay")) {
        let percent = percent(delay.take("percentage")).unwrap_or(0.0);
        policy.fault.get_or_insert_default().delay = Some(Delay { duration: length, percent });
    }
    if let Some(status) = abort.take("httpStatus").number() {
        let percent = percent(abort.take("percentage")).unwrap_or(0.0);
        policy.fault.get_or_insert_default().abort = Some(Abort { status, percent });
    }
    policy
}

/// Failed connections and resets are always retried.
fn retry_codes(conditions: &str) -> Option<Vec<u32>> {
    let codes = conditions.split(',').map(|condition| match condition.trim() {
        "connect-failure" | "refused-stream" | "reset" | "retriable-status-codes" => Some(Vec::new()),
        "gateway-error" => Some(vec![502, 503, 504]),
        "5xx" => Some(vec![500, 501, 502, 503, 504]),
        code => code.parse().ok().map(|code| vec![code]),
    });
    let codes: std::collections::BTreeSet<u32> = codes.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect();
    Some(codes.into_iter().collect())
}
