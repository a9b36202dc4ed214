//! The steps that bring a connection to a proxy: DNS, address, listener and certificate, and the proxies themselves.

use portico_crds::{ConditionType, DNSRecord, Reason};
use portico_routing::api::{Listener, Object};
use portico_routing::trace::{Handling, Request, Trace};
use portico_routing::{Key, ObjectId, hostname};

use super::{Answer, Chosen, Inquiry, Step, behind_node_port, gateway_id};
use crate::cluster::MetadataExt;
use crate::inspect::{Finding, Level, Status, certificates, conditions, records};

const NO_CLUSTER: &str = "files do not tell";
const LISTENERS_SHOWN: usize = 8;

/// A listener as it was written, which may not be served.
pub(super) struct Declared<'a> {
    owner: &'a ObjectId,
    spec: &'a Listener,
}

impl Declared<'_> {
    fn hostname(&self) -> &str {
        self.spec.hostname_pattern()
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
        let name = |record: &DNSRecord| record.spec.dns_name.trim_end_matches('.').to_owned();
        let mut records = match (self.live, chosen.and_then(|chosen| chosen.stored)) {
            (Some(live), Some(gateway)) => live.records_of(gateway),
            _ => Vec::new(),
        };
        let closest = hostname::covering(host).find(|pattern| records.iter().any(|record| name(record) == *pattern));
        records.retain(|record| Some(name(record)) == closest);

        let mut facts: Vec<String> = records.iter().map(|record| records::describe(record)).collect();
        let found = answer.iter().flatten().map(String::as_str).collect::<Vec<_>>().join(", ");
        if !found.is_empty() {
            facts.push(format!("DNS answers {found}"));
        }
        let addresses = chosen.map(Chosen::addresses).unwrap_or_default();
        if self.live.is_some() && addresses.is_empty() {
            facts.push("no Gateway has an address for this name to lead to".to_owned());
            return Step { level: Level::Skipped, ..Step::new("dns", facts, []) };
        }
        let mut findings: Vec<Finding> = records.iter().flat_map(|record| records::failures(record)).collect();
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
    async fn dns_cause(&self, records: &[&DNSRecord]) -> Option<Finding> {
        let Some(record) = records.first() else {
            return Some(Finding::broken(
                Reason::RecordNotFound,
                format!("the Gateway has no DNSRecord for {}", self.question.host),
            ));
        };
        if records::is_unmanaged(record) {
            return Some(Finding::broken(Reason::UnmanagedDNS, "Portico does not publish this record"));
        }
        let names = records::zone_names(record);
        let zone = self.live?.zones.iter().find(|zone| names.contains(&zone.metadata.name()))?;
        self.names?.check_zone(zone).await
    }

    pub(super) fn address(&self, chosen: Option<&Chosen<'_>>) -> Step {
        if self.live.is_none() {
            return Step::skipped("address", NO_CLUSTER);
        }
        let Some(chosen) = chosen else { return Step::skipped("address", "no Gateway takes the request") };
        let Chosen { key, stored, service, .. } = chosen;
        let Some(ready) = stored.and_then(|gateway| gateway.status.condition(ConditionType::LoadBalancerReady)) else {
            let message = format!("the operator has not reported on Gateway {key}");
            return Step::new("address", Vec::new(), [Finding::broken(Reason::StatusOutdated, message)]);
        };
        let addresses = chosen.addresses();
        let mut facts = Vec::new();
        if !addresses.is_empty() {
            facts.push(format!("Gateway {key} is at {}", addresses.join(", ")));
        }
        if let Some(service) = service
            && let Some(spec) = &service.spec
        {
            let service_type = spec.type_.as_deref().unwrap_or_default();
            facts.push(format!("Service {} is of type {service_type}", service.metadata.key()));
            let ranges = spec.load_balancer_source_ranges.as_deref().unwrap_or_default();
            if !ranges.is_empty() {
                facts.push(format!("its load balancer admits only {}", ranges.join(", ")));
            }
        }

        let is_node_port = behind_node_port(service.as_ref(), self.question.request.port).is_some();
        let uses_node_ports = matches!(Reason::parse(&ready.reason), Some(Reason::NodePort | Reason::NodePortFallback));
        let finding = if !ready.is_true() {
            let failure = Finding::of_condition(ready);
            Some(if addresses.is_empty() { failure } else { failure.softened() })
        } else if uses_node_ports && !is_node_port {
            Some(Finding::broken(Reason::NodePortNeeded, &ready.message))
        } else {
            None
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
        let status = Status::computed(self.engine, owner);
        let own = conditions::failures(status.listener_conditions(name));
        let found = if own.is_empty() { conditions::failures(&status.conditions) } else { own };
        found.into_iter().map(|it| it.about(format!("listener {name} of {owner}"))).collect()
    }

    pub(super) fn listener(&self, chosen: Option<&Chosen<'_>>, gateways: &[&Key]) -> Step {
        if let Some((chosen, Trace { listener, handling, .. })) = chosen.and_then(|it| Some((it, it.trace.as_ref()?))) {
            let (protocol, port) = (super::words::protocol(listener.protocol), chosen.request.port);
            let fact =
                format!("{} of {}: {protocol} on port {port} for {}", listener.name, listener.owner, listener.hostname);
            let lacks_certificate = super::words::terminates(listener.protocol) && listener.certificates.is_empty();
            let is_own_fault = matches!(handling, Handling::Refused) && !lacks_certificate;
            let findings =
                if is_own_fault { self.listener_failures(&listener.owner, &listener.name) } else { Vec::new() };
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
            findings.push(Finding::broken(Reason::NoListener, message));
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
        if listener.requires_client_certificate {
            facts.push("the client must show a certificate too".to_owned());
        }
        let findings = if listener.certificates.is_empty() {
            self.listener_failures(&listener.owner, &listener.name)
        } else {
            certificates::check(&listener.certificates, if name.is_empty() { hostname::ANY } else { name })
        };
        Some(Step::new("certificate", facts, findings))
    }

    pub(super) async fn proxies(&self, chosen: &Chosen<'_>) -> Step {
        let (Some(live), Some(gateway)) = (self.live, chosen.stored) else {
            let mut failures = conditions::failures(&Status::computed(self.engine, &gateway_id(chosen.key)).conditions);
            failures.retain(|finding| finding.reason != Reason::ListenersNotValid);
            if failures.is_empty() {
                return Step::skipped("proxies", NO_CLUSTER);
            }
            return Step::new("proxies", Vec::new(), failures);
        };
        let connections = live.connections().await;
        let (summary, findings) = live.check_proxies(gateway, &connections);
        let step = Step::new("proxies", vec![summary], findings);
        if connections.is_err() && step.level == Level::Ok { Step { level: Level::Skipped, ..step } } else { step }
    }
}
