//! Every CRD field, flag and chart value of the last release still exists. `e2e/release` lists them, one to a line.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

use crate::support::*;

type Lines = BTreeSet<String>;

fn output(program: &Path, arguments: &[&str]) -> String {
    let outcome = finish(Command::new(program).args(arguments), "");
    assert_eq!(outcome.code, 0, "{arguments:?}: {}", outcome.stderr);
    outcome.stdout
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Each fact has a line of its own, so that an addition changes no line that was there.
fn add_schema(lines: &mut Lines, path: &str, schema: &Value) {
    lines.insert(format!("{path}: {}", schema["type"].as_str().unwrap_or("any")));
    for value in items(&schema["enum"]).filter_map(Value::as_str) {
        lines.insert(format!("{path} takes {value}"));
    }
    // An object's default grows with its fields, which have lines of their own.
    if !schema["default"].is_null() && !schema["default"].is_object() {
        lines.insert(format!("{path} defaults to {}", schema["default"]));
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        add_schema(lines, &format!("{path}.{name}"), field);
    }
    for (keyword, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[keyword].is_object() {
            add_schema(lines, &format!("{path}{suffix}"), &schema[keyword]);
        }
    }
}

fn definitions(program: &Path) -> Vec<Value> {
    serde_saphyr::from_multiple(&output(program, &["manifests", "--only-crds"])).unwrap()
}

fn crd_lines(definitions: &[Value]) -> Lines {
    let mut lines = Lines::new();
    for definition in definitions {
        let spec = &definition["spec"];
        let kind = text(&spec["names"]["kind"]);
        lines.insert(format!("{kind} is {}, {}", text(&definition["metadata"]["name"]), text(&spec["scope"])));
        for name in items(&spec["names"]["shortNames"]) {
            lines.insert(format!("{kind} is also called {}", text(name)));
        }
        for version in items(&spec["versions"]).filter(|version| version["served"] == true) {
            let path = format!("{kind}/{}", text(&version["name"]));
            add_schema(&mut lines, &path, &version["schema"]["openAPIV3Schema"]);
        }
    }
    lines
}

/// The completions name hidden commands and flags too. Only the help has variables and values.
fn flag_lines(run: impl Fn(&[&str]) -> String) -> Lines {
    let completions = run(&["completion", "fish"]);
    let commands = Regex::new(r#"needs_command" -f -a "([\w-]+)""#).unwrap();
    let flags = Regex::new(r#"using_subcommand ([\w-]+)"(?: -s (\w))? -l ([\w-]+)"#).unwrap();
    let mut lines = Lines::new();
    for flag in flags.captures_iter(&completions) {
        let name = format!("{} --{}", &flag[1], &flag[3]);
        if let Some(short) = flag.get(2) {
            lines.insert(format!("{name} is also -{}", short.as_str()));
        }
        lines.insert(name);
    }
    for command in commands.captures_iter(&completions).filter(|command| &command[1] != "help") {
        lines.insert(command[1].to_owned());
        add_help(&mut lines, &command[1], &run(&[&command[1], "-h"]));
    }
    lines
}

fn add_help(lines: &mut Lines, command: &str, help: &str) {
    let pieces = r"(?m)^ {2,6}(?:-\w, )?(?<argument>--[\w-]+|<\w+>)|\[env: (?<variable>\w+)|\[possible values: (?<values>[^\]]+)";
    let mut argument = "";
    for piece in Regex::new(pieces).unwrap().captures_iter(help) {
        if let Some(name) = piece.name("argument") {
            argument = name.as_str();
        } else if let Some(variable) = piece.name("variable") {
            lines.insert(format!("{command} {argument} reads {}", variable.as_str()));
        } else {
            lines.extend(piece["values"].split(", ").map(|value| format!("{command} {argument} takes {value}")));
        }
    }
}

/// Of the chart that the program generates. Another test holds the committed chart to that.
fn chart_schema(program: &Path) -> Value {
    let checkout = tempfile::tempdir().unwrap();
    let chart = checkout.path().join("charts/portico");
    std::fs::create_dir_all(chart.join("templates")).unwrap();
    std::fs::write(chart.join("templates/_helpers.tpl"), "").unwrap();
    output(program, &["manifests", "--write-packages", checkout.path().to_str().unwrap()]);
    serde_json::from_slice(&std::fs::read(chart.join("values.schema.json")).unwrap()).unwrap()
}

fn chart_lines(schema: &Value) -> Lines {
    let mut lines = Lines::new();
    add_schema(&mut lines, "values", schema);
    lines
}

fn current() -> PathBuf {
    portico().get_program().into()
}

fn list_file(list: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("e2e/release").join(list)
}

fn missing(list: &str, present: &Lines) -> Vec<String> {
    let released = std::fs::read_to_string(list_file(list)).unwrap();
    assert!(!released.is_empty(), "{list} is empty");
    released.lines().filter(|line| !present.contains(*line)).map(str::to_owned).collect()
}

/// `make record-release` has the list written first, from the release's own binary.
fn assert_nothing_missing(list: &str, read: impl Fn(&Path) -> Lines) {
    if let Some(released) = std::env::var_os("RECORD_RELEASE") {
        let lines: String = read(Path::new(&released)).into_iter().map(|line| line + "\n").collect();
        std::fs::write(list_file(list), lines).unwrap();
    }
    assert_eq!(missing(list, &read(&current())), [""; 0], "the last release had these");
}

#[test]
fn every_released_crd_version_field_and_value_still_exists() {
    assert_nothing_missing("crds.txt", |program| crd_lines(&definitions(program)));
}

#[test]
fn every_released_command_flag_and_variable_still_exists() {
    assert_nothing_missing("flags.txt", |program| flag_lines(|arguments| output(program, arguments)));
}

#[test]
fn every_released_chart_value_still_exists() {
    assert_nothing_missing("chart.txt", |program| chart_lines(&chart_schema(program)));
}

#[test]
fn a_removal_from_a_crd_is_named() {
    let definitions = definitions(&current());
    let index = definitions.iter().position(|it| it["spec"]["names"]["kind"] == "DNSRecord").unwrap();
    let missing_with = |pointer: &str, value: Value| {
        let mut changed = definitions.clone();
        *changed[index].pointer_mut(&format!("/spec/versions/0{pointer}")).unwrap() = value;
        missing("crds.txt", &crd_lines(&changed))
    };
    let fields = "/schema/openAPIV3Schema/properties/spec/properties";

    let fewer_values = missing_with(&format!("{fields}/recordType/enum"), json!(["A", "AAAA", "TXT"]));
    assert_eq!(fewer_values, ["DNSRecord/v1.spec.recordType takes CNAME"]);
    let another_type = missing_with(&format!("{fields}/targets/items/type"), json!("object"));
    assert_eq!(another_type, ["DNSRecord/v1.spec.targets[]: string"]);
    assert!(missing_with(fields, json!({})).contains(&"DNSRecord/v1.spec.dnsName: string".to_owned()));
    assert!(missing_with("/served", json!(false)).contains(&"DNSRecord/v1: object".to_owned()));
}

#[test]
fn a_removal_from_the_chart_is_named() {
    let mut schema = chart_schema(&current());
    schema["properties"]["monitoring"]["properties"].as_object_mut().unwrap().remove("dashboard");
    assert_eq!(missing("chart.txt", &chart_lines(&schema)), ["values.monitoring.dashboard: boolean"]);
}

#[test]
fn a_renamed_flag_or_variable_is_named() {
    let renamed = flag_lines(|arguments| {
        output(&current(), arguments).replace("keep-dns", "keep-names").replace("CERTIFICATE_DAYS", "DAYS")
    });
    let expected = ["operator --certificate-days reads PORTICO_CERTIFICATE_DAYS", "uninstall --keep-dns"];
    assert_eq!(missing("flags.txt", &renamed), expected);
}
