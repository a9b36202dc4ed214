//! The steps that bring a connection to a proxy: DNS, address, listener and certificate, and the proxies themselves.

use portico_routing::api::{Listener, Object};
use portico_routing::trace::{Handling, Request, Trace};
use portico_routing::{Key, ObjectId, hostname};
use serde_json::Value;

use super::{Answer, Chosen, Inquiry, Step, gateway_id};
use crate::cluster::Json;
use crate::inspect::{self, Finding, Level, certificates, conditions};

const NO_CLUSTER: &str = "files do not tell";
const LISTENERS_SHOWN: usize = 8;

/// A listener as it was written, which may not be served.
pub(super) struct Declared<'a> {
    owner: &'a ObjectId,
    spec: &'a Listener,
}

impl Declared<'_> {
    fn hostname(&self) -> &str {
        self.spec.hostname.as_deref().unwrap_or(hostname::ANY)
    }

    pub fn takes(&self, request: &Request) -> bool {
        self.spec.port == request.port && hostname::covers(self.hostname(), &request.hostname())
    }
}

impl<'a> Inquiry<'a> {
    pub(super) async fn dns(&self, chosen: Option<&Chosen<'_>>, answer: &Answer) -> Step {
        let host = &self.question.host;
        let (Some(names), Some(answer)) = (self.names, answer) else {
            let why = if self.question.is_by_address() {
                "the URL has an address"
            } else {
                "pass --resolver to look the name up"
            };
            return Step::skipped("dns", why);
        };
        let stored = chosen.map_or(&Value::Null, |chosen| &chosen.stored);
        let name = |record: &Value| record.text("/spec/dnsName").trim_end_matches('.').to_owned();
        let mut records: Vec<_> = self.live.iter().flat_map(|live| live.records_of(stored)).collect();
        let closest = hostname::covering(host).find(|pattern| records.iter().any(|record| name(record) == *pattern));
        records.retain(|record| Some(name(record)) == closest);

        let mut facts: Vec<String> = records.iter().map(|record| conditions::describe_record(record)).collect();
        let found = answer.iter().flatten().map(String::as_str).collect::<Vec<_>>().join(", ");
        facts.extend((!found.is_empty()).then(|| format!("DNS answers {found}")));
        let addresses = inspect::addresses(stored);
        if self.live.is_some() && addresses.is_empty() {
            facts.push("no Gateway has an address for this name to lead to".to_owned());
            return Step { level: Level::Skipped, ..Step::new("dns", facts, []) };
        }
        let mut findings: Vec<Finding> = records.iter().flat_map(|record| conditions::of_record(record)).collect();
        match names.compare(host, answer, &addresses).await {
            None => findings = findings.into_iter().map(Finding::softened).collect(),
            Some(wrong) => {
                if findings.is_empty() && self.live.is_some() {
                    findings.extend(self.dns_cause(&records).await);
                }
                findings.push(if findings.is_empty() { wrong } else { Finding { fix: None, ..wrong } });
            }
        }
        Step::new("dns", facts, findings)
    }

    /// Why a name does not resolve, where no record reports a failure.
    async fn dns_cause(&self, records: &[&Value]) -> Option<Finding> {
        let Some(record) = records.first() else {
            return Some(Finding::broken(
                "RecordNotFound",
                format!("the Gateway has no DNSRecord for {}", self.question.host),
            ));
        };
        if conditions::is_unmanaged(record) {
            return Some(Finding::broken("UnmanagedDNS", "Portico does not publish this record"));
        }
        let holds =
            |zone: &&Value| record.items("/status/zones").iter().any(|it| it.text("/dnsZone/id") == zone.name());
        let zone = self.live?.zones.iter().find(holds)?;
        self.names?.check_zone(zone).await
    }

    pub(super) fn address(&self, chosen: Option<&Chosen<'_>>) -> Step {
        let Some((live, Chosen { stored, key, .. })) = self.live.zip(chosen) else {
            return Step::skipped(
                "address",
                if self.live.is_some() { "no Gateway takes the request" } else { NO_CLUSTER },
            );
        };
        let Some(ready) = stored.condition("LoadBalancerReady") else {
            let message = format!("the operator has not reported on Gateway {key}");
            return Step::new("address", Vec::new(), [Finding::broken("StatusOutdated", message)]);
        };
        let addresses = inspect::addresses(stored);
        let mut facts =
            Vec::from_iter((!addresses.is_empty()).then(|| format!("Gateway {key} is at {}", addresses.join(", "))));
        let service = live.service_of(stored).unwrap_or_default();
        facts.extend(
            (!service.is_null())
                .then(|| format!("Service {} is of type {}", service.key(), service.text("/spec/type"))),
        );
        let ranges = service.texts("/spec/loadBalancerSourceRanges");
        facts.extend((!ranges.is_empty()).then(|| format!("its load balancer admits only {}", ranges.join(", "))));

        let (reason, message) = (ready.text("/reason"), ready.text("/message"));
        let is_node_port = service.items("/spec/ports").iter().any(|it| it["nodePort"] == self.question.request.port);
        let finding = match ready["status"] == "True" {
            true if reason.starts_with("NodePort") && !is_node_port => Some(Finding::broken("NodePortNeeded", message)),
            true => None,
            false if addresses.is_empty() => Some(Finding::broken(reason, message)),
            false => Some(Finding::warning(reason, message)),
        };
        Step::new("address", facts, finding)
    }

