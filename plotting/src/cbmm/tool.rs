//! The tools' command lines.

use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::cbmm::latency::{Spacing, parse_mhz};
use crate::cbmm::mapper::JobRecord;
use crate::cbmm::number::hex;
use crate::cbmm::pftrace::{Grouping, Trace};
use crate::cbmm::profile::Profile;
use crate::cbmm::{Addresses, benefit, bpf, eager, slices, smaps};
use crate::text;

#[derive(clap::Subcommand)]
pub enum Tool {
    /// List the regions that a process ever mapped, and how many huge pages each could hold.
    ProcessSmaps(Dumps),
    /// Say how much of a process's anonymous memory was in huge pages.
    SmapsEfficiency(Dumps),
    /// Cut a region into slices, as the values of a job matrix.
    #[command(name = "huge_range_compute", alias = "huge-range-compute")]
    HugeRangeCompute {
        /// The region's first address, in hexadecimal.
        #[arg(value_parser = hex)]
        start: u64,
        /// The address after its last.
        #[arg(value_parser = hex)]
        end: u64,
        /// How many slices.
        n: u64,
    },
    /// For `j job stat --mapper`: a job's counters, from its .mmu.
    #[command(alias = "extract3")]
    ExtractMmu,
    /// For `j job stat --mapper`: a job's counters, and the range in which it had huge pages.
    #[command(alias = "extract-ranges3")]
    ExtractRanges,
    /// Make a CBMM profile from the runs of each slice and the pages that were used.
    #[command(alias = "generate-profile")]
    GenerateProfile2(Generate),
    /// Check a CBMM profile, and print it as the kernel takes it.
    CheckProfile {
        /// The profile.
        file: PathBuf,
    },
    /// Print percentiles of the latency of each kind of page fault, in cycles.
    ReadPftrace(ReadTrace),
    /// Print tail percentiles of faults timed by BPF: in ns, or cycles if FREQ gives the MHz.
    BpfPftracePercentiles {
        /// Nanoseconds on each line, then `fast: COUNT`.
        file: PathBuf,
        /// The latency below which faults were only counted.
        threshold_ns: u64,
        /// How many nines the last percentile has.
        k: Spacing,
    },
}

impl Tool {
    /// Returns what the user should be warned of.
    pub fn run(self, out: &mut impl Write) -> Result<Vec<String>> {
        let job = || JobRecord::read(io::stdin());
        match self {
            Self::ProcessSmaps(dumps) => {
                for region in dumps.read(|dumps| smaps::regions(dumps))? {
                    writeln!(out, "{region}")?;
                }
            }
            Self::SmapsEfficiency(dumps) => {
                let usage = dumps.read(|dumps| smaps::peak_usage(dumps))?;
                let ratio = usage.efficiency()?;
                writeln!(out, "Anonymous: {} kB", usage.anonymous_kb)?;
                writeln!(out, "AnonHugePages: {} kB", usage.huge_kb)?;
                writeln!(out, "Ratio: {ratio:.6}")?;
            }
            Self::HugeRangeCompute { start, end, n } => {
                let slices = slices::split(&(start..end), n)?;
                let pair = |slice: &Addresses| format!("{:#x} {:#x}", slice.start, slice.end);
                writeln!(out, "{}", slices.iter().map(pair).join(","))?;
            }
            Self::ExtractMmu => writeln!(out, "{}", serde_json::json!(job()?.counters()?))?,
            Self::ExtractRanges => {
                writeln!(out, "{}", serde_json::json!(job()?.counters_and_range()?))?;
            }
            Self::GenerateProfile2(generate) => return generate.run(),
            Self::CheckProfile { file } => write!(out, "{}", Profile::load(&file)?)?,
            Self::ReadPftrace(read) => return read.run(out),
            Self::BpfPftracePercentiles {
                file,
                threshold_ns,
                k,
            } => {
                let mhz = parse_mhz(&env::var("FREQ").unwrap_or_default())?;
                let faults = text::stream(&file, |lines| bpf::latencies(lines, threshold_ns, mhz))?;
                writeln!(out, "{}", faults.percentiles("none", k))?;
            }
        }
        Ok(Vec::new())
    }
}

