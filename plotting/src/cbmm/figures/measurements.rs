//! A sheet with a value for each workload and kernel, with memory fragmented or not.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::cbmm::sheet::Sheet;
use crate::{Remarks, text};

pub const LINUX: &str = "Linux";
pub const CBMM: &str = "CBMM";
pub const TUNED: &str = "CBMM-tuned";
pub const MICROBENCHMARK: &str = "thp-ubmk";
const MIX: &str = "dc-mix";
/// The kernels, in the paper's order.
pub const KERNELS: [&str; 5] = [LINUX, "Linux4.3", "HawkEye", CBMM, TUNED];
pub const WORKLOADS: [&str; 7] = [
    "mcf",
    "xz",
    "canneal",
    "memcached",
    "mongodb",
    MIX,
    MICROBENCHMARK,
];

const KEYS: [&str; 3] = ["workload", "kernel", "fragmentation"];
const MOST_NAMES: usize = 50;
const LONGEST_NAME: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Measurement {
    pub workload: String,
    pub kernel: String,
    pub is_fragmented: bool,
    pub value: f64,
}

/// The values are those under `heading`. Rows that have none are skipped.
pub fn load(path: &Path, heading: &str, remarks: &mut Remarks) -> Result<Vec<Measurement>> {
    text::load(path, |text| {
        let sheet = Sheet::parse(text, &KEYS)?;
        let [workload, kernel, fragmentation] = KEYS.map(|key| sheet.column(key));
        let (workload, kernel, fragmentation) = (workload?, kernel?, fragmentation?);
        let (mut workloads, mut kernels) = (WORKLOADS.to_vec(), KERNELS.to_vec());
        let mut measurements = Vec::new();
        for (row, value) in sheet.sums(&[heading.into()], &mut remarks.warnings)? {
            let line = || format!("line {}", row.line);
            let workload = match row.cell(workload) {
                name if name.eq_ignore_ascii_case("mix") => MIX,
                name => name,
            };
            measurements.push(Measurement {
                workload: respell(workload, &mut workloads, "workload").with_context(line)?,
                kernel: respell(row.cell(kernel), &mut kernels, "kernel").with_context(line)?,
                is_fragmented: is_fragmented(row.cell(fragmentation)).with_context(line)?,
                value,
            });
        }
        Ok(measurements)
    })
}

/// Returns `name` as it was first spelled, whatever its case.
fn respell<'a>(name: &'a str, known: &mut Vec<&'a str>, kind: &str) -> Result<String> {
    ensure!(
        (1..=LONGEST_NAME).contains(&name.chars().count()),
        "give the {kind} a name of 1 to {LONGEST_NAME} characters, or remove the row"
    );
    if let Some(&known) = (known.iter()).find(|other| other.to_lowercase() == name.to_lowercase()) {
        return Ok(known.into());
    }
    ensure!(
        known.len() < MOST_NAMES,
        "with the paper's, there are over {MOST_NAMES} {kind}s; split the file"
    );
    known.push(name);
    Ok(name.into())
}

fn is_fragmented(cell: &str) -> Result<bool> {
    match cell.to_lowercase().as_str() {
        "true" | "fragmented" | "yes" | "1" => Ok(true),
        "false" | "unfragmented" | "no" | "0" => Ok(false),
        _ => {
            bail!("fragmentation must be true, false, Fragmented or Unfragmented, not `{cell:.60}`")
        }
    }
}
