//! One object, and what an uninstall does to it.

use std::fmt;

use kube::api::{Patch, PatchParams};
use portico_common::names;
use portico_crds::DNSRecord;
use portico_operator::CLASS_FINALIZER;
use portico_runtime::apply::{self, Writer};
use serde::Serialize;
use serde_json::json;

use super::UNINSTALLING_ANNOTATION;
use super::object::{Object, StatusEntry};

pub enum Action {
    /// Tells the operator to stop publishing the names of a class's Gateways.
    Withdraw,
    Delete,
    /// Also clears the finalizers that the operator would have.
    DeleteNow,
    /// Keeps a user's object, but merges this into its status and takes off the revision label.
    Release(Remaining),
}

/// What is left of a status, as a merge patch.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Remaining {
    Nothing,
    Parents { parents: Vec<StatusEntry> },
    Ancestors { ancestors: Vec<StatusEntry> },
}

pub struct Target {
    pub object: Object,
    pub action: Action,
}

impl Target {
    pub fn kind(&self) -> &str {
        &self.object.resource.kind
    }

    pub(super) async fn act(&self, writer: &Writer) -> kube::Result<()> {
        let Object { resource, key, metadata, .. } = &self.object;
        match &self.action {
            Action::Withdraw => {
                let patch = json!({"metadata": {"annotations": {UNINSTALLING_ANNOTATION: "true"}}});
                return writer.merge(resource, key, patch).await;
            }
            Action::Release(status) => {
                let patch = json!({"metadata": {"resourceVersion": metadata.resource_version}, "status": status});
                writer
                    .api(resource, key)
                    .patch_status(&key.name, &PatchParams::default(), &Patch::Merge(patch))
                    .await?;
                if self.object.label(names::REVISION_LABEL).is_some() {
                    writer.merge(resource, key, json!({"metadata": {"labels": {names::REVISION_LABEL: null}}})).await?;
                }
                return Ok(());
            }
            Action::DeleteNow => {
                let finalizers = self.object.finalizers().iter();
                for ours in finalizers.filter(|name| *name == CLASS_FINALIZER || name.starts_with("portico.dev/")) {
                    writer.set_finalizer(resource, key, ours, false).await?;
                }
            }
            Action::Delete => {}
        }
        if !self.object.is_being_deleted() {
            writer.delete(resource, key, metadata.uid.as_deref().unwrap_or_default()).await?;
        }
        Ok(())
    }

    /// Someone else's write came first, so the next round sees to the object.
    pub(super) fn is_race(error: &kube::Error) -> bool {
        matches!(apply::code(error), Some(404 | 409))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.action {
            Action::Withdraw => "stop publishing for",
            Action::Delete | Action::DeleteNow => "delete",
            Action::Release(_) => "clear the status of",
        };
        write!(f, "{verb} {} {}", self.kind(), self.object.key)?;
        if let Some(DNSRecord { spec, .. }) = self.object.parse() {
            write!(f, " ({} {})", spec.dns_name, format!("{:?}", spec.record_type).to_uppercase())?;
        }
        Ok(())
    }
}
