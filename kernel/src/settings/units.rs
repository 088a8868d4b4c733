//! Sizes and times, as people type them.

use core::time::Duration;

/// A number, perhaps with a fraction, times the factor of the unit after it. Zero needs no unit.
fn quantity(text: &str, factor_of: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number: f64 = number.trim().parse().ok()?;
    let factor = if number == 0.0 && unit.is_empty() { 0 } else { factor_of(&unit.to_lowercase())? };
    let value = number * factor as f64;
    (0.0..u64::MAX as f64).contains(&value).then_some((value + 0.5) as u64)
}

/// Bytes. `K`, `KB` and `KiB` are all 1,024.
pub fn size(text: &str) -> Result<usize, &'static str> {
    let factor_of = |unit: &str| {
        let prefix = unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(unit);
        ["", "k", "m", "g"].iter().position(|&known| known == prefix).map(|power| 1 << (10 * power))
    };
    quantity(text, factor_of).map(|bytes| bytes as usize).ok_or("expected a size such as 512K or 2M")
}

/// A time, which needs its unit.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let factor_of = |unit: &str| match unit {
        "ns" => Some(1),
        "us" | "µs" | "μs" => Some(1_000),
        "ms" => Some(1_000_000),
        "s" | "sec" => Some(1_000_000_000),
        _ => None,
    };
    quantity(text, factor_of).map(Duration::from_nanos).ok_or("expected a time such as 500us, 10ms or 1s")
}
