//! Functions and stalls, in the order of how much their growth would cost a very large machine.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use formats::sampling::{Part, Stall, StallKind};
use formats::size::TIB;
use itertools::Itertools;
use serde::Serialize;

use super::Stacks;
use super::trend::{Point, Projection, Trend};
use crate::{Cell, Run, Table, statistics};

/// The largest machine for rent, and the largest for sale.
const TARGETS: [(&str, u64); 2] = [("At 32 TiB", 32 * TIB), ("At 64 TiB", 64 * TIB)];
/// At the largest size. A function with fewer is left out.
const FEWEST_SAMPLES: f64 = 10.0;
const CALLERS_SHOWN: usize = 2;

/// One part of runs that differ only in size.
#[derive(Serialize)]
pub struct Ranking {
    #[serde(flatten)]
    pub(super) whole: Series,
    /// Costliest first, at the largest size.
    functions: Vec<Function>,
    stalls: Vec<StallSeries>,
    /// Each size as it is written. Only bytes are projected.
    #[serde(skip)]
    sizes: Vec<String>,
    #[serde(skip)]
    is_of_bytes: bool,
}

#[derive(Serialize)]
pub(super) struct Series {
    #[serde(flatten)]
    pub trend: Trend,
    /// The mean at each size.
    seconds: BTreeMap<u64, f64>,
}

#[derive(Serialize)]
pub(super) struct Function {
    pub name: String,
    /// Of its own time, without that of its callees.
    #[serde(flatten)]
    pub series: Series,
    /// At the largest size.
    share: f64,
    /// Those of its heaviest stack, innermost first.
    pub callers: Vec<String>,
    pub seconds_at_32_tib: Option<Projection>,
    seconds_at_64_tib: Option<Projection>,
}

#[derive(Serialize)]
struct StallSeries {
    kind: StallKind,
    function: String,
    #[serde(flatten)]
    series: Series,
    /// The size at which a watchdog would report it. None runs during most of a boot.
    watchdog_bytes: Option<Projection>,
}

/// What one run contributes.
struct Sampled<'a> {
    size: u64,
    point: Point,
    stacks: Stacks,
    own_seconds: BTreeMap<String, f64>,
    stalls: Vec<&'a Stall>,
}

impl<'a> Sampled<'a> {
    fn new(size: u64, run: &'a Run, part: Part) -> Result<Self> {
        let (stacks, summary) = (Stacks::of(run)?.part(part), run.summary()?);
        let profile = summary.profile.as_ref().context("the run has no samples")?;
        let mut own_seconds = BTreeMap::new();
        for (stack, seconds) in &stacks.0 {
            *own_seconds.entry(leaf(stack).into()).or_default() += seconds;
        }
        Ok(Self {
            size,
            point: Point {
                size: size as f64,
                seconds: 0.0,
                sample_seconds: *profile
                    .effective_seconds
                    .get(&part)
                    .unwrap_or(&profile.sample_seconds),
                clock: summary.clock,
            },
            stacks,
            own_seconds,
            stalls: profile.stalls.iter().filter(|it| it.part == part).collect(),
        })
    }

    fn same_stall(&self, stall: &Stall) -> Option<&&Stall> {
        (self.stalls.iter()).find(|it| (it.kind, &it.function) == (stall.kind, &stall.function))
    }

    /// The most that `stall` can have been in a run that did not see it, so that growth is not
    /// overstated. Another function may have taken the blame for it.
    fn unseen_seconds(&self, stall: &Stall) -> f64 {
        let longest = self.stalls.iter().find(|it| it.kind == stall.kind);
        let too_short = Stall::FEWEST_SAMPLES as f64 * self.point.sample_seconds;
        longest
            .map_or(too_short, |it| it.seconds)
            .min(stall.seconds)
    }
}

fn leaf(stack: &str) -> &str {
    stack.rsplit(';').next().unwrap_or(stack)
}

impl Series {
    fn new(runs: &[Sampled], seconds: impl Fn(&Sampled) -> f64) -> Option<Self> {
        let point = |run: &Sampled| {
            (
                run.size,
                Point {
                    seconds: seconds(run),
                    ..run.point
                },
            )
        };
        let points = runs.iter().map(point).collect_vec();
        let by_size = points
            .iter()
            .map(|(size, it)| (*size, it.seconds))
            .into_group_map();
        Some(Self {
            trend: Trend::fit(&points.iter().map(|it| it.1).collect_vec())?,
            seconds: by_size
                .into_iter()
                .map(|(size, all)| (size, statistics::mean(all)))
                .collect(),
        })
    }
}

