//! Which Gateway a client certificate belongs to.
//!
//! The one alternative name gives the namespace and name. The UID is the subject's organizational unit, where control
//! planes that do not know of it pass over it.

use std::time::Duration;

use portico_routing::Key;
use rustls::pki_types::CertificateDer;
use x509_parser::extensions::GeneralName;

const IDENTITY_PREFIX: &str = "spiffe://portico.dev/ns/";
/// Certificates are valid from this long before they are issued, for Nodes whose clocks are behind.
pub const BACKDATE: Duration = Duration::from_hours(1);
/// How far the operator's clock may have been behind the API server's.
const CLOCK_SKEW_SECONDS: i64 = 5;

/// Tells a Gateway from earlier ones of the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Incarnation {
    pub uid: String,
    /// In seconds since the Unix epoch.
    pub created: i64,
}

#[derive(Clone, Debug)]
pub(super) struct Identity {
    pub gateway: Key,
    /// Release 0.1.0 wrote none.
    pub uid: Option<String>,
    /// In seconds since the Unix epoch.
    issued: i64,
}

impl Identity {
    pub fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
        let names = certificate.subject_alternative_name().ok()??;
        let [GeneralName::URI(uri)] = &names.value.general_names[..] else { return None };
        let (namespace, name) = uri.strip_prefix(IDENTITY_PREFIX)?.split_once("/gateway/")?;
        let unit = certificate.subject().iter_organizational_unit().next();
        Some(Self {
            gateway: Key::new(namespace, name),
            uid: unit.map(|unit| unit.as_str().map(str::to_owned)).transpose().ok()?,
            issued: certificate.validity().not_before.timestamp().saturating_add_unsigned(BACKDATE.as_secs()),
        })
    }

    /// A certificate without a UID was issued for the Gateway that had the name at that time.
    pub fn belongs_to(&self, gateway: &Incarnation) -> bool {
        match &self.uid {
            Some(uid) => *uid == gateway.uid,
            None => self.issued + CLOCK_SKEW_SECONDS >= gateway.created,
        }
    }
}

/// The URI that a Gateway's client certificate holds as its subject alternative name.
pub fn identity_uri(gateway: &Key) -> String {
    format!("{IDENTITY_PREFIX}{}/gateway/{}", gateway.namespace(), gateway.name())
}

pub fn gateway_of(certificate: &CertificateDer<'_>) -> Option<Key> {
    Some(Identity::of(certificate)?.gateway)
}
