//! Something that is wrong, and how to show it.

use portico_crds::{Condition, Reason};
use serde::Serialize;

use crate::input::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Skipped,
    Ok,
    Warning,
    Broken,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub level: Level,
    /// Text, because a condition in a cluster may have another release's or another controller's reason.
    pub reason: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<&'static str>,
}

impl Finding {
    pub fn broken(reason: Reason, message: impl Into<String>) -> Self {
        let fix = reason.remedy().map(|remedy| remedy.text);
        Self { level: Level::Broken, reason: reason.to_string(), message: message.into(), fix }
    }

    pub fn of_condition(condition: &Condition) -> Self {
        let Condition { reason, message, .. } = condition;
        match Reason::parse(reason) {
            Some(reason) => Self::broken(reason, message),
            None => Self { level: Level::Broken, reason: reason.clone(), message: message.clone(), fix: None },
        }
    }

    pub fn warning(reason: Reason, message: impl Into<String>) -> Self {
        Self::broken(reason, message).softened()
    }

    pub fn softened(self) -> Self {
        Self { level: Level::Warning, ..self }
    }

    pub fn about(self, part: impl std::fmt::Display) -> Self {
        Self { message: format!("{part}: {}", self.message), ..self }
    }

    /// Its message, and then its fix.
    pub fn lines(&self, painter: Painter) -> Vec<String> {
        let problem = format!("{}: {}", painter.paint(self.level, &printable(&self.reason)), printable(&self.message));
        [problem].into_iter().chain(self.fix.iter().map(|fix| format!("fix: {}", printable(fix)))).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Painter {
    pub colours: bool,
}

impl Painter {
    pub const PLAIN: Self = Self { colours: false };

    pub fn paint(self, level: Level, text: &str) -> String {
        if !self.colours {
            return text.to_owned();
        }
        let code = match level {
            Level::Skipped => "2",
            Level::Ok => "32",
            Level::Warning => "33",
            Level::Broken => "1;31",
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }
}
