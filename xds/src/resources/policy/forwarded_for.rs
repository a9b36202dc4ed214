//! Entries of `X-Forwarded-For` that are not a bare address.
//!
//! For such an entry Envoy silently takes the proxy before it for the client, which no deny list names. So the forms that
//! real proxies write are made bare first, and a request whose client is still unknown is refused.

use envoy_types::pb::envoy::config::common::mutation_rules::v3::{HeaderMutation, header_mutation::Action};
use envoy_types::pb::envoy::config::core::v3::header_value_option::HeaderAppendAction;
use envoy_types::pb::envoy::config::core::v3::{HeaderValueOption, TypedExtensionConfig};
use envoy_types::pb::envoy::config::rbac::v3::{Principal, principal::Identifier};
use envoy_types::pb::envoy::config::route::v3::HeaderMatcher;
use envoy_types::pb::envoy::extensions::filters::http::rbac::v3::Rbac;
use envoy_types::pb::envoy::extensions::http::early_header_mutation::header_mutation::v3 as early;
use portico_routing::model::{ForwardedFor, TextMatch};

use super::ip_filter::{all_of, allow_only, any_of, principal};
use super::{cidr, proto};
use crate::resources::matching;

const HEADER: &str = "x-forwarded-for";
/// With trusted ranges any entry may be the client's. This many are made bare, from the right.
const BARE_ENTRIES: u32 = 4;
/// In a longer header, which would be slow to search, the client's entry must be bare already.
const LONGEST_HEADER: usize = 1024;
/// With trusted ranges, Envoy takes the peer for the client of a header that has more entries.
const MOST_ENTRIES: usize = 20;
const ADDRESS: &str = r"[ \t]*(?:[0-9.]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*)[ \t]*";

/// Takes away a port, brackets, and the prefix that maps an IPv4 address into IPv6.
pub fn make_bare(trust: &ForwardedFor) -> TypedExtensionConfig {
    let positions = match trust {
        ForwardedFor::TrustedHops(hops) => hops.saturating_sub(1)..*hops,
        ForwardedFor::TrustedRanges(_) => 0..BARE_ENTRIES,
    };
    proto::extension("portico.bare_addresses", early::HeaderMutation { mutations: positions.map(bare_entry).collect() })
}

/// Envoy has no way to replace all matches of a pattern in a header, so this changes the one entry that `later` follow.
/// Where the pattern does not match, the value is empty and the header stays as it is.
fn bare_entry(later: u32) -> HeaderMutation {
    let address = r"\[?(?:::ffff:|::FFFF:)?([0-9]+\.[0-9.]+)\]?|\[([^\],]+)\]";
    let pattern = format!(r"^(\C*,|) *(?:{address})(?::[0-9]+)? *((?:,[^,]*){{{later}}})$");
    let value = format!("request.headers['{HEADER}']");
    // Envoy compiles the pattern for each request that gets to it, and a bare IPv6 address need not.
    let is_worth_it = format!(
        "{value}.contains(':') && ({value}.contains('.') || {value}.contains('[')) && size({value}) <= {LONGEST_HEADER}"
    );
    let format = format!(r"%CEL({is_worth_it} ? re.extract({value}, r'{pattern}', r'\1\2\3\4') : '')%");
    let write = HeaderValueOption {
        append_action: HeaderAppendAction::OverwriteIfExists.into(),
        ..proto::header_write(HEADER, format, false)
    };
    HeaderMutation { action: Some(Action::Append(write)) }
}

/// The filter sees the header with the peer's address appended.
pub fn refuse_unknown_clients(trust: &ForwardedFor) -> TypedExtensionConfig {
    let is_unknown = match trust {
        ForwardedFor::TrustedHops(hops) => {
            let later = format!("(?:,[^,]*){{{hops}}}");
            all_of([header(format!(r"\C*{later}"), true), header(format!(r"(?:\C*,)?{ADDRESS}{later}"), false)])
        }
        ForwardedFor::TrustedRanges(ranges) => {
            let is_a_proxy = any_of(ranges.iter().map(|range| principal(Identifier::RemoteIp(cidr(range)))));
            all_of([header(format!("{ADDRESS}(?:,{ADDRESS}){{0,{MOST_ENTRIES}}}"), false), is_a_proxy])
        }
    };
    let rules = allow_only(principal(Identifier::NotId(Box::new(is_unknown))));
    proto::extension("portico.unknown_client", Rbac { rules, ..Default::default() })
}

fn header(pattern: String, must_match: bool) -> Principal {
    let matcher = matching::header(HEADER, proto::text_matcher(&TextMatch::Regex(pattern)));
    principal(Identifier::Header(HeaderMatcher { invert_match: !must_match, ..matcher }))
}
