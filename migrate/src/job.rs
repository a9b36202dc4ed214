//! The conversion of one source object.

use serde::Serialize;
use serde_json::{Value, json};

use crate::field::{Field, Unread};
use crate::output::Metadata;
use crate::policy::{SecuritySpec, TrafficSpec};
use crate::route::Rule;
use crate::{Note, Severity, Shared, items, key, text};

/// Gateway API's limit on a route's rules and hostnames, and Portico's on a policy's targets.
pub const MOST_ENTRIES: usize = 16;
/// Annotations that tools leave, and that no ingress controller reads.
const BOOKKEEPING: [&str; 7] = [
    "kubectl.kubernetes.io/",
    "meta.helm.sh/",
    "argocd.argoproj.io/",
    "field.cattle.io/",
    "openshift.io/host.generated",
    "openshift.io/generated-by",
    "template.openshift.io/",
];
/// A field that is not understood is taken to keep clients out if its name has one of these.
const RESTRICTIVE: [&str; 17] = [
    "auth",
    "allowlist",
    "whitelist",
    "deny",
    "blacklist",
    "block",
    "snippet",
    "security",
    "waf",
    "middleware",
    "cidr",
    "source-range",
    "mtls",
    "plugins",
    "oidc",
    "jwt",
    "allow-http",
];

pub struct Job<'a, 'o> {
    pub shared: &'a mut Shared<'o>,
    pub namespace: String,
    pub name: String,
    /// The specs of the policies for all that is in `targets`.
    pub security: SecuritySpec,
    pub traffic: TrafficSpec,
    pub targets: Vec<Value>,
    /// Whether its targets must refuse everyone.
    is_closed: bool,
    title: String,
    labels: Value,
}

/// What a converter takes apart.
pub struct Source {
    pub annotations: Field,
    pub spec: Field,
    pub status: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PolicySpec<'a, S> {
    target_refs: &'a [Value],
    #[serde(flatten)]
    settings: &'a S,
}

pub fn is_restrictive(name: &str) -> bool {
    name != "authority" && RESTRICTIVE.iter().any(|word| name.contains(word))
}

pub fn title(object: &Value) -> String {
    let (namespace, name) = key(object);
    format!("{} {namespace}/{name}", text(object, "/kind"))
}

impl<'a, 'o> Job<'a, 'o> {
    pub fn run<T>(mut object: Value, shared: &'a mut Shared<'o>, convert: impl FnOnce(&mut Self, Source) -> T) -> T {
        let (namespace, name) = key(&object);
        let title = title(&object);
        let unread = Unread::default();
        let mut annotations = Field::new("metadata.annotations", object["metadata"]["annotations"].take(), &unread);
        for name in annotations.names().iter().filter(|name| BOOKKEEPING.iter().any(|prefix| name.starts_with(prefix)))
        {
            annotations.take(name).discard();
        }
        let spec = Field::new("spec", object["spec"].take(), &unread);
        let labels = object["metadata"]["labels"].take();
        let mut job = Self {
            shared,
            namespace,
            name,
            security: SecuritySpec::default(),
            traffic: TrafficSpec::default(),
            targets: Vec::new(),
            is_closed: false,
            title,
            labels,
        };
        let converted = convert(&mut job, Source { annotations, spec, status: object["status"].take() });
        for path in unread.take() {
            let last = path
                .rsplit(if path.ends_with(']') { '[' } else { '.' })
                .next()
                .unwrap_or_default()
                .to_ascii_lowercase();
            // Requests for a guarded rule that is lost would fall to another, which may be open.
            let loses_guard = !job.security.is_empty() && path.starts_with("spec.rules");
            if loses_guard || is_restrictive(&last) {
                job.close(&path, "it has no counterpart, or its value cannot be converted");
            } else {
                job.note(Severity::Lost, &path, "it has no counterpart, or its value cannot be converted");
            }
        }
        job.add_policies();
        converted
    }

    pub fn note(&mut self, severity: Severity, field: &str, message: impl Into<String>) {
        let note = Note { severity, object: self.title.clone(), field: field.to_owned(), message: message.into() };
        self.shared.output.notes.push(note);
    }

