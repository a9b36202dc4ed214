//! The certificate authority of xDS. Times are arguments, and nothing here does I/O.
//!
//! An authority has generations. When the newest is two thirds through its life a successor joins the trust bundle,
//! and it begins to sign only after the bundle has had time to reach every Pod. So no peer meets an unknown issuer.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use portico_routing::Key;
use portico_xds::server::{BACKDATE, identity_uri};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SanType,
};
use x509_parser::extensions::GeneralName;

const AUTHORITY_LIFETIMES: u32 = 10;

/// Whom a certificate is for.
pub enum Identity {
    ControlPlane { host: String },
    Gateway { key: Key, uid: String },
}

impl Identity {
    fn alternative_name(&self) -> String {
        match self {
            Self::ControlPlane { host } => host.clone(),
            Self::Gateway { key, .. } => identity_uri(key),
        }
    }

    /// A second alternative name would be refused by older control planes, which serve on during an upgrade.
    fn organizational_unit(&self) -> Option<&str> {
        match self {
            Self::ControlPlane { .. } => None,
            Self::Gateway { uid, .. } => Some(uid),
        }
    }
}

/// A certificate with its key, both as PEM. Times are since the Unix epoch.
#[derive(Clone, PartialEq)]
pub struct Credential {
    pub certificate: String,
    pub key: String,
    subject: Vec<u8>,
    issuer: Vec<u8>,
    alternative_names: Vec<String>,
    organizational_unit: Option<String>,
    issued: Duration,
    expires: Duration,
}

impl Credential {
    /// `None` unless both parse and belong together.
    pub fn parse(certificate: &str, key: &str) -> Option<Self> {
        let (_, pem) = x509_parser::pem::parse_x509_pem(certificate.as_bytes()).ok()?;
        let parsed = pem.parse_x509().ok()?;
        if KeyPair::from_pem(key).ok()?.public_key_raw() != parsed.public_key().subject_public_key.as_ref() {
            return None;
        }
        let names = parsed.subject_alternative_name().ok()?.into_iter().flat_map(|names| &names.value.general_names);
        let time = |time: x509_parser::time::ASN1Time| u64::try_from(time.timestamp()).ok().map(Duration::from_secs);
        let unit = parsed.subject().iter_organizational_unit().next().and_then(|unit| unit.as_str().ok());
        Some(Self {
            certificate: certificate.to_owned(),
            key: key.to_owned(),
            subject: parsed.subject().as_raw().to_vec(),
            issuer: parsed.issuer().as_raw().to_vec(),
            alternative_names: names
                .map(|name| match name {
                    GeneralName::DNSName(name) | GeneralName::URI(name) => (*name).to_owned(),
                    other => other.to_string(),
                })
                .collect(),
            organizational_unit: unit.map(str::to_owned),
            issued: time(parsed.validity().not_before)? + BACKDATE,
            expires: time(parsed.validity().not_after)?,
        })
    }

    pub fn expires(&self) -> Duration {
        self.expires
    }

    fn has_lived(&self, percent: u32, now: Duration) -> bool {
        now >= self.issued + self.expires.saturating_sub(self.issued) / 100 * percent
    }

    fn is_due(&self, now: Duration) -> bool {
        self.has_lived(66, now)
    }
}

/// The generations that have not expired, oldest first.
#[derive(Clone, Default, PartialEq)]
pub struct Authority(Vec<Credential>);

impl Authority {
    /// Reads what [`files`](Self::files) wrote, passing over what is damaged or expired.
    pub fn from_files(files: &BTreeMap<String, String>, now: Duration) -> Self {
        let read = |(name, certificate): (&String, &String)| {
            Credential::parse(certificate, files.get(&format!("{}.key", name.strip_suffix(".crt")?))?)
        };
        let mut generations: Vec<_> = files.iter().filter_map(read).filter(|found| now < found.expires).collect();
        generations.sort_by_key(|generation| generation.issued);
        Self(generations)
    }

    pub fn files(&self) -> BTreeMap<String, String> {
        let files = self.0.iter().flat_map(|generation| {
            let name = generation.issued.as_secs();
            [(format!("{name}.crt"), generation.certificate.clone()), (format!("{name}.key"), generation.key.clone())]
        });
        files.collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a generation if one is needed, and says whether it did. `lifetime` is that of the certificates to issue.
    pub fn renew(&mut self, now: Duration, lifetime: Duration) -> anyhow::Result<bool> {
        if self.0.last().is_some_and(|newest| !newest.is_due(now)) {
            return Ok(false);
        }
        // The name is unique, so that an issuer's name is enough to tell generations apart.
        let name = format!("Portico xDS CA {:016x}", fastrand::u64(..));
        let mut parameters = parameters(&name, now, lifetime * AUTHORITY_LIFETIMES);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        self.0.push(credential(&parameters.self_signed(&key)?, &key)?);
        Ok(true)
    }

    /// The certificates to trust, as PEM.
    pub fn bundle(&self) -> String {
        self.0.iter().map(|generation| generation.certificate.as_str()).collect()
    }

    pub fn issue(&self, identity: &Identity, now: Duration, lifetime: Duration) -> anyhow::Result<Credential> {
        let settled = self.0.iter().rfind(|generation| generation.has_lived(1, now));
        let signer = settled.or(self.0.first()).context("the xDS CA does not exist yet")?;
        let name = identity.alternative_name().try_into()?;
        let (common_name, name, purpose) = match identity {
            Identity::ControlPlane { .. } => {
                ("control plane", SanType::DnsName(name), ExtendedKeyUsagePurpose::ServerAuth)
            }
            Identity::Gateway { .. } => ("proxy", SanType::URI(name), ExtendedKeyUsagePurpose::ClientAuth),
        };
        let mut parameters = parameters(&format!("Portico {common_name}"), now, lifetime);
        if let Some(unit) = identity.organizational_unit() {
            parameters.distinguished_name.push(DnType::OrganizationalUnitName, unit);
        }
        parameters.is_ca = IsCa::ExplicitNoCa;
        parameters.subject_alt_names = vec![name];
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = vec![purpose];
        parameters.use_authority_key_identifier_extension = true;
        let issuer = Issuer::from_ca_cert_pem(&signer.certificate, KeyPair::from_pem(&signer.key)?)?;
        let key = KeyPair::generate()?;
        credential(&parameters.signed_by(&key, &issuer)?, &key)
    }

    /// Whether `credential` can go on serving `identity`. An issuer near its own end counts as the credential's end.
    pub fn still_good(&self, credential: &Credential, identity: &Identity, now: Duration) -> bool {
        let issuer = self.0.iter().find(|generation| generation.subject == credential.issuer);
        let has_successor = self.0.last().is_some_and(|newest| Some(newest) != issuer && newest.has_lived(1, now));
        issuer.is_some_and(|issuer| !(has_successor && issuer.has_lived(90, now)))
            && credential.alternative_names == [identity.alternative_name()]
            && credential.organizational_unit.as_deref() == identity.organizational_unit()
            && !credential.is_due(now)
    }
}

fn parameters(common_name: &str, now: Duration, lifetime: Duration) -> CertificateParams {
    let now = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(now.as_secs());
    let mut parameters = CertificateParams::default();
    parameters.not_before = now - BACKDATE;
    parameters.not_after = now + lifetime;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters
}

fn credential(certificate: &rcgen::Certificate, key: &KeyPair) -> anyhow::Result<Credential> {
    Credential::parse(&certificate.pem(), &key.serialize_pem()).context("cannot read back a new certificate")
}
