//! The annotations of ingress-nginx.

use portico_routing::HttpUrl;
use serde_json::{Value, json};

use crate::field::Field;
use crate::job::{Job, is_restrictive};
use crate::policy::{BasicAuth, LoadBalancing, RequestKey, SecretRef, StickyCookie, Timeouts};
use crate::route::{BackendRef, Match, MatchType, Rule};
use crate::{Severity, parts};

pub const NGINX: &str = "nginx.ingress.kubernetes.io/";
const SECOND: u64 = 1000;
const CORS_METHODS: &str = "GET, PUT, POST, DELETE, PATCH, OPTIONS";
const CORS_HEADERS: &str = "DNT, Keep-Alive, User-Agent, X-Requested-With, If-Modified-Since, Cache-Control, Content-Type, Range, Authorization";
const CORS_MAX_AGE: u32 = 1_728_000;

pub struct Nginx<'a>(pub &'a mut Field);

impl Nginx<'_> {
    pub fn take(&mut self, name: &str) -> Field {
        self.0.take(&format!("{NGINX}{name}"))
    }
}

/// What shapes the rules. The rest goes into the job's policies.
pub struct Settings {
    /// Whether it keeps some clients out, or may.
    pub is_guarded: bool,
    pub passes_through: bool,
    pub prefers_https: bool,
    pub forces_https: bool,
    pub rewrite_target: Option<String>,
    pub root_redirect: Option<Rule>,
    redirect: Option<Value>,
    host_rewrite: Option<String>,
    filters: Vec<Value>,
}

impl Settings {
    pub fn read(job: &mut Job<'_, '_>, annotations: &mut Field) -> Self {
        for name in
            annotations.names().iter().filter(|name| name.contains("cert-manager.io/") || name.ends_with("/tls-acme"))
        {
            job.lose(
                annotations.take(name),
                "cert-manager reads this on the Gateway; until then nothing renews the certificate",
            );
        }
        let is_guarded = annotations.names().iter().any(|name| is_restrictive(name));
        let scheme = annotations.take("alb.ingress.kubernetes.io/scheme");
        job.keep_internal(&scheme.path.clone(), &scheme.text().unwrap_or_default());
        let nginx = &mut Nginx(annotations);
        // The survey has read the first, and the second is false.
        for name in ["use-regex", "canary"] {
            nginx.take(name).flag();
        }
        restrictions(job, nginx);
        traffic(job, nginx);
        let literal = |text: &str| (!text.contains('$')).then(|| text.to_owned());
        let forwarded_prefix = nginx.take("x-forwarded-prefix").parse(literal).map(|value| {
            parts::filter("RequestHeaderModifier", json!({"set": [{"name": "X-Forwarded-Prefix", "value": value}]}))
        });
        let root_redirect = nginx.take("app-root").parse(|path| location(path, 302)).map(|redirect| Rule {
            matches: vec![Match::path(MatchType::Exact, "/")],
            filters: vec![redirect],
            ..Rule::default()
        });
        let redirect =
            [("temporal-redirect", 302), ("permanent-redirect", 301)].into_iter().find_map(|(name, usual)| {
                let status = nginx.take(&format!("{name}-code")).parse(parts::redirect_status);
                nginx.take(name).parse(|url| location(url, status.unwrap_or(usual)))
            });
        Self {
            is_guarded,
            passes_through: nginx.take("ssl-passthrough").flag() == Some(true),
            prefers_https: nginx.take("ssl-redirect").flag() != Some(false),
            forces_https: nginx.take("force-ssl-redirect").flag() == Some(true),
            rewrite_target: nginx.take("rewrite-target").filled_text(),
            host_rewrite: nginx.take("upstream-vhost").parse(parts::hostname),
            filters: cors(nginx).into_iter().chain(forwarded_prefix).collect(),
            root_redirect,
            redirect,
        }
    }

