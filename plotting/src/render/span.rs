//! Where values fall on an axis.

use formats::size::{MIB, Size};

use crate::Scale;
use crate::cbmm::number::truncated;

/// The top of a [`Scale::Nines`] axis is 99.999%.
const NINES: f64 = 5.0;

/// The stretch of values that an axis covers, in the coordinates given to the library.
#[derive(Clone, Copy)]
pub struct Span {
    pub scale: Scale,
    pub low: f64,
    pub high: f64,
}

impl Span {
    pub fn new(scale: Scale, values: impl Iterator<Item = f64>) -> Self {
        let (mut least, mut most, mut lowest) = (f64::INFINITY, 0f64, 0f64);
        for value in values {
            lowest = lowest.min(value);
            if value > 0.0 {
                (least, most) = (least.min(value), most.max(value));
            }
        }
        if most == 0.0 {
            (least, most) = (1.0, 1.0);
        }
        let (low, high) = match scale {
            Scale::Linear => (lowest * 1.02, most * 1.02),
            Scale::Count => (least - 0.6, most + 0.6),
            Scale::Log => (
                round_numbers_around(least / 1.05).0,
                round_numbers_around(most * 1.05).1,
            ),
            Scale::Sizes | Scale::Doublings => {
                let margin = ((most / least).log2() * 0.05).max(0.25);
                (doublings(least) - margin, doublings(most) + margin)
            }
            Scale::Percent => (0.0, 102.0),
            Scale::Nines => (0.0, NINES),
        };
        Self { scale, low, high }
    }

    pub fn place(&self, value: f64) -> f64 {
        let position = match self.scale {
            Scale::Nines => -(1.0 - value / 100.0).max(0.0).log10(),
            Scale::Sizes | Scale::Doublings => doublings(value),
            _ => value,
        };
        position.clamp(self.low, self.high)
    }

    /// Which of `steps` along the axis a position is nearest.
    pub fn spot(&self, position: f64, steps: f64) -> u64 {
        let fraction = match self.scale {
            Scale::Log => (position / self.low).ln() / (self.high / self.low).ln(),
            _ => (position - self.low) / (self.high - self.low),
        };
        (fraction * steps).round().to_bits()
    }

    pub fn tick_step(&self) -> Option<f64> {
        match self.scale {
            Scale::Linear | Scale::Log => None,
            Scale::Count | Scale::Sizes | Scale::Doublings => {
                Some(((self.high - self.low) / 16.0).ceil())
            }
            Scale::Percent => Some(20.0),
            Scale::Nines => Some(1.0),
        }
    }

    pub fn tick_label(self, position: f64) -> String {
        let value = match self.scale {
            Scale::Nines => 100.0 - 10f64.powf(2.0 - position),
            Scale::Sizes => {
                return Size::mib(truncated(undoubled(position) / MIB as f64 + 0.5)).to_string();
            }
            Scale::Doublings => undoubled(position).round(),
            _ => position,
        };
        // Written out in full, such numbers would run into one another.
        if value.abs() >= 1e6 || (1e-12..9e-5).contains(&value.abs()) {
            let digits = format!("{value:.3e}");
            let (mantissa, exponent) = digits.split_once('e').unwrap_or_default();
            return format!("{}e{exponent}", trimmed(mantissa));
        }
        trimmed(&format!("{value:.9}")).into()
    }
}

/// Counted from a half, because the library would add a tick of its own at a position of zero.
fn doublings(value: f64) -> f64 {
    value.log2() + 1.0
}

fn undoubled(position: f64) -> f64 {
    (position - 1.0).exp2()
}

fn trimmed(decimal: &str) -> &str {
    decimal.trim_end_matches('0').trim_end_matches('.')
}

/// The neighbours of `value` in the sequence 1, 2, 5, 10, 20 and so on.
fn round_numbers_around(value: f64) -> (f64, f64) {
    let decade = 10f64.powf(value.log10().floor());
    let (below, above) = match value / decade {
        ..2.0 => (1.0, 2.0),
        2.0..5.0 => (2.0, 5.0),
        _ => (5.0, 10.0),
    };
    (below * decade, above * decade)
}
