//! All that differs between DNS providers. The controllers know a provider only through [`ProviderConfig`], and through
//! the [`Provider`] that it connects to.

mod built_in;
pub mod endpoints;
mod external_dns;
mod registry;
mod store;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use kube::Client;
use kube::api::ApiResource;
use portico_crds::DNSZone;
use portico_dns::providers::stored::Authority;
use portico_dns::{Connection, ErrorKind, Name, Provider, ProviderError};
use portico_routing::FieldError;
use portico_runtime::{Key, apply};

pub(crate) use self::registry::{config, unknown_provider};
use crate::context::Context;

/// On every object that is generated for a zone.
pub const ZONE_LABEL: &str = "portico.dev/dns-zone";

pub(crate) static DNS_ZONE: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<DNSZone>(&()));

/// One provider's settings in a DNSZone. The defaults suit a service outside the cluster, which needs only `connect`.
#[async_trait]
pub(crate) trait ProviderConfig: Sync {
    /// Changes nothing, in the cluster or at the provider.
    async fn connect(&self, zone: &ZoneRef<'_>, connection: &Connection) -> Result<Arc<dyn Provider>, ProviderError>;

    /// Whether the zone exists apart from the DNSZone. Its records then outlive the DNSZone, and two DNSZones with equal
    /// settings write the same zone.
    fn is_external(&self) -> bool {
        true
    }

    /// The program that publishes the records in Portico's place. Portico then sees only its own part of the zone, and
    /// cannot confirm that a record is published.
    fn delegate(&self) -> Option<&'static str> {
        None
    }

    /// The zone's name servers, if Portico publishes them itself. No DNSRecord may have their names.
    fn own_name_servers(&self, _domain: &Name) -> Vec<Name> {
        Vec::new()
    }

    /// Set by a provider that cannot be asked whether a zone is private.
    fn view(&self) -> Option<View> {
        None
    }

    /// Brings the zone's objects in the cluster up to date after each pass over the zone. By default there are no
    /// objects, so those of an earlier provider are removed.
    async fn reconcile_objects(
        &self,
        context: &Context,
        zone: &ZoneRef<'_>,
        _state: &mut ObjectState,
        _pass: Pass<'_>,
    ) -> Result<Option<Servers>, ProviderError> {
        built_in::remove_servers(context, zone).await?;
        Ok(None)
    }

    /// Whether a deleted record may still be published after `reconcile_objects` has failed with `error`.
    fn delays_deletion(&self, _error: &ProviderError) -> bool {
        false
    }
}

/// A DNSZone's identity, and where its objects are.
pub(crate) struct ZoneRef<'a> {
    pub name: &'a str,
    pub uid: &'a str,
    pub domain: &'a Name,
    pub client: Client,
    /// The operator's namespace.
    pub namespace: &'a str,
}

/// What a pass over a zone did and found.
#[derive(Clone, Copy)]
pub(crate) struct Pass<'a> {
    /// Whether the pass read or wrote the zone.
    pub was_accessed: bool,
    /// The names that should have records. `None` while they are not all known.
    pub wanted_names: Option<&'a BTreeSet<Name>>,
}

/// What a provider remembers from one pass over a zone to the next.
#[derive(Default)]
pub(crate) struct ObjectState {
    /// The name servers that were last written to the zone's ConfigMap.
    authority: Option<Authority>,
}

/// The name servers that Portico runs for a zone.
pub(crate) struct Servers {
    pub any_ready: bool,
    /// False while a new or lost zone is being filled, and the servers do not answer from it yet.
    pub is_zone_complete: bool,
    /// Whether resolvers could find the servers.
    pub are_located: bool,
    /// What the parent zone must hold, as lines of a zone file.
    pub delegation: Vec<String>,
}

/// What picks one view of a domain on a name server that has several.
#[derive(PartialEq)]
pub(crate) struct View {
    /// The values of the settings that pick the view.
    identity: Vec<Name>,
    /// The provider's field in a DNSZone, and the names of those settings.
    field: &'static str,
    settings: &'static str,
}

impl View {
    /// The error of a DNSZone that has the same view as an older DNSZone of the other visibility.
    pub fn conflict(&self, older: &Key) -> ProviderError {
        let Self { field, settings, .. } = self;
        let cause = format!(
            "the older DNSZone {older} writes the same zone with the other visibility; \
             each view needs its own {settings}"
        );
        invalid(FieldError::new(cause).at(field))
    }
}

pub(crate) fn misconfigured(message: impl Into<String>) -> ProviderError {
    ProviderError::new(ErrorKind::Settings, message)
}

/// A mistake in the DNSZone.
pub(crate) fn invalid(error: FieldError) -> ProviderError {
    let field = Some(error.path.to_string()).filter(|path| !path.is_empty());
    ProviderError { field, ..misconfigured(error.to_string()) }
}

pub(crate) fn api_failure(action: &str, error: &kube::Error) -> ProviderError {
    let kind = match apply::code(error) {
        Some(409) => ErrorKind::Conflict,
        Some(400..=428) => ErrorKind::Settings,
        _ => ErrorKind::Retryable,
    };
    ProviderError::new(kind, format!("cannot {action}: {}", apply::describe(error)))
}