    pub fn rule(&self, matches: Vec<Match>, path_rewrite: Option<Value>, backend: Option<BackendRef>) -> Rule {
        if let Some(redirect) = &self.redirect {
            return Rule { matches, filters: vec![redirect.clone()], ..Rule::default() };
        }
        let rewrite = (self.host_rewrite.is_some() || path_rewrite.is_some())
            .then(|| parts::filter("URLRewrite", json!({"hostname": self.host_rewrite, "path": path_rewrite})));
        let filters: Vec<_> = self.filters.iter().cloned().chain(rewrite).collect();
        Rule { matches, filters, backend_refs: Vec::from_iter(backend), ..Rule::default() }
    }
}

/// The filter that redirects to a URL or a path, which may end in `$request_uri`.
fn location(url: &str, status: u32) -> Option<Value> {
    let (url, keeps_path) = url.strip_suffix("$request_uri").map_or((url, false), |start| (start, true));
    if url.contains(['$', '?', '#']) {
        return None;
    }
    let (scheme, hostname, port, path) = if url.starts_with('/') && !url.contains("://") {
        (None, None, None, url)
    } else {
        let HttpUrl { is_https, host, port, path } = HttpUrl::parse(url)?;
        (Some(if is_https { "https" } else { "http" }), Some(parts::hostname(host)?), port, path)
    };
    let path = match path {
        "" if keeps_path => None,
        "" => Some(parts::replace_path("/")),
        path if path.starts_with('/') && !keeps_path => Some(parts::replace_path(path)),
        _ => return None,
    };
    let redirect = json!({"scheme": scheme, "hostname": hostname, "port": port, "path": path, "statusCode": status});
    Some(parts::filter("RequestRedirect", redirect))
}

fn restrictions(job: &mut Job<'_, '_>, nginx: &mut Nginx<'_>) {
    let mut ranges = |list: &str| {
        nginx.take(&format!("{list}-source-range")).parse(parts::ranges).filter(|ranges| !ranges.is_empty())
    };
    let (whitelist, allowlist) = (ranges("whitelist"), ranges("allowlist"));
    if let Some(allowed) = allowlist.or(whitelist) {
        job.security.allow(allowed);
    }
    if let Some(denied) = ranges("denylist") {
        job.security.deny(denied);
    }
    if nginx.take("auth-type").discard_if(|kind| kind == "basic") {
        let field = nginx.take("auth-secret");
        let (path, old) = (field.path.clone(), field.text().unwrap_or_default());
        let name = format!("{}-htpasswd", old.rsplit('/').next().unwrap_or_default());
        let message = format!(
            "Envoy cannot read nginx's password hashes. The routes answer 500 until Secret {}/{name} has the key .htpasswd, made by htpasswd -s",
            job.namespace
        );
        job.security.basic_auth = Some(BasicAuth { secret_ref: SecretRef { name } });
        job.note(Severity::Restriction, &path, message);
        nginx.take("auth-secret-type").discard();
        job.lose(nginx.take("auth-realm"), "the realm is the request's URL");
    }
    job.lose(nginx.take("limit-whitelist"), "the rate limits count all clients");
}

