//! Walks a request from DNS to the backend, and finds the first step that is broken.

mod reach;
mod routing;
mod url;
mod words;

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Service, ServicePort};
use portico_routing::trace::{Handling, Request, Trace};
use portico_routing::{Engine, Key, Kind, ObjectId, hostname};
use serde::Serialize;
pub use url::Question;

use crate::input::printable;
use crate::inspect::names::Names;
use crate::inspect::{Finding, Level, Live, Painter, StoredGateway};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    gateway: Option<String>,
    /// As the access log names it.
    rule: Option<String>,
    /// Where the proxy is sure to answer by itself, given that the policies let the request in.
    status: Option<u16>,
    pub first_broken_step: Option<&'static str>,
    steps: Vec<Step>,
}

#[derive(Serialize)]
struct Step {
    name: &'static str,
    level: Level,
    facts: Vec<String>,
    findings: Vec<Finding>,
}

impl Step {
    fn new(name: &'static str, facts: Vec<String>, findings: impl IntoIterator<Item = Finding>) -> Self {
        let findings: Vec<Finding> = findings.into_iter().collect();
        Self { name, level: findings.iter().map(|it| it.level).max().unwrap_or(Level::Ok), facts, findings }
    }

    fn skipped(name: &'static str, why: &str) -> Self {
        Self { level: Level::Skipped, ..Self::new(name, vec![why.to_owned()], []) }
    }
}

pub struct Inquiry<'a> {
    pub engine: &'a Engine,
    /// `None` for files.
    pub live: Option<&'a Live>,
    pub names: Option<&'a Names>,
    pub question: &'a Question,
}

/// The Gateway that gets the request.
struct Chosen<'a> {
    key: &'a Key,
    /// `None` for files.
    stored: Option<StoredGateway<'a>>,
    service: Option<Service>,
    request: Request,
    trace: Option<Trace>,
}

impl Chosen<'_> {
    fn addresses(&self) -> Vec<&str> {
        self.stored.map(|gateway| gateway.status.addresses()).unwrap_or_default()
    }
}

/// The Service's port that has this node port.
fn behind_node_port(service: Option<&Service>, node_port: u16) -> Option<&ServicePort> {
    service?.spec.as_ref()?.ports.as_ref()?.iter().find(|port| port.node_port == Some(node_port.into()))
}

type Answer = Option<Result<BTreeSet<String>, String>>;

impl<'a> Inquiry<'a> {
    pub async fn explain(&self, gateways: &[&'a Key]) -> anyhow::Result<Explanation> {
        let answer = match self.names {
            Some(names) if !self.question.is_by_address() => Some(names.resolve(&self.question.host).await),
            _ => None,
        };
        let chosen = self.choose(gateways, &answer);
        let mut steps = vec![self.dns(chosen.as_ref(), &answer).await, self.address(chosen.as_ref())];
        steps.push(self.listener(chosen.as_ref(), gateways));
        let trace = chosen.as_ref().and_then(|chosen| chosen.trace.as_ref());
        if let Some((chosen, trace)) = chosen.as_ref().zip(trace) {
            steps.extend(self.certificate(chosen, trace));
            steps.extend(self.routing(chosen, trace));
            steps.push(self.proxies(chosen).await);
        }
        let broken = steps.iter().flat_map(|step| &step.findings);
        for hidden in self.live.iter().flat_map(|live| &live.hidden) {
            let is_blamed = broken.clone().any(|finding| finding.message.contains(&format!("{hidden} ")));
            anyhow::ensure!(!is_blamed, "you have no permission to read {hidden}, on which the answer depends");
        }
        let winner =
            trace.and_then(|trace| if let Handling::Served(winner) = &trace.handling { Some(winner) } else { None });
        Ok(Explanation {
            gateway: chosen.as_ref().map(|chosen| chosen.key.to_string()),
            rule: winner.map(|winner| winner.entry.rule.to_string()),
            status: trace.and_then(|trace| routing::status(&trace.handling, self.knows_endpoints())),
            first_broken_step: steps.iter().find(|step| step.level == Level::Broken).map(|step| step.name),
            steps,
        })
    }

    /// One with a listener for the request comes first; then the one that the name leads to, and the best match.
    fn choose(&self, gateways: &[&'a Key], answer: &Answer) -> Option<Chosen<'a>> {
        let candidate = |key: &&'a Key| {
            let stored = self.live.and_then(|live| live.gateway(key));
            let service = self.live.zip(stored).and_then(|(live, gateway)| live.service_of(gateway));
            let mut request = self.question.request.clone();
            if let Some(behind) = behind_node_port(service.as_ref(), request.port) {
                request.port = u16::try_from(behind.port).unwrap_or(request.port);
            }
            Chosen { key, trace: self.engine.trace(key, &request), stored, service, request }
        };
        let rank = |chosen: &Chosen<'_>| {
            let leads_to =
                |it: &&str| *it == self.question.host || answer.iter().flatten().any(|found| found.contains(*it));
            let trace = chosen.trace.as_ref();
            (
                trace.is_some(),
                chosen.addresses().iter().any(leads_to),
                trace.is_some_and(|it| matches!(it.handling, Handling::Served(_) | Handling::Forwarded { .. })),
                trace.map(|it| (!hostname::is_wildcard(&it.listener.hostname), it.listener.hostname.len())),
                self.declared_listeners(chosen.key).iter().any(|it| it.takes(&chosen.request)),
            )
        };
        let best = gateways.iter().rev().map(candidate).max_by_key(rank)?;
        let (has_listener, is_addressed, .., declares_one) = rank(&best);
        (has_listener || is_addressed || declares_one || gateways.len() == 1).then_some(best)
    }
}

fn gateway_id(key: &Key) -> ObjectId {
    ObjectId::new(Kind::Gateway, key.clone())
}

impl Explanation {
    pub fn text(&self, painter: Painter) -> String {
        let mut text = String::new();
        for step in &self.steps {
            let word = match step.level {
                Level::Skipped => "skipped",
                Level::Ok => "ok",
                Level::Warning => "warning",
                Level::Broken if Some(step.name) == self.first_broken_step => "BROKEN",
                Level::Broken => "broken",
            };
            let facts = step.facts.iter().map(|fact| printable(fact));
            let mut head = format!("{} {:12}", painter.paint(step.level, &format!("{word:7}")), step.name);
            for line in facts.chain(step.findings.iter().flat_map(|finding| finding.lines(painter))) {
                text += &format!("{}{line}\n", std::mem::replace(&mut head, " ".repeat(20)));
            }
        }
        let status = self.status.map(|status| format!(" The proxy answers {status}.")).unwrap_or_default();
        match self.first_broken_step {
            Some(step) => format!("{text}\nThe first broken step is: {step}.{status}\n"),
            None => format!("{text}\nNothing is broken.{status}\n"),
        }
    }
}
