//! Edits that move a route's traffic from one backend to another.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use super::Stage;
use super::probe::{Errors, Probe, samples, served_by};
use crate::objects::{App, DOMAIN};
use crate::timing::{millis, summary, wait_idle};
use crate::traffic::{Client, Request, wait_served};

const FLIP_PERIOD: Duration = Duration::from_millis(100);
const FLIP_CLIENTS: usize = 4;
/// Between one client's requests.
const FLIP_PAUSE: Duration = Duration::from_millis(2);

pub async fn endpoint(stage: &Stage<'_>) -> anyhow::Result<Value> {
    let app = App::scratch("moving");
    let request = Request::get(&app.hostname(), "/a");
    stage.add_backend(&app, 0).await?;
    stage.api.create(&app.route()).await?;
    time_moves(stage, &request, &stage.cluster.backends.map(|backend| app.slice(backend)), 40).await
}

/// One wildcard matches no other route's hostname. The other matches them all, so that their requests may fall through.
pub async fn wildcard(stage: &Stage<'_>) -> anyhow::Result<Value> {
    let services = two_services(stage).await?;
    let mut figures = json!({});
    for (name, domain, most) in [("alone", "elsewhere.test", 20), ("over_all_hostnames", DOMAIN, 6)] {
        let app = App::scratch(name.replace('_', "-"));
        let routes = services.each_ref().map(|service| app.route_to(service, &format!("*.{domain}"), "/wild"));
        stage.api.create(&routes[0]).await?;
        figures[name] = time_moves(stage, &Request::get(&format!("any.{domain}"), "/wild/a"), &routes, most).await?;
    }
    Ok(figures)
}

/// No other route uses either Service, so each flip adds one cluster and removes another.
pub async fn flips(stage: &Stage<'_>, flips: usize) -> anyhow::Result<Value> {
    let app = App::scratch("flipping");
    let routes = two_services(stage).await?.map(|service| app.route_to(&service, &app.hostname(), ""));
    let request = Request::get(&app.hostname(), "/a");
    stage.api.create(&routes[0]).await?;
    wait_served(stage.address, &request).await?;
    stage.wait_idle(3).await?;

    let stop = Arc::new(AtomicBool::new(false));
    let start_client = |_| {
        let (client, request, stop) = (Client::new(stage.address), request.clone(), stop.clone());
        tokio::task::spawn_blocking(move || keep_asking(client, &request, &stop))
    };
    let clients: Vec<_> = (0..FLIP_CLIENTS).map(start_client).collect();
    for flip in 1..=flips {
        tokio::join!(stage.api.update(&routes[flip % 2]), tokio::time::sleep(FLIP_PERIOD)).0?;
    }
    // The proxy stays busy with the clients.
    wait_idle(&[stage.control_plane], 5).await?;
    stop.store(true, Ordering::Relaxed);

    let (mut requests, mut flips_seen, mut errors) = (0, 0, Errors::default());
    for client in clients {
        let tally = client.await?;
        (requests, flips_seen) = (requests + tally.requests, flips_seen.max(tally.flips_seen));
        errors.absorb(tally.errors);
    }
    Ok(errors.add_to(json!({"routes": stage.routes, "flips": flips, "flips_seen": flips_seen, "requests": requests})))
}

#[derive(Default)]
struct Tally {
    requests: u32,
    flips_seen: u32,
    errors: Errors,
}

fn keep_asking(mut client: Client, request: &Request, stop: &AtomicBool) -> Tally {
    let (mut tally, mut last) = (Tally::default(), None);
    while !stop.load(Ordering::Relaxed) {
        tally.requests += 1;
        match client.fetch(request) {
            Ok(answer) if answer.status == 200 => {
                tally.flips_seen += u32::from(last.replace(answer).is_some_and(|last| last != answer));
            }
            other => tally.errors.note(&other),
        }
        std::thread::sleep(FLIP_PAUSE);
    }
    tally
}

async fn two_services(stage: &Stage<'_>) -> anyhow::Result<[String; 2]> {
    let apps = ["first", "second"].map(App::scratch);
    for (backend, app) in apps.iter().enumerate() {
        stage.add_backend(app, backend).await?;
    }
    Ok(apps.map(|app| app.name))
}

/// `versions` are those of one object that send `request` to each backend. The first is stored already.
async fn time_moves(stage: &Stage<'_>, request: &Request, versions: &[Value; 2], most: usize) -> anyhow::Result<Value> {
    wait_served(stage.address, request).await?;
    stage.wait_idle(3).await?;
    let (mut probe, mut times) = (Probe::new(stage.address), Vec::new());
    let before = [stage.control_plane.cpu()?, stage.proxy.cpu()?];
    for index in samples(stage, most) {
        let (from, to) = (index % 2, (index + 1) % 2);
        let answers = [from, to].map(|backend| served_by(stage.cluster.backends[backend]));
        times.push(probe.time(request, answers, stage.api.update(&versions[to])).await?);
        stage.wait_idle(1).await?;
    }
    Ok(probe.errors.add_to(json!({
        "routes": stage.routes,
        "edit_ms": summary(&times),
        "control_plane_cpu_ms_per_edit": millis(stage.control_plane.cpu()? - before[0]) / times.len() as f64,
        "proxy_cpu_ms_per_edit": millis(stage.proxy.cpu()? - before[1]) / times.len() as f64,
    })))
}
