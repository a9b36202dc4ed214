//! OpenShift's Route, as its HAProxy router reads it.

use serde_json::{Value, json};

use crate::edge::{Certificate, Mode};
use crate::field::Field;
use crate::job::{Job, Source};
use crate::policy::{LoadBalancing, RequestKey, StickyCookie, Timeouts};
use crate::route::{BackendRef, Header, HeaderChanges, Match, Rule};
use crate::{Severity, items, parts, text};

const HAPROXY: &str = "haproxy.router.openshift.io/";
const DEFAULT_WEIGHT: u32 = 100;
/// OpenShift puts this ConfigMap into every namespace.
const SERVICE_CA: &str = "openshift-service-ca.crt";

#[derive(Clone, Copy, PartialEq)]
enum Termination {
    Edge,
    Reencrypt,
    Passthrough,
}

pub fn convert(job: &mut Job<'_, '_>, Source { mut annotations, mut spec, status }: Source) {
    let conditions = items(&status, "/ingress").iter().flat_map(|router| items(router, "/conditions"));
    let admissions: Vec<_> = conditions.filter(|condition| condition["type"] == "Admitted").collect();
    // It may have lost its hostname to another namespace.
    let is_refused = !admissions.is_empty() && admissions.iter().all(|condition| condition["status"] == "False");
    let assigned = Some(text(&status, "/ingress/0/host").to_owned()).filter(|host| !host.is_empty());
    let host = spec.take("host").filled_text().or(assigned);
    if is_refused {
        annotations.discard();
        return job.lose(spec, "no router has admitted it");
    }
    let Some(host) = host else {
        annotations.discard();
        return job.lose(spec, "it has no host; read it from the cluster");
    };
    spec.take("subdomain").discard();
    // Each shard of the routers gets a Gateway of its own.
    let routers: Vec<&str> = items(&status, "/ingress").iter().filter_map(|it| it["routerName"].as_str()).collect();
    let class = match routers.first() {
        Some(shard) if !routers.contains(&"default") => format!("router-{shard}"),
        _ => "router".to_owned(),
    };
    job.keep_internal("status.ingress", &class);
    let host = match (spec.take("wildcardPolicy").text().as_deref(), host.split_once('.')) {
        (Some("Subdomain"), Some((_, parent))) => format!("*.{parent}"),
        _ => host,
    };
    let hostname = Some(host.as_str());
    let hostnames = [host.clone()];
    let name = job.name.clone();

    let mut tls = spec.take("tls");
    let has_tls = tls.is_set();
    let termination = tls.take("termination").parse(|name| match name.to_ascii_lowercase().as_str() {
        "edge" => Some(Termination::Edge),
        "reencrypt" => Some(Termination::Reencrypt),
        "passthrough" => Some(Termination::Passthrough),
        _ => None,
    });
    let insecure = tls.take("insecureEdgeTerminationPolicy").text().unwrap_or_default();
    let backends = backends(job, &mut spec);
    let mut haproxy = |name: &str| annotations.take(&format!("{HAPROXY}{name}"));
    for list in ["ip_whitelist", "ip_allowlist"] {
        if let Some(ranges) = haproxy(list).parse(parts::ranges).filter(|ranges| !ranges.is_empty()) {
            job.security.allow(ranges);
        }
    }
    let path = spec.take("path").filled_text().unwrap_or("/".to_owned());
    let matches = vec![Match::prefix(&path)];
    if insecure == "Redirect" {
        let parents = [job.attach(&class, hostname, &Mode::Http)];
        job.add_routes(
            "HTTPRoute",
            &format!("{name}-to-https"),
            (&parents, &hostnames),
            &[parts::to_https(matches.clone(), 302)],
        );
    }
    if termination == Some(Termination::Passthrough) {
        job.note(
            Severity::Differs,
            "spec.tls.termination",
            "connections are balanced in turn, not by the client's address",
        );
        let parents = [job.attach(&class, hostname, &Mode::Passthrough)];
        return job.add_routes_with_policies(
            "TLSRoute",
            &name,
            (&parents, &hostnames),
            &[Rule::with_backends(backends)],
        );
    }

    let mut parents = Vec::new();
    if !has_tls || insecure == "Allow" {
        parents.push(job.attach(&class, hostname, &Mode::Http));
    }
    if has_tls {
        let mode = Mode::Https(certificate(job, &mut tls));
        parents.push(job.attach(&class, hostname, &mode));
    }
    if termination == Some(Termination::Reencrypt) {
        backend_tls(job, tls.take("destinationCACertificate").filled_text(), &backends);
    }
    let hsts = haproxy("hsts_header").filled_text();
    let mut filters = header_filters(spec.take("httpHeaders"), if has_tls { hsts } else { None });
    let rewrite = haproxy("rewrite-target").filled_text().map(|target| json!({"path": parts::replace_prefix(&target)}));
    filters.extend(rewrite.map(|rewrite| parts::filter("URLRewrite", rewrite)));
    traffic(job, &mut annotations);
    let rule = Rule { matches, filters, backend_refs: backends, ..Rule::default() };
    job.add_routes_with_policies("HTTPRoute", &name, (&parents, &hostnames), &[rule]);
}

