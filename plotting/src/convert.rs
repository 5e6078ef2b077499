//! A data file as CSV, a row for each line of data.

use std::io::Write;
use std::path::Path;
use std::str::FromStr;

use anyhow::Result;
use formats::lines::{BuddyLine, CompactionLine, InsertLine, TouchLine};

use crate::figures::buddyinfo::Zones;
use crate::{Cell, Remarks};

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
            Self::TimeElapsed => rows(
                file,
                &mut csv,
                &mut remarks,
                &["reading", "tsc"],
                |tsc: u64| [next(1), tsc],
            ),
            Self::Locality => rows(
                file,
                &mut csv,
                &mut remarks,
                &["access", "cycles"],
                |cycles: u64| [next(1), cycles],
            ),
            Self::ThpOpsPerPage => {
                let row = |line: CompactionLine| [next(1), line.operations, line.undone];
                rows(
                    file,
                    &mut csv,
                    &mut remarks,
                    &["sample", "operations", "undone"],
                    row,
                )
            }
            Self::Memcached => {
                let nanos =
                    |line: InsertLine| line.elapsed.as_nanos().try_into().unwrap_or(u64::MAX);
                let row = |line: InsertLine| [line.index, nanos(line)];
                rows(
                    file,
                    &mut csv,
                    &mut remarks,
                    &["insertion", "nanoseconds"],
                    row,
                )
            }
            Self::Buddyinfo => {
                let (mut zones, mut orders) = (Zones::default(), 0);
                remarks.each_line(file, |mut line: BuddyLine| {
                    if orders == 0 {
                        orders = line.blocks.len();
                        let names = (0..orders)
                            .map(|order| format!("order{order}"))
                            .collect::<Vec<_>>();
                        csv.serialize(("sample", "node", "zone", names))?;
                    }
                    line.blocks.resize(orders, 0);
                    let zone = Cell::text(&line.zone).for_spreadsheet();
                    Ok(csv.serialize((zones.sample_of(&line), line.node, zone, line.blocks))?)
                })
            }
        }?;
        csv.flush()?;
        Ok(remarks)
    }
}

fn rows<T: FromStr, const N: usize>(
    file: &Path,
    csv: &mut csv::Writer<impl Write>,
    remarks: &mut Remarks,
    headings: &[&str; N],
    mut row: impl FnMut(T) -> [u64; N],
) -> Result<()> {
    csv.write_record(headings)?;
    remarks.each_line(file, |line| Ok(csv.serialize(&row(line)[..])?))
}
