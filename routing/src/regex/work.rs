//! An upper bound on the work of running a pattern against the longest text that a client may send.
//!
//! RE2 follows every way through a pattern at once, so it visits each position of the pattern once for each offset of
//! the text at which that position can be reached. In `[a-z]{1000}` that is one offset; after `.*` it is all of them.

/// What a request's headers may take by default.
const LONGEST_TEXT: u64 = 96 << 10;

/// Fewer plain alternatives than this are no list.
const SHORTEST_LIST: u64 = 16;
/// Most words of a list fail at their first byte. In Envoy, this many of their positions cost what one other does.
const LIST_POSITIONS_PER_PASS: u64 = 4;

/// The alternatives of a group that are plain text, such as the names of crawlers.
#[derive(Clone, Copy, Default)]
pub(super) struct Words {
    count: u64,
    positions: u64,
}

impl Words {
    pub fn and(self, word: Work) -> Self {
        Self { count: self.count + 1, positions: self.positions + word.positions }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    /// How many positions can be active at once, if every offset is a possible start.
    positions: u64,
    /// The visits beyond one for each position, from a single start.
    revisits: u64,
    shortest: u64,
    longest: u64,
    /// By how many bytes the offset that a sequence has reached can vary.
    spread: u64,
    /// Whether the pieces since the offset began to vary can match a slash.
    leaves_segment: bool,
    matches_slash: bool,
    is_slash: bool,
}

impl Work {
    /// Something that takes no byte, such as an anchor or a group's brackets.
    pub fn marker() -> Self {
        Self { positions: 1, ..Self::default() }
    }

    pub fn class(matches_slash: bool) -> Self {
        Self { positions: 1, shortest: 1, longest: 1, matches_slash, ..Self::default() }
    }

    /// A run of plain characters is active at several positions only where its first character occurs again.
    pub fn character(character: char, first_of_run: Option<char>) -> Self {
        let can_restart = first_of_run.is_none_or(|first| !first.is_ascii() || first.eq_ignore_ascii_case(&character));
        Self { positions: can_restart.into(), is_slash: character == '/', ..Self::class(character == '/') }
    }

    /// How many times over the longest text may be read.
    pub fn passes(self) -> u64 {
        self.revisits.min(self.positions.saturating_mul(LONGEST_TEXT)).div_ceil(LONGEST_TEXT)
    }

    fn slack(self) -> u64 {
        (self.longest - self.shortest).min(LONGEST_TEXT)
    }

    pub fn then(self, next: Self) -> Self {
        // Whatever `[^/]+` has taken, the slash after it can only be the next one in the text.
        let ends_segment = next.is_slash && !self.leaves_segment;
        let spread = if ends_segment { 0 } else { (self.spread + next.slack()).min(LONGEST_TEXT) };
        let revisits = next.revisits.saturating_add(next.positions.saturating_mul(self.spread));
        Self {
            positions: self.positions.saturating_add(next.positions),
            revisits: self.revisits.saturating_add(revisits),
            shortest: self.shortest.saturating_add(next.shortest),
            longest: self.longest.saturating_add(next.longest),
            spread,
            leaves_segment: self.leaves_segment || (spread > 0 && next.matches_slash),
            matches_slash: self.matches_slash || next.matches_slash,
            is_slash: false,
        }
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            positions: self.positions.saturating_add(other.positions),
            revisits: self.revisits.saturating_add(other.revisits),
            shortest: self.shortest.min(other.shortest),
            longest: self.longest.max(other.longest),
            matches_slash: self.matches_slash || other.matches_slash,
            ..Self::default()
        }
    }

    /// The work of a group, of whose alternatives `words` are plain text.
    pub fn with_list_of(self, words: Words) -> Self {
        if words.count < SHORTEST_LIST {
            return self;
        }
        let others = self.positions.saturating_sub(words.positions);
        Self { positions: others.saturating_add(words.positions.div_ceil(LIST_POSITIONS_PER_PASS)), ..self }
    }

    /// Both counts are at most 1,000.
    pub fn repeated(self, least: u64, most: Option<u64>) -> Self {
        let (copies, each) = (most.unwrap_or(least).max(1), self.positions.max(1));
        // The start of each copy varies by the slack of those before it, and an endless last copy starts anywhere.
        let earlier: u64 = (0..copies).map(|before| (before * self.slack()).min(LONGEST_TEXT)).sum();
        let offsets = earlier + if most.is_none() { LONGEST_TEXT } else { 0 };
        Self {
            positions: each.saturating_mul(copies),
            revisits: self.revisits.saturating_mul(copies).saturating_add(each.saturating_mul(offsets)),
            shortest: self.shortest.saturating_mul(least),
            longest: most.map_or(u64::MAX, |most| self.longest.saturating_mul(most)),
            matches_slash: self.matches_slash,
            ..Self::default()
        }
    }
}
