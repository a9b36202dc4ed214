//! Small messages that many resources need.

use std::net::SocketAddr;

use envoy_types::pb::envoy::config::core::v3 as core;
use envoy_types::pb::envoy::r#type::matcher::v3::{
    HttpRequestHeaderMatchInput, RegexMatcher, StringMatcher, string_matcher::MatchPattern,
};
use envoy_types::pb::envoy::r#type::v3::{FractionalPercent, fractional_percent::DenominatorType};
use envoy_types::pb::google::protobuf::{BoolValue, Duration, Struct, UInt32Value, Value, value};
use envoy_types::pb::xds::core::v3 as xds_core;
use envoy_types::pb::xds::r#type::matcher::v3::{self as xds_matcher, Matcher, matcher};
pub use envoy_types::util::pack_any as any;
use portico_routing::model::TextMatch;
use prost::Name;

pub const MILLION: u32 = 1_000_000;

pub fn boolean(value: bool) -> Option<BoolValue> {
    Some(BoolValue { value })
}

pub fn number(value: u32) -> Option<UInt32Value> {
    Some(UInt32Value { value })
}

pub fn duration(duration: std::time::Duration) -> Option<Duration> {
    let seconds = i64::try_from(duration.as_secs()).unwrap_or(i64::MAX);
    Some(Duration { seconds, nanos: i32::try_from(duration.subsec_nanos()).unwrap_or_default() })
}

pub fn seconds(seconds: u64) -> Option<Duration> {
    duration(std::time::Duration::from_secs(seconds))
}

pub fn per_million(numerator: u32) -> Option<core::RuntimeFractionalPercent> {
    let default_value = Some(FractionalPercent { numerator, denominator: DenominatorType::Million.into() });
    Some(core::RuntimeFractionalPercent { default_value, ..Default::default() })
}

/// The ADS stream. With no fetch timeout, nothing starts to serve before what it depends on has arrived.
pub fn ads() -> Option<core::ConfigSource> {
    Some(core::ConfigSource {
        initial_fetch_timeout: seconds(0),
        resource_api_version: core::ApiVersion::V3.into(),
        config_source_specifier: Some(core::config_source::ConfigSourceSpecifier::Ads(Default::default())),
        ..Default::default()
    })
}

pub fn socket_address(address: SocketAddr) -> core::SocketAddress {
    core::SocketAddress {
        address: address.ip().to_string(),
        port_specifier: Some(core::socket_address::PortSpecifier::PortValue(address.port().into())),
        ..Default::default()
    }
}

pub fn address(socket: core::SocketAddress) -> Option<core::Address> {
    Some(core::Address { address: Some(core::address::Address::SocketAddress(socket)) })
}

pub fn inline(text: &str) -> Option<core::DataSource> {
    let specifier = Some(core::data_source::Specifier::InlineString(text.to_owned()));
    Some(core::DataSource { specifier, ..Default::default() })
}

pub fn extension(name: &str, config: impl Name) -> core::TypedExtensionConfig {
    core::TypedExtensionConfig { name: name.to_owned(), typed_config: Some(any(config)) }
}

/// A matcher that takes one action, whatever the input.
pub fn always(action: impl Name) -> Option<Matcher> {
    Some(Matcher { on_no_match: Some(Box::new(on_match(action))), ..Default::default() })
}

/// A matcher that takes one action if the whole of a request header matches `pattern`.
pub fn when_header_matches(header: &str, pattern: &str, action: impl Name) -> Option<Matcher> {
    first_match(HttpRequestHeaderMatchInput { header_name: header.to_owned() }, [(pattern.to_owned(), action)])
}

/// A matcher that takes the action of the first pattern that matches the whole of `input`.
pub fn first_match(input: impl Name, cases: impl IntoIterator<Item = (String, impl Name)>) -> Option<Matcher> {
    use matcher::matcher_list::{FieldMatcher, Predicate, predicate};
    let input = xds_core::TypedExtensionConfig { name: "input".into(), typed_config: Some(any(input)) };
    let case = |(regex, action)| {
        let engine_type = Some(xds_matcher::regex_matcher::EngineType::GoogleRe2(Default::default()));
        let regex = xds_matcher::RegexMatcher { regex, engine_type };
        let match_pattern = Some(xds_matcher::string_matcher::MatchPattern::SafeRegex(regex));
        let value = xds_matcher::StringMatcher { match_pattern, ignore_case: false };
        let matcher = Some(predicate::single_predicate::Matcher::ValueMatch(value));
        let single = predicate::SinglePredicate { input: Some(input.clone()), matcher };
        let predicate = Some(Predicate { match_type: Some(predicate::MatchType::SinglePredicate(single)) });
        FieldMatcher { predicate, on_match: Some(on_match(action)) }
    };
    let list = matcher::MatcherList { matchers: cases.into_iter().map(case).collect() };
    Some(Matcher { matcher_type: Some(matcher::MatcherType::MatcherList(list)), ..Default::default() })
}

fn on_match(action: impl Name) -> matcher::OnMatch {
    let action = xds_core::TypedExtensionConfig { name: "action".into(), typed_config: Some(any(action)) };
    matcher::OnMatch { on_match: Some(matcher::on_match::OnMatch::Action(action)), ..Default::default() }
}

pub fn regex(pattern: &str) -> RegexMatcher {
    RegexMatcher { regex: pattern.to_owned(), ..Default::default() }
}

pub fn exact(text: &str) -> StringMatcher {
    StringMatcher { match_pattern: Some(MatchPattern::Exact(text.to_owned())), ignore_case: false }
}

pub fn text_matcher(text: &TextMatch) -> StringMatcher {
    match text {
        TextMatch::Exact(text) => exact(text),
        TextMatch::Regex(pattern) => {
            StringMatcher { match_pattern: Some(MatchPattern::SafeRegex(regex(pattern))), ignore_case: false }
        }
    }
}

/// A structure with one text field.
pub fn field(name: &str, text: &str) -> Struct {
    Struct { fields: [(name.to_owned(), Value { kind: Some(value::Kind::StringValue(text.to_owned())) })].into() }
}

pub fn metadata(namespace: &str, fields: Struct) -> Option<core::Metadata> {
    Some(core::Metadata { filter_metadata: [(namespace.to_owned(), fields)].into(), ..Default::default() })
}

/// `format` may hold Envoy's format operators.
pub fn header_write(name: &str, format: String, append: bool) -> core::HeaderValueOption {
    use core::header_value_option::HeaderAppendAction::{AppendIfExistsOrAdd, OverwriteIfExistsOrAdd};
    core::HeaderValueOption {
        keep_empty_value: format.is_empty(),
        header: Some(core::HeaderValue { key: name.to_owned(), value: format, ..Default::default() }),
        append_action: if append { AppendIfExistsOrAdd } else { OverwriteIfExistsOrAdd }.into(),
        ..Default::default()
    }
}

/// The format string that yields exactly `text`.
pub fn literal_format(text: &str) -> String {
    text.replace('%', "%%")
}

/// Adds an already encoded message to the repeated field `number` of the encoded `parent`.
pub fn append_field(parent: &mut Vec<u8>, number: u32, child: &[u8]) {
    prost::encoding::encode_key(number, prost::encoding::WireType::LengthDelimited, parent);
    prost::encoding::encode_varint(child.len() as u64, parent);
    parent.extend_from_slice(child);
}
