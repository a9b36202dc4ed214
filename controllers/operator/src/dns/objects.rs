//! DNSZones and DNSRecords as the operator holds them, and which records go to which zones.

use std::sync::{Arc, LazyLock};

use kube::api::{ApiResource, ObjectMeta};
use portico_common::names;
use portico_crds::{
    DEFAULT_RECORD_TTL, DNS_FINALIZER, DNSRecord, DNSRecordType, DNSZone, DNSZoneSpec, DNSZoneStatus, DeletionPolicy,
    ManagementPolicy, NamespacesFrom, Visibility,
};
use portico_dns::{Claim, Intent, InvalidName, Name, OwnerId, RecordType};
use portico_routing::api::{LabelSelector, Labels};
use portico_runtime::{Key, api_resource};

pub(super) static DNS_ZONE: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<DNSZone>(&()));
pub(super) static DNS_RECORD: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<DNSRecord>(&()));
pub(super) static DNS_ENDPOINT: LazyLock<ApiResource> =
    LazyLock::new(|| api_resource("externaldns.k8s.io", "v1alpha1", "DNSEndpoint", "dnsendpoints"));

fn created(metadata: &ObjectMeta) -> i64 {
    metadata.creation_timestamp.as_ref().map_or(i64::MAX, |time| time.0.as_second())
}

fn has_finalizer(metadata: &ObjectMeta) -> bool {
    metadata.finalizers.iter().flatten().any(|finalizer| finalizer == DNS_FINALIZER)
}

#[derive(Debug, PartialEq)]
pub struct Record {
    pub key: Key,
    pub uid: String,
    pub created: i64,
    pub name: Result<Name, InvalidName>,
    /// The name and UID of the Gateway that owns it.
    pub gateway: Option<(String, String)>,
    /// The Gateway UID among its labels, if it has all the labels of a generated record.
    pub labelled_for: Option<String>,
    /// The Gateway name among the labels of a generated record that has no controlling owner.
    pub orphan_of: Option<String>,
    pub has_finalizer: bool,
    /// The object, with only the metadata that status depends on.
    pub api: DNSRecord,
}

impl Record {
    pub fn new(mut api: DNSRecord) -> Self {
        let metadata = std::mem::take(&mut api.metadata);
        let label = |key: &str| metadata.labels.as_ref()?.get(key);
        let is_generated = label(names::MANAGED_BY_LABEL).is_some() && label(names::GATEWAY_NAME_LABEL).is_some();
        let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        let gateway = owner.filter(|owner| owner.kind == "Gateway");
        let is_orphan = is_generated && owner.is_none() && label(names::GATEWAY_UID_LABEL).is_some();
        api.metadata.name = metadata.name.clone();
        api.metadata.generation = metadata.generation;
        api.metadata.deletion_timestamp = metadata.deletion_timestamp.clone();
        Self {
            key: Key::of(&metadata),
            uid: metadata.uid.clone().unwrap_or_default(),
            created: created(&metadata),
            name: Name::parse(&api.spec.dns_name),
            gateway: gateway.map(|owner| (owner.name.clone(), owner.uid.clone())),
            labelled_for: label(names::GATEWAY_UID_LABEL).filter(|_| is_generated).cloned(),
            orphan_of: if is_orphan { label(names::GATEWAY_NAME_LABEL).cloned() } else { None },
            has_finalizer: has_finalizer(&metadata),
            api,
        }
    }

    pub fn is_deleting(&self) -> bool {
        self.api.metadata.deletion_timestamp.is_some()
    }

    pub fn gateway_key(&self) -> Option<Key> {
        self.gateway.as_ref().map(|(name, _)| Key::new(&self.key.namespace, name))
    }

    pub fn hostname(&self) -> &str {
        self.api.spec.dns_name.trim_end_matches('.')
    }

    /// The tenant, if that is another namespace. It comes from the status, which only the operator may write.
    pub fn published_for(&self) -> Option<&str> {
        self.api.status.as_ref()?.published_for.as_deref()
    }

    pub fn is_tenant_confirmed(&self) -> bool {
        self.api.spec.published_for.as_deref() == self.published_for()
    }

