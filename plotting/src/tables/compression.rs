//! Table 2: how well each workload's memory compresses.

use anyhow::{Context, Result};
use formats::size::GIB;

use crate::run::Named;
use crate::{Cell, Remarks, Run, Table};

/// A row of the paper's table.
pub struct Published {
    pub workload: &'static str,
    host_gib: f64,
    guest_gib: f64,
    ratio: f64,
}

pub fn in_paper(run: &Run) -> Option<Published> {
    let (workload, host_gib, guest_gib, ratio) = match (run.text("workload")?, run.text("app")) {
        ("bmk", Some("Memcached")) => ("memcached", 62.0, 1024.0, 215.0),
        ("bmk", Some("Redis")) => ("redis", 160.0, 1024.0, 231.0),
        ("bmk", Some("MatrixMult2")) => ("matrix multiplication", 160.0, 4096.0, 327.0),
        (name, _) if name.starts_with("nas_cg") => ("NAS CG", 31.0, 500.0, 16.0),
        _ => return None,
    };
    Some(Published {
        workload,
        host_gib,
        guest_gib,
        ratio,
    })
}

/// Only what the host evicts is compressed, so the ratio of a workload that fits in the host is
/// that of its guest's kernel.
pub fn fits_in_host(run: &Run) -> bool {
    let host_bytes = run
        .summary
        .as_ref()
        .map(|summary| summary.host_bytes as f64);
    (run.fact("filled_bytes").zip(host_bytes)).is_some_and(|(filled, host)| filled < host)
}

pub fn table(runs: &[Named], remarks: &mut Remarks) -> Result<Table> {
    let rows = Named::read_each(runs, remarks, |named, remarks| {
        let Named { run, data, .. } = named;
        let summary = remarks
            .summary(&data.file)?
            .with_context(|| format!("{} has no .json, which is where its ratio is", run.stem()))?;
        let paper = in_paper(run);
        let name = named.row_name(paper.as_ref().map(|row| row.workload.into()));
        let published = |column: fn(&Published) -> f64| Cell::number(paper.as_ref().map(column), 0);
        Ok(vec![
            Cell::text(name),
            Cell::number(summary.host_bytes as f64 / GIB as f64, 1),
            Cell::number(summary.guest_bytes as f64 / GIB as f64, 1),
            Cell::number(summary.compression_ratio, 1),
            published(|row| row.host_gib),
            published(|row| row.guest_gib),
            published(|row| row.ratio),
            if fits_in_host(run) {
                Cell::text("its data fits in the host")
            } else {
                Cell::Empty
            },
        ])
    })?;
    Ok(Table {
        rows,
        headings: Table::headings([
            "Workload",
            "Host (GiB)",
            "Guest (GiB)",
            "Ratio",
            "Paper's host",
            "Paper's guest",
            "Paper's ratio",
            "Remark",
        ]),
        caveat: None,
    })
}
