//! The role that writes the cluster and holds the cloud credentials: one module per controller.

pub mod address;
pub mod adoption;
mod certificates;
mod class;
mod context;
mod control_plane;
pub mod dns;
pub mod exposure;
pub mod features;
pub mod gateway_api;
mod hostname_claims;
mod labeler;
pub mod moves;
pub mod nodes;
pub mod objects;
pub mod offline;
pub mod openshift;
pub mod owned;
pub mod parameters;
pub mod pki;
pub mod pod;
pub mod proxy;
mod rate_limit;
pub mod revision;
mod rollout;
mod settings;
pub mod watched;

use std::sync::Arc;

pub use class::{FINALIZER as CLASS_FINALIZER, SUPPORTED_RELEASES};
pub use context::{Context, INGRESS_OPERATOR_CRD, OPENSHIFT_CONTROLLER_NAME};
use portico_runtime::Runtime;
pub use settings::{Installation, Settings};
use tokio::sync::{Notify, watch};

const LEASE: &str = "portico-operator";

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let runtime = Runtime::start("operator", &settings.runtime).await?;
    let (activate, active) = watch::channel(false);
    let (lead, leading) = watch::channel(false);
    let context = Arc::new(Context::new(&runtime, settings, active));

    gateway_api::start(&context, leading);
    class::start(&context);
    parameters::start(&context);
    control_plane::start(&context);
    certificates::start(&context);
    revision::start(&context);
    rate_limit::start(&context);
    labeler::start(&context);
    hostname_claims::start(&context);
    proxy::start(&context, address::start(&context));
    dns::start(&context);
    openshift::start(&context);

    runtime.spawn("leadership", async move {
        context.caches.synced().await;
        let switched = Arc::new(Notify::new());
        let notify = switched.clone();
        context.on_controller_names_change(move || notify.notify_one());
        let mut elected = context.runtime.elect(LEASE);
        let mut leads = false;
        loop {
            let is_elected = *elected.borrow();
            tokio::select! {
                biased;
                changed = elected.changed() => {
                    if changed.is_err() {
                        return Ok(());
                    }
                    leads = false;
                }
                // A cache that is behind would have this replica undo the last leader's work, such as by publishing
                // a name whose DNSRecord is gone, which nothing would ever remove.
                () = context.runtime.relist(), if is_elected && !leads => leads = true,
                () = switched.notified() => {}
            }
            for (sender, value) in [(&lead, leads), (&activate, leads && context.serves_classes())] {
                sender.send_if_modified(|was| std::mem::replace(was, value) != value);
            }
        }
    });
    runtime.run().await
}
