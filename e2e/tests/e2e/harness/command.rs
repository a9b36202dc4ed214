//! The `portico` command, run against the dev cluster.

use std::path::PathBuf;
use std::process::Command;

use super::Test;

/// Cargo puts it one folder above the tests.
pub fn program() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().with_file_name("portico")
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Test {
    /// `arguments` are split at spaces.
    pub fn portico(&self, arguments: &str) -> Ran {
        let output = Command::new(program()).args(self.expand(arguments).split_whitespace()).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}
