//! What one proxy holds and wants of one type of resource.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;
use std::sync::Arc;

use envoy_types::pb::envoy::service::discovery::v3::{self as discovery, DeltaDiscoveryResponse};
use imbl::ordmap::DiffItem;

use super::request::Request;
use crate::snapshot::{Resource, ResourceType, Resources, own_name};

pub(super) type Name = Arc<str>;

const MESSAGE_LIMIT: usize = 1024;
/// Of the types asked for by name. Those of the others must come at once, since a proxy takes the first response as
/// complete.
const RESOURCES_PER_RESPONSE: usize = 250;
/// Lets the next response be on its way while the proxy works on one.
const RESPONSES_IN_FLIGHT: usize = 2;
/// About what it costs to keep track of one name or one response, apart from any text.
const ENTRY_BYTES: usize = 64;

pub(super) struct Subscription {
    kind: ResourceType,
    /// Whether the proxy has asked for this type at all.
    pub active: bool,
    /// A first response is due even if empty: the proxy waits for it.
    greeting_due: bool,
    /// For the types that a proxy asks for by name.
    names: BTreeSet<Name>,
    /// The length of them all.
    pub name_bytes: usize,
    /// Those of them that the configuration lacked, so that their text is held for this proxy alone.
    unknown_names: BTreeSet<Name>,
    unknown_name_bytes: usize,
    /// Those of them that the proxy has no version of.
    pub never_received: BTreeSet<Name>,
    /// The resources that differences were last taken against.
    basis: Resources,
    /// To be sent as soon as the proxy wants them.
    pub owed: BTreeSet<Name>,
    /// What the proxy holds in place of the route tables that it is owed, where that is known.
    pub replaced: BTreeMap<Name, Resource>,
    /// Sent in place of the configuration's own.
    pub substitutes: BTreeMap<Name, Resource>,
    /// Held by the proxy and no longer part of the configuration.
    obsolete: BTreeSet<Name>,
    /// The length of those of them that the proxy has listed.
    obsolete_bytes: usize,
    /// Parts of rejected responses, to be sent apart so that the one at fault shows.
    suspects: Vec<Vec<Name>>,
    unanswered: VecDeque<(u64, Vec<Name>)>,
    unanswered_names: usize,
    next_nonce: u64,
    pub rejected: BTreeMap<Name, String>,
}

impl Subscription {
    pub fn new(kind: ResourceType) -> Self {
        Self {
            kind,
            active: false,
            greeting_due: false,
            names: BTreeSet::new(),
            name_bytes: 0,
            unknown_names: BTreeSet::new(),
            unknown_name_bytes: 0,
            never_received: BTreeSet::new(),
            basis: Resources::new(),
            owed: BTreeSet::new(),
            replaced: BTreeMap::new(),
            substitutes: BTreeMap::new(),
            obsolete: BTreeSet::new(),
            obsolete_bytes: 0,
            suspects: Vec::new(),
            unanswered: VecDeque::new(),
            unanswered_names: 0,
            next_nonce: 0,
            rejected: BTreeMap::new(),
        }
    }

    fn is_wildcard(&self) -> bool {
        matches!(self.kind, ResourceType::Cluster | ResourceType::Listener | ResourceType::Scope)
    }

    /// How many names and responses it keeps track of at the proxy's bidding.
    pub fn size(&self) -> usize {
        self.names.len() + self.unanswered.len()
    }

    /// About how many bytes it holds at the proxy's bidding.
    pub fn footprint(&self) -> usize {
        let entries = self.size() + self.unknown_names.len() + self.obsolete.len();
        let text = self.unknown_name_bytes + self.obsolete_bytes + self.rejected.len() * MESSAGE_LIMIT;
        entries * ENTRY_BYTES + self.unanswered_names * size_of::<Name>() + text
    }

    /// Stops owing what the proxy has not asked for, unless `may_ask`. Should it ask after all, it is owed again.
    pub fn forget_unwanted(&mut self, may_ask: impl Fn(&Name) -> bool) {
        self.owed.retain(|name| self.names.contains(name) || may_ask(name));
    }

