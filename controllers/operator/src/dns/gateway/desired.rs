//! What a Gateway should have in DNS, worked out from the caches.

use std::collections::BTreeMap;
use std::sync::Arc;

use portico_crds::{DNSRecordSpec, DnsParameters, ManagementPolicy, Visibility};
use portico_runtime::Key;

use super::hostnames::{Hostname, hostnames};
use super::records::RecordInputs;
use super::tenants;
use super::visibility::visibilities;
use crate::dns::objects::Record;
use crate::dns::state::Dns;
use crate::objects::Gateway;

pub(super) struct Desired {
    pub hostnames: BTreeMap<String, Hostname>,
    /// By name, in the order in which to write them.
    pub records: Vec<(String, DNSRecordSpec)>,
    /// False too while the Gateway's parameters are invalid.
    pub is_managed: bool,
    /// Whether the addresses are internal, whatever visibility the parameters ask for.
    pub is_internal: bool,
}

/// The records of the Gateway, and of any earlier one of the same name.
pub(super) fn records_of(dns: &Dns, gateway: &Key) -> Vec<Arc<Record>> {
    let mut all = dns.records.in_namespace(&gateway.namespace);
    all.retain(|record| record.gateway.as_ref().is_some_and(|(name, _)| *name == gateway.name));
    all
}

/// `None` while the Gateway's addresses are about to change. `all` are its [records](records_of).
pub(super) async fn desired(dns: &Dns, gateway: &Gateway, all: &[Arc<Record>]) -> Option<Desired> {
    let context = &dns.context;
    let resolved = context.resolve_parameters(gateway).ok();
    let service = match &resolved {
        Some(resolved) => context.service_behind_addresses(gateway, resolved)?,
        None => Default::default(),
    };
    let parameters = resolved.map(|resolved| resolved.dns);
    let mut hostnames = find_hostnames(dns, gateway, &parameters.clone().unwrap_or_default()).await;
    hostnames.retain(|name, hostname| !tenants::is_excluded(dns, gateway, name, hostname));

    let own: Vec<_> = all.iter().filter(|record| belongs(record, gateway)).cloned().collect();
    let existing = own.iter().filter(|it| !it.is_deleting()).map(|it| (it.key.name.as_str(), &**it)).collect();
    let inputs = RecordInputs {
        controller_name: context.controller_name(),
        gateway_name: &gateway.key.name,
        addresses: &gateway.status.addresses,
        zones: &dns.zones(),
        existing: &existing,
    };
    let mut records = match &parameters {
        Some(parameters) => {
            inputs.desired_records(&hostnames, parameters, visibilities(parameters, &service, &gateway.status))
        }
        None => inputs.records_without_parameters(),
    };
    tenants::assign_holders(dns, gateway, &hostnames, &own, &mut records);
    let is_managed = parameters.is_some_and(|it| it.management_policy != Some(ManagementPolicy::Unmanaged));
    let is_internal = visibilities(&DnsParameters::default(), &service, &gateway.status) == [Visibility::Private];
    Some(Desired { hostnames, records, is_managed, is_internal })
}

pub(super) fn belongs(record: &Record, gateway: &Gateway) -> bool {
    record.gateway.as_ref().is_some_and(|(_, uid)| *uid == gateway.uid)
}

pub(super) fn is_up_to_date(record: &Record, gateway: &Gateway, spec: &DNSRecordSpec) -> bool {
    belongs(record, gateway)
        && record.api.spec == *spec
        && record.labelled_for.as_ref() == Some(&gateway.uid)
        && record.is_tenant_confirmed()
}

async fn find_hostnames(dns: &Dns, gateway: &Gateway, parameters: &DnsParameters) -> BTreeMap<String, Hostname> {
    let context = &dns.context;
    let needs_routes = parameters.route_hostnames == Some(true) || context.is_exclusive(gateway);
    let routes = if needs_routes { context.routes_of(gateway).await } else { Vec::new() };
    hostnames(&context.exposure(gateway, &routes), &gateway.key.namespace, parameters)
}
