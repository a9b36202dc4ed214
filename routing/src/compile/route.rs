//! A route's rules.

use std::collections::BTreeSet;
use std::sync::Arc;

use portico_crds::Reason;

use super::attachment::Attachment;
use super::backend::{Backend, Backends, Traffic, Upstream};
use super::filters::{Context, Pipeline};
use super::policy::precedence::Effective;
use super::{matches, options};
use crate::api::{self, Route};
use crate::key::Kind;
use crate::kind::RouteProtocol;
use crate::listeners::Protocol;
use crate::model::{Branch, ClusterId, Feature, Filters, PathMatch, Rule, Target, UpstreamProtocol};
use crate::status::Problem;

const WEIGHT_LIMIT: u32 = 1_000_000;

#[derive(Debug, Default, PartialEq)]
pub struct CompiledRoute {
    /// Of an HTTPRoute or GRPCRoute. An invalid rule is here too, and fails the requests that it matches.
    pub rules: Box<[Arc<Rule>]>,
    pub clusters: Box<[(ClusterId, Arc<Upstream>)]>,
    pub problems: Option<Box<RouteProblems>>,
}

#[derive(Debug, Default, PartialEq)]
pub struct RouteProblems {
    /// No rule is valid.
    pub invalid: Option<Problem>,
    /// Some rules are not.
    pub partially_invalid: Option<Problem>,
    pub unresolved: Option<Problem>,
}

impl CompiledRoute {
    pub fn is_valid(&self) -> bool {
        self.problems.as_ref().is_none_or(|problems| problems.invalid.is_none())
    }
}

/// `policies` has those of each rule, or nothing.
pub fn compile(
    route: &Route,
    attachments: &[Attachment],
    policies: &[Effective],
    mut backends: Backends<'_>,
) -> CompiledRoute {
    let kind = backends.route.kind;
    let catch_all = [api::Rule::default()];
    let specs = route.spec.rules.as_deref().unwrap_or(if kind == Kind::HttpRoute { &catch_all } else { &[] });
    let (mut rules, mut invalid) = (Vec::new(), Vec::new());
    if kind.route_protocol().is_some_and(RouteProtocol::has_requests) {
        for (index, spec) in (0..=u16::MAX).zip(specs) {
            let earlier = &specs[..usize::from(index)];
            let (rule, problem) = request_rule(index, spec, earlier, policies.get(usize::from(index)), &mut backends);
            let problem = route.why_unreadable(index.into()).map(Problem::unsupported).or(problem);
            rules.push(Arc::new(rule));
            invalid.extend(problem.map(|problem| problem.at(format_args!("spec.rules[{index}]"))));
        }
    } else {
        // A route that attaches nowhere still has its references checked.
        let mut protocols: BTreeSet<_> = attachments.iter().map(|attachment| attachment.protocol).collect();
        if protocols.is_empty() {
            protocols.insert(Protocol::Tcp);
        }
        let unreadable = |(index, cause): &(usize, String)| {
            Problem::unsupported(cause.as_str()).at(format_args!("spec.rules[{index}]"))
        };
        invalid.extend(route.unreadable.iter().map(unreadable));
        invalid.extend(
            protocols
                .into_iter()
                .find_map(|protocol| connection_rules(specs, protocol, policies.first(), &mut backends).err()),
        );
    }

    let mut problems = RouteProblems { unresolved: Problem::join(&backends.unresolved), ..Default::default() };
    match Problem::join(&invalid) {
        Some(problem) if invalid.len() < rules.len() => {
            problems.partially_invalid = Some(Problem::unsupported(format!("Dropped Rule(s): {}", problem.error)));
        }
        problem => problems.invalid = problem,
    }
    CompiledRoute {
        rules: rules.into(),
        clusters: backends.clusters.into_iter().map(|(id, upstream)| (id, Arc::new(upstream))).collect(),
        problems: (problems != RouteProblems::default()).then(|| Box::new(problems)),
    }
}

