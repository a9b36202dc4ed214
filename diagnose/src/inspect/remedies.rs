//! What to do about each reason. The manual's tables are the only copy.

const MANUAL: &str = include_str!("../../../docs/troubleshooting.md");

pub fn fix(reason: &str) -> Option<String> {
    let quoted = format!("`{reason}`");
    let mut rows = MANUAL.lines().filter_map(|line| line.strip_prefix("| ")?.strip_suffix(" |")?.split_once(" | "));
    rows.find(|(reasons, _)| reasons.split(", ").any(|it| it == quoted)).map(|(_, fix)| fix.to_owned())
}