    pub(super) fn declared_listeners(&self, gateway: &Key) -> Vec<Declared<'a>> {
        let of_member = |owner: &'a ObjectId| {
            let listeners: &[Listener] = match self.engine.get(owner) {
                Some(Object::Gateway(gateway)) => &gateway.spec.listeners,
                Some(Object::ListenerSet(set)) => &set.spec.listeners,
                _ => &[],
            };
            listeners.iter().map(move |spec| Declared { owner, spec })
        };
        self.engine.members(gateway).flat_map(of_member).collect()
    }

    /// The failures of a listener, or else of the object that has it.
    fn listener_failures(&self, owner: &ObjectId, name: &str) -> Vec<Finding> {
        let status = conditions::computed(self.engine, owner);
        let own = conditions::failures(conditions::of_listener(&status, name));
        let found = if own.is_empty() { conditions::failures(&status) } else { own };
        found.into_iter().map(|it| it.about(format!("listener {name} of {owner}"))).collect()
    }

    pub(super) fn listener(&self, chosen: Option<&Chosen<'_>>, gateways: &[&Key]) -> Step {
        if let Some((chosen, Trace { listener, handling, .. })) = chosen.and_then(|it| Some((it, it.trace.as_ref()?))) {
            let (protocol, port) = (super::words::protocol(listener.protocol), chosen.request.port);
            let fact =
                format!("{} of {}: {protocol} on port {port} for {}", listener.name, listener.owner, listener.hostname);
            let lacks_certificate = super::words::terminates(listener.protocol) && listener.certificates.is_empty();
            let is_own_fault = matches!(handling, Handling::Refused) && !lacks_certificate;
            let findings = self.listener_failures(&listener.owner, &listener.name).into_iter().filter(|_| is_own_fault);
            return Step::new("listener", vec![fact], findings);
        }
        let request = chosen.map_or(&self.question.request, |chosen| &chosen.request);
        let searched = chosen.map_or(gateways, |chosen| std::slice::from_ref(&chosen.key));
        let declared: Vec<_> = searched.iter().flat_map(|key| self.declared_listeners(key)).collect();
        let meant = declared.iter().filter(|it| it.takes(request));
        let mut findings: Vec<_> = meant.flat_map(|it| self.listener_failures(it.owner, &it.spec.name)).collect();
        if findings.is_empty() {
            let scheme = if request.server_name.is_some() { "TLS" } else { "plain HTTP" };
            let mut message = format!("no listener takes {scheme} for {} on port {}", request.hostname(), request.port);
            if gateways.is_empty() {
                message += ", since there is no Gateway whose class is Portico's";
            }
            findings.push(Finding::broken("NoListener", message));
        }
        let mut nearest: Vec<_> = declared.iter().collect();
        nearest.sort_by_key(|it| (!hostname::covers(it.hostname(), &request.hostname()), it.spec.port != request.port));
        let fact = |it: &&Declared<'_>| {
            format!(
                "{} has {}: {} on port {} for {}",
                it.owner,
                it.spec.name,
                it.spec.protocol,
                it.spec.port,
                it.hostname()
            )
        };
        Step::new("listener", nearest.iter().take(LISTENERS_SHOWN).map(fact).collect(), findings)
    }

    pub(super) fn certificate(&self, chosen: &Chosen<'_>, Trace { listener, .. }: &Trace) -> Option<Step> {
        let name = chosen.request.server_name.as_deref()?;
        if !super::words::terminates(listener.protocol) {
            return Some(Step::skipped("certificate", "the backend ends TLS"));
        }
        let mut facts: Vec<String> = listener.certificates.iter().map(|pair| certificates::describe(pair)).collect();
        facts.extend(listener.requires_client_certificate.then(|| "the client must show a certificate too".to_owned()));
        let findings = match listener.certificates.is_empty() {
            true => self.listener_failures(&listener.owner, &listener.name),
            false => certificates::check(&listener.certificates, if name.is_empty() { hostname::ANY } else { name }),
        };
        Some(Step::new("certificate", facts, findings))
    }

    pub(super) async fn proxies(&self, chosen: &Chosen<'_>) -> Step {
        let Some(live) = self.live else {
            let failures = conditions::failures(&conditions::computed(self.engine, &gateway_id(chosen.key)));
            let mut obstacles = failures.into_iter().filter(|it| it.reason != "ListenersNotValid").peekable();
            return match obstacles.peek() {
                None => Step::skipped("proxies", NO_CLUSTER),
                Some(_) => Step::new("proxies", Vec::new(), obstacles),
            };
        };
        let connections = live.connections().await;
        let (summary, findings) = live.check_proxies(&chosen.stored, &connections);
        let step = Step::new("proxies", vec![summary], findings);
        if connections.is_err() && step.level == Level::Ok { Step { level: Level::Skipped, ..step } } else { step }
    }
}
