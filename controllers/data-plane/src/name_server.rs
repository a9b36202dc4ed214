//! `portico dns`: answers for one built-in zone, from its ConfigMap.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use portico_common::endpoints::name_server::{DOCUMENT_KEY, SERVER_PORT};
use portico_dns::providers::stored::Document;
use portico_dns::server::{Catalog, Server};
use portico_runtime::{Cache, Runtime, RuntimeFlags, Source, any_address, lock};
use prometheus_client::metrics::gauge::Gauge;
use tracing::{info, warn};

/// Queries keep arriving until every Node has taken the Pod out of its Service.
const LAME_DUCK: Duration = Duration::from_secs(5);

#[derive(clap::Args, Clone, Debug)]
pub struct Settings {
    /// The ConfigMap, in Portico's namespace, in which the operator keeps the zone
    #[arg(long, env = "PORTICO_ZONE_CONFIG_MAP")]
    pub zone_config_map: String,
    /// Where to answer, over UDP and TCP
    #[arg(long, env = "PORTICO_DNS_ADDRESS", default_value_t = any_address(SERVER_PORT))]
    pub dns_address: SocketAddr,
    #[command(flatten)]
    pub runtime: RuntimeFlags,
}

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let runtime = Runtime::start("dns", &settings.runtime).await?;
    let catalog = Catalog::default();
    let address = settings.dns_address;
    let server = match Server::bind(address, catalog.clone()).await {
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != ErrorKind::AddrInUse => {
            Server::bind((Ipv4Addr::UNSPECIFIED, address.port()).into(), catalog.clone()).await
        }
        bound => bound,
    };
    let server = server.with_context(|| format!("cannot listen on {address}"))?;
    let serial = Gauge::<i64>::default();
    runtime.register("dns_served_serial", "The serial of the zone that this server answers from", serial.clone());

    // A ConfigMap that is deleted, damaged or partly rebuilt changes nothing: the last good zone is still served.
    let no_zone = Mutex::new(Some(runtime.not_ready("the zone")));
    let source = Source::of::<ConfigMap>().namespace(runtime.namespace());
    let source = source.fields(&format!("metadata.name={}", settings.zone_config_map));
    Cache::<()>::watch_with(&runtime, source, move |object| {
        let data = object.try_parse::<ConfigMap>().ok().and_then(|config_map| config_map.data).unwrap_or_default();
        match data.get(DOCUMENT_KEY).map_or("", String::as_str).parse::<Document>() {
            Ok(document) if !document.is_complete() => info!(zone = %document.domain, "the zone is not complete yet"),
            Ok(document) => {
                catalog.replace([&document]);
                serial.set(document.serial.into());
                lock(&no_zone).take();
                info!(zone = %document.domain, serial = document.serial, "serving");
            }
            Err(error) => warn!(%error, "cannot read the zone"),
        }
        None
    });

    let shutdown = runtime.shutdown();
    runtime.spawn_graceful("DNS server", async move {
        let stop = async {
            shutdown.cancelled().await;
            tokio::time::sleep(LAME_DUCK).await;
        };
        tokio::select! {
            () = server.run() => {}
            () = stop => {}
        }
        Ok(())
    });
    runtime.run().await
}
