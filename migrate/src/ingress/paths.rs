//! An Ingress's paths, with nginx's patterns and rewrites.

use serde_json::Value;

use super::Host;
use super::annotations::{NGINX, Settings};
use crate::field::Field;
use crate::job::Job;
use crate::route::{Match, MatchType};
use crate::{Severity, parts};

/// The usual ends of a pattern that stands for a prefix, each with the group that holds the rest of the path.
const PREFIX_ENDINGS: [(&str, &str); 5] =
    [("(/|$)(.*)", "$2"), ("/?(.*)", "$1"), ("/(.*)", "$1"), ("/(.+)", "$1"), ("/.*", "$0")];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Type {
    Exact,
    Prefix,
    /// To nginx, a prefix of the text and not of whole segments.
    Unspecified,
    /// The default backend's.
    Fallback,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path {
    text: String,
    kind: Type,
}

fn is_literal(text: &str) -> bool {
    !text.contains(['*', '+', '?', '(', ')', '[', ']', '{', '}', '|', '^', '$', '\\'])
}

/// The prefix that a pattern stands for, and the group that holds the rest.
fn prefix_of(pattern: &str) -> Option<(&str, &'static str)> {
    let found = PREFIX_ENDINGS.iter().find_map(|(ending, group)| Some((pattern.strip_suffix(ending)?, *group)));
    found.filter(|(start, _)| is_literal(start))
}

impl Path {
    pub fn read(entry: &mut Field) -> Self {
        let kind = entry.take("pathType").parse(|name| match name {
            "Exact" => Some(Type::Exact),
            "Prefix" => Some(Type::Prefix),
            _ => (name == "ImplementationSpecific").then_some(Type::Unspecified),
        });
        Self {
            text: entry.take("path").filled_text().unwrap_or("/".to_owned()),
            kind: kind.unwrap_or(Type::Unspecified),
        }
    }

    pub fn all() -> Self {
        Self { text: "/".to_owned(), kind: Type::Fallback }
    }

    pub fn takes_all(&self) -> bool {
        self.text == "/" && self.kind != Type::Exact
    }

    /// Whether it is the default backend's, and another Ingress leaves nothing to it.
    pub fn is_needless(&self, host: &Host) -> bool {
        self.kind == Type::Fallback
            && host.paths.iter().any(|path| prefix_of(path).map_or(path.as_str(), |it| it.0).len() <= 1)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Its matches, and the `path` of a URLRewrite filter.
    pub fn convert(&self, job: &mut Job<'_, '_>, host: &Host, settings: &Settings) -> (Vec<Match>, Option<Value>) {
        let (text, field) = (self.text.as_str(), format!("path {}", self.text));
        let as_prefix = if host.has_patterns { prefix_of(text) } else { None };
        if host.has_patterns {
            job.traffic.case_insensitive_paths = Some(true);
        }
        let mut matches = match as_prefix {
            Some((start, _)) => vec![Match::prefix(if start.is_empty() { "/" } else { start })],
            None if host.has_patterns && !is_literal(text) => {
                job.note(
                    Severity::Differs,
                    &field,
                    "as a regular expression it now comes before every prefix, however long",
                );
                let is_prefix = |path: &&String| is_literal(path) || prefix_of(path).is_some();
                let mut guarded = host.guarded_paths.iter().filter(is_prefix);
                if let Some(path) =
                    guarded.find(|path| path.len() > text.len() && path.starts_with(parts::fixed_start(text)))
                {
                    job.close(&field, &format!("it would take requests from {path}, which is guarded"));
                }
                let pattern = format!("(?:{text}).*");
                if let Err(cause) = portico_routing::regex::validate(&pattern) {
                    job.close(&field, &format!("{cause}, so the route answers 500 to more than this path"));
                }
                vec![Match::path(MatchType::RegularExpression, &pattern)]
            }
            None if self.kind == Type::Exact && !host.has_patterns => vec![Match::path(MatchType::Exact, text)],
            None => vec![Match::prefix(text)],
        };

        let is_by_text =
            (host.has_patterns || self.kind == Type::Unspecified) && is_literal(text) && !text.ends_with('/');
        let continues =
            |other: &String| other.strip_prefix(text).is_some_and(|rest| !rest.is_empty() && !rest.starts_with('/'));
        if is_by_text {
            // A guard on /admin also covered /admin.php, and must go on doing so.
            if !settings.is_guarded {
                job.note(Severity::Differs, &field, format!("it now matches whole segments, and so not {text}x"));
            } else if host.paths.iter().any(continues) {
                job.close(&field, &format!("it also guarded paths such as {text}x, which another path now shares"));
            } else {
                let pattern = format!("{}[^/].*", portico_routing::literal_regex(text));
                matches.push(Match::path(MatchType::RegularExpression, &pattern));
            }
        }

        let rewrite = settings.rewrite_target.as_deref().and_then(|target| {
            let kept = as_prefix
                .and_then(|(_, group)| target.strip_suffix(group))
                .filter(|it| it.ends_with('/') && !it.contains('$'));
            let whole = (target.starts_with('/') && !target.contains(['$', '?'])).then(|| parts::replace_path(target));
            let rewrite = kept.map(parts::replace_prefix).or(whole);
            if rewrite.is_none() {
                let message = format!("only a prefix or the whole path can be replaced, so {text} is not rewritten");
                job.note(Severity::Lost, &format!("metadata.annotations[{NGINX}rewrite-target]"), message);
            }
            rewrite
        });
        (matches, rewrite)
    }
}
