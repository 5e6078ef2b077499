//! The longest stretches in which a vCPU took no interrupt, or would not reschedule.

use std::collections::{BTreeSet, HashMap};

use formats::sampling::{Delay, Stall, StallKind};

use super::Moment;
use crate::fidelity;

const KEPT_OF_EACH_KIND: usize = 10;

/// `moments` are in the order of their cores, parts and times.
pub fn longest(
    moments: &[Moment],
    stacks: &[Vec<String>],
    delays: &[Delay],
    tsc_khz: u64,
) -> Vec<Stall> {
    let state = |moment: &Moment| (moment.core, moment.part, moment.masked_after);
    let masked = (moments.chunk_by(|a, b| state(a) == state(b)))
        .filter(|stretch| stretch[0].masked_after.is_some())
        .map(|stretch| (StallKind::InterruptsOff, cycles(stretch), stretch));
    let delayed = delays.iter().map(|&Delay { core, from, to }| {
        let [from, to] =
            [from, to].map(|tsc| moments.partition_point(|it| (it.core, it.tsc) < (core, tsc)));
        let stretch = moments.get(from..to).unwrap_or_default();
        (StallKind::NoReschedule, cycles(stretch), stretch)
    });

    let is_long = |(_, _, stretch): &(_, _, &[Moment])| stretch.len() >= Stall::FEWEST_SAMPLES;
    let mut stretches: Vec<_> = masked.chain(delayed).filter(is_long).collect();
    stretches.sort_by_key(|&(_, cycles, _)| std::cmp::Reverse(cycles));

    let (mut stalls, mut seen) = (Vec::<Stall>::new(), BTreeSet::new());
    for (kind, cycles, stretch) in stretches {
        let Moment { part, core, .. } = stretch[0];
        let alike = stalls
            .iter()
            .filter(|it| (it.kind, it.part) == (kind, part));
        let function = culprit(stretch, stacks);
        if alike.count() < KEPT_OF_EACH_KIND && seen.insert((kind, part, function)) {
            stalls.push(Stall {
                kind,
                part,
                core,
                seconds: fidelity::seconds(cycles, tsc_khz),
                function: function.into(),
            });
        }
    }
    stalls
}

fn cycles(stretch: &[Moment]) -> u64 {
    stretch.iter().map(|moment| moment.cycles).sum()
}

/// The innermost frame that is on the stack for more than half of the stretch.
fn culprit<'a>(stretch: &[Moment], stacks: &'a [Vec<String>]) -> &'a str {
    let mut inclusive = HashMap::<&[String], u64>::new();
    for moment in stretch {
        let stack = &stacks[moment.stack];
        for depth in 1..=stack.len() {
            *inclusive.entry(&stack[..depth]).or_default() += moment.cycles;
        }
    }
    let half = cycles(stretch) / 2;
    let majorities = inclusive.into_iter().filter(|&(_, cycles)| cycles > half);
    let deepest = majorities
        .map(|(path, _)| path)
        .max_by_key(|path| path.len());
    deepest.and_then(<[String]>::last).map_or("", |frame| frame)
}

#[cfg(test)]
mod tests {
    use formats::sampling::Part;

    use super::*;

    /// A sample each millisecond. A letter is its function, and a digit its count of interrupts.
    fn stalls(samples: &str, delays: &[Delay]) -> Vec<(StallKind, String, f64)> {
        let stacks = ["a", "b", "c"].map(|leaf| vec!["walk".into(), leaf.into()]);
        let moment = |(millis, sample): (u64, &str)| Moment {
            part: Part::Workload,
            core: 0,
            tsc: millis * 1000,
            cycles: 1000,
            masked_after: sample[1..].parse().ok(),
            stack: usize::from(sample.as_bytes()[0] - b'a'),
        };
        let moments: Vec<_> = (0..).zip(samples.split(' ')).map(moment).collect();
        let stalls = longest(&moments, &stacks, delays, 1000).into_iter();
        stalls
            .map(|it| (it.kind, it.function, it.seconds))
            .collect()
    }

    #[test]
    fn an_interrupt_between_samples_ends_a_stretch() {
        let off = |function: &str, seconds| (StallKind::InterruptsOff, function.into(), seconds);
        assert_eq!(stalls("a1 a1 a1 a2 a2 a2 a a2", &[]), []);
        assert_eq!(stalls("c a1 a1 b1 a1 a1 c", &[]), [off("a", 0.005)]);
        assert_eq!(stalls("a1 b1 c1 a1", &[]), [off("walk", 0.004)]);
    }

    #[test]
    fn a_delay_is_named_by_the_samples_within_it() {
        let delay = |core| Delay {
            core,
            from: 2500,
            to: 6500,
        };
        let found = stalls("a a a b b b c a a", &[delay(0), delay(1)]);
        assert_eq!(found, [(StallKind::NoReschedule, "b".into(), 0.004)]);
    }
}
