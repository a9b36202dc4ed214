//! What the kernel says of a process.

use std::fs;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Context;

/// `USER_HZ`, which is 100 wherever Linux runs Envoy.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Process(pub u32);

impl Process {
    pub fn of(child: &tokio::process::Child) -> anyhow::Result<Self> {
        child.id().map(Self).context("a program ended as soon as it started")
    }

    /// The first process of a container, given its ID as a Pod's status has it.
    pub fn of_container(id: &str) -> Option<Self> {
        Self::in_cgroup(id.rsplit('/').next()?).find(|process| {
            process.status("NSpid").is_ok_and(|numbers| numbers.split_whitespace().next_back() == Some("1"))
        })
    }

    pub fn in_pod(uid: &str, program: &str) -> Option<Self> {
        Self::in_cgroup(uid).find(|process| process.program().is_ok_and(|own| own == program))
    }

    pub fn program(self) -> anyhow::Result<String> {
        self.status("Name")
    }

    /// Its network namespace's own IPv4 address.
    pub fn address(self) -> anyhow::Result<Ipv4Addr> {
        let routes = self.read("net/fib_trie")?;
        let local = routes.lines().zip(routes.lines().skip(1)).filter(|(_, next)| next.ends_with("host LOCAL"));
        let mut addresses = local.filter_map(|(line, _)| line.rsplit(' ').next()?.parse::<Ipv4Addr>().ok());
        addresses.find(|address| !address.is_loopback()).context("the Pod has no IPv4 address")
    }

    pub fn child(self) -> Option<Self> {
        Self::all().find(|process| process.stat(4).is_ok_and(|parent| parent == self.0))
    }

    pub fn peak_mib(self) -> anyhow::Result<f64> {
        self.mib("VmHWM")
    }

    pub fn resident_mib(self) -> anyhow::Result<f64> {
        self.mib("VmRSS")
    }

    /// User and system time of all its threads.
    pub fn cpu(self) -> anyhow::Result<Duration> {
        Ok(TICK * (self.stat(14)? + self.stat(15)?))
    }

    pub fn age(self) -> anyhow::Result<Duration> {
        let uptime: f64 = fs::read_to_string("/proc/uptime")?.split(' ').next().unwrap_or_default().parse()?;
        Ok(Duration::from_secs_f64(uptime).saturating_sub(TICK * self.stat(22)?))
    }

    pub fn status(self, field: &str) -> anyhow::Result<String> {
        let status = self.read("status")?;
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        Ok(value.with_context(|| format!("process {} has no {field}", self.0))?.trim().to_owned())
    }

    fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Self))
    }

    fn in_cgroup(name: &str) -> impl Iterator<Item = Self> {
        Self::all().filter(move |process| process.read("cgroup").is_ok_and(|groups| groups.contains(name)))
    }

    fn mib(self, field: &str) -> anyhow::Result<f64> {
        Ok(self.status(field)?.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
    }

    /// Fields are numbered as in proc_pid_stat(5). The second is a name, which may hold spaces.
    fn stat(self, field: usize) -> anyhow::Result<u32> {
        let stat = self.read("stat")?;
        let value = stat.rsplit_once(") ").and_then(|(_, rest)| rest.split(' ').nth(field - 3));
        Ok(value.context("a stat file is too short")?.parse()?)
    }

    fn read(self, file: &str) -> anyhow::Result<String> {
        fs::read_to_string(format!("/proc/{}/{file}", self.0)).with_context(|| format!("process {} has ended", self.0))
    }
}
