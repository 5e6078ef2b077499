//! How the host's costs grow as the guest fills new memory, and so how far it could go.

use formats::Size;
use formats::message::Spread;
use formats::size::{GIB, MIB, TIB};

use crate::plan::IDLE_PER_TIB;

/// A slope over less than this says more about the guest's kernel than about its data.
const LEAST_SPAN: u64 = GIB / 2;

/// Bytes of new memory that had been evicted, and what the host had spent by then.
#[derive(Default)]
pub struct Growth(Vec<(u64, u64)>);

impl Growth {
    pub fn add(&mut self, filled: u64, cost: u64) {
        // Kept sparse, since a run may last for days.
        let is_news = |&(last, _): &(u64, u64)| filled > last + (last / 64).max(256 * MIB);
        if self.0.last().is_none_or(is_news) {
            self.0.push((filled, cost));
        }
    }

    /// Over the later half of the fill, which leaves out the boot. It is the median slope, since
    /// the guest's kernel comes and goes in steps that dwarf what regular data costs.
    pub fn bytes_per_tib(&self) -> Option<u64> {
        let &(filled, _) = self.0.last()?;
        let later = &self.0[self.0.partition_point(|point| point.0 < filled / 2)..];
        let slope = |pair: &[(u64, u64)]| {
            scaled(
                pair[1].1.saturating_sub(pair[0].1),
                TIB,
                pair[1].0 - pair[0].0,
            )
        };
        let slopes = || later.windows(2).map(slope).collect();
        (filled - later[0].0 >= LEAST_SPAN).then(|| Spread::of(slopes()).median)
    }

    /// If the host has `room` in all. A larger fill needs a larger guest, which costs too.
    pub fn largest_fill(&self, room: u64) -> Option<u64> {
        let &(filled, cost) = self.0.last()?;
        let more = scaled(
            room.saturating_sub(cost),
            TIB,
            self.bytes_per_tib()? + IDLE_PER_TIB,
        );
        Some(filled.saturating_add(more).min(Size::MAX.bytes()))
    }
}

fn scaled(value: u64, times: u64, over: u64) -> u64 {
    let exact = u128::from(value) * u128::from(times) / u128::from(over);
    exact.try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slope_leaves_out_the_boot_and_the_estimate_follows_it() {
        let mut growth = Growth::default();
        growth.add(0, 0);
        growth.add(GIB / 4, 50 * MIB);
        assert_eq!(growth.bytes_per_tib(), None);

        // Part of the guest's kernel is brought back in along the way.
        let kernel = |gib| if gib < 6 { 70 } else { 50 };
        (1..=8).for_each(|gib| growth.add(gib * GIB, (kernel(gib) + gib) * MIB));
        // Reading the data back fills nothing new.
        growth.add(8 * GIB, 40 * MIB);
        assert_eq!(growth.bytes_per_tib(), Some(GIB));
        let room = 58 * MIB + 2 * (GIB + IDLE_PER_TIB);
        assert_eq!(growth.largest_fill(room), Some(8 * GIB + 2 * TIB));
        assert_eq!(growth.largest_fill(TIB), Some(Size::MAX.bytes()));
    }
}
