//! `runner profile`: from a workload to its CBMM profile.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use formats::policy::RUNTIME;
use plotting::Run;
use plotting::cbmm::benefit::{self, Benefit, Huge};
use plotting::cbmm::mmu::Counters;
use plotting::cbmm::profile::Profile;
use plotting::cbmm::{Addresses, HUGE_PAGE, eager, slices, smaps};

use super::batch::{Batch, Case, OnFailure};
use crate::error::{self, usage};
use crate::exp::exp00010::{BareMetal, Choice};
use crate::exp::exp00012::{Mix, Several};
use crate::exp::policy::{AppCommand, Flags};
use crate::exp::{self, Experiment};
use crate::results::{self, ResultsDir};
use crate::spec::{Options, RunSpec};
use crate::target::Target;
use crate::{parse, ui};

const ALL_ADDRESSES: Addresses = 0..0x8000_0000_0000;
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    target: Target,

    /// The profile to write.
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    profiler: Profiler,

    #[command(flatten)]
    results: ResultsDir,

    /// A workload of exp00010 or exp00012, with any of its flags.
    #[arg(last = true, required = true)]
    workload: Vec<String>,
}

#[derive(clap::Args)]
pub struct Profiler {
    /// How many slices to cut its largest region into. Each takes a run.
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u64).range(2..=1000))]
    slices: u64,

    /// How often to repeat each run.
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,

    /// Give each slice its own rows, even if none stands out.
    #[arg(long = "keep_slices")]
    keep_slices: bool,

    /// Page eagerly what it was seen to use. To take effect, this must be over 10 times the clock's MHz.
    #[arg(long = "eager_benefit", value_name = "CYCLES")]
    eager_benefit: Option<u64>,
}

/// A workload of exp00010 or exp00012, and all that it is run with.
#[derive(Clone, clap::Parser)]
#[command(name = "runner profile ... --", no_binary_name = true, mut_args = exp::after_subcommand_too)]
pub struct PolicyRun {
    #[command(subcommand)]
    pub workload: PolicyWorkload,
    #[command(flatten)]
    pub flags: Flags,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Clone, clap::Subcommand)]
pub enum PolicyWorkload {
    #[command(flatten)]
    Single(AppCommand),
    #[command(flatten)]
    Mix(Mix),
}

impl PolicyRun {
    pub fn spec(self) -> Result<RunSpec> {
        let (flags, options) = (self.flags, &self.options);
        match self.workload {
            PolicyWorkload::Single(app) => {
                let workload = Choice::Policy(app);
                BareMetal { workload, flags }.spec(options)
            }
            PolicyWorkload::Mix(workload) => Several { workload, flags }.spec(options),
        }
    }

    fn with_huge_pages_in(&self, range: &Addresses) -> Self {
        let mut run = self.clone();
        run.flags.thp_huge_addr_ranges =
            vec![format!("{:#x}", range.start), format!("{:#x}", range.end)];
        run
    }
}

impl Command {
    pub fn run(self) -> Result<()> {
        let mut workload: PolicyRun = parse::words(&self.workload).map_err(usage)?;
        let folder = self.output.parent().filter(|dir| *dir != "");
        results::prepare_dir(folder.unwrap_or(".".as_ref()))?;
        if self.output.is_dir() {
            return Err(usage("-o names a folder; name the profile's file"));
        }

        let mut batch = Batch::new("profile", &self.results.results_dir, OnFailure::Stop)?;
        workload.options.results = self.results;
        let profile = self.profiler.measure(&workload, &self.target, &mut batch);
        let profile = batch.verdict().and(profile)?;
        if profile.rows.is_empty() {
            return Err(error::workload(
                "no slice gains from huge pages; run it without a profile, or measure with more --repeats",
            ));
        }
        results::save(&self.output, |file| Ok(write!(file, "{profile}")?))?;
        ui::note(format_args!("Profile: {}", self.output.display()));
        batch.finish()
    }
}

