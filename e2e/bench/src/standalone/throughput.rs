//! Requests a second through Portico's proxy and through a hand-written Envoy.
//!
//! Each Envoy has one worker and a core that it need not share; the client and the backend have another. The proxies
//! take short turns, so that whatever disturbs the machine disturbs them alike.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::objects::{self, App, GATEWAY};
use crate::process::Process;
use crate::timing::{progress, summary, wait_idle};
use crate::traffic::{Client, Request, free_address, start_backend, wait_served};
use crate::{Options, bare_envoy};

const ROUNDS: usize = 30;
const TURN: Duration = Duration::from_millis(300);
const CONNECTIONS: usize = 32;
/// Portico's default line.
const ACCESS_LOG: &str = "%START_TIME% %DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT% %REQ(:METHOD)% %REQ(:AUTHORITY)% %PATH(NQ:PATH)% \
    %PROTOCOL% %RESPONSE_CODE% %RESPONSE_FLAGS% %RESPONSE_CODE_DETAILS% %ROUTE_NAME% %UPSTREAM_HOST% %BYTES_RECEIVED% %BYTES_SENT% \
    %DURATION% %REQ(X-REQUEST-ID)% \"%REQ(USER-AGENT)%\"\n";

struct Subject {
    name: &'static str,
    _program: Child,
    envoy: Process,
    clients: Vec<Client>,
    request: Request,
    rates: Vec<f64>,
    requests: u32,
    cpu: Duration,
    elapsed: Duration,
}

pub async fn run(options: &Options) -> anyhow::Result<Value> {
    let cores = Process(std::process::id()).status("Cpus_allowed_list")?;
    let (first, last) = cores.split([',', '-']).next().zip(cores.rsplit([',', '-']).next()).unwrap_or_default();
    ensure!(first != last, "measuring throughput takes two cores");
    move_self_to(first).await?;
    let figures = measure(options, last).await;
    move_self_to(&cores).await?;
    figures
}

async fn measure(options: &Options, core: &str) -> anyhow::Result<Value> {
    let routes = options.scaled(5000);
    let folder = tempfile::tempdir()?;
    let backend = (Ipv4Addr::LOCALHOST, start_backend(Ipv4Addr::LOCALHOST.into(), 0)?).into();
    let hostname = format!("www.{}", App::numbered(routes / 2).hostname());
    let request = Request::get(&hostname, "/b");

    let address = free_address()?;
    let mut subjects = vec![Subject::new("bare", start_bare(core, address, backend)?, address, &request).await?];
    for (name, label) in [("exact", "www"), ("wildcard", "*"), ("policies", "www")] {
        progress(format!("  starting the proxy `{name}` with {routes} routes"));
        let (address, file) = (free_address()?, folder.path().join(format!("{name}.yaml")));
        std::fs::write(&file, manifests(routes, label, address.port(), backend, name == "policies"))?;
        let mut portico = on_core(core, &options.portico);
        portico.args(["run", "-f"]).arg(&file).env("TMPDIR", folder.path()).stdout(Stdio::null());
        subjects.push(Subject::new(name, portico.spawn()?, address, &request).await?);
    }
    wait_idle(&subjects.iter().map(|subject| subject.envoy).collect::<Vec<_>>(), 5).await?;

    let rounds = options.scaled(ROUNDS).max(3);
    progress(format!("  {rounds} rounds of load"));
    for subject in &mut subjects {
        subject.load()?;
    }
    for round in 0..rounds {
        for turn in 0..subjects.len() {
            let next = (round + turn) % subjects.len();
            subjects[next].take_turn()?;
        }
    }
    let mut figures = json!({"routes": routes, "connections": CONNECTIONS});
    for subject in &subjects {
        let ratios: Vec<f64> = subject.rates.iter().zip(&subjects[0].rates).map(|(own, bare)| own / bare).collect();
        figures[subject.name] = json!({
            "requests_per_second": summary(&subject.rates),
            "over_bare": summary(&ratios),
            "envoy_cpu_us_per_request": subject.cpu.as_secs_f64() * 1e6 / f64::from(subject.requests),
            "envoy_busy": subject.cpu.div_duration_f64(subject.elapsed),
            "envoy_peak_mib": subject.envoy.peak_mib()?,
        });
    }
    Ok(figures)
}

