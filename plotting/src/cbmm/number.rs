//! Numbers as people and their spreadsheets write them.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use crate::cbmm::Addresses;
use crate::text::quoted;

/// What sets thousands apart in some locales, and is never a decimal mark.
pub const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// The range in which an `f64` holds every whole number.
const EXACT: Range<f64> = 0.0..(1u64 << f64::MANTISSA_DIGITS) as f64;

/// What follows `0x`, if the text begins so.
pub fn hex_digits(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or(text.strip_prefix("0X"))
}

/// Reads a hexadecimal number, with or without `0x`.
pub fn hex(text: &str) -> Result<u64> {
    let value = u64::from_str_radix(hex_digits(text).unwrap_or(text), 16).ok();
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
    let is_separator = |c| ".,".contains(c) || SPACERS.contains(&c);
    let groups: Vec<_> = whole.split(is_separator).collect();
    if let [first, thousands @ ..] = &groups[..]
        && !thousands.is_empty()
    {
        let leads = matches!(first.trim_start_matches('-').parse(), Ok(1..=999u32));
        let is_three_digits = |group: &&str| group.len() == 3 && group.parse::<u16>().is_ok();
        if !leads || !thousands.iter().all(is_three_digits) {
            return None;
        }
    }
    let plain = groups.concat() + &decimals.replacen(mark, ".", 1);
    let value: f64 = plain.parse().ok()?;
    value.is_finite().then_some(value / divisor)
}

/// A whole number as C writes it, or as a spreadsheet has formatted it: `500000.0` or `5,00E+05`.
pub fn whole(text: &str) -> Result<u64> {
    let shown = quoted(text);
    let value = if let Some(digits) = hex_digits(text) {
        u64::from_str_radix(digits, 16).ok()
    } else if text.bytes().all(|byte| byte.is_ascii_digit()) {
        u64::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok()
    } else {
        let readings = ['.', ','].into_iter().flat_map(|mark| decimal(text, mark));
        let Ok(value) = readings.dedup().at_most_one() else {
            bail!("{shown} may have decimals or thousands; write it with digits alone");
        };
        let is_whole = |it: &f64| it.fract() == 0.0 && EXACT.contains(it) && !text.ends_with('%');
        value.filter(is_whole).map(truncated)
    };
    value.with_context(|| {
        format!("{shown} must be a whole number of 64 bits: decimal, 0x hexadecimal or 0 octal")
    })
}

/// Whether an exponent stands for digits that are not written, as in `1.40012E+14`.
pub fn may_be_rounded(text: &str) -> bool {
    let Some((mantissa, exponent)) = text.split_once(['e', 'E']) else {
        return false;
    };
    let (_, decimals) = mantissa.split_once(['.', ',']).unwrap_or_default();
    (exponent.parse()).is_ok_and(|places: usize| places > decimals.len())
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
            ("1.2E5", Some(120000.0), None),
            ("inf", None, None),
        ] {
            let read = (decimal(text, '.'), decimal(text, ','));
            assert_eq!(read, (with_point, with_comma), "{text}");
        }
    }
}