impl Profiler {
    pub fn with_slices(slices: u64) -> Self {
        Self {
            slices,
            repeats: 1,
            keep_slices: false,
            eager_benefit: None,
        }
    }

    /// The profile has no rows if nothing gains from huge pages.
    fn measure(&self, workload: &PolicyRun, target: &Target, batch: &mut Batch) -> Result<Profile> {
        let (benefits, survey) = self.benefits(workload, target, batch)?;
        let Some(cycles) = self.eager_benefit else {
            return Ok(benefit::profile(&benefits, &[], 0));
        };
        let used = eager::load(&survey.file("eagerprofile"))?;
        Ok(benefit::profile(&benefits, &used, cycles))
    }

    /// Also returns the run that found the workload's regions.
    pub(super) fn benefits(
        &self,
        workload: &PolicyRun,
        target: &Target,
        batch: &mut Batch,
    ) -> Result<(Vec<Benefit>, Run)> {
        let case = |run: PolicyRun, what: &str, repeats| {
            let mut case = Case::new(target, run.spec()?);
            (case.label, case.repeats) = (format!("{} {what}", case.label), repeats);
            anyhow::Ok(case)
        };
        // Ranges select the kernel that the slices will run on. Another may put mappings elsewhere.
        let mut survey = workload.with_huge_pages_in(&ALL_ADDRESSES);
        let collectors = &mut survey.flags.collectors;
        (collectors.smaps_periodic, collectors.mmu_overhead) = (true, true);
        (collectors.smaps_interval, collectors.eagerprofile) =
            (Some(SURVEY_INTERVAL), Some(SURVEY_INTERVAL));
        let mut surveys = batch.run(&[case(survey, "to find its regions", 1)?]);
        let survey = (surveys[0].pop()).context("the survey of its regions did not complete")?;

        let regions = smaps::regions(BufReader::new(File::open(survey.file("smaps"))?))?;
        let ranges = regions.into_iter().map(|region| region.range);
        let largest = (ranges.max_by_key(|it| it.end - it.start)).unwrap_or_default();
        let huge_pages = (largest.end - largest.start) / HUGE_PAGE;
        ensure!(
            huge_pages >= 2,
            "no region of the workload holds two huge pages; make it larger"
        );
        let mut slices = slices::split(&largest, self.slices.min(huge_pages))?;
        slices.insert(0, Addresses::default());

        let has_counters = walk_cycles(&survey).is_ok();
        if !has_counters {
            ui::warn(
                "page walks are not counted here, so benefits come from runtimes, which are noisier",
            );
        }
        let mut cases = Vec::new();
        for slice in &slices {
            let mut run = workload.with_huge_pages_in(slice);
            run.flags.collectors.mmu_overhead |= has_counters;
            let what = format!("with huge pages in {slice:#x?}");
            cases.push(case(run, &what, self.repeats)?);
        }
        let mut costs = Vec::new();
        for (slice, runs) in slices.into_iter().zip(batch.run(&cases)) {
            let is_whole = runs.len() == usize::from(self.repeats);
            ensure!(is_whole, "a slice's run did not complete");
            for run in runs {
                let huge = Some(slice.clone()).filter(|slice| !slice.is_empty());
                let cost = if has_counters {
                    walk_cycles(&run)?
                } else {
                    all_cycles(&run)?
                };
                costs.push((huge.map_or(Huge::Nowhere, Huge::In), cost));
            }
        }

        let mut benefits = benefit::from_runs(&costs)?;
        if !self.keep_slices {
            benefits = benefit::merged_unless_skewed(benefits);
        }
        Ok((benefits, survey))
    }
}

fn walk_cycles(run: &Run) -> Result<f64> {
    let cycles = Counters::load(&run.file("mmu"))?.user_walk_cycles();
    Ok(cycles.context("a run's page walks were not counted")? as f64)
}

fn all_cycles(run: &Run) -> Result<f64> {
    let seconds = run.fact(RUNTIME).context("a run has no runtime")?;
    Ok(seconds * run.summary()?.tsc_khz as f64 * 1e3)
}
