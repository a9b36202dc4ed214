//! The steps inside a proxy: the rule, its filters and policies, and its backends.

use portico_crds::Reason;
use portico_routing::api::{Object, Route};
use portico_routing::model::Target;
use portico_routing::trace::{BackendState, Handling, Rival, Trace, Winner};
use portico_routing::{Key, Kind, ObjectId, hostname};

use super::{Chosen, Inquiry, Step, words};
use crate::inspect::{Finding, Status, conditions};

const RIVALS_SHOWN: usize = 12;

/// What the proxy answers by itself to every such request.
pub(super) fn status(handling: &Handling, knows_endpoints: bool) -> Option<u16> {
    let winner = match handling {
        Handling::Answered(status) => return Some(*status),
        Handling::Served(winner) => winner,
        _ => return None,
    };
    let mut statuses = winner.branches.iter().map(|(branch, backends)| match &branch.target {
        Target::Cluster(_) => backends.iter().all(|it| knows_endpoints && it.ready_endpoints == 0).then_some(503),
        Target::Redirect(redirect) => Some(redirect.status),
        Target::Direct(page) => u16::try_from(page.status.unwrap_or(200)).ok(),
        Target::Failure => Some(500),
    });
    let first = statuses.next()?;
    if statuses.all(|status| status == first) { first } else { None }
}

