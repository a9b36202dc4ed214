//! Session persistence.

use envoy_types::pb::envoy::extensions::filters::http::stateful_session::v3::{
    StatefulSession, StatefulSessionPerRoute, stateful_session_per_route::Override,
};
use envoy_types::pb::envoy::extensions::http::stateful_session::cookie::v3::CookieBasedSessionState;
use envoy_types::pb::envoy::extensions::http::stateful_session::header::v3::HeaderBasedSessionState;
use envoy_types::pb::envoy::r#type::http::v3::Cookie;
use portico_routing::model::Session;

use crate::resources::filters::ChainFilter;
use crate::resources::proto;

pub(super) const FILTER: ChainFilter = ChainFilter {
    name: "envoy.filters.http.stateful_session",
    idle: || proto::any(StatefulSession::default()),
    per_route: |rule, _| rule.options.as_ref()?.session.as_ref().map(|session| proto::any(per_route(session))),
};

fn per_route(session: &Session) -> StatefulSessionPerRoute {
    let state = match session {
        Session::Cookie { name, lifetime } => {
            let ttl = lifetime.and_then(proto::duration);
            let cookie = Some(Cookie { name: name.clone(), ttl, path: "/".into(), ..Default::default() });
            proto::extension("envoy.http.stateful_session.cookie", CookieBasedSessionState { cookie })
        }
        Session::Header { name } => {
            proto::extension("envoy.http.stateful_session.header", HeaderBasedSessionState { name: name.clone() })
        }
    };
    let session = StatefulSession { session_state: Some(state), ..Default::default() };
    StatefulSessionPerRoute { r#override: Some(Override::StatefulSession(session)) }
}