fn request_rule(
    index: u16,
    spec: &api::Rule,
    earlier: &[api::Rule],
    policies: Option<&Effective>,
    backends: &mut Backends<'_>,
) -> (Rule, Option<Problem>) {
    let everything = [api::Match::default()];
    let match_specs = if spec.matches.is_empty() { &everything } else { &*spec.matches };
    let (mut matches, mut bad_match) = (Vec::with_capacity(match_specs.len()), None);
    let is_protected = is_protected(spec, policies);
    for (position, spec) in match_specs.iter().enumerate() {
        match matches::compile(backends.route.kind, spec) {
            Ok(compiled) => matches.push(compiled),
            Err(problem) => {
                bad_match = bad_match.or(Some(problem.at(format_args!("matches[{position}]"))));
                if is_protected || matches::has_narrow_costly_path(spec) {
                    matches.push(matches::stand_in(spec));
                } else {
                    matches.extend(matches::without_costly_values(backends.route.kind, spec));
                }
            }
        }
    }
    let single_prefix = matches!(&*matches, [only] if matches!(only.path, PathMatch::Prefix(_)));

    let options = options::compile(backends.route, index, spec, policies);
    let sticky = matches!(&options, Ok(Some(options)) if options.session.is_some());
    let pool_key = sticky.then(|| pool_key(spec, earlier));
    let branches = branches(index, spec, single_prefix, pool_key.as_deref(), policies, backends);
    let failed = |problem| (vec![failure(1)], options::of_failure(policies), problem);
    let is_broken = policies.is_some_and(|policies| policies.broken.is_some());
    let (branches, options, problem) = match (bad_match, branches, options) {
        (None, Ok(_), Ok(_)) if is_broken => failed(None),
        (None, Ok(branches), Ok(options)) => (branches, options, None),
        (Some(problem), ..) | (_, Err(problem), _) | (.., Err(problem)) => failed(Some(problem)),
    };
    let name = spec.name.as_deref().map(Box::from);
    (
        Rule {
            route: backends.route.clone(),
            index,
            name,
            matches: matches.into(),
            branches: branches.into(),
            options,
        },
        problem,
    )
}

