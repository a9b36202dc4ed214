//! Users' Lua scripts.
//!
//! Envoy would refuse a whole route table for a script that does not load, and lets a request pass when one fails. So the
//! script is handed as a string to a guard, which answers 500 in both cases.

use envoy_types::pb::envoy::extensions::filters::http::lua::v3::Lua;

use super::proto;
use crate::resources::filters::{ChainFilter, run, slot};

pub const FILTER: ChainFilter = slot("portico.lua", |rule, _| {
    let script = quoted(rule.policies()?.traffic.lua.as_ref()?);
    run(Lua {
        default_source_code: proto::inline(&format!("local script = {script}\n{}", include_str!("guard.lua"))),
        clear_route_cache: proto::boolean(false),
        ..Default::default()
    })
});

fn quoted(text: &str) -> String {
    let mut literal = String::from('"');
    for byte in text.bytes() {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => literal.push(char::from(byte)),
            _ => literal.push_str(&format!("\\{byte:03}")),
        }
    }
    literal + "\""
}
