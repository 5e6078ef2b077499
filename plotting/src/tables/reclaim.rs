//! Table 3: what idle and direct reclaim cost.

use anyhow::Result;
use formats::lines::{Reclaim, ReclaimLine};

use crate::run::Named;
use crate::{Cell, Input, Remarks, Table};

/// The last line, since each has totals. With a FREQ, its times are taken for cycles.
pub fn totals(data: &Input, remarks: &mut Remarks) -> Result<[Cost; 2]> {
    remarks.summary(&data.file)?;
    let mut last = ReclaimLine::default();
    remarks.each_line(&data.file, |line| {
        last = line;
        Ok(())
    })?;
    let per_second = data.tsc_khz.map_or(1e9, |khz| khz * 1e3);
    Ok([last.idle, last.direct].map(
        |Reclaim {
             nanos,
             scanned,
             reclaimed,
         }| Cost {
            seconds: nanos as f64 / per_second,
            scanned: scanned as f64,
            reclaimed: reclaimed as f64,
        },
    ))
}

pub struct Cost {
    pub seconds: f64,
    pub scanned: f64,
    pub reclaimed: f64,
}

impl Cost {
    pub fn micros_per_page(&self) -> f64 {
        self.seconds * 1e6 / self.reclaimed
    }
}

pub fn table(runs: &[Named], remarks: &mut Remarks) -> Result<Table> {
    let mut rows = Vec::new();
    let costs = Named::read_each(runs, remarks, |named, remarks| {
        Ok((named, totals(&named.data, remarks)?))
    })?;
    for (named @ Named { run, .. }, costs) in costs {
        let policy = run.number("factor").map(|order| {
            let workload = run.text("workload").unwrap_or_default();
            let workload = workload
                .trim_start_matches("swap_")
                .trim_end_matches("_gen_data");
            format!("{workload} {}x", order.exp2())
        });
        let name = named.row_name(policy);
        for (mode, cost) in ["Idle", "Direct"].into_iter().zip(costs) {
            rows.push(vec![
                Cell::text(&name),
                Cell::text(mode),
                Cell::number(cost.seconds, 3),
                Cell::number(cost.scanned, 0),
                Cell::number(cost.reclaimed, 0),
                Cell::number(cost.micros_per_page(), 2),
            ]);
        }
    }
    Ok(Table {
        headings: Table::headings([
            "Run",
            "Mode",
            "CPU time (s)",
            "Scanned",
            "Reclaimed",
            "µs per page reclaimed",
        ]),
        rows,
        caveat: None,
    })
}
