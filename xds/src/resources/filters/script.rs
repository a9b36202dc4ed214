//! Portico's own Lua scripts. Each has one interpreter for the whole Gateway, and runs only for routes that ask for it.

use envoy_types::pb::envoy::extensions::filters::http::lua::v3::{Lua, LuaPerRoute, lua_per_route::Override};
use envoy_types::pb::google::protobuf::{Any, ListValue, Struct, Value, value::Kind};

use crate::resources::proto;

const NAME: &str = "script";

pub fn idle(source: &str) -> Any {
    proto::any(Lua {
        source_codes: proto::inline(source).into_iter().map(|code| (NAME.to_owned(), code)).collect(),
        clear_route_cache: proto::boolean(false),
        ..Default::default()
    })
}

/// The script reads `argument` as `handle:filterContext():get("argument")`.
pub fn run(argument: Value) -> Any {
    proto::any(LuaPerRoute {
        r#override: Some(Override::Name(NAME.into())),
        filter_context: Some(Struct { fields: [("argument".to_owned(), argument)].into() }),
        ..Default::default()
    })
}

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    Value { kind: Some(Kind::ListValue(ListValue { values: items.into_iter().collect() })) }
}

pub fn texts(texts: &[String]) -> Value {
    list(texts.iter().map(|text| Value { kind: Some(Kind::StringValue(text.clone())) }))
}
