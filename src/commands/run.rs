//! `portico run`: serves the files with an Envoy on this machine for each Gateway.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use portico_control_plane::admin;
use portico_data_plane::rate_limit::StoreFlags;
use portico_diagnose::input::{Manifests, Unreadable, Watcher};
use portico_diagnose::local::{Event, Fleet, hostnames};
use portico_diagnose::offline::{self, Workspace};
use portico_dns::server::{Catalog, Server};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::flags::InputFlags;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,

    /// The address at which every listener gets its port
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    bind: IpAddr,

    /// The Envoy program
    #[arg(long, value_name = "PATH", default_value = "envoy")]
    envoy: PathBuf,

    /// Answer DNS queries for the listeners' hostnames at this address
    #[arg(long, value_name = "IP:PORT")]
    dns: Option<SocketAddr>,

    /// Serve the admin endpoint at this loopback address
    #[arg(long, value_name = "IP:PORT", value_parser = admin::loopback_address)]
    admin: Option<SocketAddr>,

    #[command(flatten)]
    store: StoreFlags,
}

type Edits = mpsc::Receiver<Result<Manifests, Unreadable>>;

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (watcher, manifests) = match Watcher::start(args.input.sources()) {
        Ok(started) => started,
        Err(mistakes) => return Ok(output::refuse(&mistakes)),
    };
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut fleet = Fleet::new(args.envoy.clone(), args.bind, &args.input.extensions, args.store.limiter()?)?;
    let result = tokio::select! {
        result = serve(&args, args.input.workspace(manifests), &mut fleet, watch(watcher)) => result,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    fleet.stop().await;
    result.map(|()| ExitCode::SUCCESS)
}

fn watch(mut watcher: Watcher) -> Edits {
    let (sender, edits) = mpsc::channel(1);
    std::thread::spawn(move || while sender.blocking_send(watcher.wait_for_change()).is_ok() {});
    edits
}

/// Ends only with an error.
async fn serve(args: &Args, mut workspace: Workspace, fleet: &mut Fleet, mut edits: Edits) -> anyhow::Result<()> {
    let catalog = Catalog::default();
    if let Some(address) = args.dns {
        let server = Server::bind(address, catalog.clone()).await;
        let server = server.with_context(|| format!("cannot listen for DNS queries on {address}"))?;
        output::print(&format!("Answering DNS queries on {}\n", server.local_addr()))?;
        tokio::spawn(server.run());
    }
    let announce = |workspace: &Workspace| {
        catalog.answer_for(hostnames::of_listeners(workspace), &hostnames::addresses(args.bind));
        eprint!("{}", offline::failures(&workspace.findings()));
    };
    let mut admin = admin::start(args.admin, &fleet.hub).await?;
    fleet.update(&mut workspace).await?;
    announce(&workspace);
    loop {
        let edit = tokio::select! {
            edit = edits.recv() => edit.context("the files are no longer watched")?,
            Some(reply) = admin.recv() => {
                let _ = reply.send(workspace.engine.unsettled_copy());
                continue;
            }
            event = fleet.next_event() => {
                match event? {
                    Event::Loaded(rejections) => {
                        rejections.iter().for_each(|rejection| eprintln!("{rejection}"));
                        output::print(&format!("Serving {fleet}\n"))?;
                    }
                    Event::Outdated if fleet.refresh(&mut workspace).await? => announce(&workspace),
                    Event::Outdated => {}
                }
                continue;
            }
        };
        let applied = match edit {
            Ok(manifests) => fleet.apply_edit(&mut workspace, manifests).await,
            Err(mistakes) => Err(mistakes.into()),
        };
        match applied {
            Ok(()) => announce(&workspace),
            Err(error) => eprintln!("{error:#}\nThe edit is not applied; the last good configuration stays in force."),
        }
    }
}
