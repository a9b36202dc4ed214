//! Each object's status, derived on demand from the settled state.

use std::collections::BTreeSet;

use portico_crds::{ConditionType, Reason};

use super::gateway::GatewayState;
use super::{Engine, Health, RouteState, hidden};
use crate::api::{BackendTlsPolicy, GatewayClass, Object, ParentReference, Route};
use crate::compile::attachment::ParentResult;
use crate::compile::backend_tls;
use crate::compile::gateway::Overlap;
use crate::compile::gateway::{CompiledListener, ListenerResult, Member};
use crate::key::{Key, Kind, ObjectId};
use crate::listeners::Protocol;
use crate::model::{SecretId, TableId};
use crate::status::{
    AncestorStatus, Condition, ListenerStatus, ListenersStatus, ParentStatus, Problem, Status, SupportedKind,
};
use crate::store::Dependency;

/// The API's limit on `status.ancestors`.
pub(super) const ANCESTOR_LIMIT: usize = portico_crds::policy::ANCESTORS.max as usize;
/// How many listeners a summary names.
const NAMED_LISTENERS: usize = 8;

impl Engine {
    /// `None` for an object that does not exist, has no status, or belongs to another controller.
    /// Routes and policies always have one, which lists no entry where nothing of ours is concerned.
    pub fn status(&self, id: &ObjectId) -> Option<Status> {
        match self.store.get(id)? {
            object @ Object::GatewayClass(class) => self.controller_of(Some(object)).map(|_| self.class_status(class)),
            Object::Gateway(_) | Object::ListenerSet(_) => self.listeners_status(id).map(Status::Listeners),
            Object::Route(_, route) => Some(Status::Route { parents: self.route_status(id, route) }),
            Object::BackendTlsPolicy(policy) => Some(Status::Policy { ancestors: self.policy_status(&id.key, policy) }),
            Object::Policy(policy) => Some(Status::Policy { ancestors: self.attached_status(id, policy) }),
            Object::EnvoyPatchPolicy(policy) => Some(Status::Policy { ancestors: self.patch_status(policy) }),
            Object::ReferenceGrant(_)
            | Object::GatewayParameters(_)
            | Object::HostnameClaim(_)
            | Object::CustomFilter(_)
            | Object::Namespace(_)
            | Object::Service(..)
            | Object::EndpointSlice(_)
            | Object::Credentials(..) => None,
        }
    }

    fn class_status(&self, class: &GatewayClass) -> Status {
        let cause = class.spec.parameters_ref.as_ref().and_then(|reference| {
            let target = reference.target();
            let id = ObjectId::new(Kind::GatewayParameters, target.key(""));
            if target.known_kind() != Some(id.kind) {
                Some(format!("kind {} is not supported, only {}", target.qualified_kind(), id.kind))
            } else if target.namespace.is_none() {
                Some("namespace must be set".to_owned())
            } else {
                match self.store.get(&id) {
                    Some(Object::GatewayParameters(found)) => found.unreadable.as_ref().map(|it| format!("{id}: {it}")),
                    _ => Some(format!("{id} does not exist")),
                }
            }
        });
        let problem = cause.map(|cause| Problem::new(Reason::InvalidParameters, cause).at("spec.parametersRef"));
        let generation = class.metadata.generation();
        Status::Class { conditions: vec![Condition::accepted(problem.as_ref(), "Portico serves it", generation)] }
    }

    fn listeners_status(&self, id: &ObjectId) -> Option<ListenersStatus> {
        let key = self.gateway_of(id)?;
        let (gateway, health) = (self.gateways.get(key)?, self.health_of(key));
        let member = gateway.compiled.members.get(id)?;
        let invalid = gateway.compiled.invalid.as_ref().or(health.invalid.as_ref());
        let waiting = gateway.compiled.invalid.as_ref().map(not_accepted).or_else(|| health.waiting.clone());
        let listeners = listeners(member)
            .map(|(listener, result)| {
                listener_status(gateway, listener, result, health, waiting.as_ref(), member.generation)
            })
            .collect();
        if id.kind == Kind::ListenerSet {
            let conditions = set_conditions(member, invalid, waiting.as_ref());
            return Some(ListenersStatus { conditions, listeners, attached_listener_sets: None });
        }
        let sets = gateway.compiled.members.iter().filter(|(id, _)| id.kind == Kind::ListenerSet);
        let attached = sets.filter(|(_, set)| set_refusal(set, invalid).is_none()).count();
        let conditions = gateway_conditions(gateway, member, invalid, waiting, health, attached > 0);
        Some(ListenersStatus { conditions, listeners, attached_listener_sets: Some(attached) })
    }

