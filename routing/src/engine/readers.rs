//! Who uses which object, as of the last [`settle`](Engine::settle).

use super::Engine;
use crate::key::{Key, Kind, ObjectId};
use crate::store::Dependency;

impl Engine {
    /// The routes, policies and Gateways that refer to `id`, and those Gateways' ListenerSets in its namespace.
    pub fn readers(&self, id: &ObjectId) -> Vec<&ObjectId> {
        let mut readers: Vec<_> = self.read_by.get(&Dependency::Object(id.clone())).collect();
        let gateways = readers.iter().filter(|reader| reader.kind == Kind::Gateway);
        let members: Vec<_> = gateways.flat_map(|gateway| self.members(&gateway.key)).collect();
        readers.extend(members.into_iter().filter(|member| member.key.namespace() == id.key.namespace()));
        readers
    }

    /// The routes, policies and Gateways that refer into `namespace` from another, and those Gateways' ListenerSets.
    pub fn grant_readers(&self, namespace: &str) -> Vec<&ObjectId> {
        let mut readers: Vec<_> = self.read_by.get(&Dependency::Grants(Key::global(namespace))).collect();
        let gateways = readers.iter().filter(|reader| reader.kind == Kind::Gateway);
        let members: Vec<_> = gateways.flat_map(|gateway| self.members(&gateway.key)).collect();
        readers.extend(members);
        readers
    }

    /// The Secrets and ConfigMaps of the SecurityPolicies that target `target`.
    pub fn credentials_protecting(&self, target: &ObjectId) -> Vec<&ObjectId> {
        let policies = self.attached.on(target).filter(|policy| policy.id.kind == Kind::SecurityPolicy);
        let reads = policies.filter_map(|policy| self.reads.get(&policy.id)).flatten();
        let credentials = reads.filter_map(|dependency| match dependency {
            Dependency::Object(id) if id.kind.is_credential() => Some(id),
            _ => None,
        });
        credentials.collect()
    }
}
