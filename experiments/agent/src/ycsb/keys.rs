//! Which record an operation goes to.

use fastrand::Rng;
use formats::ycsb::Distribution;

/// YCSB's.
const SKEW: f64 = 0.99;
/// A prime above any count of records, so that multiplying by it shuffles them.
const SCRAMBLE: u128 = 11_400_714_819_323_198_549;

pub struct Keys {
    loaded: u64,
    distribution: Distribution,
    zipfian: Zipfian,
}

impl Keys {
    pub fn new(loaded: u64, distribution: Distribution) -> Self {
        Self {
            loaded,
            distribution,
            zipfian: Zipfian::new(loaded),
        }
    }

    /// `records` includes those inserted since the load.
    pub fn next(&self, records: u64, random: &mut Rng) -> u64 {
        match self.distribution {
            Distribution::Uniform => random.u64(..records),
            Distribution::Latest => (records - 1).saturating_sub(self.zipfian.rank(random)),
            // The popular keys are scattered among the others.
            Distribution::Zipfian => {
                let key = u128::from(self.zipfian.rank(random)) * SCRAMBLE;
                (key % u128::from(self.loaded))
                    .try_into()
                    .expect("it is below the count")
            }
        }
    }
}

/// Ranks from 0, by the method of Gray et al. (SIGMOD 1994).
struct Zipfian {
    count: f64,
    zeta: f64,
    eta: f64,
}

/// The sum of the first `count` weights. An integral stands in for all but the heaviest.
fn zeta(count: u64) -> f64 {
    let summed = count.min(1000);
    let area = |to: u64| (to as f64 + 0.5).powf(1.0 - SKEW) / (1.0 - SKEW);
    (1..=summed)
        .map(|rank| (rank as f64).powf(-SKEW))
        .sum::<f64>()
        + area(count)
        - area(summed)
}

impl Zipfian {
    fn new(records: u64) -> Self {
        let (count, all) = (records as f64, zeta(records));
        let eta = (1.0 - (2.0 / count).powf(1.0 - SKEW)) / (1.0 - zeta(2) / all);
        Self {
            count,
            zeta: all,
            eta,
        }
    }

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
    fn rank(&self, random: &mut Rng) -> u64 {
        let share = random.f64();
        match share * self.zeta {
            ..1.0 => 0,
            weight if weight < 1.0 + 0.5f64.powf(SKEW) => 1,
            _ => (self.count * (self.eta * (share - 1.0) + 1.0).powf(1.0 / (1.0 - SKEW))) as u64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn popularity_falls_as_zipf_says_and_is_scattered() {
        let (keys, mut random) = (Keys::new(5000, Distribution::Zipfian), Rng::with_seed(1));
        let mut counts = vec![0.0f64; 5000];
        for _ in 0..500_000 {
            counts[usize::try_from(keys.next(5000, &mut random)).unwrap()] += 1.0 / 500_000.0;
        }
        assert!(counts[1..100].iter().sum::<f64>() < 0.05);

        counts.sort_by(|a, b| b.total_cmp(a));
        let weight = |ranks: u32| (1..=ranks).map(|n| f64::from(n).powf(-SKEW)).sum::<f64>();
        for top in [1, 2, 50, 500] {
            let share = counts[..top as usize].iter().sum::<f64>();
            assert!((share - weight(top) / weight(5000)).abs() < 0.02, "{top}");
        }
    }

    #[test]
    fn the_latest_record_is_the_most_popular() {
        let (keys, mut random) = (Keys::new(5000, Distribution::Latest), Rng::with_seed(1));
        let newest = (0..10_000).filter(|_| keys.next(6000, &mut random) == 5999);
        assert!((950..1150).contains(&newest.count()));
    }

    #[test]
    fn few_records_are_all_in_range() {
        let mut random = Rng::with_seed(1);
        for records in 1..5 {
            let keys = Keys::new(records, Distribution::Zipfian);
            assert!((0..1000).all(|_| keys.next(records, &mut random) < records));
        }
    }
}