#[derive(clap::Args)]
pub struct Dumps {
    /// The .smaps of a run [default: stdin].
    file: Option<PathBuf>,
}

impl Dumps {
    fn read<T>(self, read: impl FnOnce(&mut dyn BufRead) -> Result<T>) -> Result<T> {
        match self.file {
            Some(path) => text::stream(&path, |mut file| read(&mut file)),
            None => read(&mut io::stdin().lock()).context("stdin"),
        }
    }
}

#[derive(clap::Args)]
pub struct Generate {
    /// What `j job stat --csv` prints with extract-ranges, or a sheet with the benefits worked out.
    #[arg(value_name = "HP.csv")]
    table: PathBuf,
    /// The .eagerprofile of a run, or /dev/null for no eager paging.
    eager: PathBuf,
    /// The profile to write.
    out: PathBuf,
    /// Take a run's cycles from this column, not from those of page walks. Repeats are added up.
    #[arg(long, value_name = "COLUMN")]
    cycles: Vec<String>,
    /// Give each slice its own rows, even if none stands out.
    #[arg(long = "keep_slices")]
    keep_slices: bool,
    /// What eager paging of a range is worth [default: 1, as in the published profiles].
    #[arg(long = "eager_benefit", value_name = "CYCLES")]
    eager_benefit: Option<u64>,
}

impl Generate {
    fn run(self) -> Result<Vec<String>> {
        let out = fs::canonicalize(&self.out).ok();
        let is_out = |input| out.is_some() && fs::canonicalize(input).ok() == out;
        ensure!(
            !is_out(&self.table) && !is_out(&self.eager),
            "the profile would replace its own input; name another file"
        );
        let mut warnings = Vec::new();
        let mut benefits = benefit::load(&self.table, &self.cycles, &mut warnings)?;
        if !self.keep_slices {
            benefits = benefit::merged_unless_skewed(benefits);
        }
        let eager = eager::load(&self.eager)?;
        let profile = benefit::profile(&benefits, &eager, self.eager_benefit.unwrap_or(1));
        ensure!(
            !profile.rows.is_empty(),
            "no slice gains from huge pages and no page is eager; run without a profile"
        );
        if !eager.is_empty() && self.eager_benefit.is_none() {
            let advice = "eager rows are worth 1 cycle, too little for the kernel to act on; for \
                          that, --eager_benefit must be over 10 times the clock's MHz";
            warnings.push(advice.into());
        }
        fs::write(&self.out, profile.to_string())
            .with_context(|| format!("cannot write {}", self.out.display()))?;
        Ok(warnings)
    }
}

#[derive(clap::Args)]
pub struct ReadTrace {
    /// The .pftrace of a run.
    trace: PathBuf,
    /// Its .rejected, which counts the faults that were too fast to trace.
    #[arg(requires = "threshold")]
    rejected: Option<PathBuf>,
    /// Its --pftrace_threshold, at which those are entered.
    threshold: Option<u64>,
    #[command(flatten)]
    grouping: Grouping,
    /// Print only the percentiles, as arguments for `plot cdf` or `plot tail-cdf`.
    #[arg(long)]
    cli_only: bool,
    /// Take percentiles on a log scale, up to K nines.
    #[arg(long, value_name = "K")]
    tail: Option<Spacing>,
}

impl ReadTrace {
    fn run(self, out: &mut impl Write) -> Result<Vec<String>> {
        let trace = Trace::load(&self.trace, self.rejected.zip(self.threshold))?;
        let categories = trace.categories(&self.grouping)?;
        if !self.cli_only {
            for (name, latencies) in &categories {
                write!(out, "{name}: {} faults", latencies.count())?;
                for percentile in [0.0, 25.0, 50.0, 75.0, 100.0] {
                    write!(out, ", P{percentile} {}", latencies.at(percentile))?;
                }
                writeln!(out)?;
            }
            writeln!(out)?;
        }
        let spacing = self.tail.unwrap_or(Spacing::Even);
        for (name, latencies) in &categories {
            writeln!(out, "{}", latencies.percentiles(name, spacing))?;
        }
        let skipped = trace.ended_before_start;
        let warning = format!("skipped {skipped} fault(s) that end before they start");
        Ok(Vec::from_iter((skipped > 0).then_some(warning)))
    }
}