impl Subject {
    async fn new(
        name: &'static str,
        mut program: Child,
        address: SocketAddr,
        request: &Request,
    ) -> anyhow::Result<Self> {
        let process = Process::of(&program)?;
        tokio::select! {
            served = wait_served(address, request) => served?,
            status = program.wait() => anyhow::bail!("the {name} proxy ended ({})", status?),
        }
        Ok(Self {
            name,
            _program: program,
            envoy: process.child().unwrap_or(process),
            clients: (0..CONNECTIONS).map(|_| Client::new(address)).collect(),
            request: request.clone(),
            rates: Vec::new(),
            requests: 0,
            cpu: Duration::ZERO,
            elapsed: Duration::ZERO,
        })
    }

    fn take_turn(&mut self) -> anyhow::Result<()> {
        let (cpu, began) = (self.envoy.cpu()?, Instant::now());
        let requests = self.load()?;
        let elapsed = began.elapsed();
        self.cpu += self.envoy.cpu()? - cpu;
        self.rates.push(f64::from(requests) / elapsed.as_secs_f64());
        self.requests += requests;
        self.elapsed += elapsed;
        Ok(())
    }

    /// Keeps a request under way on every connection for one turn. Returns how many were answered.
    fn load(&mut self) -> anyhow::Result<u32> {
        let (began, mut answered, mut goes_on) = (Instant::now(), 0, true);
        self.clients.iter_mut().try_for_each(|client| client.send(&self.request))?;
        while goes_on {
            goes_on = began.elapsed() < TURN;
            for client in &mut self.clients {
                let status = client.receive()?.status;
                ensure!(status == 200, "the {} proxy answered {status} under load", self.name);
                answered += 1;
                if goes_on {
                    client.send(&self.request)?;
                }
            }
        }
        Ok(answered)
    }
}

fn start_bare(core: &str, address: SocketAddr, backend: SocketAddr) -> anyhow::Result<Child> {
    let route = json!({"match": {"prefix": "/"}, "route": {"cluster": bare_envoy::CLUSTER}});
    let log = json!({
        "@type": "type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog",
        "log_format": {"text_format_source": {"inline_string": ACCESS_LOG}},
    });
    let routes = json!({"access_log": [{"name": "stdout", "typed_config": log}], "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [route]}]}});
    let mut envoy = on_core(core, Path::new("envoy"));
    envoy.args(["--concurrency", "1", "--file-flush-interval-msec", "100"]);
    let cluster = bare_envoy::cluster(bare_envoy::CLUSTER, backend);
    bare_envoy::start(envoy, &bare_envoy::bootstrap(address, routes, &[cluster]))
}

fn manifests(routes: usize, first_label: &str, port: u16, backend: SocketAddr, with_policies: bool) -> String {
    let apps = (0..routes).map(App::numbered).flat_map(|app| {
        let hostname = format!("{first_label}.{}", app.hostname());
        let policies = app.policies().into_iter().filter(move |_| with_policies);
        [app.route_to(&app.name, &hostname, ""), app.service(), app.slice(backend)].into_iter().chain(policies)
    });
    apps.chain([objects::gateway(GATEWAY, "portico", port)]).map(|object| format!("---\n{object}\n")).collect()
}

fn on_core(core: &str, program: &Path) -> Command {
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", core]).arg(program).kill_on_drop(true);
    command
}

async fn move_self_to(cores: &str) -> anyhow::Result<()> {
    let arguments = ["--all-tasks", "--pid", "--cpu-list", cores, &std::process::id().to_string()];
    let output = Command::new("taskset").args(arguments).output().await.context("cannot run taskset")?;
    ensure!(output.status.success(), "taskset failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
