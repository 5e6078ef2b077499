//! Numbers as people and their spreadsheets write them.

use anyhow::{Context, Result, ensure};

use crate::Addresses;
use crate::text::quoted;

/// What sets thousands apart in some locales, and is never a decimal mark.
pub const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// With or without `0x`.
pub fn hex(text: &str) -> Result<u64> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    let value = u64::from_str_radix(digits.unwrap_or(text), 16).ok();
    value.with_context(|| format!("{} is not hexadecimal, as 0x7f5707200000 is", quoted(text)))
}

pub fn addresses(start: &str, end: &str) -> Result<Addresses> {
    let (start, end) = (hex(start)?, hex(end)?);
    ensure!(
        start <= end,
        "{start:#x} is above {end:#x}; put the start first"
    );
    Ok(start..end)
}

/// Reads `text` with `mark`, a point or a comma, before its decimals. The other may group thousands.
pub fn decimal(text: &str, mark: char) -> Option<f64> {
    let (text, divisor) = match text.strip_suffix('%') {
        Some(percentage) => (percentage.trim_end(), 100.0),
        None => (text, 1.0),
    };
    let text = text.replace('−', "-");
    let (whole, decimals) = text.split_at(text.find(mark).unwrap_or(text.len()));
    let groups = Vec::from_iter(whole.split(|c| ".,".contains(c) || SPACERS.contains(&c)));
    if let [first, thousands @ ..] = &groups[..]
        && !thousands.is_empty()
    {
        let leads = matches!(first.trim_start_matches('-').parse(), Ok(1..=999u32));
        if !leads || thousands.iter().any(|group| group.len() != 3) {
            return None;
        }
    }
    let value: f64 = (groups.concat() + &decimals.replacen(mark, ".", 1))
        .parse()
        .ok()?;
    value.is_finite().then_some(value / divisor)
}

/// Drops the decimals, and stops at the ends of the type.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
pub fn truncated(value: f64) -> u64 {
    value as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_must_stand_between_thousands() {
        for (text, with_point, with_comma) in [
            ("0,25", None, Some(0.25)),
            ("0.250", Some(0.25), None),
            ("1,250", Some(1250.0), Some(1.25)),
            ("-1.250.000,5", None, Some(-1250000.5)),
            ("1 250", Some(1250.0), Some(1250.0)),
            ("1,5E+03", None, Some(1500.0)),
            ("12.5 %", Some(0.125), None),
            ("1.2.3", None, None),
            ("inf", None, None),
        ] {
            let read = (decimal(text, '.'), decimal(text, ','));
            assert_eq!(read, (with_point, with_comma), "{text}");
        }
    }
}
