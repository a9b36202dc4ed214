//! Damages samples at random. Coverage-guided fuzzers need a nightly compiler; this runs among the other tests.

use fastrand::Rng;
use serde_json::{Value, json};

/// Pieces that mean something to one of the parsers, and those that trip up slicing and arithmetic.
const PIECES: [&str; 48] = [
    "\0",
    "\n",
    "\r\n",
    "\t",
    " ",
    "\"",
    "'",
    "\\",
    "\\0",
    "\\999",
    ".",
    "..",
    "*",
    "*.",
    ",",
    "=",
    "+",
    "-",
    ":",
    "/",
    "%",
    "$",
    "$1",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "{99999}",
    "<",
    "&",
    "#",
    "|",
    "---\n",
    "&a [*a]",
    "!!",
    "é",
    "İ",
    "\u{feff}",
    "😀",
    "0",
    "-1",
    "1e999",
    "65536",
    "4294967296",
    "9223372036854775807",
    "18446744073709551616",
];

/// One fuzzer for each case. `PORTICO_FUZZ_SCALE` multiplies their number, and `PORTICO_FUZZ_SEED` is the first seed.
pub fn cases(count: u64) -> impl Iterator<Item = Fuzzer> {
    let setting = |name: &str| std::env::var(name).ok()?.parse::<u64>().ok();
    let (first, scale) = (setting("PORTICO_FUZZ_SEED").unwrap_or(0), setting("PORTICO_FUZZ_SCALE").unwrap_or(1));
    (first..first + count * scale).map(|seed| Fuzzer { seed, random: Rng::with_seed(seed) })
}

pub struct Fuzzer {
    seed: u64,
    pub random: Rng,
}

impl Fuzzer {
    pub fn pick<'a, T>(&mut self, options: &'a [T]) -> &'a T {
        &options[self.random.usize(..options.len())]
    }

    pub fn bytes(&mut self, sample: &[u8]) -> Vec<u8> {
        let mut bytes = sample.to_vec();
        for _ in 0..*self.pick(&[1, 1, 1, 2, 3, 8]) {
            let start = self.random.usize(..=bytes.len());
            let length = *self.pick(&[0, 1, 1, 2, 8, 64]);
            let span = start..bytes.len().min(start + length);
            let new = match self.random.u8(..10) {
                0 => Vec::new(),
                1 => bytes[span.clone()].repeat(*self.pick(&[2, 3, 300])),
                2 | 3 => span.clone().map(|_| self.random.u8(..)).collect(),
                4 => span.clone().map(|at| bytes[at] ^ (1 << self.random.u8(..8))).collect(),
                5 => sample.iter().skip(self.random.usize(..=sample.len())).take(length).copied().collect(),
                6 if self.random.bool() => {
                    bytes.truncate(start);
                    continue;
                }
                _ => self.pick(&PIECES).as_bytes().to_vec(),
            };
            bytes.splice(span, new);
        }
        bytes
    }

    pub fn text(&mut self, sample: &str) -> String {
        String::from_utf8_lossy(&self.bytes(sample.as_bytes())).into_owned()
    }

    /// Changes one place, mostly to something of the same type, so that the damage gets past the outer checks.
    pub fn json(&mut self, value: &mut Value) {
        let children: Vec<&mut Value> = match value {
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(fields) => fields.values_mut().collect(),
            _ => Vec::new(),
        };
        if self.random.u8(..16) > 0 {
            // By size, or deep fields would hardly ever be reached.
            let mut left = self.random.usize(..=children.iter().map(|child| size(child)).sum::<usize>());
            for child in children {
                match left.checked_sub(size(child) + 1) {
                    Some(rest) => left = rest,
                    None => return self.json(child),
                }
            }
        }
        *value = match (value.take(), self.random.u8(..8)) {
            (Value::String(text), 1..) => self.text(&text).into(),
            (Value::String(text), 0) if self.random.bool() => {
                let unit = text.trim_start_matches(|it: char| it.is_ascii_digit());
                format!("{}{unit}", self.pick(&PIECES[41..])).into()
            }
            (Value::Number(_), 1..) => {
                (*self.pick(&[0, -1, 1, 65_536, u32::MAX.into(), i32::MAX.into(), i64::MAX])).into()
            }
            (Value::Bool(it), 1..) => (!it).into(),
            (Value::Array(items), 2..) => items.iter().chain(&items).cloned().collect(),
            _ => self.pick(&[json!(null), json!([]), json!({}), json!(""), json!(0.5), json!([null])]).clone(),
        };
    }
}

fn size(value: &Value) -> usize {
    let children =
        value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|it| it.values()));
    1 + children.map(size).sum::<usize>()
}

impl Drop for Fuzzer {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("to repeat this case first: PORTICO_FUZZ_SEED={}", self.seed);
        }
    }
}
