//! Allow and deny lists of client addresses, for requests and for connections.

use envoy_types::pb::envoy::config::rbac::v3::principal::{Identifier, Set};
use envoy_types::pb::envoy::config::rbac::v3::{Permission, Policy, Principal, Rbac, permission};
use envoy_types::pb::envoy::extensions::filters::{http, network};
use portico_routing::model::{AddressRange, IpFilter, Policies};

use super::cidr;
use crate::resources::filters::{ChainFilter, run, slot};

pub const FILTER: ChainFilter = slot("portico.ip_filter", |rule, _| {
    run(http::rbac::v3::Rbac { rules: rules(rule.policies()?.security.ip_filter.as_ref()?), ..Default::default() })
});

pub fn for_connections(port: u16, policies: &Policies) -> Option<network::rbac::v3::Rbac> {
    let rules = rules(policies.security.ip_filter.as_ref()?);
    Some(network::rbac::v3::Rbac { rules, stat_prefix: format!("tcp_{port}"), ..Default::default() })
}

fn rules(filter: &IpFilter) -> Option<Rbac> {
    let among = |ranges: &[AddressRange]| {
        (!ranges.is_empty()).then(|| any_of(ranges.iter().map(|range| principal(Identifier::RemoteIp(cidr(range))))))
    };
    let not_denied = among(&filter.deny).map(|denied| principal(Identifier::NotId(Box::new(denied))));
    allow_only(all_of(among(&filter.allow).into_iter().chain(not_denied)))
}

pub(super) fn allow_only(allowed: Principal) -> Option<Rbac> {
    let permissions = vec![Permission { rule: Some(permission::Rule::Any(true)) }];
    let policy = Policy { permissions, principals: vec![allowed], ..Default::default() };
    Some(Rbac { policies: [("allow".to_owned(), policy)].into(), ..Default::default() })
}

pub(super) fn principal(identifier: Identifier) -> Principal {
    Principal { identifier: Some(identifier) }
}

pub(super) fn any_of(principals: impl IntoIterator<Item = Principal>) -> Principal {
    principal(Identifier::OrIds(Set { ids: principals.into_iter().collect() }))
}

pub(super) fn all_of(principals: impl IntoIterator<Item = Principal>) -> Principal {
    principal(Identifier::AndIds(Set { ids: principals.into_iter().collect() }))
}