    fn route_status(&self, id: &ObjectId, route: &Route) -> Vec<ParentStatus> {
        let Some(state) = self.routes.get(id) else { return Vec::new() };
        let problems = state.compiled.problems.as_deref();
        let generation = route.metadata.generation();
        let entry = |parent: &ParentResult| {
            let refused = parent.refused.as_deref().or(problems.and_then(|problems| problems.invalid.as_ref()));
            let unresolved = problems.and_then(|problems| problems.unresolved.as_ref());
            let mut conditions = vec![
                Condition::accepted(refused, "The route is attached", generation),
                Condition::resolved_refs(unresolved, generation),
            ];
            let written = parent.reference.and_then(|index| route.spec.parent_refs.get(index));
            let parent_ref = written.cloned().unwrap_or_else(|| ParentReference::to_gateway(&parent.gateway));
            if refused.is_none() {
                let partial = problems.and_then(|problems| problems.partially_invalid.as_ref());
                conditions.extend(
                    partial.map(|problem| {
                        Condition::reporting(ConditionType::PartiallyInvalid, true, problem, generation)
                    }),
                );
                let rejection = self.health_of(&parent.gateway).rejection(|part| uses(state, part));
                let mut failure = rejection.or_else(|| blocker(state, &parent.gateway));
                let gateway = self.gateways.get_key_value(&parent.gateway);
                match gateway.and_then(|gateway| hidden::find(gateway, (route, state), &parent_ref)) {
                    Some(hidden) if hidden.is_whole => failure = failure.or(Some(hidden.problem)),
                    Some(hidden) => conditions.push(Condition::reporting(
                        ConditionType::Shadowed,
                        true,
                        &hidden.problem,
                        generation,
                    )),
                    None => {}
                }
                conditions
                    .extend(failure.map(|it| Condition::reporting(ConditionType::Programmed, false, &it, generation)));
                conditions.extend(
                    parent
                        .lost
                        .as_ref()
                        .map(|it| Condition::reporting(ConditionType::Conflicted, true, it, generation)),
                );
            }
            ParentStatus { parent_ref, controller_name: parent.controller.to_string(), conditions }
        };
        state.binding.parents.iter().map(entry).collect()
    }

    fn policy_status(&self, key: &Key, policy: &BackendTlsPolicy) -> Vec<AncestorStatus> {
        let Some(compiled) = self.policies.get(key) else { return Vec::new() };
        let readers = || policy.targets().flat_map(|(backend, _)| self.read_by.get(&Dependency::Object(backend)));
        let routes = readers().filter_map(|route| self.routes.get(route)).filter(|route| can_encrypt(route));
        let parents = routes.flat_map(|route| &route.binding.parents);
        let of_routes =
            parents.filter(|parent| parent.refused.is_none()).map(|parent| (&parent.gateway, &parent.controller));
        let of_policies = readers().flat_map(|reader| self.policy_results.gateways(reader));
        let of_policies = of_policies.filter_map(|gateway| Some((gateway, self.controller_of_gateway(gateway)?)));
        let ancestors: BTreeSet<_> = of_routes.chain(of_policies).collect();

        let problems = self.target_problems(key, policy);
        let has_effect = problems.len() < policy.targets().count();
        let in_force =
            if problems.is_empty() { "The policy is in force" } else { "It is in force on some of its targets" };
        let refused = match &compiled.tls {
            Err(problem) => Some(problem.clone()),
            Ok(_) if has_effect => None,
            Ok(_) => Problem::join(&problems),
        };
        let generation = policy.metadata.generation();
        let entry = |(gateway, controller): (&Key, &std::sync::Arc<str>)| AncestorStatus {
            ancestor_ref: ParentReference::to_gateway(gateway),
            controller_name: controller.to_string(),
            conditions: vec![
                Condition::accepted(refused.as_ref(), in_force, generation),
                Condition::resolved_refs(compiled.unresolved.as_ref(), generation),
            ],
        };
        ancestors.into_iter().take(ANCESTOR_LIMIT).map(entry).collect()
    }