    /// The namespace to which a zone's rules apply.
    pub fn tenant(&self) -> &str {
        self.published_for().unwrap_or(&self.key.namespace)
    }

    pub fn is_managed(&self) -> bool {
        self.api.spec.dns_management_policy == ManagementPolicy::Managed
    }

    pub fn record_type(&self) -> RecordType {
        match self.api.spec.record_type {
            DNSRecordType::A => RecordType::A,
            DNSRecordType::Aaaa => RecordType::Aaaa,
            DNSRecordType::Cname => RecordType::Cname,
        }
    }

    pub fn ttl(&self) -> u32 {
        let ttl = if self.api.spec.record_ttl == 0 { DEFAULT_RECORD_TTL } else { self.api.spec.record_ttl };
        u32::try_from(ttl).unwrap_or(u32::MAX)
    }
}

#[derive(Debug, PartialEq)]
pub struct Zone {
    pub key: Key,
    pub uid: String,
    pub generation: Option<i64>,
    created: i64,
    pub is_deleting: bool,
    pub has_finalizer: bool,
    pub domain: Name,
    /// The names at and below which it takes records.
    scopes: Vec<Name>,
    selector: Option<LabelSelector>,
    pub spec: DNSZoneSpec,
    pub status: DNSZoneStatus,
}

/// Why a zone does not take a record.
#[derive(Debug, PartialEq)]
pub struct Denial {
    pub reason: &'static str,
    pub message: String,
}

impl Zone {
    pub fn new(DNSZone { metadata, spec, status }: DNSZone) -> Self {
        let domain = Name::listed(&spec.domain);
        let scopes = match &spec.subdomains {
            Some(subdomains) => subdomains.iter().map(|subdomain| Name::listed(subdomain)).collect(),
            None => vec![domain.clone()],
        };
        let selector = serde_json::to_value(&spec.allowed_namespaces.selector).and_then(serde_json::from_value);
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
            spec,
            status: status.unwrap_or_default(),
        }
    }

    /// Changes with the spec, and when the zone is made anew.
    pub fn version(&self) -> (String, Option<i64>) {
        (self.uid.clone(), self.generation)
    }

    /// Each visibility has an owner ID of its own. Should a public and a private DNSZone reach one real zone after all,
    /// they then refuse each other's names, and do not take turns at repairing them.
    pub fn default_owner(&self, of_installation: &OwnerId) -> OwnerId {
        match self.spec.visibility {
            Visibility::Public => of_installation.clone(),
            Visibility::Private => OwnerId::derive(&of_installation.to_string(), "private"),
        }
    }

    /// What picks one view of a domain over RFC 2136, which unlike a cloud cannot be asked whether it is private.
    fn view(&self) -> Option<(&Name, Name, Name)> {
        let settings = self.spec.provider.rfc2136.as_ref()?;
        let host = settings.server.strip_suffix(":53").unwrap_or(&settings.server).trim_matches(['[', ']']);
        Some((&self.domain, Name::listed(host), Name::listed(&settings.key_name)))
    }

    pub fn stray_subdomain(&self) -> Option<&Name> {
        self.scopes.iter().find(|scope| !scope.is_within(&self.domain))
    }

    /// The names in the NS records of a built-in zone, if the administrator chose them.
    pub fn name_servers(&self) -> Option<Vec<Name>> {
        let chosen = self.spec.provider.built_in.as_ref()?.name_servers.as_ref()?;
        Some(chosen.iter().map(|server| Name::listed(server)).collect())
    }

    pub fn default_name_server(&self) -> Name {
        self.domain.child("ns")
    }

    /// How closely the zone fits `name`, if it covers it: by its domain first, then by its subdomains.
    fn fit(&self, name: &Name, visibility: Visibility) -> Option<(usize, usize)> {
        let scope = self.scopes.iter().filter(|scope| name.is_within(scope)).map(|scope| scope.as_str().len()).max()?;
        (visibility == self.spec.visibility && name.is_within(&self.domain))
            .then(|| (self.domain.as_str().len(), scope))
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
            return Some(Denial { reason: "NamespaceNotAllowed", message });
        }
        self.spec.provider.built_in.as_ref()?;
        let servers = self.name_servers().unwrap_or_else(|| vec![self.default_name_server()]);
        let name = record.name.as_ref().ok().filter(|name| servers.contains(name))?;
        Some(Denial { reason: "DomainAlreadyInUse", message: format!("{name} is the zone's name server") })
    }

    /// Whether deleting the record deletes what was published for it here.
    pub fn cleans_up(&self, record: &Record) -> bool {
        record.is_managed()
            && self.spec.deletion_policy == DeletionPolicy::Delete
            && record.api.spec.deletion_policy != Some(DeletionPolicy::Retain)
    }

    pub fn claim(&self, record: &Record, labels: Option<&Labels>) -> Option<Claim> {
        let intent = match record.is_deleting() {
            // Nothing is published before the finalizer is there to see to its removal.
            _ if !record.is_managed() || !record.has_finalizer => Intent::Unmanaged,
            true if self.cleans_up(record) => Intent::Release,
            true => Intent::Unmanaged,
            false if !record.is_tenant_confirmed() => Intent::Unmanaged,
            false if self.denial(record, labels).is_some() => Intent::Denied,
            false => Intent::Publish,
        };
        Some(Claim {
            namespace: record.tenant().to_owned(),
            via: record.published_for().map(|_| record.key.namespace.clone()),
            claimant: record.gateway.as_ref().map(|(name, _)| name.clone()).unwrap_or_default(),
            id: record.key.name.clone(),
            created: record.created,
            name: record.name.clone().ok()?,
            record_type: record.record_type(),
            targets: record.api.spec.targets.clone(),
            ttl: record.ttl(),
            intent,
        })
    }
}