impl Inquiry<'_> {
    pub(super) fn routing(&self, chosen: &Chosen<'_>, trace: &Trace) -> Vec<Step> {
        let mut facts = rivals(&trace.rivals);
        let (reason, message) = match &trace.handling {
            Handling::Served(winner) => {
                facts.insert(0, format!("{} wins", words::entry(&winner.entry)));
                let unattached = self.unattached_routes(chosen).into_iter().map(Finding::softened);
                let findings = unattached.chain(path_parameters(&chosen.request.target));
                return vec![Step::new("rule", facts, findings), self.filters(winner), self.backends(winner)];
            }
            Handling::Forwarded { route, backends, ip_filter } => {
                facts.push(format!("{route} takes the whole connection"));
                facts.extend(ip_filter.iter().map(|filter| words::ip_filter(filter)));
                let shares = backends.iter().map(|backend| (f64::from(backend.weight), Some(backend))).collect();
                return vec![Step::new("rule", facts, []), self.shares(route, shares)];
            }
            Handling::Refused if trace.listener.protocol.is_http() => return Vec::new(),
            Handling::Refused => (Reason::NoRule, "no usable route takes the connection"),
            Handling::Answered(404) if facts.is_empty() => {
                (Reason::NoRule, "no route of this listener has the hostname")
            }
            Handling::Answered(404) => (Reason::NoRule, "no rule matches the request"),
            Handling::Answered(421) => {
                (Reason::Misdirected, "the Host header belongs to another listener than the TLS server name")
            }
            Handling::Answered(_) => {
                (Reason::RefusedByClientPolicy, "the listener does not take this path or these headers")
            }
        };
        let mut findings = self.unattached_routes(chosen);
        let finding = Finding::broken(reason, message);
        findings.push(if findings.is_empty() { finding } else { Finding { fix: None, ..finding } });
        vec![Step::new("rule", facts, findings)]
    }

    /// Manifests seldom have EndpointSlices, which a cluster makes.
    pub(super) fn knows_endpoints(&self) -> bool {
        self.live.is_some() || self.engine.ids().any(|id| id.kind == Kind::EndpointSlice)
    }

    /// The routes that are meant for this hostname or Gateway and are not attached.
    fn unattached_routes(&self, chosen: &Chosen<'_>) -> Vec<Finding> {
        let host = chosen.request.hostname();
        let mut ids: Vec<&ObjectId> = self.engine.ids().filter(|id| id.kind.is_route()).collect();
        ids.sort();
        let mut findings = Vec::new();
        for id in ids {
            if let Some(Object::Route(_, route)) = self.engine.get(id)
                && (route.spec.hostnames.is_empty()
                    || route.spec.hostnames.iter().any(|it| hostname::covers(it, &host)))
            {
                findings.extend(self.why_unattached(id, route, chosen.key, &host));
            }
        }
        if let Some(live) = self.live {
            for id in &live.unwatched {
                if live.route(id).is_some_and(|route| route.spec.hostnames.iter().any(|it| hostname::covers(it, &host)))
                {
                    findings.extend(live.check_watched(id));
                }
            }
        }
        findings.truncate(RIVALS_SHOWN);
        findings
    }

    fn why_unattached(&self, id: &ObjectId, route: &Route, gateway: &Key, host: &str) -> Vec<Finding> {
        let keeps_it_from_host = |finding: &Finding| match Reason::parse(&finding.reason) {
            Some(
                Reason::NoMatchingParent
                | Reason::NoMatchingListenerHostname
                | Reason::NotAllowedByListeners
                | Reason::InvalidParameters,
            ) => true,
            Some(
                Reason::HostnameReserved
                | Reason::HostnameTaken
                | Reason::HostnameNotAllowed
                | Reason::HiddenByListener,
            ) => {
                route.spec.hostnames.is_empty()
                    || hostname::covering(host).any(|name| finding.message.contains(&format!(" {name} ")))
            }
            _ => false,
        };
        let mut findings = Vec::new();
        for reference in &route.spec.parent_refs {
            let target = reference.target();
            let Some(kind) = target.known_kind().filter(|kind| kind.is_parent()) else {
                continue;
            };
            let parent = ObjectId::new(kind, target.key(id.key.namespace()));
            if self.engine.get(&parent).is_none() && !route.spec.hostnames.is_empty() {
                let message = format!("{id} names {parent}, which does not exist");
                findings.push(Finding::broken(Reason::ParentNotFound, message));
            } else if self.engine.gateway_of(&parent) == Some(gateway) {
                let status = Status::computed(self.engine, id);
                let entries = status.parents.iter().filter(|entry| entry.parent_ref == *reference);
                let failures = entries.flat_map(|entry| conditions::failures(&entry.conditions));
                findings.extend(failures.filter(keeps_it_from_host).map(|finding| finding.about(id)));
            }
        }
        findings
    }

    /// The failures of a route or a policy.
    fn failures(&self, id: &ObjectId) -> Vec<Finding> {
        let status = Status::computed(self.engine, id);
        let failures = status.parents.iter().flat_map(|entry| conditions::failures(&entry.conditions));
        let mut findings: Vec<_> = failures.map(|finding| finding.about(id)).collect();
        findings.dedup();
        findings
    }

    fn first_warning(&self, policy: &ObjectId) -> Option<Finding> {
        let status = Status::computed(self.engine, policy);
        let warning = status.parents.iter().find_map(|entry| conditions::warnings(&entry.conditions).next())?;
        Some(warning.about(policy))
    }

    fn filters(&self, winner: &Winner) -> Step {
        let rule = &winner.entry.rule;
        let mut facts = Vec::new();
        for fact in winner.branches.iter().filter_map(|(branch, _)| branch.filters.as_deref()).flat_map(words::filters)
        {
            if !facts.contains(&fact) {
                facts.push(fact);
            }
        }
        facts.extend(rule.options.iter().flat_map(|options| words::options(options)));
        for features in winner.features.chunk_by(|one, other| one.1 == other.1) {
            let names: Vec<&str> = features.iter().map(|(name, _)| *name).collect();
            facts.extend(features.first().map(|(_, policy)| format!("{policy}: {}", names.join(", "))));
        }
        if let Some(auth) = rule.policies().and_then(|it| it.listener_auth.as_deref()) {
            facts.push(format!("the listener asks {} about each request", auth.authority));
        }
        facts.extend(rule.policies().and_then(|it| it.security.ip_filter.as_deref()).map(words::ip_filter));
        let mut findings = match &winner.broken_policy {
            Some(policy) if policy.kind.is_attached_policy() => self.failures(policy),
            Some(_) => self.failures(&rule.route),
            None => Vec::new(),
        };
        for (_, policy) in winner.features.iter().filter(|(name, _)| *name == "ipFilter") {
            findings.extend(self.first_warning(policy));
        }
        if facts.is_empty() && findings.is_empty() {
            facts.push("none, and no policy".to_owned());
        }
        Step::new("filters", facts, findings)
    }

    fn backends(&self, winner: &Winner) -> Step {
        let mut shares = Vec::new();
        for (branch, backends) in &winner.branches {
            let total: f64 = backends.iter().map(|backend| f64::from(backend.weight)).sum();
            let share = |backend: &BackendState| f64::from(branch.weight) * f64::from(backend.weight) / total.max(1.0);
            match &branch.target {
                Target::Cluster(_) => shares.extend(backends.iter().map(|backend| (share(backend), Some(backend)))),
                Target::Failure if winner.broken_policy.is_some() => {
                    return Step::skipped("backends", "the policy keeps requests from them");
                }
                Target::Failure => shares.push((f64::from(branch.weight), None)),
                Target::Redirect(redirect) => return Step::new("backends", vec![words::redirect(redirect)], []),
                Target::Direct(_) => {
                    return Step::new("backends", vec!["none: a policy gives the response".to_owned()], []);
                }
            }
        }
        let rule = &winner.entry.rule;
        let mut step = self.shares(&rule.route, shares);
        let (own, any) = (format!("spec.rules[{}]", rule.index), "spec.rules[");
        let is_about_another = |finding: &Finding| finding.message.contains(any) && !finding.message.contains(&own);
        if !step.findings.iter().all(is_about_another) {
            step.findings.retain(|finding| !is_about_another(finding));
        }
        step
    }

    /// `None` is a share that fails.
    fn shares(&self, route: &ObjectId, shares: Vec<(f64, Option<&BackendState>)>) -> Step {
        let total: f64 = shares.iter().map(|(weight, _)| weight).sum();
        let (mut facts, mut findings, mut fails) = (Vec::new(), Vec::new(), shares.is_empty());
        let knows_endpoints = self.knows_endpoints();
        for (weight, state) in shares {
            let percent = (1000.0 * weight / total).round() / 10.0;
            let Some((state, (backend, port))) = state.and_then(|state| Some((state, state.backend.as_ref()?))) else {
                facts.push(format!("{percent}% of the requests fail"));
                fails = true;
                continue;
            };
            let tls = if state.uses_tls { " over TLS" } else { "" };
            let ready =
                if knows_endpoints { state.ready_endpoints.to_string() } else { "the files do not tell".to_owned() };
            facts.push(format!("{percent}% to {backend} port {port}{tls}, ready endpoints: {ready}"));
            if knows_endpoints && state.ready_endpoints == 0 {
                findings.push(Finding::broken(
                    Reason::NoEndpoints,
                    format!("{backend} has no ready endpoint for port {port}"),
                ));
            }
        }
        if fails {
            let causes = self.failures(route);
            if causes.is_empty() {
                findings.push(Finding::broken(Reason::NoBackend, format!("the rule of {route} has no backend")));
            }
            findings.extend(causes);
        }
        Step::new("backends", facts, findings)
    }
}

/// For a request that a rule serves.
fn path_parameters(target: &str) -> Option<Finding> {
    let path = target.split_once('?').map_or(target, |(path, _)| path);
    path.contains(';').then(|| {
        let plain: Vec<&str> = path.split('/').filter_map(|segment| segment.split(';').next()).collect();
        let message =
            format!("a servlet container reads the path as {}, whose rule may have other policies", plain.join("/"));
        Finding::warning(Reason::PathParameters, message)
    })
}

/// Those that match too come first.
fn rivals(rivals: &[Rival]) -> Vec<String> {
    let ordered = rivals.iter().filter(|it| it.matches).chain(rivals.iter().filter(|it| !it.matches));
    let line = |Rival { entry, matches, cause }: &Rival| {
        format!("{} {}: {cause}", words::entry(entry), if *matches { "loses" } else { "does not match" })
    };
    let more = rivals.len().checked_sub(RIVALS_SHOWN).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    ordered.take(RIVALS_SHOWN).map(line).chain(more).collect()
}
