//! Finds the hostnames of an attached route whose requests its listeners do not get.

use std::collections::BTreeSet;

use portico_crds::Reason;

use super::RouteState;
use super::gateway::GatewayState;
use crate::api::{ParentReference, Route};
use crate::compile::attachment::{self, Attachment};
use crate::key::Key;
use crate::model::ListenerId;
use crate::status::Problem;

/// How many hostnames a message names.
const NAMED: usize = 8;

pub(super) struct Hidden {
    pub problem: Problem,
    /// Whether no request at all reaches the route through this reference.
    pub is_whole: bool,
}

pub(super) fn find(
    (key, gateway): (&Key, &GatewayState),
    (route, state): (&Route, &RouteState),
    reference: &ParentReference,
) -> Option<Hidden> {
    let parent = attachment::parent_id(reference, route)?;
    let section = reference.section_name.as_ref().map(|name| ListenerId::new(&parent, name));
    let on_gateway = || state.binding.attachments.iter().filter(|attachment| attachment.gateway == *key);
    let is_selected = |attachment: &&Attachment| {
        attachment.parent == parent
            && section.as_ref().is_none_or(|listener| *listener == attachment.listener)
            && reference.port.is_none_or(|port| port == attachment.port.number)
    };
    let member = gateway.compiled.members.get(&parent)?;
    let is_refused = |id: &ListenerId| {
        let mut listeners = member.parent.listeners.iter().zip(&member.results);
        listeners.any(|(listener, result)| listener.id == *id && result.refused.is_some())
    };
    let (mut taken, mut refused, mut is_whole) = (BTreeSet::new(), BTreeSet::new(), true);
    let mut without_certificate = BTreeSet::new();
    for attachment in on_gateway().filter(is_selected) {
        for pattern in &attachment.hostnames {
            let owner = gateway.compiled.owner(attachment.port, pattern).map(|(_, active)| active);
            if let Some(owner) = owner
                && on_gateway().any(|it| it.listener == owner.listener && it.hostnames.contains(pattern))
            {
                if owner.lacks_certificate() {
                    without_certificate.insert(owner.listener.to_string());
                } else {
                    is_whole = false;
                }
            } else if !is_refused(&attachment.listener) {
                taken.insert(format!("{pattern} on port {}", attachment.port.number));
            } else {
                refused.insert(attachment.listener.to_string());
            }
        }
    }
    let named = |all: BTreeSet<String>| Vec::from_iter(all.into_iter().take(NAMED)).join(", ");
    let problem = if !taken.is_empty() {
        let message = format!("another listener of Gateway {key} takes the requests for {}", named(taken));
        Problem::new(Reason::HiddenByListener, message)
    } else if !refused.is_empty() {
        let message = format!("listener {} is not accepted; the status of {parent} has the cause", named(refused));
        Problem::new(Reason::ListenerNotAccepted, message)
    } else if is_whole && !without_certificate.is_empty() {
        // A route that is served elsewhere stays quiet, or one missing Secret would rewrite thousands of statuses.
        let listeners = named(without_certificate);
        let message = format!("listener {listeners} has no usable certificate; its own status has the cause");
        Problem::new(Reason::ListenerNotAccepted, message)
    } else {
        return None;
    };
    Some(Hidden { problem, is_whole })
}
