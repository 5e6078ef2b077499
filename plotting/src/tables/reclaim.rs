//! Table 3: what idle and direct reclaim cost.

use anyhow::Result;
use formats::lines::ReclaimLine;

use super::HeadedCells;
use crate::run::NamedRun;
use crate::{Cell, Input, Remarks};

/// The last line, since each has totals. With a FREQ, its times are taken for cycles.
pub fn totals(data: &Input, remarks: &mut Remarks) -> Result<[Cost; 2]> {
    remarks.summary(&data.file)?;
    let mut last = ReclaimLine::default();
    remarks.each_line(&data.file, |line| {
        last = line;
        Ok(())
    })?;
    let per_second = data.tsc_khz.map_or(1e9, |khz| khz * 1e3);
    Ok([last.idle, last.direct].map(|total| Cost {
        seconds: total.nanos as f64 / per_second,
        scanned: total.scanned as f64,
        reclaimed: total.reclaimed as f64,
    }))
}

pub struct Cost {
    pub seconds: f64,
    pub scanned: f64,
    pub reclaimed: f64,
}

pub fn rows(named: &NamedRun, remarks: &mut Remarks) -> Result<Vec<HeadedCells>> {
    let workload = named.run.text("workload").unwrap_or_default();
    let workload = (workload.trim_start_matches("swap_")).trim_end_matches("_gen_data");
    let policy = (named.run.number("factor")).map(|order| format!("{workload} {}x", order.exp2()));
    let row = |mode, cost: Cost| {
        let micros = cost.seconds * 1e6 / cost.reclaimed;
        vec![
            ("Run", named.row_name(policy.clone())),
            ("Mode", Cell::text(mode)),
            ("CPU time (s)", Cell::number(cost.seconds, 3)),
            ("Scanned", Cell::number(cost.scanned, 0)),
            ("Reclaimed", Cell::number(cost.reclaimed, 0)),
            ("µs per page reclaimed", Cell::number(micros, 2)),
        ]
    };
    let [idle, direct] = totals(&named.data, remarks)?;
    Ok(vec![row("Idle", idle), row("Direct", direct)])
}
