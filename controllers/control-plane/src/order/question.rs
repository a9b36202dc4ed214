//! What the order of changes asks of the API server, and what comes back.

use kube::api::ApiResource;
use portico_routing::Kind;
use portico_runtime::watch::Version;

use super::view::{Listing, Scope};

pub enum Request {
    /// Each question comes with the resource that serves its kind, if any does.
    Ask {
        round: u64,
        version: Version,
        questions: Vec<(Question, Option<ApiResource>)>,
    },
    /// The round's answers are no longer needed.
    Cancel {
        round: u64,
    },
    CurrentVersion,
    /// The kind's watch has stayed behind for too long, or etcd was restored.
    ListAnew(Kind),
}

pub enum Reply {
    Answer {
        round: u64,
        question: Question,
        answer: Answer,
    },
    /// `None` if the request has failed.
    CurrentVersion(Option<Version>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Question {
    List(Scope),
    Definition(Kind),
    Namespace(String),
}

impl Question {
    pub fn kind(&self) -> Kind {
        match self {
            Self::List(scope) => scope.kind(),
            Self::Definition(kind) => *kind,
            Self::Namespace(_) => Kind::Namespace,
        }
    }
}

pub enum Answer {
    Listing(Listing),
    /// The UID of a CRD or namespace, unless it is gone or being deleted.
    Live(Option<String>),
    Failed,
}
