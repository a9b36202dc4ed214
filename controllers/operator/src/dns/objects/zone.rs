//! A DNSZone, and what it makes of one DNSRecord.

use kube::Client;
use kube::api::DynamicObject;
use portico_crds::{
    DNSZone, DNSZoneSpec, DNSZoneStatus, DeletionPolicy, NamespacesFrom, Reason, Visibility, ZoneProvider,
};
use portico_dns::{Claim, Intent, Name, OwnerId};
use portico_routing::FieldError;
use portico_routing::api::{LabelSelector, Labels};
use portico_runtime::Key;
use serde::Deserialize;
use serde_json::json;

use super::stored::{read_spec, read_status};
use super::{Record, created, has_finalizer};
use crate::dns::providers::{self, ProviderConfig, ZoneRef};
use crate::json::convert;

#[derive(Debug, PartialEq)]
pub struct Zone {
    pub key: Key,
    pub uid: String,
    pub generation: Option<i64>,
    pub(super) created: i64,
    pub is_deleting: bool,
    pub has_finalizer: bool,
    pub domain: Name,
    /// The names at and below which it takes records.
    scopes: Vec<Name>,
    selector: Option<LabelSelector>,
    /// A field that is unknown or unreadable. The zone then keeps its domain and is not written, and its spec may have
    /// stand-ins.
    pub fault: Option<FieldError>,
    pub spec: DNSZoneSpec,
    pub status: DNSZoneStatus,
}

/// Why a zone does not take a record.
#[derive(Debug, PartialEq)]
pub struct Denial {
    pub reason: Reason,
    pub message: String,
}

impl Zone {
    /// Reads a stored object, whose CRD may be newer than this release.
    pub fn read(DynamicObject { metadata, data, .. }: DynamicObject) -> Option<Self> {
        // With `All`, records report the zone's fault, and not a refusal that nobody asked for.
        let required = json!({"domain": "", "provider": {}, "allowedNamespaces": {"from": "All"}});
        let (spec, mut fault) = read_spec(&data["spec"], required).ok()?;
        if ZoneProvider::deserialize(&data["spec"]["provider"]).is_ok_and(|known| known == ZoneProvider::default()) {
            fault = Some(providers::unknown_provider());
        }
        Some(Self { fault, ..Self::new(DNSZone { metadata, spec, status: read_status(&data["status"]) }) })
    }

    pub fn new(DNSZone { metadata, spec, status }: DNSZone) -> Self {
        let domain = Name::listed(&spec.domain);
        let scopes = match &spec.subdomains {
            Some(subdomains) => subdomains.iter().map(|subdomain| Name::listed(subdomain)).collect(),
            None => vec![domain.clone()],
        };
        let selector = convert(&spec.allowed_namespaces.selector);
        Self {
            key: Key::of(&metadata),
            created: created(&metadata),
            is_deleting: metadata.deletion_timestamp.is_some(),
            has_finalizer: has_finalizer(&metadata),
            uid: metadata.uid.unwrap_or_default(),
            generation: metadata.generation,
            domain,
            scopes,
            selector: selector.ok().flatten(),
            fault: None,
            spec,
            status: status.unwrap_or_default(),
        }
    }

    /// Changes with the spec, and when the zone is made anew. A CRD's new default can bring a fault without either.
    pub fn version(&self) -> (String, Option<i64>, Option<FieldError>) {
        (self.uid.clone(), self.generation, self.fault.clone())
    }

    /// Each visibility has an owner ID of its own. Should a public and a private DNSZone reach one real zone after all,
    /// they then refuse each other's names, and do not take turns at repairing them.
    pub fn default_owner(&self, of_installation: &OwnerId) -> OwnerId {
        match self.spec.visibility {
            Visibility::Public => of_installation.clone(),
            Visibility::Private => OwnerId::derive(&of_installation.to_string(), "private"),
        }
    }

    pub(crate) fn provider(&self) -> &dyn ProviderConfig {
        providers::config(&self.spec.provider)
    }

