//! What a listener demands of its routes' requests beyond policies, and what keeps it from serving them.

use std::sync::Arc;

use portico_crds::{GatewayParametersSpec, HostAccess, ProxyProtocol, Reason, ServiceType, TrafficPolicyScope};

use super::backend::{Backends, Upstream};
use super::filters;
use super::policy::precedence::Effective;
use crate::api::{self, Gateway, Metadata};
use crate::key::ObjectId;
use crate::model::{AuthProtocol, ClusterId, CopiedHeaders, ExternalAuth, SecurityFeature};
use crate::status::Problem;

#[derive(Debug, Default, PartialEq)]
pub struct Safeguards {
    /// The class, Gateway or ListenerSet that requires a SecurityPolicy here.
    pub required_by: Option<ObjectId>,
    pub auth: Option<ListenerAuth>,
    /// Makes every request fail.
    pub closed: Option<Blocker>,
    /// An invalid ClientPolicy that says how to tell a request's address or path, which SecurityPolicies go by.
    pub invalid_client_policy: Option<ObjectId>,
    /// Whether connections come from a Node's address, and nothing tells the client's.
    pub hides_clients: bool,
}

#[derive(Debug, PartialEq)]
pub struct ListenerAuth {
    pub check: Arc<ExternalAuth>,
    pub clusters: Vec<(ClusterId, Arc<Upstream>)>,
}

/// Why requests fail, with the object that is the cause.
#[derive(Clone, Debug, PartialEq)]
pub struct Blocker {
    pub object: ObjectId,
    pub problem: Problem,
}

impl Blocker {
    pub fn invalid_policy(policy: &ObjectId) -> Self {
        let message = format!("{policy} cannot be honoured, so traffic fails; its status has the cause");
        Self { object: policy.clone(), problem: Problem::new(Reason::InvalidPolicy, message) }
    }
}

impl Safeguards {
    pub fn is_empty(&self) -> bool {
        self.required_by.is_none() && self.auth.is_none() && self.closed.is_none()
    }

    /// What keeps these rules of `route` from being served under `effective`: one rule, or all of a connection route.
    pub fn blocker(
        &self,
        (id, route): (&ObjectId, &api::Route),
        rules: &[api::Rule],
        effective: &Effective,
    ) -> Option<Blocker> {
        if self.closed.is_some() {
            return self.closed.clone();
        }
        let names = || route.spec.rules.iter().flatten().filter_map(|rule| rule.name.as_deref());
        let is_required = |name| requires_policy(&route.metadata, name, names());
        let by_route = is_required(None) || rules.iter().any(|rule| is_required(rule.name.as_deref()));
        let unmet = match &self.required_by {
            None if !by_route => None,
            _ if requires_identity(effective) => None,
            _ if by_route && !has_own_filter(effective, id) => Some(id),
            Some(object) if !has_allow_list(effective) => Some(object),
            _ => None,
        };
        if let Some(object) = unmet {
            let message = format!("{object} requires a SecurityPolicy, and the rules that have none in force fail");
            return Some(Blocker {
                object: object.clone(),
                problem: Problem::new(Reason::SecurityPolicyRequired, message),
            });
        }
        if let Some(policy) = &self.invalid_client_policy
            && (effective.policies.authenticates() || effective.policies.security.ip_filter.is_some())
        {
            return Some(Blocker::invalid_policy(policy));
        }
        let mut headers = rules.iter().flat_map(|rule| &rule.matches).flat_map(|condition| &condition.headers);
        let header = headers.find(|header| self.auth.as_ref().is_some_and(|auth| auth.may_set(&header.name)))?;
        let message = format!(
            "a rule matches on header {}, which the listener's ExternalAuth server may set only after the rule is \
             chosen, so its traffic fails",
            header.name
        );
        Some(Blocker { object: id.clone(), problem: Problem::unsupported(message) })
    }
}

/// An optional token keeps nobody out.
fn requires_identity(effective: &Effective) -> bool {
    let mut policies = effective.policies.clone();
    policies.security.jwt.take_if(|jwt| jwt.optional && jwt.allow.is_empty());
    policies.authenticates()
}