impl Function {
    /// One that is not shown to grow is taken to stay as it is.
    pub fn sure_cost(&self) -> f64 {
        (self.seconds_at_32_tib).map_or(self.series.trend.last_seconds(), |it| it.low)
    }
}

impl Ranking {
    /// `runs` come with their sizes, and `spell` writes one. There is none for a single size.
    pub fn new(
        runs: &[(u64, &Run)],
        part: Part,
        is_of_bytes: bool,
        spell: impl Fn(u64) -> String,
    ) -> Result<Option<Self>> {
        let runs = runs.iter().sorted_by_key(|run| run.0);
        let runs: Vec<_> = runs
            .map(|&(size, run)| Sampled::new(size, run, part))
            .try_collect()?;
        let whole = Series::new(&runs, |run| run.stacks.seconds());
        let Some((whole, largest)) = whole.zip(runs.last()) else {
            return Ok(None);
        };

        let heaviest = (largest
            .stacks
            .0
            .iter()
            .into_grouping_map_by(|(stack, _)| leaf(stack)))
        .max_by(|_, a, b| a.1.total_cmp(b.1));
        let function = |(name, _): (&String, _)| {
            let series = Series::new(&runs, |run| *run.own_seconds.get(name).unwrap_or(&0.0))?;
            let [seconds_at_32_tib, seconds_at_64_tib] = TARGETS.map(|(_, bytes)| {
                series
                    .trend
                    .seconds_at(bytes as f64)
                    .filter(|_| is_of_bytes)
            });
            let callers = heaviest[name.as_str()]
                .0
                .rsplit(';')
                .skip(1)
                .take(CALLERS_SHOWN);
            Some(Function {
                name: name.clone(),
                share: series.trend.last_seconds() / whole.trend.last_seconds(),
                series,
                callers: callers.map(String::from).collect(),
                seconds_at_32_tib,
                seconds_at_64_tib,
            })
        };
        let least = FEWEST_SAMPLES * largest.point.sample_seconds;
        let seen = largest
            .own_seconds
            .iter()
            .filter(|&(_, &seconds)| seconds >= least);
        let functions = seen
            .filter_map(function)
            .sorted_by(|a, b| b.share.total_cmp(&a.share));

        let stall = |stall: &&Stall| {
            let seconds = |run: &Sampled| {
                (run.same_stall(stall)).map_or_else(|| run.unseen_seconds(stall), |it| it.seconds)
            };
            let mut series = Series::new(&runs, seconds)?;
            let was_seen = |size| {
                runs.iter()
                    .any(|run| run.size == size && run.same_stall(stall).is_some())
            };
            series.seconds.retain(|&size, _| was_seen(size));
            let watchdog_bytes = series.trend.size_for(watchdog_seconds(stall.kind));
            Some(StallSeries {
                kind: stall.kind,
                function: stall.function.clone(),
                series,
                watchdog_bytes: watchdog_bytes.filter(|_| is_of_bytes && part == Part::Workload),
            })
        };
        Ok(Some(Self {
            functions: functions.collect(),
            stalls: largest.stalls.iter().filter_map(stall).collect(),
            sizes: whole.seconds.keys().map(|&size| spell(size)).collect(),
            whole,
            is_of_bytes,
        }))
    }

    /// Those that grow come first.
    pub(super) fn ranked(&self) -> impl Iterator<Item = &Function> {
        let key = |it: &Function| (it.series.trend.grows, it.sure_cost());
        (self.functions.iter()).sorted_by(|a, b| {
            let (a, b) = (key(a), key(b));
            b.0.cmp(&a.0).then(b.1.total_cmp(&a.1))
        })
    }

    pub fn has_growth(&self) -> bool {
        self.functions.iter().any(|it| it.series.trend.grows)
    }

    /// The first `count`, with their times in seconds.
    pub fn functions(&self, count: usize) -> Table {
        let row = |function: &Function| {
            let mut row = vec![("Function", Cell::text(&function.name))];
            row.extend(self.cells(&function.series));
            let projections = [function.seconds_at_32_tib, function.seconds_at_64_tib];
            for ((heading, _), projection) in TARGETS.into_iter().zip(projections) {
                row.extend(
                    self.is_of_bytes
                        .then(|| (heading, projected_seconds(projection))),
                );
            }
            row.push(("Called from", Cell::text(function.callers.join(" < "))));
            row
        };
        Table::of(self.ranked().take(count).map(row))
    }

