//! Runs the binary.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use super::*;

pub fn tool(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/bin").join(name);
    assert!(path.exists(), "{} is missing: run `make tools`", path.display());
    path
}

pub fn portico() -> Command {
    Command::new(env!("CARGO_BIN_EXE_portico"))
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn finish(command: &mut Command, stdin: impl AsRef<[u8]>) -> Outcome {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that refuses its input may stop reading it.
    let _ = child.stdin.take().unwrap().write_all(stdin.as_ref());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// The objects with the status that `portico check` gives them.
pub struct Checked {
    pub code: i32,
    pub items: Vec<Value>,
}

pub fn check(objects: &[Value]) -> Checked {
    let outcome = finish(portico().args(["check", "-f", "-", "-o", "json"]), documents(objects));
    let list: Value = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
    Checked { code: outcome.code, items: list["items"].as_array().unwrap().clone() }
}

impl Checked {
    pub fn status(&self, name: &str) -> &Value {
        &self.items.iter().find(|item| item["metadata"]["name"] == name).expect(name)["status"]
    }

    /// As `Status/Reason: message`, for the route's first parent.
    pub fn route(&self, name: &str, condition: &str) -> String {
        describe(&self.status(name)["parents"][0], condition)
    }

    pub fn listener(&self, name: &str, condition: &str) -> String {
        let listeners = self.status(GATEWAY)["listeners"].as_array().unwrap();
        describe(listeners.iter().find(|listener| listener["name"] == name).expect(name), condition)
    }
}

pub fn describe(holder: &Value, condition: &str) -> String {
    let found = holder["conditions"].as_array().into_iter().flatten().find(|found| found["type"] == condition);
    found.map_or("absent".into(), |found| {
        let text = |field: &str| found[field].as_str().unwrap();
        format!("{}/{}: {}", text("status"), text("reason"), text("message"))
    })
}

/// A loopback address that no other test uses, so that all of them can use the same ports.
pub fn own_address() -> Ipv4Addr {
    static NEXT: AtomicU8 = AtomicU8::new(1);
    let [.., high, low] = std::process::id().to_be_bytes();
    Ipv4Addr::new(127, high | 0x80, low, NEXT.fetch_add(1, Ordering::Relaxed))
}

/// `portico run` on a folder of its own.
pub struct Run {
    pub address: Ipv4Addr,
    pub child: Child,
    folder: TempDir,
    /// What it has printed since the last wait.
    unread: Arc<Mutex<String>>,
}

impl Run {
    pub async fn start(objects: &[Value]) -> Run {
        let mut run = Run::spawn(objects, own_address(), &[]);
        run.wait_for("Serving").await;
        run
    }

    pub fn spawn(objects: &[Value], address: Ipv4Addr, arguments: &[&str]) -> Run {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("main.yaml"), documents(objects)).unwrap();
        let (reader, writer) = std::io::pipe().unwrap();
        // Under `nohup` it would inherit an ignored hang-up, which a test sends.
        let mut command = Command::new("/usr/bin/env");
        command.arg("--default-signal=HUP").arg(portico().get_program());
        command.args(["run", "--bind", &address.to_string(), "-f"]).arg(folder.path()).args(arguments);
        // What a killed process leaves behind then goes with the folder.
        let scratch = folder.path().join(".scratch");
        std::fs::create_dir(&scratch).unwrap();
        command.env("PATH", tool("envoy").parent().unwrap()).env("TMPDIR", scratch);
        let child = command.stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        Run { address, child, folder, unread: collect(reader) }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    /// Saves a file as most editors do, by renaming a new one over it.
    pub fn save(&self, file: &str, text: &str) {
        std::fs::write(self.path(".new"), text).unwrap();
        std::fs::rename(self.path(".new"), self.path(file)).unwrap();
    }

    /// Replaces the objects, and waits until Envoy serves them.
    pub async fn apply(&mut self, objects: &[Value]) -> String {
        // A file that is only the start of what it was would be given time to grow.
        self.save("main.yaml", &(documents(objects) + "# end\n"));
        self.wait_for("Serving").await
    }

    /// Gives the output up to the end of the next line that holds `text`.
    pub async fn wait_for(&mut self, text: &str) -> String {
        let start = std::time::Instant::now();
        loop {
            let unread = self.unread.lock().unwrap().clone();
            assert!(!unread.contains("Envoy rejected"), "{unread}");
            if let Some(at) = unread.find(text) {
                let end = at + unread[at..].find('\n').unwrap();
                return self.unread.lock().unwrap().drain(..=end).collect();
            }
            let has_ended = Arc::strong_count(&self.unread) == 1 && *self.unread.lock().unwrap() == unread;
            assert!(
                start.elapsed() < DEADLINE && !has_ended && !unread.contains("is not applied"),
                "expected {text:?} in:\n{unread}"
            );
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually("portico exits", async || self.child.try_wait().unwrap().is_some()).await;
        self.child.wait().unwrap()
    }

    pub fn port(&self, port: u16) -> SocketAddr {
        (self.address, port).into()
    }

    pub async fn get(&self, host: &str, path: &str) -> Reply {
        self.send(request(host, path)).await
    }

    pub async fn send(&self, request: http::request::Builder) -> Reply {
        Connection::plain(self.port(HTTP)).await.send(request).await
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn collect(output: impl Read + Send + 'static) -> Arc<Mutex<String>> {
    let text = Arc::new(Mutex::new(String::new()));
    let shared = text.clone();
    std::thread::spawn(move || {
        // The access log repeats whatever bytes a test sends.
        for line in BufReader::new(output).split(b'\n') {
            let line = String::from_utf8_lossy(&line.unwrap()).into_owned() + "\n";
            shared.lock().unwrap().push_str(&line);
        }
    });
    text
}
