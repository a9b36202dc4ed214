//! Something that is wrong, and how to show it.

use std::io::IsTerminal;

use serde::Serialize;

use super::remedies;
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
    pub reason: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

impl Finding {
    pub fn broken(reason: &str, message: impl Into<String>) -> Self {
        Self { level: Level::Broken, reason: reason.to_owned(), message: message.into(), fix: remedies::fix(reason) }
    }

    pub fn warning(reason: &str, message: impl Into<String>) -> Self {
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
    colours: bool,
}

impl Painter {
    pub const PLAIN: Self = Self { colours: false };

    pub fn for_standard_output() -> Self {
        let is_declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { colours: std::io::stdout().is_terminal() && !is_declined }
    }

    pub fn paint(self, level: Level, text: &str) -> String {
        let code = match level {
            _ if !self.colours => return text.to_owned(),
            Level::Skipped => "2",
            Level::Ok => "32",
            Level::Warning => "33",
            Level::Broken => "1;31",
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }
}
