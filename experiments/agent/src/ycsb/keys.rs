//! Which record an operation goes to, as YCSB's core workload chooses it.

use fastrand::Rng;
use formats::ycsb::Distribution;

const SKEW: f64 = 0.99;
/// YCSB hashes this many ranks onto the records, however few those are. The long tail then falls
/// evenly on all records, so the load is far less skewed than with one rank for each record.
const SCRAMBLED_RANKS: u64 = 10_000_000_000;

pub enum Keys {
    Uniform { loaded: u64 },
    Scrambled { ranks: Zipfian, keys: u64 },
    Latest { ages: Zipfian },
}

impl Keys {
    /// `insertions` is how many records are expected to join the `loaded` ones.
    pub fn new(loaded: u64, insertions: u64, distribution: Distribution) -> Self {
        match distribution {
            Distribution::Uniform => Self::Uniform { loaded },
            Distribution::Zipfian => Self::Scrambled {
                ranks: Zipfian::new(SCRAMBLED_RANKS),
                // YCSB leaves this room, so that insertions do not change which keys are popular.
                keys: loaded + 2 * insertions + 1,
            },
            Distribution::Latest => Self::Latest {
                ages: Zipfian::new(loaded),
            },
        }
    }

    /// `records` includes those inserted since the load.
    pub fn next(&mut self, records: u64, random: &mut Rng) -> u64 {
        match self {
            Self::Uniform { loaded } => random.u64(..*loaded),
            Self::Scrambled { ranks, keys } => loop {
                let key = scramble(ranks.draw(random)) % *keys;
                if key < records {
                    return key;
                }
            },
            Self::Latest { ages } => {
                ages.grow_to(records);
                (records - 1).saturating_sub(ages.draw(random))
            }
        }
    }
}

/// FNV-1a, less the sign that the hash has in Java.
fn scramble(rank: u64) -> u64 {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    for byte in rank.to_le_bytes() {
        hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    }
    hash.cast_signed().unsigned_abs()
}

/// Ranks from 0, by the method of Gray et al. (SIGMOD 1994).
pub struct Zipfian {
    count: u64,
    zeta: f64,
    eta: f64,
}

impl Zipfian {
    fn new(count: u64) -> Self {
        Self::with_zeta(count, zeta(count))
    }

    fn with_zeta(count: u64, zeta: f64) -> Self {
        let eta = (1.0 - (2.0 / count as f64).powf(1.0 - SKEW)) / (1.0 - (1.0 + weight(2)) / zeta);
        Self { count, zeta, eta }
    }

    fn grow_to(&mut self, count: u64) {
        if count > self.count {
            let added: f64 = (self.count + 1..=count).map(weight).sum();
            *self = Self::with_zeta(count, self.zeta + added);
        }
    }

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
    fn draw(&self, random: &mut Rng) -> u64 {
        let share = random.f64();
        if share * self.zeta < 1.0 {
            0
        } else if share * self.zeta < 1.0 + weight(2) {
            1
        } else {
            let position = (self.eta * (share - 1.0) + 1.0).powf(1.0 / (1.0 - SKEW));
            (self.count as f64 * position) as u64
        }
    }
}

/// The weight of the `nth` most popular item, from 1.
fn weight(nth: u64) -> f64 {
    (nth as f64).powf(-SKEW)
}

/// The sum of the first `count` weights. An integral stands in for all but the heaviest.
fn zeta(count: u64) -> f64 {
    let summed = count.min(1000);
    let area = |to: u64| (to as f64 + 0.5).powf(1.0 - SKEW) / (1.0 - SKEW);
    (1..=summed).map(weight).sum::<f64>() + area(count) - area(summed)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often each of `records` is drawn.
    fn counts(keys: &mut Keys, records: u64, draws: u32, seed: u64) -> Vec<u32> {
        let mut random = Rng::with_seed(seed);
        let mut counts = vec![0; records.try_into().unwrap()];
        for _ in 0..draws {
            counts[usize::try_from(keys.next(records, &mut random)).unwrap()] += 1;
        }
        counts
    }

    #[test]
    fn over_a_third_of_requests_miss_the_hottest_quarter() {
        let mut keys = Keys::new(1_000_000, 0, Distribution::Zipfian);
        // Separate draws choose the hot records, or luck would pass for popularity.
        let popularity = counts(&mut keys, 1_000_000, 20_000_000, 1);
        let requests = counts(&mut keys, 1_000_000, 1_000_000, 2);
        let mut records: Vec<_> = popularity.into_iter().zip(requests).collect();
        records.sort_by_key(|&(popularity, _)| popularity);
        let misses: u32 = records[..750_000].iter().map(|record| record.1).sum();
        assert!((330_000..390_000).contains(&misses), "{misses}");
    }

    #[test]
    fn the_hottest_record_is_ycsbs() {
        assert!((zeta(SCRAMBLED_RANKS) - 26.469_028).abs() < 1e-5);
        // YCSB hashes rank 0 to 6284781860667377211, and spreads 1,000 records over 1,001 keys.
        let hottest = 6_284_781_860_667_377_211 % 1001;
        let counts = counts(
            &mut Keys::new(1000, 0, Distribution::Zipfian),
            1000,
            100_000,
            1,
        );
        assert!((3600..4100).contains(&counts[hottest]));
    }

    #[test]
    fn only_the_skewed_distributions_reach_inserted_records() {
        let inserted = |distribution| {
            let counts = counts(&mut Keys::new(1000, 500, distribution), 1500, 100_000, 1);
            counts[1000..].iter().filter(|&&count| count > 0).count()
        };
        assert_eq!(inserted(Distribution::Zipfian), 500);
        assert_eq!(inserted(Distribution::Latest), 500);
        assert_eq!(inserted(Distribution::Uniform), 0);
    }

    #[test]
    fn popularity_falls_with_age_over_all_records() {
        let mut keys = Keys::new(100, 4900, Distribution::Latest);
        let counts = counts(&mut keys, 5000, 500_000, 1);
        let weight = |ranks: u32| (1..=ranks).map(|n| f64::from(n).powf(-SKEW)).sum::<f64>();
        for newest in [1, 2, 50, 500] {
            let drawn: u32 = counts.iter().rev().take(newest as usize).sum();
            let expected = weight(newest) / weight(5000);
            assert!(
                (f64::from(drawn) / 500_000.0 - expected).abs() < 0.02,
                "{newest}"
            );
        }
    }

    #[test]
    fn few_records_are_all_drawn() {
        for distribution in [Distribution::Zipfian, Distribution::Latest] {
            for records in 1..5 {
                let counts = counts(&mut Keys::new(records, 3, distribution), records, 1000, 1);
                assert!(!counts.contains(&0), "{counts:?}");
            }
        }
    }
}
