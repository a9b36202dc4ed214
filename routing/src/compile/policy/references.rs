//! What a policy refers to, and the clusters and secrets that it therefore needs.

use std::sync::Arc;

use portico_crds::Reason;
use portico_crds::policy::{self as spec, DataKind, DataRef, SecretRef, ServiceRef};

use super::values::{self, Url};
use crate::api::{Entries, Target};
use crate::compile::backend::{Backends, Traffic, Upstream};
use crate::key::{Kind, ObjectId};
use crate::model::{
    BackendTls, ClusterId, ClusterSettings, Confidential, Identity, RemoteEndpoint, Secret, SecretId, UpstreamProtocol,
};
use crate::status::Problem;

pub struct References<'a> {
    backends: Backends<'a>,
    secrets: Vec<(SecretId, Secret)>,
}

/// The contents of a Secret or ConfigMap.
pub struct Data {
    pub id: ObjectId,
    pub entries: Entries,
}

impl Data {
    pub fn bytes(&self, key: &str) -> Result<&Arc<[u8]>, Problem> {
        self.entries.get(key).ok_or_else(|| self.unusable(format_args!("it has no key {key}")))
    }

    /// Without the line break that files end with.
    pub fn text(&self, key: &str) -> Result<&str, Problem> {
        match std::str::from_utf8(self.bytes(key)?).map(str::trim) {
            Ok("") => Err(self.unusable(format_args!("{key} is empty"))),
            Ok(text) => Ok(text),
            Err(_) => Err(self.unusable(format_args!("{key} is not UTF-8 text"))),
        }
    }

    pub fn unusable(&self, cause: impl std::fmt::Display) -> Problem {
        Problem::new(Reason::InvalidReference, format!("{} cannot be used: {cause}", self.id))
    }
}

fn target<'a>(kind: Kind, namespace: &'a Option<String>, name: &'a str) -> Target<'a> {
    Target { group: kind.group(), kind: kind.name(), namespace: namespace.as_deref(), name }
}

impl<'a> References<'a> {
    pub fn new(backends: Backends<'a>) -> Self {
        Self { backends, secrets: Vec::new() }
    }

    pub fn policy(&self) -> &'a ObjectId {
        self.backends.route
    }

    #[expect(clippy::type_complexity)]
    pub fn finish(self) -> (Vec<(ClusterId, Arc<Upstream>)>, Vec<(SecretId, Secret)>) {
        (self.backends.clusters.into_iter().map(|(id, upstream)| (id, Arc::new(upstream))).collect(), self.secrets)
    }

    pub fn secret(&self, reference: &SecretRef) -> Result<Data, Problem> {
        self.read(self.permitted(Kind::Secret, &reference.namespace, &reference.name)?)
    }

    pub fn data(&self, reference: &DataRef) -> Result<Data, Problem> {
        self.read(self.permitted_data(reference)?)
    }

    fn read(&self, id: ObjectId) -> Result<Data, Problem> {
        let entries =
            self.backends.reader.credential(&id, |credentials| &credentials.entries, Reason::InvalidReference)?;
        Ok(Data { id, entries })
    }

    fn permitted_data(&self, reference: &DataRef) -> Result<ObjectId, Problem> {
        let kind = if reference.kind == DataKind::Secret { Kind::Secret } else { Kind::ConfigMap };
        self.permitted(kind, &reference.namespace, &reference.name)
    }

    fn permitted(&self, kind: Kind, namespace: &Option<String>, name: &str) -> Result<ObjectId, Problem> {
        self.backends.reader.resolve(self.policy(), target(kind, namespace, name), &[kind], Reason::InvalidReference)
    }

    /// The Service's cluster and hostname.
    pub fn service(&mut self, reference: &ServiceRef, traffic: Traffic) -> Result<(ClusterId, String), Problem> {
        let found = values::between(reference.port, spec::PORT).and_then(|port| {
            let service = target(Kind::Service, &reference.namespace, &reference.name);
            self.backends.find(service, u16::try_from(port).ok(), traffic)
        });
        let backend = found.map_err(|problem| problem.at("backendRef"))?;
        let hostname = format!("{}.{}.svc", backend.id.key.name(), backend.id.key.namespace());
        Ok((self.backends.shared(backend), hostname))
    }

    /// `purpose` tells it apart from the policy's other endpoints.
    pub fn remote(&mut self, spec: &spec::RemoteEndpoint, purpose: &str) -> Result<RemoteEndpoint, Problem> {
        let url = Url::parse(&spec.url).map_err(|problem| problem.at("url"))?;
        let cluster = match &spec.backend_ref {
            Some(_) if spec.ca_certificate_ref.is_some() => {
                return Err(
                    Problem::unsupported("with backendRef, use a BackendTLSPolicy instead").at("caCertificateRef")
                );
            }
            Some(service) => self.service(service, Traffic::Http)?.0,
            // Verified TLS keeps a policy from making the proxies call whatever they can reach.
            None if !url.is_https || is_numeric(url.host) => {
                return Err(Problem::unsupported("must be https with a DNS name, unless backendRef is set").at("url"));
            }
            None => self.remote_cluster(&url, &spec.ca_certificate_ref, purpose)?,
        };
        Ok(RemoteEndpoint { url: spec.url.clone(), cluster })
    }

    fn remote_cluster(&mut self, url: &Url<'_>, trust: &Option<DataRef>, purpose: &str) -> Result<ClusterId, Problem> {
        let authorities = values::optional(trust, "caCertificateRef", |reference| {
            let id = self.permitted_data(reference)?;
            self.backends.reader.credential(&id, |credentials| &credentials.ca_bundle, Reason::InvalidCACertificateRef)
        })?;
        let identities = vec![Identity::Dns(url.host.to_owned())];
        let tls = BackendTls { server_name: url.host.to_owned(), authorities, identities };
        let settings = Some(Arc::new(ClusterSettings::Remote { tls, port: url.port }));
        let id = ClusterId::Remote(self.name(purpose));
        let upstream = Upstream { protocol: UpstreamProtocol::Http1, shares: [].into(), settings };
        self.backends.clusters.insert(id.clone(), upstream);
        Ok(id)
    }

    /// Has the proxies of the policy's Gateways receive `text` as a secret.
    pub fn add_secret(&mut self, purpose: &str, text: &str) -> SecretId {
        let id = SecretId::OfPolicy(self.name(purpose));
        self.secrets.push((id.clone(), Secret::Text(Confidential(text.into()))));
        id
    }

    fn name(&self, purpose: &str) -> Arc<str> {
        let policy = self.policy();
        format!("{}/{}/{purpose}", policy.kind.name().to_ascii_lowercase(), policy.key).into()
    }
}

fn is_numeric(host: &str) -> bool {
    host.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}
