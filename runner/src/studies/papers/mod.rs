//! `runner reproduce`: a paper's experiments at one scale, and a report on its findings.

mod cbmm;
mod command_line;
mod dime;
mod zerosim;

use std::io::{self, Write};
use std::iter::zip;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use formats::size::GIB;
use formats::{Size, paths};
use itertools::Itertools;
use plotting::findings::{self, Finding, PaperRun, RunSet};
use plotting::{Report, Run};

use super::batch::{Batch, Case, OnFailure};
use crate::error::usage;
use crate::remote::{Cmd, Host, Shell};
use crate::results::{self, ResultsDir};
use crate::setup::{self, SetupOptions};
use crate::spec::{Options, RunSpec};
use crate::target::{HostName, Target};
use crate::{parse, ui};

const SMALLEST: Size = Size::gib(1);
/// `--dry_run` touches no host, so it sizes the runs for one of these.
const EXAMPLE_HOST_BYTES: u64 = 2 * GIB;

trait Paper {
    /// The paper's name, and those of its findings that the user chose.
    fn findings(&self) -> (&'static str, &[&'static Finding]);

    /// The runs that those findings rest on.
    fn runs(&self, host_bytes: u64) -> Result<Vec<(PaperRun, RunSpec)>>;

    /// Installs or measures what the runs that are still to do need, on a host that is set up.
    fn prepare(&self, host: Host, to_do: &[PaperRun], batch: &mut Batch) -> Result<()>;
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PaperName {
    /// Mansi and Swift, ASPLOS 2020.
    #[value(name = "0sim")]
    Zerosim,
    /// Mansi, Tabatabai and Swift, USENIX ATC 2022.
    Cbmm,
    /// The thesis of DiME, IIT Bombay, 2017.
    Dime,
}

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    target: Target,

    /// Which paper.
    #[arg(long, default_value = "0sim", ignore_case = true)]
    paper: PaperName,

    /// The guests' memory: GiB, or as in 64G or 1.5T.
    #[arg(long, default_value = "1024", value_parser = size)]
    size: Size,

    /// Only these, as in fig6,table4. `fig3` stands for fig3a, fig3b and fig3c. For CBMM, workloads too.
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    only: Vec<String>,

    /// For CBMM: what its largest workloads fill [default: three quarters of --size].
    #[arg(long, value_name = "SIZE")]
    fill: Option<Size>,

    /// For CBMM: the slices of each profile, which take a run each [default: 10].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(2..=1000))]
    slices: Option<u64>,

    /// The cores of the runs that have several.
    #[arg(short = 'C', long, value_name = "N", default_value_t = 8)]
    #[arg(value_parser = clap::value_parser!(u32).range(2..=255))]
    cores: u32,

    /// Give every run --stock.
    #[arg(long)]
    stock: bool,

    /// Give every guest --disable_tsc. The findings that rest on hidden time must then fail.
    #[arg(long = "disable_tsc")]
    disable_tsc: bool,

    /// Give every run this limit: seconds, or as in 90m.
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    timeout: Option<Duration>,

    /// Print the runs' command lines, without touching any machine.
    #[arg(long = "dry_run")]
    dry_run: bool,

    #[command(flatten)]
    results: ResultsDir,

    /// The report [default: report.html among the results].
    #[arg(short, long, value_name = "FILE", value_parser = results::report_name)]
    output: Option<PathBuf>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let is_cbmm = matches!(self.paper, PaperName::Cbmm);
        if !is_cbmm && (self.fill.is_some() || self.slices.is_some()) {
            return Err(usage(
                "--fill and --slices are for --paper cbmm; leave them out",
            ));
        }
        let paper: Box<dyn Paper> = match self.paper {
            PaperName::Dime => Box::new(dime::Dime::new(&self).map_err(usage)?),
            PaperName::Zerosim => Box::new(zerosim::Zerosim::new(&self).map_err(usage)?),
            PaperName::Cbmm => Box::new(cbmm::Cbmm::new(&self).map_err(usage)?),
        };
        if self.dry_run {
            ui::note(
                "Runs with no guest are sized here for a host of 2 GiB, and profiles are measured first",
            );
            for (_, spec) in paper.runs(EXAMPLE_HOST_BYTES)? {
                writeln!(io::stdout(), "{}", command_line::of(&spec, &self.target)?)?;
            }
            return Ok(());
        }

        let mut batch = Batch::new("reproduce", &self.results.results_dir, OnFailure::GoOn)?;
        let host = self.target.connect()?;
        let (roles, cases): (Vec<_>, Vec<_>) = (paper.runs(host.memory_bytes()?)?.into_iter())
            .map(|(role, spec)| (role, Case::new(&self.target, spec)))
            .unzip();
        let to_do = zip(&roles, &cases).filter(|(_, case)| !batch.has_done(case));
        let to_do: Vec<PaperRun> = to_do.map(|(&role, _)| role).collect();
        paper.prepare(self.set_up(host)?, &to_do, &mut batch)?;

        let runs = batch.run(&cases);
        let by_role = zip(roles, &runs).filter_map(|(role, it)| Some((role, it.first()?.clone())));
        // Two roles can be the same run, at some sizes.
        let shown = runs.iter().flatten().chain(&batch.failed);
        let shown: Vec<_> = shown.unique_by(|run| run.stem()).cloned().collect();
        self.report(&*paper, &RunSet(by_role.collect()), &shown)?;
        batch.verdict()
    }

    /// The flags that every run gets.
    fn options(&self) -> Options {
        Options {
            stock: self.stock,
            timeout: self.timeout,
            results: self.results.clone(),
            ..Options::default()
        }
    }

    fn guest_options(&self) -> Options {
        let mut options = self.options();
        options.guest.disable_tsc = self.disable_tsc;
        options
    }

    /// Only a lab is set up from nothing, since that reboots a host.
    fn set_up(&self, host: Host) -> Result<Host> {
        let has = |path| host.test(&Cmd::new("test").args(["-e", path]));
        if has(paths::GUEST_DISK)? && (self.stock || has("/dev/zerosim")?) {
            return Ok(host);
        }
        let target = &self.target;
        ensure!(
            matches!(target.host, HostName::Lab(_)),
            "{} is not set up; run `runner setup00000 {target}`",
            target.host
        );
        setup::Plan::new(&SetupOptions::default())?.apply(host)
    }

    /// Writes the page and prints the verdicts.
    fn report(&self, paper: &dyn Paper, by_role: &RunSet, runs: &[Run]) -> Result<()> {
        let (name, chosen) = paper.findings();
        let judged: Vec<_> = chosen.iter().map(|&it| (it, it.judge(by_role))).collect();
        let report = Report {
            title: &format!("The {name} paper, reproduced with --size {}", self.size),
            findings: &judged,
            runs,
        };
        let usual = self.results.results_dir.join("report.html");
        results::save_report(&report.html(), self.output.as_ref().unwrap_or(&usual))?;
        Ok(write!(io::stdout(), "{}", findings::verdicts(&judged))?)
    }
}

/// Those of `all` that `only` names, or else all of them.
fn pick<T: Copy>(all: &[T], name_of: fn(T) -> &'static str, only: &[String]) -> Result<Vec<T>> {
    let is_named = |item: T, typed: &String| {
        let typed = typed.to_lowercase().replace([' ', '.'], "");
        let typed = typed.replace('_', "-").replace("figure", "fig");
        let name = name_of(item);
        name == typed
            || (name.starts_with("fig") && name.trim_end_matches(['a', 'b', 'c']) == typed)
    };
    for typed in only {
        ensure!(
            all.iter().any(|&item| is_named(item, typed)),
            "there is no `{typed}`; choose from {}",
            all.iter().copied().map(name_of).join(", ")
        );
    }
    let is_chosen = |&item: &T| only.is_empty() || only.iter().any(|typed| is_named(item, typed));
    Ok(all.iter().copied().filter(is_chosen).collect())
}

fn size(text: &str) -> Result<Size> {
    let size = text.parse()?;
    ensure!(size >= SMALLEST, "the smallest scale is {SMALLEST}");
    Ok(size)
}
