//! Decides whether Envoy will compile a regular expression.
//!
//! Envoy uses RE2, whose syntax differs from that of Rust's `regex` crate in both directions, and one refused pattern
//! makes it refuse a whole route table. So this module recognises RE2's grammar itself. It builds no tree: all that it
//! keeps of each piece is how large a program it compiles to, how often it repeats, and how much work it is to run.
//!
//! Envoy runs RE2 in its Latin-1 mode, where each byte of the pattern is one character.

mod class;
mod matcher;
mod unicode;
mod work;

use class::{CHARACTER_SIZE, Escape, escape};
pub use matcher::is_match;
use work::{Words, Work};

/// The most instructions that a pattern may need, by an estimate that is never below RE2's own count. RE2's memory
/// budget ends near 699,000.
pub const MAX_PROGRAM_SIZE: u64 = 400_000;

/// The most times over that a pattern may read a request's text. Each takes about a millisecond for the longest text,
/// during which a proxy's worker serves nobody else.
pub const MAX_PASSES: u64 = 256;

/// RE2's bound on a repeat count, and on the product of nested counts.
const MAX_REPEAT: u64 = 1000;

/// Checks that RE2 accepts `pattern`. The error names the cause and quotes the piece at fault.
///
/// Pass exactly the text that Envoy will get: a valid pattern such as `\Qa` is no longer valid inside parentheses.
pub fn validate(pattern: &str) -> Result<(), String> {
    if pattern.is_empty() {
        return Err("the expression is empty".into());
    }
    parse(&latin1(pattern)).and_then(Demand::check_size).map_err(|cause| {
        let bytes: Vec<u8> = cause.chars().flat_map(u8::try_from).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    })
}

/// Checks that no request can keep a proxy long in a valid pattern.
pub fn validate_speed(pattern: &str) -> Result<(), String> {
    Demand::of(pattern).map_or(Ok(()), Demand::check_speed)
}

/// Whether the syntax is RE2's, and the pattern is too large or too slow.
pub(crate) fn is_past_a_limit(pattern: &str) -> bool {
    Demand::of(pattern).is_some_and(|demand| demand.check_size().is_err() || demand.check_speed().is_err())
}

/// What a pattern asks of a proxy. Both numbers are upper bounds.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub instructions: u64,
    pub passes: u64,
}

impl Demand {
    /// `None` if the syntax is not RE2's.
    pub fn of(pattern: &str) -> Option<Self> {
        parse(&latin1(pattern)).ok()
    }

    fn check_size(self) -> Result<(), String> {
        if self.instructions > MAX_PROGRAM_SIZE {
            return Err(format!(
                "the expression is too large: its repeats and classes expand to more than {MAX_PROGRAM_SIZE} \
                 instructions"
            ));
        }
        Ok(())
    }

    fn check_speed(self) -> Result<(), String> {
        if self.passes > MAX_PASSES {
            return Err(format!(
                "the expression is too slow: it may take {} passes over a request, and the limit is {MAX_PASSES}; put \
                 fewer repeats and alternatives after a part of varying length, such as `.*`",
                self.passes
            ));
        }
        Ok(())
    }
}

fn latin1(pattern: &str) -> String {
    pattern.bytes().map(char::from).collect()
}

fn parse(pattern: &str) -> Result<Demand, String> {
    let mut parser = Parser { rest: pattern, group: Group::default(), outer: Vec::new() };
    let mut after_repeat = false;
    while !parser.rest.is_empty() {
        after_repeat = parser.step(after_repeat)?;
    }
    if !parser.outer.is_empty() {
        return Err("a `(` is never closed".into());
    }
    let whole = parser.group.finish();
    Ok(Demand { instructions: whole.size, passes: whole.work.passes() })
}

#[derive(Clone, Copy, Default)]
struct Cost {
    /// An upper bound on the instructions.
    size: u64,
    /// The largest product of nested repeat counts.
    repeats: u64,
    work: Work,
}

