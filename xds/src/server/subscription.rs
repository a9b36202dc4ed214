//! What one proxy holds and wants of one type of resource.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::mem::take;
use std::sync::Arc;

use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse, Resource};
use imbl::ordmap::DiffItem;

use crate::snapshot::{ResourceType, Resources, own_name};

pub(super) type Name = Arc<str>;

const MESSAGE_LIMIT: usize = 1024;
/// Of the types asked for by name. Those of the others must come at once, since a proxy takes the first response as
/// complete.
const RESOURCES_PER_RESPONSE: usize = 250;
/// Lets the next response be on its way while the proxy works on one.
const RESPONSES_IN_FLIGHT: usize = 2;

pub(super) struct Subscription {
    kind: ResourceType,
    /// Whether the proxy has asked for this type at all.
    pub active: bool,
    /// A first response is due even if empty: the proxy waits for it.
    greeting_due: bool,
    /// For the types that a proxy asks for by name.
    names: HashSet<Name>,
    /// The length of them all.
    pub name_bytes: usize,
    /// The resources that differences were last taken against.
    basis: Resources,
    /// To be sent as soon as the proxy wants them.
    pub owed: BTreeSet<Name>,
    /// Held by the proxy and no longer part of the configuration.
    pub obsolete: BTreeSet<Name>,
    /// Parts of rejected responses, to be sent apart so that the one at fault shows.
    suspects: Vec<Vec<Name>>,
    unanswered: VecDeque<(u64, Vec<Name>)>,
    next_nonce: u64,
    pub rejected: BTreeMap<Name, String>,
}

impl Subscription {
    pub fn new(kind: ResourceType) -> Self {
        Self {
            kind,
            active: false,
            greeting_due: false,
            names: HashSet::new(),
            name_bytes: 0,
            basis: Resources::new(),
            owed: BTreeSet::new(),
            obsolete: BTreeSet::new(),
            suspects: Vec::new(),
            unanswered: VecDeque::new(),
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

    /// Stops owing what the proxy has not asked for, unless `may_ask`. Should it ask after all, it is owed again.
    /// Returns whether anything is still owed.
    pub fn forget_unwanted(&mut self, may_ask: impl Fn(&Name) -> bool) -> bool {
        self.owed.retain(|name| self.names.contains(name) || may_ask(name));
        !self.owed.is_empty()
    }

    pub fn wants(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub fn is_answered(&self) -> bool {
        self.unanswered.is_empty()
    }

    pub fn receive(&mut self, request: DeltaDiscoveryRequest, target: &Resources) {
        self.settle_answer(&request);
        let held = &request.initial_resource_versions;
        let is_held =
            |name: &str| held.get(name).is_some_and(|held| target.get(name).is_some_and(|own| own.version() == *held));
        let is_first = !std::mem::replace(&mut self.active, true);
        if is_first {
            self.basis = target.clone();
        }
        if self.is_wildcard() {
            if is_first || request.resource_names_subscribe.iter().any(|name| name == "*") {
                self.greeting_due = true;
                self.owed.extend(target.keys().filter(|name| !is_held(name)).cloned());
            }
            if is_first {
                let gone = held.keys().filter(|name| !target.contains_key(name.as_str()));
                self.obsolete.extend(gone.map(|name| name.as_str().into()));
            }
            return;
        }
        for name in &request.resource_names_unsubscribe {
            if self.names.remove(name.as_str()) {
                self.name_bytes -= name.len();
            }
            if !target.contains_key(name.as_str()) {
                self.owed.remove(name.as_str());
            }
            self.rejected.remove(name.as_str());
        }
        for name in &request.resource_names_subscribe {
            let name = own_name(target, name);
            if !is_held(&name) {
                self.owed.insert(name.clone());
            }
            if self.names.insert(name.clone()) {
                self.name_bytes += name.len();
            }
        }
    }

    fn settle_answer(&mut self, request: &DeltaDiscoveryRequest) {
        let Ok(nonce) = request.response_nonce.parse::<u64>() else { return };
        // A proxy answers in order, so earlier responses need no answer any more.
        while let Some((sent, mut names)) = self.unanswered.pop_front_if(|(sent, _)| *sent <= nonce) {
            match (request.error_detail.as_ref().filter(|_| sent == nonce), &names[..]) {
                (None, _) => names.iter().for_each(|name| drop(self.rejected.remove(name))),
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
                DiffItem::Add(name, _) | DiffItem::Update { new: (name, _), .. } => {
                    self.obsolete.remove(name);
                    if self.is_wildcard() || self.names.contains(name) {
                        self.owed.insert(name.clone());
                    }
                }
                DiffItem::Remove(name, _) => {
                    self.rejected.remove(name);
                    self.owed.remove(name);
                    if self.is_wildcard() {
                        self.obsolete.insert(name.clone());
                    }
                }
            }
        }
    }

    /// Sends what is owed and wanted, and returns its names.
    pub fn send(&mut self, target: &Resources, out: &mut Vec<DeltaDiscoveryResponse>) -> Vec<Name> {
        if !self.active {
            return Vec::new();
        }
        let is_wildcard = self.is_wildcard();
        let room = match self.unanswered.len() {
            _ if is_wildcard => usize::MAX,
            0..RESPONSES_IN_FLIGHT => RESOURCES_PER_RESPONSE,
            _ => 0,
        };
        let wanted = |name: &Name| is_wildcard || self.names.contains(name);
        let due: Vec<Name> = self.owed.extract_if(.., wanted).take(room).collect();
        if take(&mut self.greeting_due) || !due.is_empty() {
            out.push(self.response(due.clone(), target));
        }
        for mut names in take(&mut self.suspects) {
            names.retain(|name| target.contains_key(name));
            out.push(self.response(names, target));
        }
        due
    }

    pub fn send_removals(&mut self, target: &Resources, out: &mut Vec<DeltaDiscoveryResponse>) {
        if !self.obsolete.is_empty() {
            let names = take(&mut self.obsolete).into_iter().collect();
            out.push(self.response(names, target));
        }
    }

    /// A name that `target` lacks is sent as removed.
    pub fn response(&mut self, mut names: Vec<Name>, target: &Resources) -> DeltaDiscoveryResponse {
        self.next_nonce += 1;
        let mut response = DeltaDiscoveryResponse {
            type_url: self.kind.url().into(),
            nonce: self.next_nonce.to_string(),
            ..Default::default()
        };
        names.retain(|name| {
            let resource = target.get(name);
            match resource {
                None => response.removed_resources.push(name.to_string()),
                Some(resource) => response.resources.push(Resource {
                    name: name.to_string(),
                    version: resource.version(),
                    resource: Some(resource.to_any(self.kind)),
                    ..Default::default()
                }),
            }
            resource.is_some()
        });
        self.unanswered.push_back((self.next_nonce, names));
        response
    }
}