/// A filter that a route only inherits is seldom the policy that its author meant.
fn has_own_filter(effective: &Effective, route: &ObjectId) -> bool {
    let decider = effective.decider(SecurityFeature::IpFilter);
    effective.policies.security.ip_filter.is_some()
        && decider.is_some_and(|policy| policy.targets.iter().any(|(target, _)| target == route))
}

fn has_allow_list(effective: &Effective) -> bool {
    effective.policies.security.ip_filter.as_ref().is_some_and(|filter| !filter.allow.is_empty())
}

/// Whether an object's annotation requires a SecurityPolicy for its listener or rule `section`. A value that names
/// none of its `sections`, as `true` does and a slip would, covers them all.
pub fn requires_policy<'a>(
    metadata: &Metadata,
    section: Option<&str>,
    sections: impl Iterator<Item = &'a str> + Clone,
) -> bool {
    match metadata.annotations.require_security_policy.as_deref() {
        None | Some("false") => false,
        Some(names) => {
            let mut names = names.split(',').map(str::trim);
            names.any(|name| Some(name) == section || sections.clone().all(|known| known != name))
        }
    }
}

impl ListenerAuth {
    /// `Ok(None)` leaves the cause in `backends.unresolved`.
    pub fn compile(filters: &[api::Filter], backends: &mut Backends<'_>) -> Result<Option<Self>, Problem> {
        let mut checks = Vec::new();
        for (index, filter) in filters.iter().enumerate() {
            let field = format!("filters.requests[{index}]");
            let ("ExternalAuth", Some(spec)) = (filter.r#type.as_str(), &filter.external_auth) else {
                return Err(Problem::unsupported("only ExternalAuth is supported on a listener").at(field));
            };
            let check = filters::external_auth(spec, backends, &format!("{field}.externalAuth.backendRef"));
            checks.push(check.map_err(|problem| problem.at(format_args!("{field}.externalAuth")))?);
        }
        if checks.len() > 1 {
            let message = "a listener can have only one ExternalAuth filter";
            return Err(Problem::new(Reason::InvalidListenerFilterOrder, message).at("filters.requests"));
        }
        let clusters = backends.clusters.iter().map(|(id, upstream)| (id.clone(), Arc::new(upstream.clone())));
        Ok(checks.pop().flatten().map(|check| Self { check: Arc::new(check), clusters: clusters.collect() }))
    }

    fn may_set(&self, header: &str) -> bool {
        match &self.check.protocol {
            AuthProtocol::Grpc | AuthProtocol::Http { response_headers: CopiedHeaders::All, .. } => true,
            AuthProtocol::Http { response_headers: CopiedHeaders::Listed(names), .. } => {
                names.iter().any(|name| name.eq_ignore_ascii_case(header))
            }
        }
    }
}

/// Whether the Gateway's Service passes connections on from a Node's address. The Gateway's own parameters come last.
pub fn service_hides_clients(gateway: &Gateway, parameters: &[&GatewayParametersSpec]) -> bool {
    let latest_first = || parameters.iter().rev();
    let service_type = latest_first().find_map(|spec| spec.service.as_ref()?.type_);
    let scope = latest_first().find_map(|spec| spec.service.as_ref()?.external_traffic_policy);
    let host_access = latest_first().find_map(|spec| spec.proxy.as_ref()?.host_access);
    let header = latest_first().find_map(|spec| spec.load_balancer.as_ref()?.proxy_protocol);
    let is_on_nodes = match (gateway.metadata.annotations.service_type.as_deref(), service_type) {
        _ if gateway.is_cluster_only() => false,
        (Some(annotated), _) => annotated != "ClusterIP",
        (None, Some(given)) => given != ServiceType::ClusterIp,
        (None, None) => host_access.is_none_or(|access| access == HostAccess::None),
    };
    is_on_nodes && scope != Some(TrafficPolicyScope::Local) && header.is_none_or(|it| it == ProxyProtocol::Disabled)
}