#[derive(Default)]
struct Group {
    /// Its work is that of the current alternative alone.
    earlier: Cost,
    /// What a repeat operator would apply to.
    last: Option<Cost>,
    other_alternatives: Option<Work>,
    /// The earlier alternatives that are plain text.
    words: Words,
    /// Whether the current alternative has anything but plain characters.
    has_operator: bool,
    /// The first of the plain characters that the group ends with.
    first_of_run: Option<char>,
}

impl Group {
    fn total(&self) -> Cost {
        let (earlier, last) = (self.earlier, self.last.unwrap_or_default());
        Cost {
            size: earlier.size.saturating_add(last.size),
            repeats: earlier.repeats.max(last.repeats),
            work: earlier.work.then(last.work),
        }
    }

    fn all_alternatives(&self) -> Cost {
        let total = self.total();
        Cost { work: self.other_alternatives.map_or(total.work, |others| others.or(total.work)), ..total }
    }

    fn all_words(&self) -> Words {
        if self.has_operator { self.words } else { self.words.and(self.total().work) }
    }

    fn finish(&self) -> Cost {
        let whole = self.all_alternatives();
        Cost { work: whole.work.with_list_of(self.all_words()), ..whole }
    }

    fn push(&mut self, cost: Cost) {
        self.earlier = self.total();
        self.last = Some(cost);
        self.first_of_run = None;
        self.has_operator = true;
    }

    fn push_atom(&mut self, size: u64, work: Work) {
        self.push(Cost { size, repeats: 1, work });
    }

    fn push_character(&mut self, character: char) {
        let (first, has_operator) = (self.first_of_run, self.has_operator);
        self.push_atom(CHARACTER_SIZE, Work::character(character, first));
        self.first_of_run = first.or(Some(character));
        self.has_operator = has_operator;
    }

    fn start_alternative(&mut self) {
        let words = self.all_words();
        self.push_atom(2, Work::default());
        let so_far = self.all_alternatives();
        let earlier = Cost { work: Work::default(), ..so_far };
        *self = Self { earlier, other_alternatives: Some(so_far.work), words, ..Self::default() };
    }
}

struct Parser<'a> {
    rest: &'a str,
    group: Group,
    outer: Vec<Group>,
}

