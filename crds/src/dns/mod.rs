//! The DNS kinds, and a Gateway's DNS parameters.

mod parameters;
mod provider;
mod record;
mod zone;

pub use parameters::*;
pub use provider::*;
pub use record::*;
pub use zone::*;

const NAME_PATTERN: &str = r"^([A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}\.?$";
const HOSTNAME_PATTERN: &str = r"^(\*\.)?([A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}\.?$";

fn immutable() -> serde_json::Value {
    serde_json::json!([{"rule": "self == oldSelf", "message": "is immutable"}])
}
