//! The order of changes under seeded schedules. No stored state has an open route, so no state of the engine may have one.
//!
//! The cluster tests in `e2e/tests/e2e/ordering.rs` hold a few such schedules to a real API server and real Envoy.

mod history;
mod scene;
mod schedules;
mod simulation;

use std::time::Duration;

use portico_control_plane::credentials::Credentials;
use portico_routing::Kind;

use self::scene::{Spec, gateway, route, route_policy};
use self::simulation::{STEP, Simulation};

const WATCHED: [Kind; 7] = [
    Kind::HttpRoute,
    Kind::SecurityPolicy,
    Kind::Gateway,
    Kind::ListenerSet,
    Kind::Namespace,
    Kind::ReferenceGrant,
    Kind::BackendTlsPolicy,
];

/// Nothing in the scene refers to a Secret, so the client is never used.
fn credentials() -> Credentials {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    Credentials::new(kube::Config::new("http://127.0.0.1:1".parse().unwrap()).try_into().unwrap())
}

fn write_at_random(simulation: &mut Simulation) {
    for _ in 0..simulation.random.u8(..6) {
        let (id, spec) = scene::random_edit(&mut simulation.random);
        simulation.write(id, spec);
    }
}

fn cause_trouble(simulation: &mut Simulation) {
    let kind = simulation.random.choice(WATCHED).unwrap();
    match simulation.random.u8(..100) {
        0..15 => {
            simulation.lags.insert(kind, STEP * simulation.random.choice([0, 0, 0, 2, 5, 20]).unwrap());
        }
        15..18 => simulation.longest_answer = STEP * simulation.random.choice([1, 4, 12, 30]).unwrap(),
        18..20 => simulation.failures = simulation.random.choice([0, 0, 0, 10]).unwrap(),
        20 => simulation.list_anew(kind),
        _ => {}
    }
}

/// Adds one protected route and removes another, each in the order that never leaves it without its policy.
fn come_and_go(simulation: &mut Simulation, step: u8) {
    let (coming, going) = (step / 4 % 2, (step / 4 + 1) % 2);
    match step % 4 {
        0 => simulation.write(route_policy(coming), Some(Spec::Protection { target: route(coming) })),
        1 => simulation.write(route(coming), Some(Spec::Route { parent: Some(gateway(0)), has_backend: false })),
        2 => simulation.write(route(going), None),
        _ => simulation.write(route_policy(going), None),
    }
}

fn assert_nothing_opens(schedules: u64, mut edit: impl FnMut(&mut Simulation, u8)) {
    let mut credentials = credentials();
    for fuzzer in portico_fuzz::cases(schedules) {
        let mut simulation = Simulation::new(fuzzer.random.get_seed());
        for step in 0..150 {
            edit(&mut simulation, step);
            cause_trouble(&mut simulation);
            simulation.step(&mut credentials);
        }
        simulation.settle(&mut credentials);
    }
}

#[tokio::test]
async fn fuzz_no_route_opens_while_everything_is_edited() {
    assert_nothing_opens(20, |simulation, _| write_at_random(simulation));
}

#[tokio::test]
async fn fuzz_no_route_opens_while_routes_come_and_go_with_their_policies() {
    assert_nothing_opens(40, come_and_go);
}

/// Each watch in turn stays one second behind for 15 s of simulated time.
fn assert_changes_get_through(seed: u64, mut edit: impl FnMut(&mut Simulation, u8)) {
    const LAG: Duration = Duration::from_secs(1);
    let mut credentials = credentials();
    for kind in WATCHED {
        let mut simulation = Simulation::new(seed);
        simulation.settle(&mut credentials);
        simulation.lags.insert(kind, LAG);
        for step in (0..=u8::MAX).cycle().take(300) {
            edit(&mut simulation, step);
            simulation.step(&mut credentials);
        }
        simulation.settle(&mut credentials);
        let waited = simulation.longest_wait;
        assert!(waited < LAG * 6, "with seed {seed} and the watch of {kind} behind, a change waited {waited:?}");
    }
}

#[tokio::test]
async fn changes_get_through_while_routes_come_and_go_with_their_policies_and_a_watch_stays_behind() {
    assert_changes_get_through(0, come_and_go);
}

#[tokio::test]
async fn fuzz_changes_get_through_while_everything_is_edited_and_a_watch_stays_behind() {
    for fuzzer in portico_fuzz::cases(1) {
        assert_changes_get_through(fuzzer.random.get_seed(), |simulation, _| write_at_random(simulation));
    }
}
