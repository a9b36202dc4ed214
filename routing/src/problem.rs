//! Users' mistakes, which become conditions.

use portico_crds::Reason;

use crate::field::FieldError;

/// A user's mistake: the reason of the condition that reports it, the field at fault and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: Reason,
    pub error: FieldError,
}

impl Problem {
    pub fn new(reason: Reason, cause: impl Into<String>) -> Self {
        Self { reason, error: FieldError::new(cause) }
    }

    pub fn unsupported(cause: impl Into<String>) -> Self {
        Self::new(Reason::UnsupportedValue, cause)
    }

    /// Records that the problem lies inside `field`.
    pub fn at(self, field: impl std::fmt::Display) -> Self {
        Self { error: self.error.at(field), ..self }
    }

    pub fn with_reason(self, reason: Reason) -> Self {
        Self { reason, ..self }
    }

    /// The field and the cause, as a condition states them.
    pub fn message(&self) -> String {
        self.error.to_string()
    }

    /// The first problem, with the messages of the others after its cause.
    pub fn join<'a>(problems: impl IntoIterator<Item = &'a Problem>) -> Option<Problem> {
        let mut problems = problems.into_iter();
        let mut joined = problems.next()?.clone();
        for problem in problems {
            joined.error.cause.push_str("; ");
            joined.error.cause.push_str(&problem.message());
        }
        Some(joined)
    }
}
