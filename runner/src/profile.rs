//! `runner profile`: from a workload to its CBMM profile.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use formats::policy::RUNTIME;
use plotting::Run;
use plotting::cbmm::benefit::{self, Huge};
use plotting::cbmm::mmu::Counters;
use plotting::cbmm::profile::Profile;
use plotting::cbmm::{HUGE_PAGE, eager, slices, smaps};

use crate::error::{self, usage};
use crate::harness::{self, DEFAULT_RESULTS_DIR};
use crate::remote::Target;
use crate::{cli, plot, ui};

const SURVEY: &str = "--smaps_periodic --smaps_interval=1 --eagerprofile=1 --mmu_overhead";

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    target: Target,

    /// The profile to write.
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    method: Method,

    /// Where to copy each run's results.
    #[arg(long = "results_dir", value_name = "DIR", default_value = DEFAULT_RESULTS_DIR)]
    results_dir: PathBuf,

    /// A workload of exp00010 or exp00012, with any of its flags.
    #[arg(last = true, required = true)]
    workload: Vec<String>,
}

#[derive(clap::Args)]
pub struct Method {
    /// How many slices to cut its largest region into. Each takes a run.
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u64).range(2..=1000))]
    slices: u64,

    /// How often to repeat each run.
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..))]
    repeats: u8,

    /// Give each slice its own rows, even if none stands out.
    #[arg(long = "keep_slices")]
    keep_slices: bool,

    /// Page eagerly what it was seen to use. To take effect, this must be over 10 times the clock's MHz.
    #[arg(long = "eager_benefit", value_name = "CYCLES")]
    eager_benefit: Option<u64>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let is_mix = (self.workload.iter()).any(|word| word == "mix" || word == "mixycsb");
        let name = if is_mix { "exp00012" } else { "exp00010" };
        let Target { host, user } = &self.target;
        let start = [name.into(), host.to_string(), user.clone()];
        let results_dir = format!("--results_dir={}", self.results_dir.display());
        let folder = self.output.parent().filter(|dir| *dir != "");
        harness::prepare_results_dir(folder.unwrap_or(".".as_ref()))?;
        if self.output.is_dir() {
            return Err(usage("-o names a folder; name the profile's file"));
        }

        let profile = self.method.measure(|flags| {
            ui::note(format_args!("\nWith {}", flags.trim()));
            let words = start.iter().chain([&results_dir]).chain(&self.workload);
            let words = words.map(String::as_str).chain(flags.split_whitespace());
            Run::of(&cli::experiment(words)?.request().execute()?.file("params"))
        })?;
        if profile.rows.is_empty() {
            return Err(error::workload(
                "no slice gains from huge pages; run it without a profile, or measure with more --repeats",
            ));
        }
        plot::save(&self.output, |file| Ok(write!(file, "{profile}")?))?;
        ui::note(format_args!("Profile: {}", self.output.display()));
        Ok(())
    }
}

impl Method {
    pub fn with_slices(slices: u64) -> Self {
        Self {
            slices,
            repeats: 1,
            keep_slices: false,
            eager_benefit: None,
        }
    }

    /// `run` runs the workload with more flags. The profile has no rows if nothing gains.
    pub fn measure(&self, mut run: impl FnMut(&str) -> Result<Run>) -> Result<Profile> {
        // The slices' kernel, since another may put the mappings elsewhere.
        let mut run = |flags: &str, ranges: &str| {
            run(&format!("{flags} --thp_huge_addr_ranges {ranges} --end"))
        };
        let survey = run(SURVEY, "0x0 0x800000000000")?;
        let regions = smaps::regions(BufReader::new(File::open(survey.file("smaps"))?))?;
        let ranges = regions.into_iter().map(|region| region.range);
        let largest = ranges
            .max_by_key(|it| it.end - it.start)
            .unwrap_or_default();
        let huge_pages = (largest.end - largest.start) / HUGE_PAGE;
        ensure!(
            huge_pages >= 2,
            "no region of the workload holds two huge pages; make it larger"
        );
        let slices = slices::split(&largest, self.slices.min(huge_pages))?;

        let has_counters = walk_cycles(&survey).is_ok();
        if !has_counters {
            ui::warn(
                "page walks are not counted here, so benefits come from runtimes, which are noisier",
            );
        }
        let mut costs = Vec::new();
        for _ in 0..self.repeats {
            for slice in std::iter::once(0..0).chain(slices.iter().cloned()) {
                let flags = if has_counters { "--mmu_overhead" } else { "" };
                let run = run(flags, &format!("{:#x} {:#x}", slice.start, slice.end))?;
                let cycles = if has_counters {
                    walk_cycles(&run)
                } else {
                    all_cycles(&run)
                }?;
                let huge = if slice.is_empty() {
                    Huge::Nowhere
                } else {
                    Huge::In(slice)
                };
                costs.push((huge, cycles));
            }
        }

        let mut benefits = benefit::from_runs(&costs)?;
        if !self.keep_slices {
            benefits = benefit::merged_unless_skewed(benefits);
        }
        Ok(match self.eager_benefit {
            Some(cycles) => benefit::profile(
                &benefits,
                &eager::load(&survey.file("eagerprofile"))?,
                cycles,
            ),
            None => benefit::profile(&benefits, &[], 0),
        })
    }
}

fn walk_cycles(run: &Run) -> Result<f64> {
    let cycles = Counters::load(&run.file("mmu"))?.user_walk_cycles();
    Ok(cycles.context("a run's page walks were not counted")? as f64)
}

fn all_cycles(run: &Run) -> Result<f64> {
    let summary = run.summary.as_ref().context("a run has no summary")?;
    let seconds = summary.workload.get(RUNTIME).and_then(|it| it.as_f64());
    Ok(seconds.context("a run has no runtime")? * summary.tsc_khz as f64 * 1e3)
}