    /// `namespace` is the operator's.
    pub(crate) fn reference<'a>(&'a self, client: Client, namespace: &'a str) -> ZoneRef<'a> {
        ZoneRef { name: &self.key.name, uid: &self.uid, domain: &self.domain, client, namespace }
    }

    pub fn subdomain_outside_domain(&self) -> Option<&Name> {
        self.scopes.iter().find(|scope| !scope.is_within(&self.domain))
    }

    /// How closely the zone fits `name`, if it covers it: by its domain first, then by its subdomains.
    pub(super) fn specificity(&self, name: &Name, visibility: Visibility) -> Option<(usize, usize)> {
        let scope = self.scopes.iter().filter(|scope| name.is_within(scope)).map(|scope| scope.as_str().len()).max()?;
        if visibility != self.spec.visibility || !name.is_within(&self.domain) {
            return None;
        }
        Some((self.domain.as_str().len(), scope))
    }

    /// Whether a namespace with these labels may publish here.
    pub fn allows(&self, labels: Option<&Labels>) -> bool {
        let selects = |selector: &LabelSelector| {
            // An unknown namespace must not pass a selector that only excludes.
            labels.is_some_and(|labels| selector.matches(|key| labels.get(key).map(String::as_str)))
        };
        self.spec.allowed_namespaces.from == NamespacesFrom::All || self.selector.as_ref().is_some_and(selects)
    }

    /// `labels` are those of the record's [tenant](Record::tenant).
    pub fn denial(&self, record: &Record, labels: Option<&Labels>) -> Option<Denial> {
        if !self.allows(labels) {
            let namespace = record.tenant();
            let message = format!("spec.allowedNamespaces of DNSZone {} leaves out namespace {namespace}", self.key);
            return Some(Denial { reason: Reason::NamespaceNotAllowed, message });
        }
        let name = record.name.as_ref().ok()?;
        if self.provider().own_name_servers(&self.domain).contains(name) {
            return Some(Denial {
                reason: Reason::DomainAlreadyInUse,
                message: format!("{name} is the zone's name server"),
            });
        }
        None
    }

    /// Whether deleting the record deletes what was published for it here.
    pub fn cleans_up(&self, record: &Record) -> bool {
        record.is_managed()
            && self.spec.deletion_policy == DeletionPolicy::Delete
            && record.api.spec.deletion_policy != Some(DeletionPolicy::Retain)
    }

    /// Whether a record that only holds its name may put that name back into a zone that was lost.
    pub fn restores(&self, record: &Record, labels: Option<&Labels>) -> bool {
        match self.intent(record, labels) {
            Intent::Publish => true,
            Intent::Release => record.is_tenant_confirmed() && self.denial(record, labels).is_none(),
            Intent::Denied | Intent::Unmanaged => false,
        }
    }

    fn intent(&self, record: &Record, labels: Option<&Labels>) -> Intent {
        // Nothing is published before the finalizer is there to see to its removal.
        if !record.is_managed() || !record.has_finalizer || record.fault.is_some() {
            Intent::Unmanaged
        } else if record.is_deleting() {
            if self.cleans_up(record) { Intent::Release } else { Intent::Unmanaged }
        } else if !record.is_tenant_confirmed() {
            Intent::Unmanaged
        } else if self.denial(record, labels).is_some() {
            Intent::Denied
        } else {
            Intent::Publish
        }
    }

    pub fn claim(&self, record: &Record, labels: Option<&Labels>) -> Option<Claim> {
        Some(Claim {
            namespace: record.tenant().to_owned(),
            via: record.published_for().map(|_| record.key.namespace.clone()),
            claimant: record.gateway.as_ref().map(|(name, _)| name.clone()).unwrap_or_default(),
            id: record.key.name.clone(),
            created: record.created,
            name: record.name.clone().ok()?,
            record_type: record.record_type.clone(),
            targets: record.api.spec.targets.clone(),
            ttl: record.ttl(),
            intent: self.intent(record, labels),
        })
    }
}
