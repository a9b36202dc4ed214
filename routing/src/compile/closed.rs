//! The closed form of a route that is past a limit. It fails every request that the route would have served, so that
//! no broader route serves them without the route's policies.

use std::sync::Arc;

use super::route::{CompiledRoute, RouteProblems, failure};
use super::text;
use crate::model::{Match, PathMatch, PathSpecificity, Policies, Rule, RuleOptions, TrafficFeatures};
use crate::status::Problem;

/// How much of the start of a path a widened match keeps.
const LONGEST_START: usize = 64;

/// How closely a closed form follows the route's matches. Each step takes less room, and fails more requests.
#[derive(Clone, Copy)]
pub enum Detail {
    Matches,
    /// Only the paths, and of a pattern only the text that it begins with.
    Paths,
    /// One match, for the text that all the paths begin with.
    CommonStart,
}

pub fn route(open: &CompiledRoute, detail: Detail, refusal: &Problem) -> CompiledRoute {
    let rules = match detail {
        Detail::Matches => {
            open.rules.iter().map(|rule| failing(rule, rule.matches.clone(), ignores_case(rule))).collect()
        }
        Detail::Paths => open.rules.iter().map(|rule| failing(rule, paths(rule), ignores_case(rule))).collect(),
        Detail::CommonStart => common_start(&open.rules).into_iter().collect(),
    };
    let unresolved = open.problems.as_ref().and_then(|problems| problems.unresolved.clone());
    let problems = RouteProblems { invalid: Some(refusal.clone()), partially_invalid: None, unresolved };
    CompiledRoute { rules, clusters: Box::default(), problems: Some(Box::new(problems)) }
}

fn ignores_case(rule: &Rule) -> bool {
    rule.policies().is_some_and(Policies::ignores_path_case)
}

fn failing(rule: &Rule, matches: Box<[Match]>, ignores_case: bool) -> Arc<Rule> {
    let options = ignores_case.then(|| {
        let traffic = TrafficFeatures { case_insensitive_paths: Some(Arc::new(true)), ..TrafficFeatures::default() };
        let policies = Policies::from(traffic).shared();
        Box::new(RuleOptions { policies, ..RuleOptions::default() })
    });
    let (route, name) = (rule.route.clone(), rule.name.clone());
    Arc::new(Rule { route, index: rule.index, name, matches, branches: [failure(1)].into(), options })
}

fn paths(rule: &Rule) -> Box<[Match]> {
    let mut distinct: Vec<Match> = Vec::new();
    for Match { path, specificity, .. } in &rule.matches {
        let path = match path {
            PathMatch::Regex(pattern) => starting_with(pattern_start(pattern)),
            PathMatch::Exact(_) | PathMatch::Prefix(_) => path.clone(),
        };
        match distinct.iter_mut().find(|earlier| earlier.path == path) {
            Some(earlier) => earlier.specificity = earlier.specificity.max(*specificity),
            None => distinct.push(widened(path, *specificity)),
        }
    }
    distinct.into()
}

/// One failing rule for all the requests of `rules`.
pub fn common_start(rules: &[Arc<Rule>]) -> Option<Arc<Rule>> {
    let matches = || rules.iter().flat_map(|rule| &rule.matches);
    let starts = matches().map(start_of);
    let start = starts.reduce(|common, other| {
        let length = common.bytes().zip(other.bytes()).take_while(|(one, another)| one == another).count();
        &common[..length]
    })?;
    let specificity = matches().map(|condition| condition.specificity).max()?;
    let any_case = rules.iter().any(|rule| ignores_case(rule));
    Some(failing(rules.first()?, [widened(starting_with(start), specificity)].into(), any_case))
}

pub(super) fn widened(path: PathMatch, specificity: PathSpecificity) -> Match {
    Match { path, method: None, headers: Box::default(), query: Box::default(), specificity, is_widened: true }
}

pub(super) fn starting_with(start: &str) -> PathMatch {
    if start.len() > 1 && start.starts_with('/') {
        PathMatch::Regex(format!(r"{}\C*", text::literal(start)))
    } else {
        PathMatch::Prefix(String::new())
    }
}

/// The text that a widened match keeps, if it takes every path that begins with that text.
pub fn covered_start(condition: &Match) -> Option<&str> {
    match &condition.path {
        _ if !condition.is_widened => None,
        PathMatch::Prefix(prefix) if prefix.is_empty() => Some("/"),
        PathMatch::Regex(pattern) => pattern.strip_suffix(r"\C*").filter(|start| plain_start(start) == *start),
        PathMatch::Prefix(_) | PathMatch::Exact(_) => None,
    }
}

/// The text that all the paths of a match begin with.
pub fn start_of(condition: &Match) -> &str {
    match &condition.path {
        PathMatch::Regex(pattern) => pattern_start(pattern),
        PathMatch::Exact(path) | PathMatch::Prefix(path) => plain_start(path),
    }
}

/// The leading characters that mean themselves, in a path and in a pattern.
fn plain_start(text: &str) -> &str {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/-_~".contains(byte);
    &text[..text.bytes().take(LONGEST_START).take_while(is_plain).count()]
}

/// A text that all of the pattern's matches begin with. The pattern need not be valid.
pub(super) fn pattern_start(pattern: &str) -> &str {
    if may_branch_at_top_level(pattern) {
        return "";
    }
    let pattern = pattern.strip_prefix('^').unwrap_or(pattern);
    let start = plain_start(pattern);
    // A repeat also reaches its character across flags and an empty quotation.
    let ends_optional = ["?", "*", "{", "(?", r"\Q"].iter().any(|next| pattern[start.len()..].starts_with(next));
    &start[..start.len().saturating_sub(ends_optional.into())]
}

fn may_branch_at_top_level(pattern: &str) -> bool {
    // These hide brackets in ways that the scan below does not follow.
    if [r"\Q", "[:", "[]", "[^]"].iter().any(|opening| pattern.contains(opening)) {
        return pattern.contains('|');
    }
    let (mut depth, mut is_in_class, mut bytes) = (0_usize, false, pattern.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => {
                bytes.next();
            }
            b']' => is_in_class = false,
            _ if is_in_class => {}
            b'[' => is_in_class = true,
            b'(' => depth += 1,
            b')' => depth = depth.saturating_sub(1),
            b'|' if depth == 0 => return true,
            _ => {}
        }
    }
    false
}
