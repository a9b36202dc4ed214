//! Quantities of resources, which a user may write as numbers or as strings.

use serde_json::Value;

pub fn text(quantity: &Value) -> String {
    quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned)
}

pub fn amount(quantity: &Value) -> Option<f64> {
    let text = text(quantity);
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let suffix = &text[number.len()..];
    let binary =
        ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).map(|(unit, power)| (unit, 1024f64.powi(power)));
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..);
    let mut units = binary.chain(decimal.map(|(unit, power)| (unit, 1000f64.powi(power))));
    Some(number.parse::<f64>().ok()? * units.find(|(unit, _)| *unit == suffix)?.1)
}
