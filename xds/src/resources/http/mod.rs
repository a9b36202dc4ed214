//! HTTP: the connection manager, the route tables, and one file for each feature of a rule.

mod cors;
mod external_auth;
mod headers;
pub mod manager;
mod matching;
mod mirror;
mod redirect;
mod retry;
mod rewrite;
pub mod route;
pub mod scope;
mod session;
pub mod table;

use envoy_types::pb::google::protobuf::Any;
use portico_routing::model::{Filters, Rule};

/// An HTTP filter that routes configure. It is on every connection manager and idle by default, so that using it
/// drains no connection and so that it still runs for a request whose route is found only by the fallback.
struct Feature {
    name: &'static str,
    idle: fn() -> Any,
    per_route: fn(&Rule, &Filters) -> Option<Any>,
}

/// In the order in which they see a request. Preflights carry no credentials, so CORS comes before authorization.
const FEATURES: [Feature; 3] = [cors::FEATURE, external_auth::FEATURE, session::FEATURE];
