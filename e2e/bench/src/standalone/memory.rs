//! The control plane's memory at sizes that only a feed reaches quickly.

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::control_plane::{BACKEND, CLASS, ControlPlane};
use crate::Options;
use crate::objects::{self, App, GATEWAY, GATEWAY_API};
use crate::timing::progress;

const ROUTES_PER_LISTENER_SET: usize = 16;

/// The run with one route gives the fixed cost, which would otherwise flatter the larger run.
pub async fn growth(options: &Options) -> anyhow::Result<Value> {
    let mut figures = json!({});
    for (name, routes) in [("empty", 1), ("small", options.scaled(5000)), ("large", options.scaled(5000) * 10)] {
        progress(format!("  {routes} routes, each with a Service"));
        let apps = (0..routes).map(App::numbered).flat_map(|app| [app.route(), app.service(), app.slice(BACKEND)]);
        let gateway = objects::gateway(GATEWAY, CLASS, 80);
        figures[name] = measure(options, apps.chain([gateway]), routes, routes).await?;
    }
    Ok(figures)
}

pub async fn listener_sets(options: &Options) -> anyhow::Result<Value> {
    let sets = options.scaled(2500);
    progress(format!("  {sets} ListenerSets, each with a certificate, a Service and {ROUTES_PER_LISTENER_SET} routes"));
    let mut gateway = objects::gateway(GATEWAY, CLASS, 80);
    gateway["spec"]["allowedListeners"] = json!({"namespaces": {"from": "All"}});
    let secrets = (0..sets).map(|index| secret(&App::numbered(index))).collect::<anyhow::Result<Vec<_>>>()?;
    let tenants = (0..sets).map(App::numbered).flat_map(|app| tenant(&app));
    let mut figures =
        measure(options, tenants.chain(secrets).chain([gateway]), sets, sets * ROUTES_PER_LISTENER_SET).await?;
    figures["listener_sets"] = json!(sets);
    Ok(figures)
}

/// Starts a control plane, and lets it configure one proxy and write every status.
async fn measure(
    options: &Options,
    objects: impl Iterator<Item = Value>,
    apps: usize,
    routes: usize,
) -> anyhow::Result<Value> {
    let control_plane = ControlPlane::start(options, objects.chain(objects::namespaces(apps))).await?;
    let (ready, peak_when_ready) = (control_plane.process.age()?, control_plane.process.peak_mib()?);
    let mut proxy = control_plane.proxy(GATEWAY)?;
    proxy.connect().await?;
    let missing = (0..apps).filter(|index| !proxy.hostnames.contains(&App::numbered(*index).hostname())).count();
    ensure!(missing == 0, "the proxy was not sent {missing} of {apps} hostnames");
    control_plane.settle(routes).await?;
    Ok(json!({
        "routes": routes,
        "peak_mib": control_plane.process.peak_mib()?,
        "peak_when_ready_mib": peak_when_ready,
        "settled_mib": control_plane.process.resident_mib()?,
        "ready_seconds": ready.as_secs_f64(),
        "cpu_seconds": control_plane.process.cpu()?.as_secs_f64(),
        "resources_sent": proxy.resources_received,
    }))
}

fn secret(app: &App) -> anyhow::Result<Value> {
    let issued = rcgen::generate_simple_self_signed([app.hostname()])?;
    let mut secret = app.object("v1", "Secret");
    secret["type"] = json!("kubernetes.io/tls");
    secret["data"] = json!({
        "tls.crt": BASE64_STANDARD.encode(issued.cert.pem()),
        "tls.key": BASE64_STANDARD.encode(issued.signing_key.serialize_pem()),
    });
    Ok(secret)
}

fn tenant(app: &App) -> Vec<Value> {
    let mut set = app.object(GATEWAY_API, "ListenerSet");
    let tls = json!({"certificateRefs": [{"name": app.name}]});
    set["spec"] = json!({
        "parentRef": {"namespace": GATEWAY, "name": GATEWAY},
        "listeners": [{"name": "https", "protocol": "HTTPS", "port": 443, "hostname": app.hostname(), "tls": tls}],
    });
    let routes = (0..ROUTES_PER_LISTENER_SET).map(|index| {
        let owner = App { name: format!("{}-{index}", app.name), ..app.clone() };
        let mut route = owner.route_to(&app.name, &app.hostname(), &format!("/{index}"));
        route["spec"]["parentRefs"] = json!([{"kind": "ListenerSet", "name": app.name}]);
        route
    });
    routes.chain([set, app.service(), app.slice(BACKEND)]).collect()
}
