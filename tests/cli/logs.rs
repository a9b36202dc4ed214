//! The logs of the long-running roles.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Stdio;

use crate::support::*;

/// What `portico dns` logs up to its first warning, given an API server that hangs up.
fn log_lines(arguments: &[&str], environment: &[(&str, &str)]) -> Vec<String> {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": format!("http://{}", server.local_addr().unwrap())}}],
    });
    std::thread::spawn(move || server.incoming().for_each(drop));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();

    let mut command = portico();
    command.args(["dns", "--zone-config-map=zone", "--dns-address=127.0.0.1:0", "--health-address=127.0.0.1:0"]);
    command.args(arguments).env_clear().env("KUBECONFIG", file.path()).envs(environment.iter().copied());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = Vec::new();
    for line in BufReader::new(child.stderr.as_mut().unwrap()).lines().take(20) {
        lines.push(line.unwrap());
        if lines.iter().any(|line| line.contains("cannot watch")) {
            break;
        }
    }
    child.kill().unwrap();
    child.wait().unwrap();
    lines
}

fn parsed(lines: &[String]) -> Vec<Value> {
    lines.iter().map(|line| serde_json::from_str(line).expect(line)).collect()
}

#[test]
fn json_logs_have_one_object_a_line_with_a_level_and_fields() {
    let entries = parsed(&log_lines(&["--log-format", "json"], &[]));
    let (first, last) = (&entries[0], entries.last().unwrap());
    assert_eq!([&first["level"], &first["message"], &first["role"]], ["INFO", "starting", "dns"]);
    assert_eq!([&last["level"], &last["kind"]], ["WARN", "ConfigMap"]);
    assert!(entries.iter().all(|entry| entry["timestamp"].is_string()));
}

#[test]
fn the_environment_sets_format_and_level_and_the_default_is_text() {
    let entries = parsed(&log_lines(&[], &[("PORTICO_LOG_FORMAT", "json"), ("PORTICO_LOG_LEVEL", "warn")]));
    assert_eq!(entries.last().unwrap()["level"], "WARN");
    assert!(entries.iter().all(|entry| entry["level"] != "INFO"));
    assert_contains(&log_lines(&[], &[])[0], " INFO portico_runtime: starting");
}
