//! What each feature of a policy adds to every match that it governs.

use std::sync::Arc;

use super::{ENTRY_BYTES, FILTER_BYTES, ITEM_BYTES, authorization, item, items, length, of_ranges};
use crate::model::{
    ApiKey, BackendSettings, ErrorPage, HashKey, Jwt, JwtProvider, JwtRule, KeySet, Oidc, Page, Policies, RateLimit,
    RateLimitKey, RemoteEndpoint,
};

/// One comparison of a claim with a value, without their texts.
const COMPARISON_BYTES: u64 = 96;
/// Each worker of a proxy has an interpreter for each copy of a script.
const INTERPRETER_BYTES: u64 = 64 << 10;

pub fn of(policies: &Policies) -> u64 {
    // Every field is named, so that a new feature cannot go unweighed.
    let Policies {
        ip_filter,
        basic_auth,
        api_key,
        oidc,
        jwt,
        external_auth,
        listener_auth,
        local_rate_limit,
        global_rate_limit,
        backend,
        max_request_body_bytes,
        compression,
        direct_response,
        error_pages,
        fault,
        external_processing,
        lua,
        wasm,
        // These are part of the rule's options or of its match.
        retry: _,
        timeouts: _,
        sticky_cookie: _,
        case_insensitive_paths: _,
        // These are held once for each listener.
        proxy_protocol: _,
        forwarded_for: _,
        tls: _,
        hsts: _,
        http2: _,
        http3: _,
        max_connections: _,
        client_timeouts: _,
        paths: _,
        headers: _,
    } = policies;
    let providers = jwt.as_ref().map_or(&[][..], |jwt| &jwt.providers);
    let features = [
        filter(ip_filter, of_ranges),
        filter(basic_auth, |auth| length(&auth.users.0) + items(&auth.user_header)),
        filter(api_key, api_keys),
        filter(oidc, login),
        filter(jwt, tokens),
        filter(external_auth, |server| authorization(&server.check)),
        filter(listener_auth, authorization),
        filter(local_rate_limit, |limits| rate_limits(limits, providers)),
        filter(global_rate_limit, |global| rate_limits(&global.limits, providers)),
        backend.as_deref().map_or(0, hash_key),
        filter(max_request_body_bytes, |_| 0),
        filter(compression, |compression| FILTER_BYTES * compression.algorithms.len() as u64),
        direct_response.as_deref().map_or(0, page),
        filter(error_pages, |pages| pages.iter().map(error_page).sum()),
        filter(fault, |_| 0),
        filter(external_processing, |server| item(&server.cluster.to_string()) + item(&server.authority)),
        // Quoting can make four bytes of one.
        filter(lua, |script| INTERPRETER_BYTES + 4 * length(script)),
        filter(wasm, |wasm| {
            wasm.module.len() as u64 + 2 * item(&wasm.name) + items(wasm.root_id.iter().chain(&wasm.configuration))
        }),
    ];
    features.iter().sum()
}

fn filter<T>(feature: &Option<Arc<T>>, contents: impl FnOnce(&T) -> u64) -> u64 {
    feature.as_deref().map_or(0, |feature| FILTER_BYTES + contents(feature))
}

fn api_keys(keys: &ApiKey) -> u64 {
    let clients: u64 = keys.clients.iter().map(|(name, key)| item(name) + length(&key.0)).sum();
    clients + items(keys.sources.iter().map(|(_, name)| name)) + items(&keys.client_header)
}

fn remote(endpoint: &RemoteEndpoint) -> u64 {
    item(&endpoint.url) + item(&endpoint.cluster.to_string())
}

fn login(oidc: &Oidc) -> u64 {
    let texts = [&oidc.authorization_endpoint, &oidc.client_id, &oidc.logout_path];
    let optional = oidc.end_session_endpoint.iter().chain(&oidc.cookie_domain);
    let secrets = item(&oidc.client_secret.to_string()) + item(&oidc.cookie_secret.to_string());
    let listed = items(texts.into_iter().chain(optional).chain(&oidc.scopes));
    FILTER_BYTES + remote(&oidc.token_endpoint) + secrets + listed + 2 * item(&oidc.callback_path)
}

fn tokens(jwt: &Jwt) -> u64 {
    let providers: u64 = jwt.providers.iter().map(provider).sum();
    let rules: u64 = jwt.allow.iter().map(|rule| token_rule(rule, &jwt.providers)).sum();
    providers + if jwt.allow.is_empty() { 0 } else { FILTER_BYTES + rules }
}

fn provider(provider: &JwtProvider) -> u64 {
    let keys = match &provider.keys {
        KeySet::Inline(keys) => length(&keys.0),
        KeySet::Remote { endpoint, .. } => remote(endpoint),
    };
    let texts = provider.issuer.iter().chain(&provider.audiences).chain(provider.sources.iter().map(|(_, name)| name));
    let copies: u64 = provider.claims_to_headers.iter().map(|(claim, header)| items(claim) + item(header)).sum();
    ENTRY_BYTES + 4 * item(&provider.name) + keys + items(texts) + copies
}

/// A rule is repeated for each provider that it allows. A value is compared as text, as a member of a list and perhaps
/// as a Boolean, and a scope is looked for in two claims.
fn token_rule(rule: &JwtRule, providers: &[JwtProvider]) -> u64 {
    let mut bytes = 2 * items(&rule.methods) + COMPARISON_BYTES;
    for provider in providers.iter().filter(|provider| rule.provider.as_ref().is_none_or(|name| *name == provider.name))
    {
        let comparison = COMPARISON_BYTES + length(&provider.name);
        bytes += comparison + rule.scopes.iter().map(|scope| 6 * (comparison + length(scope))).sum::<u64>();
        for (claim, values) in &rule.claims {
            let comparison = comparison + items(claim);
            bytes += values.iter().map(|value| 3 * (comparison + length(value))).sum::<u64>();
        }
    }
    bytes
}

/// A limit's keys are given both as a budget and as the way to find it, and all that again for requests that lack a
/// header.
fn rate_limits(limits: &[RateLimit], providers: &[JwtProvider]) -> u64 {
    let key = |key: &RateLimitKey| match key {
        RateLimitKey::Header(name) => 4 * ITEM_BYTES + item(name),
        RateLimitKey::ClientAddress => 2 * ITEM_BYTES,
        // Room for a route's kind, namespace and name.
        RateLimitKey::Route => 2 * ENTRY_BYTES,
        RateLimitKey::Claim(claim) => {
            providers.iter().map(|provider| 2 * (ITEM_BYTES + item(&provider.name)) + items(claim)).sum()
        }
    };
    let limit = |limit: &RateLimit| {
        let conditions: u64 = limit.headers.iter().map(|(name, value)| item(name) + item(value)).sum();
        2 * conditions + 4 * (2 * ITEM_BYTES + item(&limit.name) + limit.keys.iter().map(key).sum::<u64>())
    };
    // Limits before and after authentication have a filter each.
    FILTER_BYTES + limits.iter().map(limit).sum::<u64>()
}

fn hash_key(settings: &BackendSettings) -> u64 {
    match &settings.hash_on {
        Some(HashKey::Part(_, name)) => item(name),
        Some(HashKey::ClientAddress) | None => 0,
    }
}

fn page(page: &Page) -> u64 {
    ENTRY_BYTES + item(&page.content_type) + length(&page.body)
}

fn error_page(error: &ErrorPage) -> u64 {
    ENTRY_BYTES + page(&error.page) + 4 * ITEM_BYTES * error.codes.len() as u64
}
