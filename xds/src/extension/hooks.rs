//! One Gateway's snapshot as an extension server has changed it. Only what changes is shown to the server again.

use futures::{StreamExt, TryStreamExt};

use super::body;
use super::client::{Client, Hook, Parts, without_server};
use crate::snapshot::{ResourceType, Snapshot};

const CONCURRENT_CALLS: usize = 16;

#[derive(Clone, Default)]
pub struct Extended {
    /// The last translated snapshot that the server has answered for in full.
    basis: Option<Snapshot>,
    /// `basis` with the answers for single resources.
    answered: Snapshot,
    /// The answer of the translation hook.
    additions: Parts,
    failure: Option<String>,
    /// From a failure until the server has caught up. Its first answer may be older than what was served without it.
    is_recovering: bool,
}

impl Extended {
    /// Why the last attempt to ask the server failed.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// Asks the server about what has changed. After a failure nothing has changed but [`failure`](Self::failure).
    pub async fn consult(&mut self, client: &Client, gateway: &str, translated: &Snapshot) {
        self.failure = self.try_consult(client, gateway, translated).await.err();
        self.is_recovering |= self.failure.is_some();
    }

    /// Takes the changes if none of them concerns the server. Returns false if it has to be consulted.
    pub fn keep_up(&mut self, translated: &Snapshot) -> bool {
        if self.basis.is_none() || self.failure.is_some() {
            return false;
        }
        let changes = self.changes(translated);
        if changes.iter().any(|(kind, _)| !is_volatile(*kind)) {
            return false;
        }
        for (kind, name) in changes {
            self.answered.set(kind, &name.as_str().into(), body(translated, kind, &name));
        }
        self.basis = Some(translated.clone());
        self.is_recovering = false;
        true
    }

    async fn try_consult(&mut self, client: &Client, gateway: &str, translated: &Snapshot) -> Result<(), String> {
        let changes = self.changes(translated);
        let is_structural = self.basis.is_none() || changes.iter().any(|(kind, _)| !is_volatile(*kind));
        let ask = |(kind, name): (ResourceType, String)| async move {
            let answer = match body(translated, kind, &name) {
                Some(body) => Some(client.resource(gateway, kind, body).await?),
                None => None,
            };
            Ok::<_, String>((kind, name, answer))
        };
        let mut answers = futures::stream::iter(changes).map(ask).buffer_unordered(CONCURRENT_CALLS);
        let mut answered = self.answered.clone();
        while let Some((kind, name, answer)) = answers.try_next().await? {
            answered.set(kind, &name.as_str().into(), answer);
        }
        if is_structural && client.has(Hook::Translation) {
            self.additions = client.translation(gateway, &answered).await?;
        }
        self.basis = Some(translated.clone());
        self.answered = answered;
        Ok(())
    }

    fn changes(&self, translated: &Snapshot) -> Vec<(ResourceType, String)> {
        translated.changes_since(&self.basis.clone().unwrap_or_default())
    }

    /// What to serve where the server has not answered for all of `translated`. Its failure mode applies once it fails.
    pub fn snapshot(&self, client: &Client, translated: &Snapshot) -> Option<Snapshot> {
        let fails_open = client.settings.fails_open && self.is_recovering;
        if self.basis.is_none() && !fails_open {
            return None;
        }
        let mut snapshot = self.answered.clone();
        let changes = self.changes(translated);
        for (kind, name) in changes.iter().map(|(kind, name)| (*kind, name)) {
            let body = body(translated, kind, name);
            if fails_open {
                let body = if kind == ResourceType::Routes { body.map(without_server) } else { body };
                snapshot.set(kind, &name.as_str().into(), body);
            } else if is_volatile(kind) && body.is_some() && snapshot.of(kind).get(name.as_str()).is_some() {
                snapshot.set(kind, &name.as_str().into(), body);
            }
        }
        // An answer about a resource that has changed since would undo the change.
        let is_outdated = |kind: ResourceType, name: &String| {
            fails_open && !is_volatile(kind) && changes.iter().any(|change| change.0 == kind && change.1 == *name)
        };
        for (kind, name, body) in self.additions.iter().filter(|(kind, name, _)| !is_outdated(*kind, name)) {
            snapshot.set(*kind, &name.as_str().into(), Some(body.clone()));
        }
        Some(snapshot)
    }
}

/// The server never sees these, and holding them back would send traffic to Pods that are gone.
fn is_volatile(kind: ResourceType) -> bool {
    matches!(kind, ResourceType::Endpoints | ResourceType::Secret)
}
