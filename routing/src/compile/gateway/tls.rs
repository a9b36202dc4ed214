//! A Gateway's certificates, and its validation of clients' certificates.

use std::sync::Arc;

use portico_crds::Reason;

use super::Compiler;
use crate::api::{self, FrontendValidation, SecretObjectReference};
use crate::certificate::KeyPair;
use crate::compile::{backend_tls, text};
use crate::key::{Kind, ObjectId};
use crate::listeners::Protocol;
use crate::model::{ClientValidation, ListenerId, Secret, SecretId};
use crate::status::Problem;

/// A port's client certificate validation: `Err` where it is asked for and cannot be done.
#[derive(Clone)]
pub(super) struct ClientTrust {
    pub validation: Result<Option<ClientValidation>, Problem>,
    pub unresolved: Option<Problem>,
}

impl Compiler<'_> {
    pub(super) fn certificates(
        &mut self,
        owner: &ObjectId,
        listener: &ListenerId,
        spec: &api::Listener,
        unresolved: &mut Vec<Problem>,
    ) -> Vec<SecretId> {
        let mut certificates = Vec::new();
        for (index, key_pair) in self.key_pairs(owner, spec, unresolved).into_iter().enumerate() {
            let id = SecretId::Certificate(listener.clone(), index);
            self.compiled.secrets.insert(id.clone(), Secret::KeyPair(key_pair));
            certificates.push(id);
        }
        certificates
    }

    pub(super) fn key_pairs(
        &self,
        owner: &ObjectId,
        spec: &api::Listener,
        unresolved: &mut Vec<Problem>,
    ) -> Vec<Arc<KeyPair>> {
        let references = spec.tls.as_ref().map_or(&[][..], |tls| &tls.certificate_refs);
        if references.is_empty() {
            unresolved.push(
                Problem::new(Reason::InvalidCertificateRef, "terminating TLS needs a certificate")
                    .at("tls.certificateRefs"),
            );
        }
        let mut key_pairs = Vec::new();
        for (index, reference) in references.iter().enumerate() {
            match self.key_pair(owner, reference, Reason::InvalidCertificateRef) {
                Ok(key_pair) => key_pairs.push(key_pair),
                Err(problem) => unresolved.push(problem.at(format_args!("tls.certificateRefs[{index}]"))),
            }
        }
        key_pairs
    }

    fn key_pair(
        &self,
        referrer: &ObjectId,
        reference: &SecretObjectReference,
        reason: Reason,
    ) -> Result<Arc<KeyPair>, Problem> {
        let secret = self.reader.resolve(referrer, reference.target(), &[Kind::Secret], reason)?;
        self.reader.credential(&secret, |credentials| &credentials.key_pair, reason)
    }

    pub(super) fn client_trust(&mut self, protocol: Protocol, port: u16) -> ClientTrust {
        let none = ClientTrust { validation: Ok(None), unresolved: None };
        if protocol != Protocol::Https {
            return none;
        }
        let Some(frontend) = &self.gateway.spec.tls.frontend else { return none };
        if let Some(known) = self.client_validations.get(&port) {
            return known.clone();
        }
        let (config, field) = match frontend.per_port.iter().enumerate().find(|(_, entry)| entry.port == port) {
            Some((index, entry)) => (&entry.tls, format!("spec.tls.frontend.perPort[{index}].tls.validation")),
            None => (&frontend.default, "spec.tls.frontend.default.validation".to_owned()),
        };
        let trust = config.validation.as_ref().map_or(none, |spec| self.compile_client_trust(spec, port, &field));
        self.client_validations.insert(port, trust.clone());
        trust
    }

    fn compile_client_trust(&mut self, spec: &FrontendValidation, port: u16, field: &str) -> ClientTrust {
        let targets = spec.ca_certificate_refs.iter().map(|reference| reference.target());
        let references = format!("{field}.caCertificateRefs");
        let (bundle, unresolved) =
            backend_tls::authorities(self.reader, self.id, targets, &references, Reason::InvalidCACertificateKind);
        let validation = match (bundle, spec.mode.as_str()) {
            (None, _) => Err(Problem::new(Reason::NoValidCACertificate, "none can be used").at(references)),
            (Some(bundle), mode @ ("AllowValidOnly" | "AllowInsecureFallback")) => {
                let (authorities, required) = (SecretId::ClientAuthorities(port), mode == "AllowValidOnly");
                self.compiled.secrets.insert(authorities.clone(), Secret::Authorities(bundle));
                self.compiled.insecure_frontend |= !required;
                Ok(Some(ClientValidation { authorities, required }))
            }
            (_, other) => {
                Err(text::unknown(other, "AllowValidOnly and AllowInsecureFallback").at(format!("{field}.mode")))
            }
        };
        ClientTrust { validation, unresolved }
    }

    pub(super) fn backend_client_certificate(&mut self) {
        let backend = self.gateway.spec.tls.backend.as_ref();
        let Some(reference) = backend.and_then(|backend| backend.client_certificate_ref.as_ref()) else { return };
        match self.key_pair(self.id, reference, Reason::InvalidClientCertificateRef) {
            Ok(key_pair) => {
                self.compiled.secrets.insert(SecretId::BackendClientCertificate, Secret::KeyPair(key_pair));
            }
            Err(problem) => {
                self.compiled.bad_client_certificate = Some(problem.at("spec.tls.backend.clientCertificateRef"))
            }
        }
    }
}
