//! Cutting a region into slices, each of which gets huge pages in a run of its own.

use anyhow::{Context, Result, ensure};

use crate::cbmm::{Addresses, HUGE_PAGE};

const MOST_SLICES: u64 = 100_000;

/// The first slice begins at 0, so that it takes in whatever lies below the region.
pub fn split(region: &Addresses, count: u64) -> Result<Vec<Addresses>> {
    ensure!(!region.is_empty(), "the end must be above the start");
    let (first, end) = (region.start / HUGE_PAGE, region.end.div_ceil(HUGE_PAGE));
    let pages = end - first;
    let most = MOST_SLICES.min(pages + 1);
    ensure!(
        (1..=most).contains(&count),
        "{pages} huge page(s) cannot make {count} slices; ask for 1 to {most}"
    );
    let width = match pages % count {
        0 => pages / count,
        _ => pages / (count - 1),
    };

    let (mut slices, mut start) = (Vec::new(), 0);
    for number in 1..=count {
        // Narrow slices lose so much to rounding that they would stop short of the end.
        let least = if number == count { end } else { 0 };
        let boundary = (first + number * width).max(least).checked_mul(HUGE_PAGE);
        let boundary =
            boundary.context("the slices would pass the highest address; lower the end")?;
        slices.push(start..boundary);
        start = boundary;
    }
    Ok(slices)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends(region: Addresses, count: u64) -> Vec<u64> {
        let slices = split(&region, count).unwrap();
        assert_eq!(slices[0].start, 0);
        assert!(slices.windows(2).all(|pair| pair[0].end == pair[1].start));
        slices
            .iter()
            .map(|slice| slice.end / HUGE_PAGE)
            .collect::<Vec<_>>()
    }

    #[test]
    fn slices_cover_the_region_in_whole_huge_pages() {
        let pages = |count: u64| 10 * HUGE_PAGE + 1..(10 + count) * HUGE_PAGE - 1;
        assert_eq!(ends(pages(6), 1), [16]);
        assert_eq!(ends(pages(6), 3), [12, 14, 16]);
        assert_eq!(ends(pages(7), 3), [13, 16, 19]);
        assert_eq!(ends(pages(5), 4), [11, 12, 13, 15]);
    }

    #[test]
    fn impossible_requests_are_refused() {
        for (end, count) in [(0, 1), (HUGE_PAGE, 0), (HUGE_PAGE, 3), (u64::MAX, 7)] {
            assert!(split(&(0..end), count).is_err(), "{end} {count}");
        }
    }
}
