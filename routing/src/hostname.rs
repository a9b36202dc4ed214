//! Hostname patterns: an exact name, `*.suffix`, or [`ANY`].

use std::sync::Arc;

/// The pattern of a listener or route that names no hostname.
pub const ANY: &str = "*";

/// A pattern that is shared between the indexes and the model.
pub type Hostname = Arc<str>;

pub fn is_wildcard(pattern: &str) -> bool {
    pattern.starts_with('*')
}

/// Whether every name that `narrow` matches is matched by `broad` too.
pub fn covers(broad: &str, narrow: &str) -> bool {
    match broad.strip_prefix('*') {
        Some(suffix) => narrow.len() > suffix.len() && narrow.ends_with(suffix),
        None => broad == narrow,
    }
}

/// The pattern of the names that both match.
pub fn intersect<'a>(left: &'a str, right: &'a str) -> Option<&'a str> {
    if covers(left, right) { Some(right) } else { covers(right, left).then_some(left) }
}

/// Every pattern that covers `pattern`, from itself to [`ANY`].
pub fn covering(pattern: &str) -> impl Iterator<Item = String> {
    let own_dots = usize::from(is_wildcard(pattern));
    let wildcards = pattern.match_indices('.').skip(own_dots).map(|(dot, _)| format!("*{}", &pattern[dot..]));
    std::iter::once(pattern.to_owned()).chain(wildcards).chain((pattern != ANY).then(|| ANY.to_owned()))
}

/// Whether `pattern` is a lower-case DNS name, optionally under a leading `*.`, as Gateway API requires.
pub fn is_valid(pattern: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
    };
    pattern.len() <= 253 && pattern.strip_prefix("*.").unwrap_or(pattern).split('.').all(is_label)
}
