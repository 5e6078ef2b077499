//! A data file as CSV, a row for each line of data.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use formats::lines::{BuddyLine, CompactionLine, InsertLine, TouchLine};

use crate::Remarks;
use crate::figures::buddyinfo::Zones;

/// What a file holds, by the names of the original's `data-converter`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    TimeMmapTouch,
    TimeElapsed,
    Locality,
    ThpOpsPerPage,
    Memcached,
    Buddyinfo,
}

impl Data {
    pub fn convert(self, file: &Path, to: impl Write) -> Result<Remarks> {
        let mut csv = csv::WriterBuilder::new().has_headers(false).from_writer(to);
        let mut remarks = Remarks::default();
        let mut count = 0u64;
        let mut next = |step: u64| {
            count = count.saturating_add(step);
            count
        };
        match self {
            Self::TimeMmapTouch => {
                csv.write_record(["page", "tsc"])?;
                let mut stride = 1;
                remarks.each_line(file, |line| {
                    match line {
                        TouchLine::First(tsc) => csv.serialize((0, tsc))?,
                        TouchLine::Last(_) => {}
                        TouchLine::Stride(pages) => stride = pages,
                        TouchLine::Sample(tsc) => csv.serialize((next(stride), tsc))?,
                    }
                    Ok(())
                })
            }
            Self::TimeElapsed => {
                csv.write_record(["reading", "tsc"])?;
                remarks.each_line(file, |tsc: u64| Ok(csv.serialize((next(1), tsc))?))
            }
            Self::Locality => {
                csv.write_record(["access", "cycles"])?;
                remarks.each_line(file, |cycles: u64| Ok(csv.serialize((next(1), cycles))?))
            }
            Self::ThpOpsPerPage => {
                csv.write_record(["sample", "operations", "undone"])?;
                remarks.each_line(file, |line: CompactionLine| {
                    Ok(csv.serialize((next(1), line.operations, line.undone))?)
                })
            }
            Self::Memcached => {
                csv.write_record(["insertion", "nanoseconds"])?;
                remarks.each_line(file, |line: InsertLine| {
                    Ok(csv.serialize((line.index, line.elapsed.as_nanos()))?)
                })
            }
            Self::Buddyinfo => {
                let (mut zones, mut orders) = (Zones::default(), 0);
                remarks.each_line(file, |mut line: BuddyLine| {
                    if orders == 0 {
                        orders = line.blocks.len();
                        let names: Vec<_> = (0..orders).map(|n| format!("order{n}")).collect();
                        csv.serialize(("sample", "node", "zone", names))?;
                    }
                    line.blocks.resize(orders, 0);
                    let zone = formats::spreadsheet::inert(&line.zone);
                    Ok(csv.serialize((zones.sample_of(&line), line.node, zone, line.blocks))?)
                })
            }
        }?;
        csv.flush()?;
        Ok(remarks)
    }
}
