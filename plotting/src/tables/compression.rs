//! Table 2: how well each workload's memory compresses.

use anyhow::{Context, Result};
use formats::size::GIB;

use super::HeadedCells;
use crate::run::NamedRun;
use crate::{Cell, Remarks, Run};

/// The run's row of the paper's table: the workload, then the host's GiB, the guest's, and the ratio.
pub fn in_paper(run: &Run) -> Option<(&'static str, [f64; 3])> {
    Some(match (run.text("workload")?, run.text("app")) {
        ("bmk", Some("Memcached")) => ("memcached", [62.0, 1024.0, 215.0]),
        ("bmk", Some("Redis")) => ("redis", [160.0, 1024.0, 231.0]),
        ("bmk", Some("MatrixMult2")) => ("matrix multiplication", [160.0, 4096.0, 327.0]),
        (name, _) if name.starts_with("nas_cg") => ("NAS CG", [31.0, 500.0, 16.0]),
        _ => return None,
    })
}

/// Only what the host evicts is compressed, so the ratio of a workload that fits in the host is
/// that of its guest's kernel.
pub fn fits_in_host(run: &Run) -> bool {
    let was_evicted = run.params.get("evict") == Some(&true.into());
    !was_evicted && run.filled_over_host().is_some_and(|it| it < 1.0)
}

pub fn rows(named: &NamedRun, remarks: &mut Remarks) -> Result<Vec<HeadedCells>> {
    let run = &named.run;
    let summary = (remarks.summary(&named.data.file)?)
        .with_context(|| format!("{} has no .json, which is where its ratio is", run.stem()))?;
    let (workload, published) = in_paper(run).unzip();
    let [host, guest, ratio] = [0, 1, 2].map(|at| Cell::number(published.map(|it| it[at]), 0));
    let gib = |bytes| Cell::number(bytes as f64 / GIB as f64, 1);
    let remark = fits_in_host(run).then(|| Cell::text("its data fits in the host"));
    Ok(vec![vec![
        ("Workload", named.row_name(workload.map(String::from))),
        ("Host (GiB)", gib(summary.host_bytes)),
        ("Guest (GiB)", gib(summary.guest_bytes)),
        ("Ratio", Cell::number(summary.compression_ratio, 1)),
        ("Paper's host", host),
        ("Paper's guest", guest),
        ("Paper's ratio", ratio),
        ("Remark", remark.unwrap_or(Cell::Empty)),
    ]])
}