    pub fn wants(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub fn wanted_with_prefix(&self, prefix: &str) -> impl Iterator<Item = &Name> {
        self.names.range(Name::from(prefix)..).take_while(move |name| name.starts_with(prefix))
    }

    pub fn is_answered(&self) -> bool {
        self.unanswered.is_empty()
    }

    /// For a proxy that has lost what it held of a type that it asks for as a whole.
    pub fn owe_all(&mut self, target: &Resources) {
        self.greeting_due = true;
        self.owed.extend(target.keys().cloned());
    }

    pub fn receive(&mut self, request: Request, target: &Resources) {
        self.settle_answer(&request);
        let held = &request.held_versions;
        let is_held =
            |name: &str| held.get(name).is_some_and(|held| target.get(name).is_some_and(|own| own.version() == *held));
        let is_first = !std::mem::replace(&mut self.active, true);
        if is_first {
            self.basis = target.clone();
        }
        if self.is_wildcard() {
            if is_first || request.subscribe.iter().any(|name| name == "*") {
                self.greeting_due = true;
                self.owed.extend(target.keys().filter(|name| !is_held(name)).cloned());
            }
            for name in held.keys() {
                if !target.contains_key(name.as_str()) && self.obsolete.insert(name.as_str().into()) {
                    self.obsolete_bytes += name.len();
                }
            }
            return;
        }
        for name in &request.unsubscribe {
            self.unsubscribe(name, target);
        }
        for name in &request.subscribe {
            let name = own_name(target, name);
            if !is_held(&name) {
                self.owed.insert(name.clone());
            }
            if !self.names.insert(name.clone()) {
                continue;
            }
            self.name_bytes += name.len();
            if !target.contains_key(&name) {
                self.unknown_name_bytes += name.len();
                self.unknown_names.insert(name);
            } else if !held.contains_key(&*name) {
                self.never_received.insert(name);
            }
        }
    }

    fn unsubscribe(&mut self, name: &str, target: &Resources) {
        if self.names.remove(name) {
            self.name_bytes -= name.len();
        }
        if self.unknown_names.remove(name) {
            self.unknown_name_bytes -= name.len();
        }
        if !target.contains_key(name) {
            self.owed.remove(name);
        }
        self.never_received.remove(name);
        self.replaced.remove(name);
        self.substitutes.remove(name);
        self.rejected.remove(name);
    }

    fn settle_answer(&mut self, request: &Request) {
        let Ok(nonce) = request.nonce.parse::<u64>() else { return };
        // A proxy answers in order, so earlier responses need no answer any more.
        while let Some((sent, mut names)) = self.unanswered.pop_front_if(|(sent, _)| *sent <= nonce) {
            self.unanswered_names -= names.len();
            let error = if sent == nonce { request.error.as_ref() } else { None };
            match (error, &names[..]) {
                (None, _) => {
                    for name in &names {
                        self.rejected.remove(name);
                        self.never_received.remove(name);
                    }
                }
                (Some(_), []) => {}
                (Some(error), [name]) => {
                    self.rejected.insert(name.clone(), self.safe_message(&error.message));
                }
                (Some(_), _) => {
                    let second_half = names.split_off(names.len() / 2);
                    self.suspects.extend([names, second_half]);
                }
            }
        }
    }

    /// Envoy may quote the resource that it rejects, and a secret's text must not reach a log or a status.
    fn safe_message(&self, message: &str) -> String {
        let end = if self.kind == ResourceType::Secret { message.find([':', '\n', '{']) } else { None };
        message[..message.floor_char_boundary(end.unwrap_or(MESSAGE_LIMIT).min(MESSAGE_LIMIT))].trim().to_owned()
    }

    /// Notes how `target` differs from what was last compared.
    pub fn compare(&mut self, target: &Resources) {
        if !self.active || self.basis.ptr_eq(target) {
            return;
        }
        // New endpoints and route tables are owed by way of their cluster or scope.
        let follows_parent = matches!(self.kind, ResourceType::Endpoints | ResourceType::Routes);
        for change in std::mem::replace(&mut self.basis, target.clone()).diff(target) {
            match change {
                DiffItem::Add(..) if follows_parent => {}
                DiffItem::Add(name, _) => self.owe(name),
                DiffItem::Update { old: (name, old), .. } => {
                    let is_held = self.wants(name) && !self.owed.contains(name) && !self.rejected.contains_key(name);
                    let substitute = self.substitutes.remove(name);
                    if self.kind == ResourceType::Routes && is_held {
                        self.replaced.insert(name.clone(), substitute.unwrap_or_else(|| old.clone()));
                    }
                    self.owe(name);
                }
                DiffItem::Remove(name, _) => {
                    self.rejected.remove(name);
                    self.owed.remove(name);
                    self.substitutes.remove(name);
                    if self.is_wildcard() {
                        self.obsolete.insert(name.clone());
                    }
                }
            }
        }
    }

    fn owe(&mut self, name: &Name) {
        self.obsolete.remove(name);
        if self.is_wildcard() || self.wants(name) {
            self.owed.insert(name.clone());
        }
    }

    /// Takes the next names to [`send`](Self::send), of those that are owed, wanted and `chosen`.
    pub fn take_due(&mut self, chosen: impl Fn(&str) -> bool) -> Vec<Name> {
        let is_wildcard = self.is_wildcard();
        let room = match self.unanswered.len() {
            _ if !self.active => 0,
            _ if is_wildcard => usize::MAX,
            0..RESPONSES_IN_FLIGHT => RESOURCES_PER_RESPONSE,
            _ => 0,
        };
        let is_due = |name: &Name| chosen(name) && (is_wildcard || self.names.contains(name));
        self.owed.extract_if(.., is_due).take(room).collect()
    }

    /// Sends `due`, and once more whatever has been rejected among others.
    pub fn send(&mut self, due: Vec<Name>, target: &Resources, out: &mut Vec<DeltaDiscoveryResponse>) {
        for name in &due {
            self.replaced.remove(name);
        }
        if take(&mut self.greeting_due) || !due.is_empty() {
            out.push(self.response(due, target));
        }
        for mut names in take(&mut self.suspects) {
            names.retain(|name| target.contains_key(name));
            out.push(self.response(names, target));
        }
    }

    pub fn has_obsolete(&self) -> bool {
        !self.obsolete.is_empty()
    }

    pub fn take_obsolete(&mut self) -> Vec<Name> {
        self.obsolete_bytes = 0;
        take(&mut self.obsolete).into_iter().collect()
    }

    pub fn send_removals(&mut self, names: Vec<Name>, out: &mut Vec<DeltaDiscoveryResponse>) {
        if !names.is_empty() {
            out.push(self.response(names, &Resources::new()));
        }
    }

    /// A name that `target` lacks is sent as removed.
    pub fn response(&mut self, names: Vec<Name>, target: &Resources) -> DeltaDiscoveryResponse {
        let (mut sent, mut resources, mut removed_resources) = (Vec::new(), Vec::new(), Vec::new());
        for name in names {
            match self.substitutes.get(&name).or_else(|| target.get(&name)) {
                Some(resource) => {
                    resources.push(self.envelope(&name, resource));
                    sent.push(name);
                }
                None => removed_resources.push(name.to_string()),
            }
        }
        DeltaDiscoveryResponse { resources, removed_resources, ..self.empty_response(sent) }
    }

    /// Resources to be going on with. The proxy's answer says nothing about the configuration's own.
    pub fn stopgap_response(&mut self, stopgaps: Vec<(Name, Resource)>) -> DeltaDiscoveryResponse {
        let resources = stopgaps.iter().map(|(name, resource)| self.envelope(name, resource)).collect();
        DeltaDiscoveryResponse { resources, ..self.empty_response(Vec::new()) }
    }

    /// The proxy's answer to it will count for `names`.
    fn empty_response(&mut self, names: Vec<Name>) -> DeltaDiscoveryResponse {
        self.next_nonce += 1;
        self.unanswered_names += names.len();
        self.unanswered.push_back((self.next_nonce, names));
        DeltaDiscoveryResponse {
            type_url: self.kind.url().into(),
            nonce: self.next_nonce.to_string(),
            ..Default::default()
        }
    }

    fn envelope(&self, name: &str, resource: &Resource) -> discovery::Resource {
        discovery::Resource {
            name: name.to_owned(),
            version: resource.version(),
            resource: Some(resource.to_any(self.kind)),
            ..Default::default()
        }
    }
}
