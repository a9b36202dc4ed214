//! Which revision of the control plane a Gateway has, as its label and annotations record it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube::api::ObjectMeta;
use portico_common::names;
use serde::{Deserialize, Serialize};

use super::patch::MetadataPatch;
use crate::json::sorted_text;

pub const PIN_ANNOTATION: &str = "portico.dev/pin-revision";
/// On a Gateway: its last [`Move`], as JSON.
pub const MOVE_ANNOTATION: &str = "portico.dev/move";

#[derive(Debug, Default, PartialEq)]
pub struct Placement {
    pub revision: Option<String>,
    pub pin: Option<String>,
    pub last_move: Option<Move>,
}

/// Kept on a Gateway from its move until the whole update is over, so that a new leader carries on from there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    /// The revisions that some of the Gateway's Pods may still be connected to.
    pub from: BTreeSet<String>,
    pub at: Timestamp,
    /// Whether the Gateway worked before. A Gateway that did not says nothing about the new revision.
    pub programmed: bool,
}

/// Part of a merge patch, in which `None` removes an entry.
#[derive(Serialize)]
pub struct PlacementEdit {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<&'static str, Option<String>>,
    annotations: BTreeMap<&'static str, Option<String>>,
}

impl Placement {
    pub(super) fn of(metadata: &ObjectMeta) -> Self {
        let annotation = |key: &str| metadata.annotations.as_ref()?.get(key);
        Self {
            revision: metadata.labels.as_ref().and_then(|labels| labels.get(names::REVISION_LABEL).cloned()),
            pin: annotation(PIN_ANNOTATION).cloned(),
            last_move: annotation(MOVE_ANNOTATION).and_then(|text| serde_json::from_str(text).ok()),
        }
    }

    /// A merge patch that sets or removes a Gateway's revision and the record of its move.
    pub fn patch(revision: Option<&str>, last_move: Option<&Move>) -> MetadataPatch<PlacementEdit> {
        let labels = BTreeMap::from([(names::REVISION_LABEL, revision.map(str::to_owned))]);
        let annotations = BTreeMap::from([(MOVE_ANNOTATION, last_move.map(sorted_text))]);
        MetadataPatch { metadata: PlacementEdit { labels, annotations } }
    }

    /// A merge patch that removes the record of a Gateway's move, and leaves its revision.
    pub fn finish_move_patch() -> MetadataPatch<PlacementEdit> {
        let annotations = BTreeMap::from([(MOVE_ANNOTATION, None)]);
        MetadataPatch { metadata: PlacementEdit { labels: BTreeMap::new(), annotations } }
    }
}
