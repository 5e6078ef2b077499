//! What TLB misses cost with each page size, and with a direct segment.

use std::collections::{BTreeMap, BTreeSet};

use bytesize::ByteSize;
use formats::size::GIB;
use formats::translation::{Measured, Method, PageSize};

use super::Points;
use crate::{Axis, Cell, Chart, Mark, Scale, Series, Table};

/// Percentages from Basu et al. (ISCA 2013), on 96 GB: three page sizes, and then (1 - f) W / T.
const PUBLISHED: [(&str, [f64; 4]); 4] = [
    ("graph500", [51.1, 9.9, 1.5, 0.005]),
    ("memcached", [10.3, 6.4, 4.1, 0.001]),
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
        let is_shared = runs
            .iter()
            .any(|other| other.label == run.label && other.app != run.app);
        let label = if is_shared {
            format!("{} {}", run.label, run.app)
        } else {
            run.label.clone()
        };
        by_label.entry(label).or_default().extend(&run.points);
    }
    let mut series = Vec::new();
    for (label, mut points) in by_label {
        points.sort_by_key(|point| point.bytes);
        series.extend((0..4).map(|way| {
            Series {
                label: format!("{label}, {}", ways(points[0])[way].name),
                points: (points.iter())
                    .map(|point| (point.bytes as f64 / GIB as f64, ways(point)[way].percent))
                    .collect::<Vec<_>>(),
            }
        }));
    }
    Chart {
        x: Axis::new("Memory (GiB)", Scale::Log),
        y: Axis::new("Cycles spent on TLB misses (%)", Scale::Linear),
        mark: Mark::Lines,
        series,
        caveat: None,
    }
}

pub fn table(runs: &[Points<Measured>]) -> Table {
    let (mut rows, mut methods) = (Vec::new(), BTreeSet::new());
    for Points { label, app, points } in runs {
        let published = PUBLISHED.iter().find(|(name, _)| name == app);
        for point in points {
            methods.insert(method(point));
            rows.extend(ways(point).iter().enumerate().map(|(index, way)| {
                vec![
                    Cell::text(label),
                    Cell::text(ByteSize(point.bytes).to_string()),
                    Cell::text(way.name),
                    Cell::number(way.misses as f64, 0),
                    Cell::number(way.misses as f64 / point.operations as f64, 3),
                    Cell::number(way.share_inside.map(|share| share * 100.0), 2),
                    Cell::number(way.percent, 3),
                    Cell::number(published.map(|(_, percents)| percents[index]), 3),
                ]
            }));
        }
    }
    Table {
        headings: Table::headings([
            "Run",
            "Memory",
            "Pages",
            "Misses",
            "Per operation",
            "In segment (%)",
            "Overhead (%)",
            "Paper (%)",
        ]),
        rows,
        caveat: Some(Vec::from_iter(methods).join("; ")),
    }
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
    format!(
        "{misses}, at {:.0} cycles each, {cost}",
        point.miss_cycles()
    )
}