/// Whether a broader rule might serve the rule's requests with fewer checks.
fn is_protected(spec: &api::Rule, policies: Option<&Effective>) -> bool {
    let mut filters = spec.filters.iter().chain(spec.backend_refs.iter().flat_map(|backend| &backend.filters));
    let restricts = |effective: &Effective| {
        let is_set = |feature: &Feature| feature.kind() == Kind::SecurityPolicy && effective.policies.has(*feature);
        effective.broken.is_some()
            || effective.policies.listener_auth.is_some()
            || effective.deciders.keys().any(is_set)
    };
    filters.any(|filter| filter.r#type == "ExternalAuth") || policies.is_some_and(restricts)
}

pub(super) fn failure(weight: u32) -> Branch {
    Branch { weight, filters: None, target: Target::Failure }
}

fn shared(filters: Filters) -> Option<Arc<Filters>> {
    (filters != Filters::default()).then(|| Arc::new(filters))
}

/// A backend of a rule, with the filters that apply to its share.
struct Share {
    weight: u32,
    backend: Option<Backend>,
    pipeline: Pipeline,
}

fn branches(
    index: u16,
    spec: &api::Rule,
    single_prefix: bool,
    pool_key: Option<&str>,
    policies: Option<&Effective>,
    backends: &mut Backends<'_>,
) -> Result<Vec<Branch>, Problem> {
    let mut context = Context { backends, single_prefix, field: format!("spec.rules[{index}].filters") };
    let mut common = Pipeline::default();
    common.extend(&spec.filters, &mut context)?;
    if common.redirect.is_some() && !spec.backend_refs.is_empty() {
        return Err(Problem::new(Reason::IncompatibleFilters, "RequestRedirect cannot be combined with backendRefs")
            .at("filters"));
    }

    let mut shares = Vec::new();
    for (position, reference) in spec.backend_refs.iter().enumerate() {
        let field = format!("spec.rules[{index}].backendRefs[{position}]");
        let traffic = Traffic::of(context.backends.route.kind);
        let backend = context.backends.resolve(reference.target(), reference.port, traffic, &field);
        let mut pipeline = common.clone();
        context.field = format!("{field}.filters");
        let weight = pipeline.extend(&reference.filters, &mut context).and_then(|()| weight(reference));
        let weight = weight.map_err(|problem| problem.at(format_args!("backendRefs[{position}]")))?;
        if weight > 0 {
            shares.push(Share { weight, backend, pipeline });
        }
    }
    if shares.is_empty() {
        shares.push(Share { weight: 1, backend: None, pipeline: common });
    }

    let pool = pool_key.and_then(|key| pool(key, &shares, policies, backends));
    let tuning = policies.and_then(Effective::backend_settings);
    let direct = policies.and_then(|effective| effective.policies.traffic.direct_response.as_ref());
    let mut branches: Vec<Branch> = Vec::new();
    for Share { weight, backend, pipeline } in shares {
        let target = match (direct, pipeline.redirect, backend) {
            _ if pipeline.broken => Target::Failure,
            (Some(page), ..) => Target::Direct(page.clone()),
            (_, Some(redirect), _) => Target::Redirect(redirect),
            (.., Some(backend)) => Target::Cluster(pool.clone().unwrap_or_else(|| backends.single(backend, tuning))),
            (None, None, None) => Target::Failure,
        };
        let filters = shared(pipeline.filters);
        match branches.iter_mut().find(|branch| branch.target == target && branch.filters == filters) {
            Some(twin) => twin.weight = twin.weight.saturating_add(weight),
            None => branches.push(Branch { weight, filters, target }),
        }
    }
    Ok(branches)
}

/// A sticky rule's backends as they are written, but not their weights, so that a change of weights changes only
/// endpoints. Rules with the same backends may weigh them differently, and so are numbered.
fn pool_key(spec: &api::Rule, earlier: &[api::Rule]) -> String {
    let backends_of = |rule: &api::Rule| {
        let mut text = String::new();
        for reference in rule.backend_refs.iter().filter(|reference| reference.weight > 0) {
            let api::Target { group, kind, namespace, name } = reference.target();
            let port = reference.port.unwrap_or_default().to_string();
            text += &[group, kind, namespace.unwrap_or_default(), name, &port, ""].join("/");
        }
        text
    };
    let own = backends_of(spec);
    let number = earlier.iter().filter(|rule| backends_of(rule) == own).count();
    format!("{own}{number}")
}

/// A session sticks to an address within one cluster, so a sticky rule's backends must share one.
/// That is possible where they are all treated alike.
fn pool(key: &str, shares: &[Share], policies: Option<&Effective>, backends: &mut Backends<'_>) -> Option<ClusterId> {
    let usable: Vec<_> = shares.iter().filter_map(|share| Some((share, share.backend.as_ref()?))).collect();
    let [(first, first_backend), _, ..] = usable[..] else { return None };
    let alike = usable.iter().all(|(share, backend)| {
        let pipeline = &share.pipeline;
        backend.protocol == first_backend.protocol
            && pipeline.filters == first.pipeline.filters
            && pipeline.redirect.is_none()
            && !pipeline.broken
    });
    alike.then(|| {
        // Endpoints find their TLS settings by their backend's position among the usable ones.
        let usability: String = shares.iter().map(|share| if share.backend.is_some() { '+' } else { '-' }).collect();
        let digest = xxhash_rust::xxh3::xxh3_64(format!("{key}{usability}").as_bytes());
        let id = ClusterId::Pool { route: backends.route.clone(), digest };
        let shares = usable.iter().map(|(share, _)| (share.weight, share.backend.clone())).collect();
        backends.hold(id, first_backend.protocol, shares, policies.and_then(Effective::backend_settings))
    })
}

fn weight(reference: &api::BackendRef) -> Result<u32, Problem> {
    if reference.weight > WEIGHT_LIMIT {
        return Err(Problem::unsupported(format!("must not be above {WEIGHT_LIMIT}")).at("weight"));
    }
    Ok(reference.weight)
}

/// Rules of connection routes have no conditions, so all their backends form one cluster.
fn connection_rules(
    specs: &[api::Rule],
    listener: Protocol,
    policies: Option<&Effective>,
    backends: &mut Backends<'_>,
) -> Result<(), Problem> {
    let traffic =
        if listener == Protocol::TlsTerminate { Traffic::TerminatedTls } else { Traffic::of(backends.route.kind) };
    let mut shares = Vec::new();
    for (index, spec) in specs.iter().enumerate() {
        for (position, reference) in spec.backend_refs.iter().enumerate() {
            let field = format!("spec.rules[{index}].backendRefs[{position}]");
            let backend = backends.resolve(reference.target(), reference.port, traffic, &field);
            let weight = weight(reference).map_err(|problem| problem.at(&field))?;
            if weight > 0 {
                shares.push((weight, backend));
            }
        }
    }
    let protocol = if traffic == Traffic::Udp { UpstreamProtocol::Udp } else { UpstreamProtocol::Tcp };
    let id = ClusterId::for_connections(backends.route, listener);
    backends.hold(id, protocol, shares.into(), policies.and_then(Effective::backend_settings));
    Ok(())
}
