//! Ingress, as ingress-nginx reads it.

mod annotations;
mod canary;
mod paths;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use self::annotations::{NGINX, Settings};
use self::canary::Canaries;
use self::paths::Path;
use crate::edge::{Certificate, Mode};
use crate::field::Field;
use crate::job::{Job, Source, is_restrictive};
use crate::route::{BackendRef, Rule};
use crate::{Severity, Shared, items, parts, text};

const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";
const FOR_WHOLE_HOST: [&str; 2] = ["auth-tls-secret", "server-snippet"];

/// What the Ingresses of one class make of one hostname together.
#[derive(Default)]
struct Host {
    /// Set if it has TLS.
    certificate: Option<Option<Certificate>>,
    /// One Ingress that uses patterns makes patterns of all the paths.
    has_patterns: bool,
    paths: Vec<String>,
    guarded_paths: Vec<String>,
    /// An annotation of one Ingress that restricts them all.
    restriction: Option<&'static str>,
}

/// By class and hostname, which is empty for any.
type Hosts = BTreeMap<(String, String), Host>;

fn annotation<'a>(ingress: &'a Value, name: &str) -> Option<&'a Value> {
    ingress["metadata"]["annotations"].get(format!("{NGINX}{name}"))
}

fn is_on(ingress: &Value, name: &str) -> bool {
    annotation(ingress, name)
        .is_some_and(|value| *value == true || value.as_str().is_some_and(|it| it.eq_ignore_ascii_case("true")))
}

fn named_class(ingress: &Value) -> Option<&str> {
    ingress["spec"]["ingressClassName"].as_str().or(ingress["metadata"]["annotations"][CLASS_ANNOTATION].as_str())
}

fn class(ingress: &Value) -> String {
    named_class(ingress).unwrap_or("ingress").to_owned()
}

/// One without a class has the cluster's default, and so joins those that share its hostname, or else the only class.
fn fill_in_classes(ingresses: &mut [Value]) {
    let hostnames =
        |ingress: &Value| Vec::from_iter(items(ingress, "/spec/rules").iter().map(|it| text(it, "/host").to_owned()));
    let named = || ingresses.iter().filter(|ingress| named_class(ingress).is_some());
    let classes: BTreeSet<String> = named().map(class).collect();
    let only_class = if classes.len() == 1 { classes.first() } else { None };
    let by_host: BTreeMap<_, _> =
        named().rev().flat_map(|it| hostnames(it).into_iter().map(|host| (host, class(it)))).collect();
    for ingress in ingresses.iter_mut().filter(|it| named_class(it).is_none()) {
        let shared = hostnames(ingress).iter().find_map(|host| by_host.get(host));
        if let Some(Value::Object(spec)) = ingress.get_mut("spec") {
            spec.insert("ingressClassName".to_owned(), json!(shared.or(only_class)));
        }
    }
}

fn survey(ingresses: &[Value]) -> Hosts {
    let mut hosts = Hosts::new();
    for (ingress, rule) in ingresses.iter().flat_map(|it| items(it, "/spec/rules").iter().map(move |rule| (it, rule))) {
        let name = text(rule, "/host");
        let host = hosts.entry((class(ingress), name.to_owned())).or_default();
        host.has_patterns |= is_on(ingress, "use-regex") || annotation(ingress, "rewrite-target").is_some();
        let paths = items(rule, "/http/paths").iter().map(|path| text(path, "/path").to_owned());
        let is_guarded =
            ingress["metadata"]["annotations"].as_object().is_some_and(|all| all.keys().any(|it| is_restrictive(it)));
        if is_guarded {
            host.guarded_paths.extend(paths.clone());
        }
        host.paths.extend(paths);
        host.restriction =
            host.restriction.or(FOR_WHOLE_HOST.into_iter().find(|name| annotation(ingress, name).is_some()));
        let wildcard = name.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        let covers = |tls: &&Value| {
            items(tls, "/hosts").is_empty()
                || items(tls, "/hosts").iter().any(|it| it == name || it.as_str() == wildcard.as_deref())
        };
        let has_own_certificate = matches!(host.certificate, Some(Some(_)));
        if !has_own_certificate && let Some(tls) = items(ingress, "/spec/tls").iter().find(covers) {
            let secret = tls["secretName"].as_str().filter(|name| !name.is_empty());
            host.certificate =
                Some(secret.map(|name| (text(ingress, "/metadata/namespace").to_owned(), name.to_owned())));
        }
    }
    hosts
}

pub fn convert(mut ingresses: Vec<Value>, shared: &mut Shared<'_>) {
    fill_in_classes(&mut ingresses);
    let (canary_ingresses, ingresses): (Vec<_>, Vec<_>) =
        ingresses.into_iter().partition(|ingress| is_on(ingress, "canary"));
    let hosts = survey(&ingresses);
    let mut canaries = Canaries::default();
    for canary in canary_ingresses {
        let class = class(&canary);
        Job::run(canary, shared, |job, source| canaries.read(job, source, &class));
    }
    for ingress in ingresses {
        let class = class(&ingress);
        Job::run(ingress, shared, |job, source| convert_one(job, source, &class, (&hosts, &mut canaries)));
    }
    canaries.report_unused(&mut shared.output);
}

