//! `examples/shared-gateway`, without a cluster.

use super::*;

#[test]
fn the_example_admits_forty_teams_and_keeps_them_apart() {
    let example = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/shared-gateway");
    let team = std::fs::read_to_string(example.join("team-shop.yaml")).unwrap();
    let teams: Vec<String> = (0..40).map(|index| team.replace("shop", &format!("team-{index}"))).collect();
    let check = |extra: &str| {
        let mut command = portico();
        command.args(["check", "-f", "-", "-f"]).arg(example.join("platform.yaml"));
        finish(&mut command, teams.join("\n---\n") + "\n---\n" + extra)
    };
    let outcome = check("");
    assert_eq!(outcome.code, 0, "{outcome:?}");

    let mut thief = claim("team-1", "thief", &["team-0.apps.example.com"], "/login");
    thief["spec"]["parentRefs"] = json!([{"name": "shared", "namespace": "gateways"}]);
    assert_contains(&check(&thief.to_string()).stdout, "Accepted=False (HostnameNotAllowed)");
}