    /// Takes `field` if it is set, with a note in place of a counterpart.
    pub fn lose(&mut self, field: Field, message: &str) {
        if field.is_set() {
            self.note(Severity::Lost, &field.path, message);
        }
        field.discard();
    }

    pub fn close(&mut self, field: &str, cause: &str) {
        self.is_closed = true;
        self.note(
            Severity::Restriction,
            field,
            format!("{cause}. A SecurityPolicy refuses all clients until you replace it"),
        );
    }

    /// `exposure` is the name of a class, router or scheme. The new Gateway is public unless its own class says otherwise.
    pub fn keep_internal(&mut self, field: &str, exposure: &str) {
        let is_internal = |name: &str| ["internal", "private"].iter().any(|word| name.contains(word));
        if is_internal(exposure) && !is_internal(&self.shared.options.gateway_class) {
            self.close(
                field,
                &format!("{exposure:?} suggests an internal load balancer; pass a --gateway-class that is named so"),
            );
        }
    }

    pub fn add(&mut self, kind: &str, name: &str, spec: Value) -> String {
        let labels = self.labels.as_object().filter(|labels| !labels.is_empty());
        let name = self.shared.output.reserve(kind, &self.namespace, name);
        let metadata = Metadata { name: &name, namespace: &self.namespace, labels };
        self.shared.output.put_labelled(kind, metadata, json!({"spec": spec}));
        name
    }

    /// Adds as many routes as it takes to hold `rules`, and returns each one's name and rules.
    pub fn add_routes<'r>(
        &mut self,
        kind: &str,
        name: &str,
        place: (&[Value], &[String]),
        rules: &'r [Rule],
    ) -> Vec<(String, &'r [Rule])> {
        let (parents, hostnames) = place;
        let groups = hostnames.chunks(MOST_ENTRIES).chain(hostnames.is_empty().then_some(hostnames));
        let pieces = groups.flat_map(|hostnames| rules.chunks(MOST_ENTRIES).map(move |rules| (hostnames, rules)));
        let add = |(hostnames, rules)| {
            (self.add(kind, name, json!({"parentRefs": parents, "hostnames": hostnames, "rules": rules})), rules)
        };
        pieces.map(add).collect()
    }

    /// [`add_routes`](Self::add_routes) for routes to which the job's policies apply.
    pub fn add_routes_with_policies(&mut self, kind: &str, name: &str, place: (&[Value], &[String]), rules: &[Rule]) {
        let routes = self.add_routes(kind, name, place, rules);
        self.targets.extend(routes.into_iter().map(|(name, _)| json!({"kind": kind, "name": name})));
    }

    pub fn add_policy(&mut self, kind: &str, name: &str, targets: &[Value], settings: &impl Serialize) {
        for target_refs in targets.chunks(MOST_ENTRIES) {
            self.add(kind, name, json!(PolicySpec { target_refs, settings }));
        }
    }

    fn add_policies(&mut self) {
        let (name, targets) = (self.name.clone(), std::mem::take(&mut self.targets));
        let mut security = std::mem::take(&mut self.security);
        if self.is_closed {
            security.deny(vec!["0.0.0.0/0".to_owned(), "::/0".to_owned()]);
            // A route's own policy must not open what its Gateway closes.
            security.locked = Some(true);
        }
        if !security.is_empty() {
            self.add_policy("SecurityPolicy", &name, &targets, &security);
        }
        let traffic = std::mem::take(&mut self.traffic);
        if !traffic.is_empty() {
            self.add_policy("TrafficPolicy", &name, &targets, &traffic);
        }
    }

    /// The port of a Service that `fits`, if the Service is in the input.
    pub fn service_port(&mut self, field: &str, service: (&str, &str), fits: impl Fn(&Value) -> bool) -> Option<u32> {
        let (namespace, name) = service;
        let found = self.shared.services.get(&(namespace.to_owned(), name.to_owned()));
        let port =
            found.and_then(|service| items(service, "/spec/ports").iter().find(|port| fits(port))?["port"].as_u64());
        if port.is_none() {
            let cause =
                if found.is_some() { "has no such port" } else { "is not in the input, so its port is not known" };
            self.note(Severity::Lost, field, format!("Service {namespace}/{name} {cause}; its requests get 500"));
        }
        u32::try_from(port?).ok()
    }
}