fn backends(job: &mut Job<'_, '_>, spec: &mut Field) -> Vec<BackendRef> {
    let wanted = spec.take("port").take("targetPort").text();
    // A Route names a port of the Pods, by its number or by the name of the Service's port.
    let fits = |port: &Value| {
        let target = if port["targetPort"].is_null() { &port["port"] } else { &port["targetPort"] };
        wanted
            .as_ref()
            .is_none_or(|wanted| port["name"] == *wanted || wanted.parse::<u64>().is_ok_and(|it| *target == it))
    };
    let all: Vec<Field> = [spec.take("to")].into_iter().chain(spec.take("alternateBackends").items()).collect();
    let (is_split, namespace) = (all.len() > 1, job.namespace.clone());
    let convert = |mut backend: Field| {
        backend.take("kind").discard_if(|kind| matches!(kind, "Service" | ""));
        let weight = backend.take("weight").number().unwrap_or(DEFAULT_WEIGHT);
        let name = backend.take("name").text()?;
        let port = job.service_port(&backend.path, (&namespace, &name), fits)?;
        Some(BackendRef { name, port, weight: (is_split || weight == 0).then_some(weight), ..BackendRef::default() })
    };
    all.into_iter().filter_map(convert).collect()
}

fn certificate(job: &mut Job<'_, '_>, tls: &mut Field) -> Option<Certificate> {
    if let Some(name) = tls.take("externalCertificate").take("name").text() {
        return Some((job.namespace.clone(), name));
    }
    let leaf = tls.take("certificate").filled_text()?;
    let chain: String = [Some(leaf), tls.take("caCertificate").filled_text()]
        .into_iter()
        .flatten()
        .map(|it| format!("{}\n", it.trim()))
        .collect();
    let Some(key) = tls.take("key").filled_text() else {
        job.note(Severity::Lost, "spec.tls.certificate", "it has no key");
        return None;
    };
    let secret = json!({"type": "kubernetes.io/tls", "stringData": {"tls.crt": chain, "tls.key": key}});
    Some((
        job.namespace.clone(),
        job.shared.output.add("Secret", &job.namespace, &format!("{}-route-tls", job.name), secret),
    ))
}

fn backend_tls(job: &mut Job<'_, '_>, authority: Option<String>, backends: &[BackendRef]) {
    let namespace = job.namespace.clone();
    let bundle = authority.map_or(SERVICE_CA.to_owned(), |pem| {
        job.note(
            Severity::Differs,
            "spec.tls.destinationCACertificate",
            "the backend's certificate must now be for SERVICE.NAMESPACE.svc",
        );
        job.shared.output.add(
            "ConfigMap",
            &namespace,
            &format!("{}-backend-ca", job.name),
            json!({"data": {"ca.crt": pem}}),
        )
    });
    for backend in backends {
        let name = backend.name.as_str();
        let ports = job
            .shared
            .services
            .get(&(namespace.clone(), name.to_owned()))
            .map_or(&[][..], |it| items(it, "/spec/ports"));
        let section = ports.iter().find(|port| port["port"] == backend.port).and_then(|port| port["name"].as_str());
        let target = json!({"group": "", "kind": "Service", "name": name, "sectionName": section});
        let authorities = json!([{"group": "", "kind": "ConfigMap", "name": bundle}]);
        let validation = json!({"hostname": format!("{name}.{namespace}.svc"), "caCertificateRefs": authorities});
        let policy = json!({"spec": {"targetRefs": [target], "validation": validation}});
        job.shared.output.add_once("BackendTLSPolicy", &namespace, &format!("{name}-{}", backend.port), policy);
    }
}

fn header_filters(mut headers: Field, hsts: Option<String>) -> Vec<Value> {
    let mut actions = headers.take("actions");
    let mut changes = ["request", "response"].map(|side| {
        let mut changes = HeaderChanges::default();
        for mut entry in actions.take(side).items() {
            let (mut action, Some(name)) = (entry.take("action"), entry.take("name").text()) else { continue };
            if action.take("type").text().is_some_and(|kind| kind == "Delete") {
                changes.remove.push(name);
            } else if let Some(value) =
                action.take("set").take("value").parse(|it| (!it.contains('%')).then(|| it.to_owned()))
            {
                changes.set.push(Header { name, value });
            }
        }
        changes
    });
    if let Some(value) = hsts {
        changes[1].set.push(Header { name: "Strict-Transport-Security".to_owned(), value });
    }
    let kinds = ["RequestHeaderModifier", "ResponseHeaderModifier"].into_iter().zip(changes);
    kinds
        .filter(|(_, changes)| *changes != HeaderChanges::default())
        .map(|(kind, changes)| parts::filter(kind, json!(changes)))
        .collect()
}

fn traffic(job: &mut Job<'_, '_>, annotations: &mut Field) {
    let cookie = annotations.take("router.openshift.io/cookie_name").filled_text();
    let mut haproxy = |name: &str| annotations.take(&format!("{HAPROXY}{name}"));
    if haproxy("disable_cookies").flag() != Some(true) {
        job.traffic.sticky_cookie = Some(StickyCookie { name: cookie, lifetime: None });
    }
    if let Some(timeout) = haproxy("timeout").parse(|text| parts::duration(text, 1)) {
        job.traffic.timeouts = Some(Timeouts { idle: timeout });
    }
    let balancing = haproxy("balance").parse(|name| match name {
        "source" => Some(LoadBalancing::ConsistentHash(RequestKey::CLIENT_ADDRESS)),
        "roundrobin" => Some(LoadBalancing::RoundRobin),
        "leastconn" => Some(LoadBalancing::LeastRequest),
        "random" => Some(LoadBalancing::Random),
        _ => None,
    });
    if let Some(balancing) = balancing {
        job.traffic.backend.get_or_insert_default().load_balancing = Some(balancing);
    }
    if haproxy("rate-limit-connections").flag() == Some(true) {
        let field = haproxy("rate-limit-connections.rate-http");
        let path = field.path.clone();
        if let Some(requests @ 1..) = field.number() {
            job.traffic.limit_by_client(requests.saturating_mul(6), "Minute");
            job.note(
                Severity::Differs,
                &path,
                "it is counted over a minute, at the same rate, and not over ten seconds",
            );
        }
    }
}
