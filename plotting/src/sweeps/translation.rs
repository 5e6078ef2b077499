//! What TLB misses cost with each page size, and with a direct segment.

use std::collections::{BTreeMap, BTreeSet};

use bytesize::ByteSize;
use formats::size::GIB;
use formats::translation::{Measured, Method, PageSize};
use itertools::Itertools;

use super::Points;
use crate::{Axis, Cell, Chart, Mark, Scale, Series, Table};

/// Percentages from Basu et al. (ISCA 2013), on 96 GB: three page sizes, and then (1 - f) W / T.
/// Its database is MySQL.
const PUBLISHED: [(&str, [f64; 4]); 5] = [
    ("graph500", [51.1, 9.9, 1.5, 0.005]),
    ("memcached", [10.3, 6.4, 4.1, 0.001]),
    ("mariadb", [6.0, 4.9, 4.3, 0.456]),
    ("nas_cg", [30.2, 1.4, 7.1, 0.006]),
    ("gups", [83.1, 53.2, 18.3, 0.008]),
];

/// One way to translate addresses.
struct Way {
    name: &'static str,
    misses: u64,
    share_inside: Option<f64>,
    percent: f64,
}

fn ways(point: &Measured) -> [Way; 4] {
    let [small, large, giant] = PageSize::ALL.map(|page_size| Way {
        name: page_size.label(),
        misses: point.misses_with(page_size).total(),
        share_inside: Some(point.misses_with(page_size).share_inside()),
        percent: point.overhead(page_size) * 100.0,
    });
    let segment = Way {
        name: "Segment",
        misses: point.misses_with_segment(),
        share_inside: None,
        percent: point.overhead_with_segment() * 100.0,
    };
    [small, large, giant, segment]
}

/// Runs of one workload with one label make one set of curves.
pub fn chart(runs: &[Points<Measured>]) -> Chart {
    let mut by_label = BTreeMap::<_, Vec<_>>::new();
    for run in runs {
        let mut label = run.label.clone();
        if runs.iter().any(|it| it.label == label && it.app != run.app) {
            label = format!("{label} {}", run.app);
        }
        by_label.entry(label).or_default().extend(&run.points);
    }
    let mut series = Vec::new();
    for (label, mut points) in by_label {
        points.sort_by_key(|point| point.bytes);
        for (index, way) in ways(points[0]).iter().enumerate() {
            let place = |it: &&Measured| (it.bytes as f64 / GIB as f64, ways(it)[index].percent);
            let label = format!("{label}, {}", way.name);
            series.push(Series::new(label, points.iter().map(place)));
        }
    }
    let x = Axis::new("Memory (GiB)", Scale::Log);
    let y = Axis::new("Cycles spent on TLB misses (%)", Scale::Linear);
    Chart::new(x, y, Mark::Lines, series)
}

pub fn table(runs: &[Points<Measured>]) -> Table {
    let (mut rows, mut methods) = (Vec::new(), BTreeSet::new());
    for Points { label, app, points } in runs {
        let published = PUBLISHED.iter().find(|(name, _)| name == app);
        for point in points {
            methods.insert(method(point));
            for (index, way) in ways(point).iter().enumerate() {
                let (misses, operations) = (way.misses as f64, point.operations as f64);
                let inside = way.share_inside.map(|share| share * 100.0);
                rows.push([
                    ("Run", Cell::text(label)),
                    ("Memory", Cell::text(ByteSize(point.bytes).to_string())),
                    ("Pages", Cell::text(way.name)),
                    ("Misses", Cell::number(misses, 0)),
                    ("Per operation", Cell::number(misses / operations, 3)),
                    ("In segment (%)", Cell::number(inside, 2)),
                    ("Overhead (%)", Cell::number(way.percent, 3)),
                    (
                        "Paper (%)",
                        Cell::number(published.map(|it| it.1[index]), 3),
                    ),
                ]);
            }
        }
    }
    let mut table = Table::of(rows);
    table.caveat = Some(methods.iter().join("; "));
    table
}

fn method(point: &Measured) -> String {
    let misses = match point.method {
        Method::Model => "misses are from the TLB model",
        Method::Poison => "4 KiB misses are from poisoned entries and the rest from the TLB model",
    };
    let cost = match point.walk_cycles {
        Some(_) => "measured",
        None => "assumed",
    };
    let cycles = point.miss_cycles();
    format!("{misses}, at {cycles:.0} cycles each, {cost}")
}
