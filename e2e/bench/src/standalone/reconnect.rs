//! Many Gateways whose proxies all come back at once, and a proxy that has stopped reading.

use std::time::Instant;

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::control_plane::{BACKEND, CLASS, ControlPlane};
use super::proxy::Proxy;
use crate::Options;
use crate::objects::{self, App};
use crate::timing::{millis, progress, summary, wait_idle};

const ROUTES_PER_GATEWAY: usize = 25;
const PROXIES_PER_GATEWAY: usize = 2;
const EDITS: usize = 30;

pub async fn run(options: &Options) -> anyhow::Result<Value> {
    let gateways = options.scaled(200);
    let routes = gateways * ROUTES_PER_GATEWAY;
    progress(format!("  {gateways} Gateways, each with {ROUTES_PER_GATEWAY} routes and {PROXIES_PER_GATEWAY} proxies"));
    let apps = (0..routes).flat_map(|index| {
        let app = App::numbered(index);
        [attached(app.route(), index / ROUTES_PER_GATEWAY), app.service(), app.slice(BACKEND)]
    });
    let parents = (0..gateways).map(|index| objects::gateway(&gateway_name(index), CLASS, 80));
    let control_plane = ControlPlane::start(options, apps.chain(parents).chain(objects::namespaces(routes))).await?;
    control_plane.settle(routes).await?;

    let names = (0..gateways * PROXIES_PER_GATEWAY).map(|index| gateway_name(index / PROXIES_PER_GATEWAY));
    let mut proxies = names.map(|name| control_plane.proxy(&name)).collect::<anyhow::Result<Vec<_>>>()?;
    let first = connect_all(&control_plane, &mut proxies).await?;
    proxies.iter_mut().for_each(Proxy::disconnect);
    let again = connect_all(&control_plane, &mut proxies).await?;

    // The first two proxies belong to one Gateway. One that is not waited on reads nothing.
    let all_reading = time_edits(&control_plane, &mut proxies[..2], "reading").await?;
    let one_stalled = time_edits(&control_plane, &mut proxies[..1], "stalled").await?;
    Ok(json!({
        "gateways": gateways,
        "proxies": proxies.len(),
        "routes": routes,
        "first_connection": first,
        "reconnection": again,
        "new_route_ms": all_reading,
        "new_route_beside_stalled_proxy_ms": one_stalled,
        "peak_mib": control_plane.process.peak_mib()?,
    }))
}

async fn connect_all(control_plane: &ControlPlane, proxies: &mut [Proxy]) -> anyhow::Result<Value> {
    wait_idle(&[control_plane.process], 3).await?;
    let received = |proxies: &[Proxy]| proxies.iter().map(|proxy| proxy.resources_received).sum::<usize>();
    let (before, cpu, began) = (received(proxies), control_plane.process.cpu()?, Instant::now());
    try_join_all(proxies.iter_mut().map(Proxy::connect)).await?;
    let elapsed = began.elapsed();
    wait_idle(&[control_plane.process], 3).await?;
    Ok(json!({
        "seconds": elapsed.as_secs_f64(),
        "cpu_seconds": (control_plane.process.cpu()? - cpu).as_secs_f64(),
        "resources_sent": received(proxies) - before,
    }))
}

async fn time_edits(control_plane: &ControlPlane, proxies: &mut [Proxy], prefix: &str) -> anyhow::Result<Value> {
    let mut samples = Vec::new();
    for index in 0..EDITS {
        let app = App::scratch(format!("{prefix}-{index}"));
        let (hostname, began) = (app.hostname(), Instant::now());
        control_plane.feed.put(attached(app.route_to(&App::numbered(0).name, &hostname, ""), 0));
        try_join_all(proxies.iter_mut().map(|proxy| proxy.wait_for_hostname(&hostname))).await?;
        samples.push(millis(began.elapsed()));
        wait_idle(&[control_plane.process], 1).await?;
    }
    Ok(summary(&samples))
}

fn gateway_name(index: usize) -> String {
    format!("gateway-{index}")
}

fn attached(mut route: Value, gateway: usize) -> Value {
    route["spec"]["parentRefs"][0]["name"] = json!(gateway_name(gateway));
    route
}
