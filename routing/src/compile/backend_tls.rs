//! BackendTLSPolicy: what each one asks for, and which one is in force on a port.

use std::collections::HashMap;
use std::sync::Arc;

use portico_crds::Reason;

use super::text;
use crate::api::{BackendTlsPolicy, BackendValidation, SubjectAltName, Target};
use crate::hostname;
use crate::key::{Key, Kind, ObjectId};
use crate::model::{BackendTls, Identity};
use crate::status::Problem;
use crate::store::{Reader, Store};

#[derive(Debug, PartialEq)]
pub struct CompiledPolicy {
    pub tls: Result<Arc<BackendTls>, Problem>,
    pub unresolved: Option<Problem>,
}

pub fn compile(reader: &Reader<'_>, id: &ObjectId, policy: &BackendTlsPolicy) -> CompiledPolicy {
    let validation = &policy.spec.validation;
    let targets = validation.ca_certificate_refs.iter().map(|reference| reference.target());
    let (authorities, unresolved) =
        authorities(reader, id, targets, "spec.validation.caCertificateRefs", Reason::InvalidKind);
    let tls = match &unresolved {
        Some(problem) if authorities.is_none() => Err(problem.clone().with_reason(Reason::NoValidCACertificate)),
        _ => tls(validation, authorities).map_err(|problem| problem.with_reason(Reason::Invalid).at("spec.validation")),
    };
    match &policy.unreadable {
        Some(cause) => CompiledPolicy { tls: Err(Problem::new(Reason::Invalid, cause)), unresolved },
        None => CompiledPolicy { tls, unresolved },
    }
}

/// The usable references as one PEM bundle, and what is wrong with the others.
pub fn authorities<'t>(
    reader: &Reader<'_>,
    referrer: &ObjectId,
    targets: impl Iterator<Item = Target<'t>>,
    field: &str,
    wrong_kind: Reason,
) -> (Option<Arc<str>>, Option<Problem>) {
    let (mut bundles, mut problems) = (Vec::new(), Vec::new());
    for (index, target) in targets.enumerate() {
        let bundle = reader.resolve(referrer, target, &[Kind::ConfigMap, Kind::Secret], wrong_kind).and_then(|id| {
            reader.credential(&id, |credentials| &credentials.ca_bundle, Reason::InvalidCACertificateRef)
        });
        match bundle {
            Ok(bundle) => bundles.push(bundle),
            Err(problem) => problems.push(problem.at(format_args!("{field}[{index}]"))),
        }
    }
    let joined = if bundles.len() > 1 { Some(bundles.concat().into()) } else { bundles.pop() };
    (joined, Problem::join(&problems))
}

fn tls(validation: &BackendValidation, authorities: Option<Arc<str>>) -> Result<Arc<BackendTls>, Problem> {
    match (&authorities, validation.well_known_ca_certificates.as_deref()) {
        (Some(_), None | Some("")) | (None, Some("System")) => {}
        (None, Some(other)) => return Err(text::unknown(other, "System").at("wellKnownCACertificates")),
        _ => {
            return Err(Problem::unsupported(
                "exactly one of caCertificateRefs and wellKnownCACertificates must be set",
            ));
        }
    }
    let server_name = text::precise_hostname(&validation.hostname).map_err(|problem| problem.at("hostname"))?;
    let mut identities = text::each(&validation.subject_alt_names, "subjectAltNames", identity)?;
    if identities.is_empty() {
        identities.push(Identity::Dns(server_name.clone()));
    }
    Ok(Arc::new(BackendTls { server_name, authorities, identities }))
}

fn identity(spec: &SubjectAltName) -> Result<Identity, Problem> {
    match (spec.r#type.as_str(), &spec.hostname, &spec.uri) {
        ("Hostname", Some(name), _) if hostname::is_valid(name) => Ok(Identity::Dns(name.clone())),
        ("URI", _, Some(uri)) if !uri.is_empty() => Ok(Identity::Uri(uri.clone())),
        ("Hostname" | "URI", ..) => Err(Problem::unsupported("the field that its type names is missing or malformed")),
        (other, ..) => Err(text::unknown(other, "Hostname and URI").at("type")),
    }
}

/// The oldest of the policies that target exactly this section of `backend`.
pub fn winner<'a>(store: &'a Store, backend: &ObjectId, section: Option<&str>) -> Option<&'a BackendTlsPolicy> {
    store
        .tls_policies(backend)
        .filter(|policy| policy.targets().any(|(target, name)| target == *backend && name == section))
        .min_by_key(|policy| (policy.metadata.age(), policy.metadata.key()))
}

/// A policy that cannot be honoured makes the port unusable; it is never reached in plain text instead.
pub fn in_force(
    store: &Store,
    policies: &HashMap<Key, CompiledPolicy>,
    backend: &ObjectId,
    port_name: &str,
) -> Result<Option<Arc<BackendTls>>, Problem> {
    let Some(policy) = winner(store, backend, Some(port_name)).or_else(|| winner(store, backend, None)) else {
        return Ok(None);
    };
    let key = policy.metadata.key();
    match policies.get(&key).map(|compiled| &compiled.tls) {
        Some(Ok(tls)) => Ok(Some(tls.clone())),
        _ => Err(Problem::new(
            Reason::InvalidBackendTLS,
            format!("BackendTLSPolicy {key} on {backend} cannot be honoured; its status has the cause"),
        )),
    }
}
