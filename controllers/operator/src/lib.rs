//! The role that writes the cluster and holds the cloud credentials.
//!
//! Each layer imports only from the layers before it:
//!
//! 1. [`settings`] has the flags, and [`json`] hashes and compares typed values.
//! 2. [`objects`] has the forms in which watched objects are held.
//! 3. [`parameters`] resolves and validates GatewayParameters.
//! 4. [`desired`] builds the objects to apply. [`offline`] runs its checks on files.
//! 5. [`context`] has the caches, and writes generated objects.
//! 6. [`controllers`] and [`dns`] reconcile.

pub mod context;
pub mod controllers;
pub mod desired;
pub mod dns;
pub mod json;
pub mod objects;
pub mod offline;
pub mod parameters;
pub mod settings;

use std::sync::Arc;

use portico_runtime::Runtime;
use tokio::sync::{Notify, watch};

use self::context::Context;
pub use self::context::{INGRESS_OPERATOR_CRD, OPENSHIFT_CONTROLLER_NAME};
pub use self::controllers::class::{FINALIZER as CLASS_FINALIZER, SUPPORTED_RELEASES};
pub use self::settings::{Installation, Settings};

const LEASE: &str = "portico-operator";

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let runtime = Runtime::start("operator", &settings.runtime).await?;
    let (activate, active) = watch::channel(false);
    let (lead, leading) = watch::channel(false);
    let context = Arc::new(Context::new(&runtime, settings, active));

    controllers::gateway_api::start(&context, leading);
    controllers::class::start(&context);
    controllers::parameters::start(&context);
    controllers::control_plane::start(&context);
    controllers::hostname_claims::start(&context);
    controllers::proxy::start(&context, controllers::address::start(&context));
    dns::start(&context);
    controllers::openshift::start(&context);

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
