//! When a workload maps its memory, and with which permissions.

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use formats::size::MIB;
use formats::translation::{Allocation, Measured};

use super::Points;
use crate::{Axis, Cell, Chart, Mark, Scale, Series, Table};

/// The percentage that is read-write in Basu et al. (ISCA 2013), whose database is MySQL.
const PUBLISHED: [(&str, f64); 5] = [
    ("graph500", 99.96),
    ("memcached", 99.38),
    ("mariadb", 99.94),
    ("nas_cg", 99.97),
    ("gups", 99.98),
];

fn each(runs: &[Points<Measured>]) -> impl Iterator<Item = (&Points<Measured>, &Measured)> {
    let all = runs
        .iter()
        .flat_map(|run| run.points.iter().map(move |point| (run, point)));
    all.filter(|(_, point)| !point.allocation.is_empty())
}

pub fn chart(runs: &[Points<Measured>]) -> Result<Chart> {
    let mut series = Vec::new();
    for (run, point) in each(runs) {
        let resident: fn(&Allocation) -> u64 = |it| it.resident_bytes;
        for (what, bytes) in [
            ("mapped", Allocation::mapped_bytes as fn(&_) -> _),
            ("resident", resident),
        ] {
            let label = format!("{}, {}, {what}", run.label, ByteSize(point.bytes));
            let place = |it: &Allocation| (it.seconds, bytes(it) as f64 / MIB as f64);
            series.push(Series::new(label, point.allocation.iter().map(place)));
        }
    }
    ensure!(
        !series.is_empty(),
        "these runs did not record their allocation; run them again"
    );
    let (x, y) = (
        Axis::new("Time (s)", Scale::Linear),
        Axis::new("Memory (MiB)", Scale::Linear),
    );
    Ok(Chart::new(x, y, Mark::Lines, series))
}

/// The shares are those of the moment at which most was mapped.
pub fn table(runs: &[Points<Measured>]) -> Table {
    Table::of(each(runs).filter_map(|(run, point)| {
        let peak = point.allocation.iter().max_by_key(|it| it.mapped_bytes())?;
        let percent = |bytes| Cell::number(100.0 * bytes as f64 / peak.mapped_bytes() as f64, 2);
        let published = PUBLISHED.iter().find(|(name, _)| *name == run.app);
        Some([
            ("Run", Cell::text(&run.label)),
            ("Memory", Cell::text(ByteSize(point.bytes).to_string())),
            (
                "Mapped",
                Cell::text(ByteSize(peak.mapped_bytes()).to_string()),
            ),
            ("Executable (%)", percent(peak.executable_bytes)),
            ("Read-only (%)", percent(peak.read_only_bytes)),
            ("Read-write (%)", percent(peak.read_write_bytes)),
            ("Paper (%)", Cell::number(published.map(|it| it.1), 2)),
        ])
    }))
}
