//! How fast names reach Route53, through the real planner, sync and provider. The service is the strict fake, which
//! throttles beyond five requests a second. Exits with an error if a target is missed.

use std::{
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use portico_clouds::{Cloud, Fake, account::AWS_ZONE_ID};
use portico_dns::{
    Claim, ClaimState, Connection, HttpSettings, Intent, Name, OwnerId, RecordType, ZoneOptions, ZoneSync,
    providers::route53,
};

const DOMAIN: &str = "example.com";
const NAMES: usize = 1_000;
/// How long the fake keeps a change `PENDING`.
const PROPAGATION: Duration = Duration::from_secs(5);
const ADDRESS_CHANGES: usize = 5;
const DRIFT_CHECKS: u32 = 5;

const MAX_PUBLICATION_TIME: Duration = Duration::from_secs(20);
const MAX_CALLS: usize = 60;
const MAX_SUBMISSION_TIME: Duration = Duration::from_secs(1);

struct Bench {
    fake: Fake,
    sync: ZoneSync,
    claims: Vec<Claim>,
}

#[tokio::main]
async fn main() -> Result<()> {
    println!("Built {} optimisation", if cfg!(debug_assertions) { "without" } else { "with" });
    let elb = "a1-123.us-east-1.elb.amazonaws.com";
    let mut on_target = true;
    for (what, record_type, target, arrival) in [
        ("aliases, at once", RecordType::Cname, elb, Duration::ZERO),
        ("A records, arriving over 5 s", RecordType::A, "192.0.2.1", Duration::from_secs(5)),
    ] {
        on_target &= Bench::new(&record_type, target).await?.publish(what, arrival).await?;
    }
    let mut bench = Bench::new(&RecordType::A, "192.0.2.1").await?;
    on_target &= bench.publish("A records, at once", Duration::ZERO).await?;
    on_target &= bench.change_addresses().await?;
    on_target &= bench.rest().await?;
    ensure!(on_target, "a target was missed");
    Ok(())
}

impl Bench {
    async fn new(record_type: &RecordType, target: &str) -> Result<Self> {
        let fake = Fake::start(Cloud::Route53, Ipv4Addr::LOCALHOST.into(), DOMAIN).await?;
        fake.state().propagation = PROPAGATION;
        let domain: Name = DOMAIN.parse()?;
        let endpoint = Some(fake.state().url.clone());
        let settings = route53::Settings { hosted_zone_id: Some(AWS_ZONE_ID.into()), endpoint, ..Default::default() };
        let connection = Connection {
            domain: domain.clone(),
            private: false,
            credentials: fake.secret().into_iter().collect(),
            http: HttpSettings { proxy: None, no_proxy: None, extra_ca: Some(fake.ca.clone()) },
        };
        let claim = |index: usize| Claim {
            namespace: format!("team-{}", index % 50),
            via: None,
            claimant: format!("gateway-{index}"),
            id: format!("record-{index}"),
            created: 0,
            name: domain.child(&format!("service-{index}.apps")),
            record_type: record_type.clone(),
            targets: vec![target.into()],
            ttl: 30,
            intent: Intent::Publish,
        };
        let options = ZoneOptions::new(domain.clone(), OwnerId::derive("cluster", "controller"));
        let sync = ZoneSync::new(route53::connect(&settings, &connection).await?, options);
        Ok(Self { fake, sync, claims: (0..NAMES).map(claim).collect() })
    }

    /// Makes a pass when one is due or more claims have arrived, until all are confirmed.
    async fn settle(&mut self, arrival: Duration) -> Result<()> {
        let started = Instant::now();
        loop {
            let share = started.elapsed().div_duration_f64(arrival).min(1.0);
            let arrived = (share * NAMES as f64).ceil() as usize;
            let report = self.sync.sync(&self.claims[..arrived]).await;
            if arrived < NAMES {
                tokio::time::sleep(arrival / NAMES as u32).await;
            } else if report.outcomes.iter().all(|outcome| *outcome == ClaimState::Published) {
                return Ok(());
            } else {
                ensure!(started.elapsed() < 10 * MAX_PUBLICATION_TIME, "the names were never published");
                tokio::time::sleep(report.retry_after).await;
            }
        }
    }

    async fn publish(&mut self, what: &str, arrival: Duration) -> Result<bool> {
        let started = Instant::now();
        self.settle(arrival).await?;
        let took = started.elapsed();
        let state = self.fake.state();
        ensure!(state.zone.sets().filter(|set| set.kind == "A").count() == NAMES, "names are missing from the zone");
        let submitted = state.calls.iter().rfind(|call| call.is_write).context("nothing was written")?.at - started;
        let (calls, writes) = (state.calls.len(), state.writes());
        let throttled = state.calls.iter().filter(|call| call.was_throttled).count();
        println!(
            "{NAMES} {what}: submitted in {submitted:.1?}, confirmed in {took:.1?}, \
             {calls} calls ({writes} writes, {throttled} throttled)"
        );
        Ok(took <= MAX_PUBLICATION_TIME && calls <= MAX_CALLS)
    }

    /// Each change comes the moment that the one before is confirmed.
    async fn change_addresses(&mut self) -> Result<bool> {
        let mut times = Vec::new();
        for index in 0..ADDRESS_CHANGES {
            let address = format!("198.51.100.{index}");
            self.claims[index].targets = vec![address.clone()];
            let started = Instant::now();
            self.settle(Duration::ZERO).await?;
            let state = self.fake.state();
            let stored = state.zone.get(self.claims[index].name.as_str(), "A");
            ensure!(stored.is_some_and(|set| set.values().contains(address.as_str())), "the address did not change");
            times.push(state.calls.iter().rfind(|call| call.is_write).context("nothing was written")?.at - started);
        }
        times.sort();
        let (median, worst) = (times[ADDRESS_CHANGES / 2], times[ADDRESS_CHANGES - 1]);
        println!("One changed address: submitted in {median:.0?} (median of {ADDRESS_CHANGES}), at worst {worst:.0?}");
        Ok(worst <= MAX_SUBMISSION_TIME)
    }

    /// Moves the sync's clock on by an hour at a time, so that every pass is a drift check.
    async fn rest(&mut self) -> Result<bool> {
        let calls = self.fake.state().calls.len();
        let writes = self.fake.state().writes();
        for hours in 1..=DRIFT_CHECKS {
            let report = self.sync.sync_at(&self.claims, Instant::now() + Duration::from_secs(3600) * hours).await;
            ensure!(report.calls.lists == 1 && report.is_settled(), "the drift check failed");
        }
        let state = self.fake.state();
        let (calls, writes) = (state.calls.len() - calls, state.writes() - writes);
        println!("At rest: {DRIFT_CHECKS} drift checks made {calls} calls ({writes} writes)");
        Ok(writes == 0)
    }
}
