//! Writing to the terminal.

use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use portico_diagnose::input::Unreadable;
use portico_diagnose::inspect::Painter;

/// Reports input that cannot be read, and gives the exit code for it.
pub fn refuse(mistakes: &Unreadable) -> ExitCode {
    eprintln!("{mistakes}");
    ExitCode::from(2)
}

/// Writes to standard output. A reader that stops early, as `head` does, is no error.
pub fn print(text: &str) -> std::io::Result<()> {
    match std::io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// The painter for standard output.
pub fn painter() -> Painter {
    let is_declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    Painter { colours: std::io::stdout().is_terminal() && !is_declined }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn render(self, value: &serde_json::Value) -> anyhow::Result<String> {
        Ok(match self {
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
            Self::Yaml => serde_saphyr::to_string(value)?,
        })
    }
}