    fn target_problems(&self, key: &Key, policy: &BackendTlsPolicy) -> Vec<Problem> {
        let problems = policy.targets().filter_map(|(backend, section)| {
            let not_found = |cause: String| Some(Problem::new(Reason::TargetNotFound, cause).at("spec.targetRefs"));
            let Some(service) = self.store.service(&backend) else {
                return not_found(format!("{backend} does not exist"));
            };
            if let Some(name) = section.filter(|name| service.spec.ports.iter().all(|port| port.name != *name)) {
                return not_found(format!("{backend} has no port named {name:?}"));
            }
            let winner = backend_tls::winner(&self.store, &backend, section)?.metadata.key();
            let cause = format!("BackendTLSPolicy {winner} takes precedence on {backend}");
            (winner != *key).then(|| Problem::new(Reason::Conflicted, cause).at("spec.targetRefs"))
        });
        problems.collect()
    }
}

fn blocker(route: &RouteState, gateway: &Key) -> Option<Problem> {
    let mut variants = route.variants().filter(|(attachment, _)| attachment.gateway == *gateway);
    variants.find_map(|(_, variant)| variant.broken.as_ref()).map(|blocker| blocker.problem.clone())
}

/// Other routes pass their bytes on as they come.
fn can_encrypt(route: &RouteState) -> bool {
    let reads_traffic = |protocol: Protocol| protocol.is_http() || protocol == Protocol::TlsTerminate;
    route.binding.attachments.iter().any(|attachment| reads_traffic(attachment.protocol))
}

fn uses(route: &RouteState, part: &str) -> bool {
    let mut tables = route.binding.attachments.iter().flat_map(|attachment| {
        attachment.hostnames.iter().map(|name| TableId { port: attachment.port.number, hostname: name.clone() })
    });
    let applied = route.variants().flat_map(|(_, variant)| &variant.compiled.clusters);
    tables.any(|table| table.to_string() == part)
        || route.compiled.clusters.iter().chain(applied).any(|(cluster, _)| cluster.to_string() == part)
}

fn listeners(member: &Member) -> impl Iterator<Item = (&CompiledListener, &ListenerResult)> {
    member.parent.listeners.iter().zip(&member.results)
}

fn not_accepted(problem: &Problem) -> Problem {
    problem.clone().with_reason(Reason::Invalid)
}

/// Names the listeners that have a problem, with each one's cause.
fn summary(member: &Member, reason: Reason, problem: impl Fn(&ListenerResult) -> Option<&Problem>) -> Option<Problem> {
    let named = |(listener, result): (&CompiledListener, _)| {
        problem(result).map(|problem| Problem::new(reason, format!("listener {:?}: {}", listener.name, problem.error)))
    };
    Problem::join(&listeners(member).filter_map(named).take(NAMED_LISTENERS).collect::<Vec<_>>())
}

fn gateway_conditions(
    gateway: &GatewayState,
    member: &Member,
    invalid: Option<&Problem>,
    waiting: Option<Problem>,
    health: &Health,
    has_sets: bool,
) -> Vec<Condition> {
    let generation = member.generation;
    let refused = summary(member, Reason::ListenersNotValid, |result| result.refused.as_ref());
    let serves = has_sets || member.results.iter().any(|result| result.refused.is_none());
    let no_listener = (!serves).then(|| {
        refused.clone().unwrap_or_else(|| Problem::new(Reason::ListenersNotValid, "empty").at("spec.listeners"))
    });
    let accepted = match (invalid.or(no_listener.as_ref()), &refused) {
        (None, Some(partial)) => Condition::reporting(ConditionType::Accepted, true, partial, generation),
        (problem, _) => Condition::accepted(problem, "The Gateway is accepted", generation),
    };
    let unprogrammed = no_listener.as_ref().map(not_accepted).or_else(|| health.rejection(|_| true)).or(waiting);
    let unresolved = gateway.compiled.bad_client_certificate.clone();
    let unresolved =
        unresolved.or_else(|| summary(member, Reason::ListenersNotResolved, |result| result.unresolved.as_ref()));
    let mut conditions = vec![
        accepted,
        Condition::programmed(unprogrammed.as_ref(), "It has an address and a ready proxy", generation),
        Condition::resolved_refs(unresolved.as_ref(), generation),
    ];
    if gateway.compiled.insecure_frontend {
        let warning = Problem::new(Reason::ConfigurationChanged, "clients without a valid certificate are let in")
            .at("spec.tls.frontend");
        conditions.push(Condition::reporting(
            ConditionType::InsecureFrontendValidationMode,
            true,
            &warning,
            generation,
        ));
    }
    conditions
}

