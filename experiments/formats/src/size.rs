//! Amounts of memory as people type them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const TIB: u64 = 1 << 40;
pub const PAGE: u64 = 4 * KIB;

/// A whole number of MiB, from 1 MiB to 120 TiB. It is stored as bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Size(u64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SizeError {
    #[error("not a size; write a number of GiB, or a number and M, G or T, as in 64, 512M or 1.5T")]
    Malformed,
    #[error("a comma is ambiguous; write decimals with a point (1.5T) and thousands bare (1500G)")]
    Comma,
    #[error("a size must be more than zero, and at least 1M")]
    TooSmall,
    #[error("too large; the limit is {}", Size::MAX)]
    TooLarge,
}

impl Size {
    /// What QEMU can map, in pieces of 4 TiB, beside itself in its 128 TiB of addresses.
    pub const MAX: Size = Size(120 * TIB);

    pub const fn mib(count: u64) -> Size {
        Size(count * MIB)
    }

    pub const fn gib(count: u64) -> Size {
        Size(count * GIB)
    }

    pub const fn bytes(self) -> u64 {
        self.0
    }
}

impl FromStr for Size {
    type Err = SizeError;

    fn from_str(text: &str) -> Result<Size, SizeError> {
        if text.contains(',') {
            return Err(SizeError::Comma);
        }
        let text = text.trim().to_ascii_lowercase();
        let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = &text[..text.len() - suffix.len()];
        let unit = match suffix.trim_start() {
            "m" | "mb" | "mib" => MIB,
            "" | "g" | "gb" | "gib" => GIB,
            "t" | "tb" | "tib" => TIB,
            _ => return Err(SizeError::Malformed),
        };
        let bytes = number.parse::<f64>().map_err(|_| SizeError::Malformed)? * unit as f64;
        if bytes < MIB as f64 {
            return Err(SizeError::TooSmall);
        }
        if bytes > Size::MAX.0 as f64 {
            return Err(SizeError::TooLarge);
        }
        #[expect(
            clippy::cast_possible_truncation,
            clippy::cast_sign_loss,
            reason = "in range"
        )]
        Ok(Size::mib((bytes / MIB as f64).round() as u64))
    }
}

/// The shortest exact spelling without a decimal point, which parses back.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            bytes if bytes.is_multiple_of(TIB) => write!(f, "{}T", bytes / TIB),
            bytes if bytes.is_multiple_of(GIB) => write!(f, "{}G", bytes / GIB),
            bytes => write!(f, "{}M", bytes / MIB),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings() {
        for (text, mib) in [
            ("64", 64 << 10),
            ("512M", 512),
            ("512 mb", 512),
            (" 64GiB ", 64 << 10),
            ("1.5T", 3 << 19),
            (".5", 512),
            ("0.1G", 102),
            ("64t", 64 << 20),
        ] {
            assert_eq!(text.parse(), Ok(Size::mib(mib)), "{text}");
        }
    }

    #[test]
    fn refusals() {
        use SizeError::*;
        for (text, error) in [
            ("0", TooSmall),
            ("0.0001", TooSmall),
            ("99999999T", TooLarge),
            ("99999999999999999999999999", TooLarge),
            ("120.1T", TooLarge),
            ("1,5T", Comma),
            ("", Malformed),
            ("-1", Malformed),
            ("1e3", Malformed),
            ("inf", Malformed),
            ("1.2.3", Malformed),
            ("4K", Malformed),
            ("４", Malformed),
        ] {
            assert_eq!(text.parse::<Size>(), Err(error), "{text}");
        }
    }

    #[test]
    fn display_parses_back() {
        for size in (0..=26)
            .flat_map(|shift| [1 << shift, (1 << shift) / 3 + 1])
            .map(Size::mib)
        {
            assert_eq!(size.to_string().parse(), Ok(size));
        }
    }
}
