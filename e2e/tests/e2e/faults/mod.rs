//! Seeded schedules of faults, under traffic and churn. docs/faults.md describes them.

mod backends;
mod churn;
mod deck;
mod growth;
mod protected;
mod rival;
mod scene;
mod settled;
mod soak;
mod traffic;
mod zones;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::json;

use self::deck::Fault;
use self::scene::Scene;

/// How many faults overlap.
const ROUND: usize = 7;

fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} cannot be {text:?}")))
}

/// Tries until `attempt` finds nothing wrong. At the deadline, returns what it still finds.
async fn until_nothing(patience: Duration, mut attempt: impl AsyncFnMut() -> Vec<String>) -> Vec<String> {
    let started = Instant::now();
    loop {
        let found = attempt().await;
        if found.is_empty() || started.elapsed() > patience {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// Deals rounds from a shuffled deck until there were `enough`. Returns how often each fault struck, and what was
/// still wrong after a round that the system did not recover from.
async fn play(
    scene: &Scene,
    seed: u64,
    deck: &[Fault],
    enough: impl Fn(usize) -> bool,
) -> (BTreeMap<String, usize>, Vec<String>) {
    let (mut random, mut pile, mut struck) = (fastrand::Rng::with_seed(seed), Vec::new(), BTreeMap::new());
    while !enough(struck.values().sum()) {
        if pile.is_empty() {
            pile = deck.to_vec();
            random.shuffle(&mut pile);
        }
        let (alone, together): (Vec<_>, Vec<_>) =
            pile.split_off(pile.len().saturating_sub(ROUND)).into_iter().partition(|it| *it == Fault::ApiRestarts);
        eprintln!("{} after {} faults: {together:?} {alone:?}", jiff::Timestamp::now(), struck.values().sum::<usize>());
        // The other faults need the API server to strike.
        for group in [together, alone].into_iter().filter(|group| !group.is_empty()) {
            let strikes = group.iter().map(|fault| fault.strike(scene, random.fork()));
            for (fault, _) in group.iter().zip(join_all(strikes).await).filter(|(_, has_struck)| *has_struck) {
                *struck.entry(format!("{fault:?}")).or_default() += 1;
            }
            let stuck = scene.recover().await;
            if !stuck.is_empty() {
                return (struck, stuck);
            }
        }
    }
    (struck, Vec::new())
}

/// By default it plays the deck about once, without the fault that other tests would feel.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the dev cluster"]
async fn a_schedule_of_faults_loses_no_request_and_no_record() {
    let (seed, count) = (setting("SEED").unwrap_or(1), setting::<usize>("FAULTS"));
    let (minutes, sabotage) = (setting::<u64>("SOAK_MINUTES"), setting("SABOTAGE").unwrap_or(false));
    let mut deck = Fault::ALL.to_vec();
    deck.retain(|fault| if minutes.is_some() { fault.spares_processes() } else { true });
    deck.retain(|fault| count.is_some() || *fault != Fault::ApiRestarts);

    let scene = Scene::start().await;
    let (traffic, started) = (traffic::Traffic::start(&scene).await, Instant::now());
    let enough = |struck: usize| match minutes {
        Some(minutes) => started.elapsed() >= Duration::from_mins(minutes),
        None => struck >= count.unwrap_or(deck.len() - ROUND / 2),
    };
    let mut samples = soak::Samples::default();
    let sampling = async { if minutes.is_some() { samples.keep(&scene).await } else { std::future::pending().await } };
    let ((struck, stuck), contested) = churn::during(&scene, async {
        tokio::select! {
            played = play(&scene, seed, &deck, enough) => played,
            () = sampling => unreachable!(),
        }
    })
    .await;
    let settled = settled::examine(&scene, sabotage).await;
    let (seen, regressions) = traffic.finish().await;
    let (foreign, lost) = scene.zones.damage();

    let found = [
        ("failed_requests", seen.failed),
        ("unprotected_responses", seen.unprotected),
        ("wrong_dns_answers", [scene.zones.misdirected(), seen.wrong_dns_answers].concat()),
        ("foreign_records_changed", foreign),
        ("records_lost", lost),
        ("leaked_objects", settled.leaked),
        ("unconverged", [stuck, settled.unconverged].concat()),
        ("writes_at_rest", settled.writes),
    ];
    let mut report = json!({
        "seed": seed, "seconds": started.elapsed().as_secs(), "requests": seen.sent,
        "faults_injected": struck.values().sum::<usize>(), "faults": struck,
        "backends_removed": scene.backends.removed.load(Ordering::Relaxed), "names_contested": contested,
        "new_route_regressions": regressions,
    });
    eprintln!("faults_injected: {}", report["faults_injected"]);
    for (name, cases) in &found {
        eprintln!("{name}: {}", cases.len());
        report[name] = cases.len().into();
        report["examples"][name] = cases[..cases.len().min(20)].into();
    }
    if minutes.is_some() {
        report["soak"] = samples.report();
    }
    if let Some(file) = setting::<String>("REPORT") {
        std::fs::write(file, format!("{report:#}\n")).unwrap();
    }
    assert!(found.iter().all(|(_, cases)| cases.is_empty() != sabotage), "{:#}", report["examples"]);
    assert_eq!(samples.growing(), [""; 0]);
}