    pub fn stalls(&self, count: usize) -> Table {
        let row = |stall: &StallSeries| {
            let mut row = vec![
                ("Stall", Cell::text(stall.kind.describe())),
                ("Function", Cell::text(&stall.function)),
            ];
            row.extend(self.cells(&stall.series));
            let size = projected(stall.watchdog_bytes, |bytes| {
                #[expect(
                    clippy::cast_possible_truncation,
                    clippy::cast_sign_loss,
                    reason = "it saturates"
                )]
                ByteSize(bytes as u64).to_string()
            });
            row.push(("Trips a watchdog at", size));
            row
        };
        Table::of(self.stalls.iter().take(count).map(row))
    }

    fn cells(&self, series: &Series) -> Vec<(&str, Cell)> {
        let times = self
            .whole
            .seconds
            .keys()
            .map(|size| Cell::number(series.seconds.get(size).copied(), 3));
        let mut cells = self
            .sizes
            .iter()
            .map(String::as_str)
            .zip(times)
            .collect_vec();
        cells.push(("Power", Cell::text(series.trend.describe())));
        cells
    }
}

/// Linux's defaults: a hard lockup after 10 s, and a soft one after 20 s, a second before RCU's warning.
fn watchdog_seconds(kind: StallKind) -> f64 {
    match kind {
        StallKind::InterruptsOff => 10.0,
        StallKind::NoReschedule => 20.0,
    }
}

pub(super) fn projected_seconds(projection: Option<Projection>) -> Cell {
    projected(projection, |seconds| {
        format!("{seconds:.*}", usize::from(seconds < 10.0))
    })
}

fn projected(projection: Option<Projection>, spell: impl Fn(f64) -> String) -> Cell {
    projection.map_or(Cell::Empty, |Projection { low, value, high }| {
        Cell::Text(format!(
            "{} ({} to {})",
            spell(value),
            spell(low),
            spell(high)
        ))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn growth_outranks_cost_and_a_stall_meets_its_watchdog() {
        let dir = tempfile::tempdir().unwrap();
        let run = |gib: u64| {
            let stall = json!({ "kind": "no_reschedule", "part": "workload", "core": 0, "seconds": gib as f64 / 51.2, "function": "walk" });
            let brief = json!({ "kind": "no_reschedule", "part": "workload", "core": 0, "seconds": 0.01, "function": format!("in_{gib}") });
            let summary = json!({ "clock": "counted", "profile": { "sample_seconds": 1e-4, "stalls": [stall, brief] } });
            let folded = format!(
                "boot;[kernel];early 99999\nworkload;[kernel];fixed 90000\nworkload;[kernel];offline;walk {}\n",
                gib * 200
            );
            let stem = dir.path().join(gib.to_string());
            std::fs::write(stem.with_extension("json"), summary.to_string()).unwrap();
            std::fs::write(stem.with_extension("folded"), folded).unwrap();
            (gib << 30, Run::of(&stem).unwrap())
        };
        let runs = [4, 16, 64].map(run);
        let runs = runs.each_ref().map(|(size, run)| (*size, run));
        let ranking = Ranking::new(&runs, Part::Workload, true, |it| it.to_string());
        let ranking = ranking.unwrap().unwrap();

        let ranked = ranking
            .ranked()
            .map(|it| (it.name.as_str(), it.series.trend.grows));
        assert_eq!(ranked.collect_vec(), [("walk", true), ("fixed", false)]);
        assert_eq!(ranking.functions[0].name, "fixed");
        assert_eq!(ranking.functions[1].callers, ["offline", "[kernel]"]);
        let size = ranking.stalls[0].watchdog_bytes.unwrap().value;
        assert!((size / TIB as f64 - 1.0).abs() < 0.01, "{size}");
        let brief = &ranking.stalls[1].series;
        assert_eq!(brief.seconds, [(64 << 30, 0.01)].into());
        assert!(
            brief
                .trend
                .describe()
                .trim_start_matches('-')
                .starts_with("0.00")
        );
    }
}