fn set_refusal(set: &Member, gateway_invalid: Option<&Problem>) -> Option<Problem> {
    let gateway = &set.parent.gateway;
    if !set.parent.allowed {
        let message = format!("spec.allowedListeners of Gateway {gateway} does not allow this namespace");
        return Some(Problem::new(Reason::NotAllowed, message));
    }
    if let Some(problem) = gateway_invalid {
        return Some(Problem::new(
            Reason::ParentNotAccepted,
            format!("Gateway {gateway} is not accepted: {}", problem.error),
        ));
    }
    (!set.results.iter().any(|result| result.usable)).then(|| {
        summary(set, Reason::ListenersNotValid, |result| result.refused.as_ref().or(result.unresolved.as_ref()))
            .unwrap_or_else(|| Problem::new(Reason::ListenersNotValid, "empty").at("spec.listeners"))
    })
}

fn pending(waiting: &Problem) -> Problem {
    Problem::new(Reason::Pending, format!("the Gateway is not programmed: {}", waiting.error))
}

fn set_conditions(set: &Member, gateway_invalid: Option<&Problem>, waiting: Option<&Problem>) -> Vec<Condition> {
    let refusal = set_refusal(set, gateway_invalid);
    let accepted = match (&refusal, summary(set, Reason::ListenersNotValid, |result| result.refused.as_ref())) {
        (None, Some(partial)) => Condition::reporting(ConditionType::Accepted, true, &partial, set.generation),
        _ => Condition::accepted(refusal.as_ref(), "It is attached to the Gateway", set.generation),
    };
    let unprogrammed = refusal.or_else(|| waiting.map(pending));
    vec![accepted, Condition::programmed(unprogrammed.as_ref(), "Its listeners are served", set.generation)]
}

fn listener_status(
    gateway: &GatewayState,
    listener: &CompiledListener,
    result: &ListenerResult,
    health: &Health,
    waiting: Option<&Problem>,
    generation: i64,
) -> ListenerStatus {
    let conflict = result.refused.as_ref().filter(|problem| problem.reason.is_listener_conflict());
    let unusable = if result.usable { None } else { result.refused.as_ref().or(result.unresolved.as_ref()) };
    let unprogrammed = conflict.cloned().or_else(|| unusable.map(not_accepted)).or_else(|| {
        let rejection = health.rejection(|part| is_part_of(gateway, listener, part));
        rejection.or_else(|| waiting.map(pending))
    });
    let no_conflict = Problem::new(Reason::NoConflicts, "No other listener conflicts with it");
    let mut conditions = vec![
        Condition::accepted(result.refused.as_ref(), "The listener is accepted", generation),
        Condition::programmed(unprogrammed.as_ref(), "The listener is served", generation),
        Condition::resolved_refs(result.unresolved.as_ref(), generation),
        Condition::reporting(
            ConditionType::Conflicted,
            conflict.is_some(),
            conflict.unwrap_or(&no_conflict),
            generation,
        ),
    ];
    if let Some(warning) = result.overlap.map(Overlap::warning) {
        conditions.push(Condition::reporting(ConditionType::OverlappingTLSConfig, true, &warning, generation));
    }
    ListenerStatus {
        name: listener.name.clone(),
        supported_kinds: listener
            .kinds
            .iter()
            .map(|kind| SupportedKind { group: kind.group(), kind: kind.name() })
            .collect(),
        attached_routes: gateway.attached_routes.get(&listener.id).copied().unwrap_or_default(),
        conditions,
    }
}

fn is_part_of(gateway: &GatewayState, listener: &CompiledListener, part: &str) -> bool {
    let certificates = (0..).map(|index| SecretId::Certificate(listener.id.clone(), index));
    listener.protocol.is_some_and(|protocol| protocol.port(listener.port).to_string() == part)
        || certificates.take_while(|id| gateway.compiled.secrets.contains_key(id)).any(|id| id.to_string() == part)
}