impl Parser<'_> {
    /// Consumes one token, and says whether it was a repeat operator.
    fn step(&mut self, after_repeat: bool) -> Result<bool, String> {
        let start = self.rest;
        if let Some((min, max)) = repeat_operator(&mut self.rest) {
            eat(&mut self.rest, "?");
            let operator = consumed(start, self.rest);
            if after_repeat {
                return Err(format!("`{operator}` follows another repeat; RE2 has no possessive or stacked repeats"));
            }
            self.repeat(operator, min, max)?;
            return Ok(true);
        }
        match next(&mut self.rest) {
            Some('(') => self.open(start)?,
            Some(')') => {
                let outer = self.outer.pop().ok_or("a `)` closes no group")?;
                let inner = std::mem::replace(&mut self.group, outer).finish();
                let work = Work::marker().then(inner.work);
                self.group.push(Cost { size: inner.size.saturating_add(3), repeats: inner.repeats.max(1), work });
            }
            Some('|') => self.group.start_alternative(),
            Some('[') => {
                let class = class::bracketed(&mut self.rest)?;
                self.group.push_atom(class.size, Work::class(class.has_slash != Some(false)));
            }
            Some('\\') => self.backslash()?,
            Some('.') => self.group.push_atom(CHARACTER_SIZE, Work::class(true)),
            Some('^' | '$') => self.group.push_atom(CHARACTER_SIZE, Work::marker()),
            Some(character) => self.group.push_character(character),
            None => {}
        }
        Ok(false)
    }

    fn repeat(&mut self, operator: &str, min: u64, max: Option<u64>) -> Result<(), String> {
        let count = max.unwrap_or(min);
        if count < min {
            return Err(format!("the repeat `{operator}` has its minimum above its maximum"));
        }
        if count > MAX_REPEAT {
            return Err(format!("the repeat `{operator}` is above RE2's limit of {MAX_REPEAT}"));
        }
        let last = self.group.last.as_mut().ok_or_else(|| format!("`{operator}` has nothing to repeat"))?;
        last.repeats *= count.max(1);
        last.size = last.size.saturating_add(2).saturating_mul(count.max(1));
        if last.repeats > MAX_REPEAT {
            return Err(format!("`{operator}` times the repeats inside it is above RE2's limit of {MAX_REPEAT}"));
        }
        last.work = last.work.repeated(min, max);
        self.group.first_of_run = None;
        self.group.has_operator = true;
        Ok(())
    }

    /// Reads what follows a `(`: a plain group, a named one, or flags with or without a group.
    fn open(&mut self, start: &str) -> Result<(), String> {
        if ["?=", "?!", "?<=", "?<!"].iter().any(|prefix| eat(&mut self.rest, prefix)) {
            return Err(format!("RE2 has no look-ahead or look-behind (`{}`)", consumed(start, self.rest)));
        } else if eat(&mut self.rest, "?P<") || eat(&mut self.rest, "?<") {
            let (name, rest) = self.rest.split_once('>').ok_or("a group's name has no closing `>`")?;
            if name.is_empty() || !name.chars().all(|part| part.is_alphabetic() || part.is_ascii_digit() || part == '_')
            {
                return Err(format!("`{name}` cannot name a group: use ASCII letters, digits and `_`"));
            }
            self.rest = rest;
        } else if eat(&mut self.rest, "?") {
            let (mut clearing, mut dangling_minus) = (false, false);
            loop {
                match next(&mut self.rest) {
                    Some('i' | 'm' | 's' | 'U') => dangling_minus = false,
                    Some('-') if !clearing => (clearing, dangling_minus) = (true, true),
                    Some(':') if !dangling_minus => break,
                    Some(')') if !dangling_minus => return Ok(()),
                    _ => {
                        let piece = consumed(start, self.rest);
                        return Err(format!("RE2 has no `{piece}`; its flags are i, m, s and U"));
                    }
                }
            }
        }
        self.outer.push(std::mem::take(&mut self.group));
        Ok(())
    }

    fn backslash(&mut self) -> Result<(), String> {
        let start = self.rest;
        if ["A", "z", "b", "B"].iter().any(|letter| eat(&mut self.rest, letter)) {
            self.group.push_atom(1, Work::marker());
        } else if eat(&mut self.rest, "C") {
            self.group.push_atom(1, Work::class(true));
        } else if eat(&mut self.rest, "Q") {
            let (quoted, rest) = self.rest.split_once("\\E").unwrap_or((self.rest, ""));
            quoted.chars().for_each(|character| self.group.push_character(character));
            self.rest = rest;
        } else {
            match escape(&mut self.rest)? {
                Escape::Character(code) => self.group.push_character(char::from_u32(code).unwrap_or_default()),
                Escape::Class => {
                    let class = class::named(consumed(start, self.rest));
                    self.group.push_atom(class.size, Work::class(class.has_slash != Some(false)));
                }
            }
        }
        Ok(())
    }
}

/// Consumes `*`, `+`, `?` or a count in braces. Braces around anything else are ordinary characters to RE2.
fn repeat_operator(rest: &mut &str) -> Option<(u64, Option<u64>)> {
    let mut ahead = *rest;
    let bounds = match next(&mut ahead)? {
        '*' => (0, None),
        '+' => (1, None),
        '?' => (0, Some(1)),
        '{' => {
            let min = count(&mut ahead)?;
            let max = match eat(&mut ahead, ",") {
                false => Some(min),
                true if ahead.starts_with('}') => None,
                true => Some(count(&mut ahead)?),
            };
            eat(&mut ahead, "}").then_some((min, max))?
        }
        _ => return None,
    };
    *rest = ahead;
    Some(bounds)
}

/// A number of at most nine digits without leading zeros.
fn count(rest: &mut &str) -> Option<u64> {
    let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    *rest = after;
    if digits.len() > 9 || (digits.len() > 1 && digits.starts_with('0')) { None } else { digits.parse().ok() }
}

fn next(rest: &mut &str) -> Option<char> {
    let mut characters = rest.chars();
    let first = characters.next();
    *rest = characters.as_str();
    first
}

fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

/// The text between two positions in one pattern.
fn consumed<'a>(start: &'a str, rest: &str) -> &'a str {
    &start[..start.len() - rest.len()]
}