/// A `backendRef`. `None` leaves the rule without one, so that it fails in place of falling to another.
fn backend(job: &mut Job<'_, '_>, mut backend: Field) -> Option<BackendRef> {
    let mut service = backend.take("service");
    let name = service.take("name").text().or_else(|| backend.take("serviceName").text())?;
    let mut port = service.take("port");
    let wanted =
        [port.take("number"), port.take("name"), backend.take("servicePort")].into_iter().find_map(Field::text);
    let (namespace, wanted) = (job.namespace.clone(), wanted.unwrap_or_default());
    let port = wanted
        .parse()
        .ok()
        .or_else(|| job.service_port(&backend.path, (&namespace, &name), |it| it["name"] == wanted))?;
    Some(BackendRef { name, port, ..BackendRef::default() })
}

/// The paths of each hostname, with their backends.
fn rules(job: &mut Job<'_, '_>, source: &mut Source) -> BTreeMap<String, Vec<(Path, Option<BackendRef>)>> {
    source.spec.take("ingressClassName").discard();
    source.annotations.take(CLASS_ANNOTATION).discard();
    // The survey has read it.
    source.spec.take("tls").discard();
    let mut hosts: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for mut rule in source.spec.take("rules").items() {
        let paths = hosts.entry(rule.take("host").text().unwrap_or_default()).or_default();
        for mut entry in rule.take("http").take("paths").items() {
            paths.push((Path::read(&mut entry), backend(job, entry.take("backend"))));
        }
    }
    let default = [source.spec.take("defaultBackend"), source.spec.take("backend")].into_iter().find(Field::is_set);
    if let Some(default) = default.map(|field| backend(job, field)) {
        if hosts.is_empty() {
            hosts.insert(String::new(), Vec::new());
        }
        let lacking = hosts.values_mut().filter(|paths| !paths.iter().any(|(path, _)| path.takes_all()));
        for paths in lacking {
            paths.push((Path::all(), default.clone()));
        }
    }
    hosts
}

fn convert_one(job: &mut Job<'_, '_>, mut source: Source, class: &str, (hosts, canaries): (&Hosts, &mut Canaries)) {
    let has_tls = !items(source.spec.peek(), "/tls").is_empty();
    let by_host = rules(job, &mut source);
    job.keep_internal("spec.ingressClassName", class);
    let settings = Settings::read(job, &mut source.annotations);
    let unknown = Host::default();
    let is_alone = by_host.len() == 1;
    if by_host.values().all(Vec::is_empty) {
        job.note(Severity::Lost, "spec", "it has no path and no default backend");
    }
    for (name, paths) in by_host.into_iter().filter(|(_, paths)| !paths.is_empty()) {
        let host = hosts.get(&(class.to_owned(), name.clone())).unwrap_or(&unknown);
        let hostname = Some(name.as_str()).filter(|name| !name.is_empty());
        let hostnames = Vec::from_iter(hostname.map(str::to_owned));
        let route = if is_alone { job.name.clone() } else { format!("{}-{}", job.name, hostname.unwrap_or("any")) };
        if let Some(annotation) = host.restriction {
            job.close(
                "spec.rules",
                &format!("an Ingress's {annotation} holds for all of {name:?}, and is not converted"),
            );
        }
        if has_tls && host.certificate.is_none() {
            job.note(Severity::Lost, "spec.tls", format!("no entry lists {name:?}, so it is served without TLS"));
        }
        if name.starts_with('*') {
            job.note(Severity::Differs, "spec.rules", format!("{name} now covers names of any depth"));
        }
        if settings.passes_through && hostname.is_some() {
            let parents = [job.attach(class, hostname, &Mode::Passthrough)];
            let backend = paths.into_iter().find_map(|(_, backend)| backend);
            job.add_routes_with_policies(
                "TLSRoute",
                &route,
                (&parents, &hostnames),
                &[Rule::with_backends(Vec::from_iter(backend))],
            );
            let parents = [job.attach(class, hostname, &Mode::Http)];
            job.add_routes(
                "HTTPRoute",
                &format!("{route}-to-https"),
                (&parents, &hostnames),
                &[parts::to_https(Vec::new(), 308)],
            );
            continue;
        }

        let mut rules = Vec::from_iter(settings.root_redirect.clone());
        let mut redirects = Vec::new();
        for (path, backend) in paths.into_iter().filter(|(path, _)| !path.is_needless(host)) {
            let canary = canaries.take(class, &job.namespace, &name, &path);
            let (matches, rewrite) = path.convert(job, host, &settings);
            redirects.push(parts::to_https(matches.clone(), 308));
            let rule = settings.rule(matches, rewrite, backend);
            match canary {
                Some(canary) => rules.extend(canary.rules(&rule)),
                None => rules.push(rule),
            }
        }
        let redirects_to_https = settings.forces_https || (host.certificate.is_some() && settings.prefers_https);
        let plain = job.attach(class, hostname, &Mode::Http);
        let mut parents = Vec::new();
        if redirects_to_https {
            job.add_routes("HTTPRoute", &format!("{route}-to-https"), (&[plain], &hostnames), &redirects);
        } else {
            parents.push(plain);
        }
        if redirects_to_https || host.certificate.is_some() {
            parents.push(job.attach(class, hostname, &Mode::Https(host.certificate.clone().flatten())));
        }
        job.add_routes_with_policies("HTTPRoute", &route, (&parents, &hostnames), &rules);
    }
}
