//! `runner reproduce`: a paper's experiments at one scale, and a report on its findings.

mod ledger;
mod runs;
mod trials;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use formats::size::{GIB, MIB};
use formats::summary::Outcome;
use formats::{Size, paths};
use plotting::findings::policies::{self, Policy, Trial, WORKLOADS};
use plotting::findings::{FINDINGS, Finding, PaperRun, RunSet};
use plotting::{Report, Run};

use self::ledger::Ledger;
use self::runs::Scale;
use crate::error::{self, usage};
use crate::harness::{self, DEFAULT_RESULTS_DIR};
use crate::kernel::{Recipe, Variant};
use crate::profile::Method;
use crate::remote::{Cmd, Host, HostName, Target};
use crate::setup::{self, SetupOptions, Steps, cbmm_kernel, guest_kernel};
use crate::workstation::mongodb;
use crate::{cli, plot, ui};

const SMALLEST: Size = Size::gib(1);
const LEAST_FILL: Size = Size::mib(32);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Paper {
    /// Mansi and Swift, ASPLOS 2020.
    #[value(name = "0sim")]
    Zerosim,
    /// Mansi, Tabatabai and Swift, USENIX ATC 2022.
    Cbmm,
}

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    target: Target,

    /// Which paper.
    #[arg(long, default_value = "0sim", ignore_case = true)]
    paper: Paper,

    /// The guests' memory: GiB, or as in 64G or 1.5T.
    #[arg(long, default_value = "1024", value_parser = size)]
    size: Size,

    /// Only these, as in fig6,table4. `fig3` stands for fig3a, fig3b and fig3c. For CBMM, workloads.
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

    /// Give every run this limit: seconds, or as in 90m.
    #[arg(long, value_name = "TIME", value_parser = harness::time)]
    timeout: Option<Duration>,

    /// Print the runs' command lines, without touching any machine.
    #[arg(long = "dry_run")]
    dry_run: bool,

    /// Where to copy the results. Runs that are already there are not repeated.
    #[arg(long = "results_dir", value_name = "DIR", default_value = DEFAULT_RESULTS_DIR)]
    results_dir: PathBuf,

    /// The report [default: report.html among the results].
    #[arg(short, long, value_name = "FILE", value_parser = plot::page)]
    output: Option<PathBuf>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let (findings, roles) = self.chosen().map_err(usage)?;
        if self.dry_run {
            let scale = self.scale(2 * GIB);
            ui::note(match self.paper {
                Paper::Zerosim => "The runs with no guest are sized here for a host of 2 GiB",
                Paper::Cbmm => "Each profile is measured first, as `runner profile` does",
            });
            let print = |&role| writeln!(io::stdout(), "runner {}", self.line(&scale, role));
            return Ok(roles.iter().try_for_each(print)?);
        }

        harness::prepare_results_dir(&self.results_dir)?;
        let mut ledger = Ledger::open(&self.results_dir)?;
        let host = self.target.connect()?;
        let host_bytes = host.memory_bytes()?;
        let scale = self.scale(host_bytes);
        if self.paper == Paper::Cbmm && scale.fill.bytes() > host_bytes {
            ui::warn(format_args!(
                "the workloads go through {} at random, which is more than the host has, so a run may take days; a smaller --fill avoids that",
                scale.fill
            ));
        }
        let lines = Vec::from_iter(roles.iter().map(|&role| (role, self.line(&scale, role))));
        let mut to_do = lines.clone();
        to_do.retain(|(_, line)| {
            !self
                .fetched(&ledger, line)
                .is_some_and(|run| has_completed(&run))
        });

        self.prepare(host, &Vec::from_iter(to_do.iter().map(|&(role, _)| role)))?;
        let mut done = lines.len() - to_do.len();
        if done > 0 {
            ui::note(format_args!(
                "{done} of {} runs are already done",
                lines.len()
            ));
        }
        let result = to_do.iter().try_for_each(|(role, line)| {
            done += 1;
            if let PaperRun::Trial(trial) = role
                && trial.policy == Policy::Cbmm
                && !self.profile(&scale, trial.workload, &mut ledger)?
            {
                return Ok(());
            }
            ui::note(format_args!("\nRun {done} of {}: {line}", lines.len()));
            self.perform(&mut ledger, line)
        });

        let missing = self.report(&findings, &lines, &ledger)?;
        result.context("stopped; the same command resumes")?;
        match missing {
            0 => Ok(()),
            _ => Err(error::workload(format_args!(
                "{missing} run(s) did not complete; the same command tries them again"
            ))),
        }
    }

    fn chosen(&self) -> Result<(Vec<&'static Finding>, Vec<PaperRun>)> {
        if self.paper == Paper::Cbmm {
            let fits = |fill| (LEAST_FILL..self.size).contains(&fill);
            ensure!(
                self.fill.is_none_or(fits),
                "--fill must be from {LEAST_FILL} to under --size"
            );
            let trials = pick(&WORKLOADS, |name| name, &self.only)?
                .into_iter()
                .flat_map(Trial::all);
            return Ok((
                policies::FINDINGS.into(),
                trials.map(PaperRun::Trial).collect(),
            ));
        }
        ensure!(
            self.fill.is_none() && self.slices.is_none(),
            "--fill and --slices are for --paper cbmm; leave them out"
        );
        let findings = pick(&FINDINGS, |finding| finding.id, &self.only)?;
        let mut roles: Vec<PaperRun> = Vec::new();
        for role in findings.iter().flat_map(|finding| finding.paper_runs) {
            roles.extend((!roles.contains(role)).then_some(role));
        }
        Ok((findings, roles))
    }

    fn scale(&self, host_bytes: u64) -> Scale {
        // A round figure, which does not change with the host's kernel.
        let quarter_of_host = Size::mib((host_bytes / MIB).next_power_of_two() / 4);
        Scale {
            size: self.size,
            cores: self.cores,
            on_host: quarter_of_host.min(Size::mib(self.size.bytes() / MIB / 2)),
            fill: (self.fill).unwrap_or(Size::mib(self.size.bytes() / MIB / 4 * 3)),
            slices: self.slices.unwrap_or(10),
        }
    }

    /// All that decides a run's results.
    fn line(&self, scale: &Scale, role: PaperRun) -> String {
        self.addressed(&scale.line(role))
    }

    fn addressed(&self, line: &str) -> String {
        let Target { host, user } = &self.target;
        let stock = if self.stock { " --stock" } else { "" };
        line.replacen(' ', &format!(" {host} {user} "), 1) + stock
    }

    /// Says whether there is one. Its runs are in the ledger too, so a second call costs none.
    fn profile(&self, scale: &Scale, workload: &str, ledger: &mut Ledger) -> Result<bool> {
        let mut must_stop = false;
        let profile = Method::with_slices(scale.slices).measure(|flags| {
            let line = self.addressed(&format!(
                "{} {}",
                scale.workload_line(workload),
                flags.trim()
            ));
            if !self
                .fetched(ledger, &line)
                .is_some_and(|run| has_completed(&run))
            {
                ui::note(format_args!("\nFor a profile: {line}"));
                self.perform(ledger, &line)
                    .inspect_err(|_| must_stop = true)?;
            }
            let run = self.fetched(ledger, &line).filter(has_completed);
            run.context("a run did not complete")
        });
        let text = match profile {
            Ok(profile) if profile.rows.is_empty() => "huge,mmap,0\n".into(),
            Ok(profile) => profile.to_string(),
            Err(error) if must_stop => return Err(error),
            Err(error) => {
                ui::error(&error.context(format!("{workload} has no profile")));
                return Ok(false);
            }
        };
        fs::write(self.results_dir.join(scale.profile_name(workload)), text)?;
        Ok(true)
    }

    /// Adds what these runs need. Only a lab is set up from nothing, since that reboots a host.
    fn prepare(&self, mut host: Host, roles: &[PaperRun]) -> Result<()> {
        let has = |path| host.test(&Cmd::new("test").args(["-e", path]));
        let is_ready = has(paths::GUEST_DISK)? && (self.stock || has("/dev/zerosim")?);
        let Target { host: name, user } = &self.target;
        ensure!(
            is_ready || matches!(name, HostName::Lab(_)),
            "{name} is not set up; run `runner setup00000 {name} {user}`"
        );
        let mut options = SetupOptions::default();
        if !is_ready {
            options.steps = Steps::usual();
        }
        options.steps.host_bmks = roles.contains(&PaperRun::MemcachedBusyHost);
        if options.steps != Steps::default() {
            host = setup::Plan::new(&options)?.apply(host)?;
        }
        let trials = Vec::from_iter(roles.iter().filter_map(|role| match role {
            PaperRun::Trial(trial) => Some(trial.workload),
            _ => None,
        }));
        if trials.contains(&"mongodb") {
            mongodb::fetch().context("--only can leave mongodb out")?;
        }
        if !trials.is_empty() {
            cbmm_kernel::install_for_guests(host, Variant::default(), trials::KERNEL)?;
        } else if roles.iter().copied().any(runs::is_instrumented) {
            let kernel = Recipe::instrumented(None)?.build()?;
            guest_kernel::install(host, &kernel, guest_kernel::INSTRUMENTED)?;
        }
        Ok(())
    }

    /// A run that fails is left for the report to show. Anything else ends the reproduction.
    fn perform(&self, ledger: &mut Ledger, line: &str) -> Result<()> {
        let watch = |ledger: &Ledger, stem: &str| {
            let result = harness::runs::rejoin(&self.target, stem, self.timeout, &self.results_dir);
            let summary = self.fetched(ledger, line).and_then(|run| run.summary);
            (result.map(drop), summary.map(|summary| summary.outcome))
        };
        // A run outlives a runner that is killed, and may have ended well since.
        if let Some(stem) = ledger.stem(line)
            && self.fetched(ledger, line).is_none()
        {
            match watch(ledger, stem) {
                (result, Some(Outcome::Cancelled)) => return result,
                (result, _) => result.unwrap_or_else(|error| ui::warn(format_args!("{error:#}"))),
            }
        }
        if self
            .fetched(ledger, line)
            .is_some_and(|run| has_completed(&run))
        {
            return Ok(());
        }

        let timeout = (self.timeout).map(|time| format!("--timeout={}ms", time.as_millis().max(1)));
        let words = line.split(' ').chain(timeout.as_deref());
        let words = words.map(|word| match word.ends_with(trials::PROFILE_SUFFIX) {
            true => self.results_dir.join(word),
            false => word.into(),
        });
        let stem = cli::experiment(words)?.request().launch()?;
        ledger.record(line, &stem)?;
        match watch(ledger, &stem) {
            (Err(error), Some(Outcome::Failed | Outcome::TimedOut)) => {
                ui::error(&error);
                Ok(())
            }
            (result, _) => result,
        }
    }

    /// The line's latest run, if it has ended and its files are here.
    fn fetched(&self, ledger: &Ledger, line: &str) -> Option<Run> {
        let run = Run::of(&self.results_dir.join(ledger.stem(line)?)).ok()?;
        let files = &run.summary.as_ref()?.files;
        files
            .iter()
            .all(|extension| run.file(extension).is_file())
            .then_some(run)
    }

    /// Prints the verdicts and writes the page. Returns how many runs it had to do without.
    fn report(
        &self,
        findings: &[&Finding],
        lines: &[(PaperRun, String)],
        ledger: &Ledger,
    ) -> Result<usize> {
        let (mut cast, mut runs) = (RunSet::default(), Vec::<Run>::new());
        for (role, line) in lines {
            let Some(run) = self.fetched(ledger, line) else {
                continue;
            };
            cast.0
                .extend(has_completed(&run).then(|| (*role, run.clone())));
            runs.extend(
                runs.iter()
                    .all(|other| other.stem() != run.stem())
                    .then_some(run),
            );
        }
        let judged = Vec::from_iter(
            findings
                .iter()
                .map(|&finding| (finding, finding.judge(&cast))),
        );
        let paper = match self.paper {
            Paper::Zerosim => "0sim",
            Paper::Cbmm => "CBMM",
        };
        let report = Report {
            title: &format!("The {paper} paper, reproduced with guests of {}", self.size),
            findings: &judged,
            runs: &runs,
        };
        plot::save_report(
            &report,
            &(self.output.clone()).unwrap_or(self.results_dir.join("report.html")),
        )?;
        for (finding, judgement) in &judged {
            writeln!(
                io::stdout(),
                "{} [{}]\n    {}",
                finding.title,
                judgement.verdict(),
                judgement.ours
            )?;
        }
        Ok(lines.len() - cast.0.len())
    }
}

fn has_completed(run: &Run) -> bool {
    run.has_completed() == Some(true)
}

/// Those of `all` that `only` names, or else all of them.
fn pick<T: Copy>(all: &[T], name_of: fn(T) -> &'static str, only: &[String]) -> Result<Vec<T>> {
    let is_named = |item: T, typed: &String| {
        let typed = (typed
            .to_lowercase()
            .replace([' ', '.'], "")
            .replace('_', "-"))
        .replace("figure", "fig");
        let name = name_of(item);
        name == typed
            || (name.starts_with("fig") && name.trim_end_matches(['a', 'b', 'c']) == typed)
    };
    for typed in only {
        ensure!(
            all.iter().any(|&item| is_named(item, typed)),
            "there is no `{typed}`; choose from {}",
            Vec::from_iter(all.iter().map(|&item| name_of(item))).join(", ")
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
