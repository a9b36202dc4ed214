//! The units in which rules and features are weighed: upper bounds on their bytes in a proxy's configuration.

use super::{AuthProtocol, CopiedHeaders, ExternalAuth};

pub const ENTRY_BYTES: u64 = 192;
/// A filter's type and the wrapping that gives it to one route.
pub const FILTER_BYTES: u64 = 768;
/// What surrounds one text in a list.
pub const ITEM_BYTES: u64 = 24;

pub fn length(text: &str) -> u64 {
    text.len() as u64
}

/// A percent sign is doubled where Envoy would read a format.
pub fn item(text: &str) -> u64 {
    ITEM_BYTES + length(text) + text.matches('%').count() as u64
}

pub fn items<'a>(texts: impl IntoIterator<Item = &'a String>) -> u64 {
    texts.into_iter().map(|text| item(text)).sum()
}

pub fn authorization(auth: &ExternalAuth) -> u64 {
    let answer = match &auth.protocol {
        AuthProtocol::Grpc => 0,
        AuthProtocol::Http { path_prefix, response_headers } => {
            let copied = match response_headers {
                CopiedHeaders::All => 3 * FILTER_BYTES,
                // Each name is copied, noted and then checked.
                CopiedHeaders::Listed(names) => 3 * items(names),
            };
            FILTER_BYTES + item(path_prefix) + copied
        }
    };
    FILTER_BYTES + item(&auth.cluster.to_string()) + item(&auth.authority) + items(&auth.request_headers) + answer
}
