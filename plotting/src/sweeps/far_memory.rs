//! How local memory, latency and bandwidth change a workload's speed.

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use formats::far_memory::Measured;
use formats::size::{MIB, PAGE};
use itertools::Itertools;

use super::Points;
use crate::{Axis, Cell, Chart, Mark, Scale, Series, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Setting {
    Local,
    Latency,
    Bandwidth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Throughput,
    Tail,
}

impl Setting {
    pub const ALL: [Self; 3] = [Self::Local, Self::Latency, Self::Bandwidth];

    pub(super) fn leading(args: &[String]) -> Result<(Self, &[String])> {
        let parts = args.split_first();
        (parts.and_then(|(first, rest)| Some((Self::from_str(first, true).ok()?, rest))))
            .filter(|(_, runs)| !runs.is_empty())
            .context("write `local`, `latency` or `bandwidth`, and then the runs")
    }

    fn axis(self) -> Axis {
        match self {
            Self::Local => Axis::new("Local memory (MiB)", Scale::Linear),
            Self::Latency => Axis::new("Latency, one way (µs)", Scale::Linear),
            Self::Bandwidth => Axis::new("Bandwidth (Gbit/s)", Scale::Log),
        }
    }

    fn of(self, point: &Measured) -> f64 {
        match self {
            Self::Local => (point.local_pages * PAGE) as f64 / MIB as f64,
            Self::Latency => point.latency_ns as f64 / 1e3,
            Self::Bandwidth => point.bandwidth_bps as f64 / 1e9,
        }
    }

    /// The points that differ from the first in this setting alone, in its order.
    fn along(self, points: &[Measured]) -> Vec<&Measured> {
        let is_along = |point: &&Measured| {
            let is_same = |other: &Self| *other == self || other.of(point) == other.of(&points[0]);
            // Unlimited local memory has no place on its axis.
            Self::ALL.iter().all(is_same) && (self != Self::Local || point.local_pages > 0)
        };
        let mut along: Vec<_> = points.iter().filter(is_along).collect();
        along.sort_by(|a, b| self.of(a).total_cmp(&self.of(b)));
        along
    }

    pub fn is_swept_in(self, points: &[Measured]) -> bool {
        self.along(points).len() > 1
    }
}

impl Quantity {
    pub fn of(self, point: &Measured) -> Option<f64> {
        match self {
            Self::Throughput => Some(point.throughput()),
            Self::Tail => point.tail_seconds.map(|seconds| seconds * 1e6),
        }
    }
}

pub fn chart(runs: &[Points<Measured>], setting: Setting, quantity: Quantity) -> Result<Chart> {
    let mut series = Vec::new();
    for Points { label, points, .. } in runs {
        let place = |point| Some((setting.of(point), quantity.of(point)?));
        let curve = Series::new(label, setting.along(points).into_iter().filter_map(place));
        ensure!(
            !curve.points.is_empty(),
            "{label} has nothing to draw: only a server's requests have a tail, and only limited \
             local memory has a size"
        );
        series.push(curve);
    }
    let y = match quantity {
        Quantity::Throughput => "Throughput (operations/s)",
        Quantity::Tail => "99th percentile latency (µs)",
    };
    let y = Axis::new(y, Scale::Linear);
    Ok(Chart::new(setting.axis(), y, Mark::Lines, series))
}

/// The delay of a fault against the one that was asked for, as in the thesis's Figure 5.1.
pub fn delay_chart(runs: &[Points<Measured>]) -> Chart {
    let (mut series, mut ideal) = (Vec::new(), Vec::new());
    for Points { label, points, .. } in runs {
        let asked = |point: &Measured| point.faults.delay_asked_ns / 1e3;
        let points = points
            .iter()
            .sorted_by(|a, b| asked(a).total_cmp(&asked(b)));
        ideal.extend(points.clone().map(|point| (asked(point), asked(point))));
        for (who, delay) in [
            ("kernel", achieved as fn(&_) -> _),
            ("workload", Measured::delay_seen_ns),
        ] {
            let place = |point| Some((asked(point), delay(point)? / 1e3));
            series.push(Series::new(
                format!("{label}, as the {who} times it"),
                points.clone().filter_map(place),
            ));
        }
    }
    ideal.sort_by(|a, b| a.0.total_cmp(&b.0));
    series.push(Series::new("as asked", ideal));
    series.retain(|curve| !curve.points.is_empty());
    let [x, y] =
        ["asked for", "achieved"].map(|it| Axis::new(format!("Delay {it} (µs)"), Scale::Linear));
    Chart::new(x, y, Mark::LinesAndPoints, series)
}

/// The kernel does not time a system-wide emulation.
fn achieved(point: &Measured) -> Option<f64> {
    Some(point.faults.delay_achieved_ns).filter(|&ns| ns > 0.0)
}

pub fn table(runs: &[Points<Measured>]) -> Table {
    let row = |label: &str, point: &Measured| {
        let faults = &point.faults;
        [
            ("Run", Cell::text(label)),
            ("Local pages", Cell::number(point.local_pages as f64, 0)),
            ("Latency (ns)", Cell::number(point.latency_ns as f64, 0)),
            ("Gbit/s", Cell::number(Setting::Bandwidth.of(point), 2)),
            ("Faults", Cell::number(faults.total() as f64, 0)),
            ("Asked (ns)", Cell::number(faults.delay_asked_ns, 0)),
            ("Achieved (ns)", Cell::number(achieved(point), 0)),
            ("Seconds", Cell::number(point.seconds, 3)),
            ("Ops/s", Cell::number(point.throughput(), 1)),
            ("p99 (µs)", Cell::number(Quantity::Tail.of(point), 0)),
        ]
    };
    Table::of((runs.iter()).flat_map(|run| run.points.iter().map(|point| row(&run.label, point))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_curve_holds_the_other_settings_at_their_first_values() {
        let point = |local_pages, latency_ns, operations| Measured {
            local_pages,
            latency_ns,
            operations,
            bandwidth_bps: 1,
            seconds: 1.0,
            ..Measured::default()
        };
        let points = vec![
            point(512, 1000, 7),
            point(256, 1000, 5),
            point(512, 4000, 3),
        ];
        assert!(!Setting::Bandwidth.is_swept_in(&points));
        let (label, app) = Default::default();
        let runs = [Points { label, app, points }];
        let curve = |setting| chart(&runs, setting, Quantity::Throughput).unwrap().series;
        assert_eq!(curve(Setting::Local)[0].points, [(1.0, 5.0), (2.0, 7.0)]);
        assert_eq!(curve(Setting::Latency)[0].points, [(1.0, 7.0), (4.0, 3.0)]);
        assert!(chart(&runs, Setting::Local, Quantity::Tail).is_err());
    }
}