fn traffic(job: &mut Job<'_, '_>, nginx: &mut Nginx<'_>) {
    for (name, unit) in [("limit-rps", "Second"), ("limit-rpm", "Minute")] {
        let field = nginx.take(name);
        let path = field.path.clone();
        if let Some(requests @ 1..) = field.number() {
            job.traffic.limit_by_client(requests, unit);
            job.note(
                Severity::Differs,
                &path,
                "there is no further burst, each path counts by itself, and the refusal is 429",
            );
        }
    }
    if let Some(bytes @ 1..) = nginx.take("proxy-body-size").parse(size) {
        job.traffic.max_request_body_bytes = Some(bytes);
    }
    let idle = ["proxy-read-timeout", "proxy-send-timeout"]
        .map(|name| nginx.take(name).parse(|it| parts::milliseconds(it, SECOND)));
    if let Some(idle) = idle.into_iter().flatten().max().and_then(|longest| parts::duration(&longest.to_string(), 1)) {
        job.traffic.timeouts = Some(Timeouts { idle });
    }
    if let Some(timeout) = nginx.take("proxy-connect-timeout").parse(|it| parts::duration(it, SECOND)) {
        job.traffic.backend.get_or_insert_default().connect_timeout = Some(timeout);
    }
    let algorithm = nginx.take("load-balance").parse(|name| match name {
        "round_robin" => Some(LoadBalancing::RoundRobin),
        "ewma" => Some(LoadBalancing::LeastRequest),
        _ => None,
    });
    if let Some(balancing) =
        nginx.take("upstream-hash-by").parse(hash_key).map(LoadBalancing::ConsistentHash).or(algorithm)
    {
        job.traffic.backend.get_or_insert_default().load_balancing = Some(balancing);
    }
    if nginx.take("affinity").discard_if(|kind| kind == "cookie") {
        let name = nginx.take("session-cookie-name").text().unwrap_or("INGRESSCOOKIE".to_owned());
        let ages = ["max-age", "expires"]
            .map(|it| nginx.take(&format!("session-cookie-{it}")).parse(|it| parts::duration(it, SECOND)));
        job.traffic.sticky_cookie =
            Some(StickyCookie { name: Some(name), lifetime: ages.into_iter().flatten().next() });
    }
    let protocol = nginx.take("backend-protocol");
    match protocol.peek().as_str().map(str::to_ascii_uppercase).as_deref() {
        Some("HTTP") => protocol.discard(),
        Some("GRPC") => job.lose(protocol, "give the Service's port the appProtocol kubernetes.io/h2c"),
        Some("HTTPS" | "GRPCS") => job.lose(protocol, "add a BackendTLSPolicy that names the backend's authority"),
        _ => {}
    }
}

fn size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let units = [("k", 10), ("m", 20), ("g", 30), ("", 0)];
    let (number, shift) = units.into_iter().find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)))?;
    number.parse::<u64>().ok()?.checked_mul(1 << shift)
}

fn hash_key(variable: &str) -> Option<RequestKey> {
    let name = |prefix: &str| {
        variable.strip_prefix(prefix).filter(|it| it.chars().all(|it| it.is_ascii_alphanumeric() || it == '_'))
    };
    let key = |r#type, name: &str| RequestKey { r#type, name: Some(name.to_owned()) };
    match variable {
        "$remote_addr" | "$binary_remote_addr" => Some(RequestKey::CLIENT_ADDRESS),
        _ => (name("$http_").map(|it| key("Header", &it.replace('_', "-"))))
            .or_else(|| name("$cookie_").map(|it| key("Cookie", it)))
            .or_else(|| name("$arg_").map(|it| key("Query", it))),
    }
}

fn cors(nginx: &mut Nginx<'_>) -> Option<Value> {
    nginx.take("enable-cors").flag().filter(|is_on| *is_on)?;
    let mut list = |name: &str, default: &str| -> Vec<String> {
        let text = nginx.take(&format!("cors-{name}")).text().unwrap_or(default.to_owned());
        text.split(',').map(|entry| entry.trim().to_owned()).filter(|entry| !entry.is_empty()).collect()
    };
    let mut origins: Vec<_> = list("allow-origin", "*").iter().map(|it| it.trim_end_matches('/').to_owned()).collect();
    if origins.iter().any(|origin| origin == "*") {
        origins = vec!["*".to_owned()];
    }
    let methods: Vec<_> = list("allow-methods", CORS_METHODS).iter().map(|it| it.to_ascii_uppercase()).collect();
    let (headers, exposed) = (list("allow-headers", CORS_HEADERS), list("expose-headers", ""));
    // Browsers refuse credentials beside nginx's literal `*`, but would take them beside Envoy's echo of the origin.
    let credentials =
        nginx.take("cors-allow-credentials").flag() != Some(false) && origins.iter().all(|origin| origin != "*");
    let max_age = nginx.take("cors-max-age").number().unwrap_or(CORS_MAX_AGE).max(1);
    let settings = json!({
        "allowOrigins": origins, "allowMethods": methods, "allowHeaders": headers, "exposeHeaders": exposed,
        "allowCredentials": credentials.then_some(true), "maxAge": max_age,
    });
    Some(parts::filter("CORS", settings))
}