/// All of an installation's zones.
pub struct Zones(pub Vec<Arc<Zone>>);

impl Zones {
    /// The zones that fit `name` best. Of two that would write the same hosted zone, only the older counts.
    pub fn select(&self, name: &Name, visibility: Visibility) -> Vec<&Arc<Zone>> {
        let best = self.0.iter().filter_map(|zone| zone.fit(name, visibility)).max();
        let fitting: Vec<_> =
            self.0.iter().filter(|zone| best.is_some() && zone.fit(name, visibility) == best).collect();
        let duplicates = |zone: &Zone, other: &Zone| {
            let is_hosted = zone.spec.provider.built_in.is_none();
            is_hosted
                && zone.spec.provider == other.spec.provider
                && (other.created, &other.key) < (zone.created, &zone.key)
        };
        fitting.iter().copied().filter(|zone| !fitting.iter().any(|other| duplicates(zone, other))).collect()
    }

    /// An older DNSZone that writes the same real zone with the other visibility.
    pub fn rival(&self, zone: &Zone) -> Option<&Key> {
        let view = zone.view()?;
        let is_rival = |other: &&Arc<Zone>| {
            other.spec.visibility != zone.spec.visibility
                && (other.created, &other.key) < (zone.created, &zone.key)
                && other.view().as_ref() == Some(&view)
        };
        self.0.iter().find(is_rival).map(|rival| &rival.key)
    }

    pub fn of(&self, record: &Record) -> Vec<&Arc<Zone>> {
        record.name.as_ref().map(|name| self.select(name, record.api.spec.visibility)).unwrap_or_default()
    }

    pub fn sends(&self, record: &Record, zone: &Zone) -> bool {
        self.of(record).iter().any(|selected| selected.key == zone.key)
    }

    /// Whether `zone` would get the record, were it not for a zone below it.
    pub fn is_above(&self, record: &Record, zone: &Zone) -> bool {
        let covers = record.name.as_ref().is_ok_and(|name| zone.fit(name, record.api.spec.visibility).is_some());
        if !covers || self.of(record).iter().any(|selected| selected.domain == zone.domain) {
            return false;
        }
        Self(self.0.iter().filter(|other| other.domain == zone.domain).cloned().collect()).sends(record, zone)
    }

    /// Whether `name`, though found in `zone`, is looked after by another DNSZone for the same domain.
    pub fn leaves_to_sibling(&self, name: &Name, zone: &Zone) -> bool {
        let selected = self.select(name, zone.spec.visibility);
        selected.iter().all(|other| other.key != zone.key) && selected.iter().any(|other| other.domain == zone.domain)
    }
}
