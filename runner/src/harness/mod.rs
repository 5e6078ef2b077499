//! What every experiment shares: it is checked, handed to the host's supervisor, watched, and its
//! results are fetched. An experiment says only what differs.

mod companion;
mod debugger;
mod ending;
mod interrupt;
mod lab_console;
mod link;
mod options;
mod output;
pub mod params;
mod progress;
mod receipt;
pub mod runs;
mod supervisor;
mod terminal;
mod watch;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use formats::job::{self, Guest, Job, Kernel, Outfit};
use formats::monitor::Monitor;
use formats::summary::{self, Summary};
use formats::workload::Workload;
use formats::{Size, paths};
use serde::Serialize;

pub use options::{Options, anywhere, time, without_guest};
pub use params::Name;

use crate::error::{self, usage};
use crate::remote::{Host, Target};
use crate::{setup, ui};
use ending::{blamed, see_through};
use interrupt::Interrupt;
pub use options::DEFAULT_RESULTS_DIR;
use receipt::Receipts;
use watch::Watch;

const SMALLEST_GUEST: Size = Size::mib(256);
/// More would need an IOMMU to route interrupts.
const MOST_CORES: u32 = 255;
const MOST_REPETITIONS: u64 = 10_000_000_000;

/// An experiment's own arguments. They are all recorded in `.params`.
pub trait Experiment: clap::Args + Serialize {
    const NUMBER: Option<u32>;

    fn design(&self) -> Design;

    /// Checks and amends the job, once the common flags are in it.
    fn refine(&self, _job: &mut Job) -> Result<()> {
        Ok(())
    }

    /// Puts on the host what only this run needs, and tells the job where it is.
    fn supply(&self, _host: &Host, _job: &mut Job) -> Result<()> {
        Ok(())
    }

    /// Shows what a run found, once its results are home.
    fn present(&self, _run: &Completed) -> Result<()> {
        Ok(())
    }
}

pub struct Design {
    pub name: Name,
    /// `None` runs the workload on the host itself.
    pub vm: Option<Vm>,
    /// The host builds a kernel meanwhile.
    pub busy_host: bool,
    pub warmup: Option<Workload>,
    pub workload: Workload,
    pub monitors: Vec<Monitor>,
    /// Files under `/proc/sys` or `/sys` and their values, wherever the workload runs.
    pub settings: Vec<(String, String)>,
    /// The command line may name another image, and add arguments.
    pub kernel: Kernel,
    /// The size of the guest's swap disk.
    pub swap: Option<Size>,
}

#[derive(Clone, Copy)]
pub struct Vm {
    pub size: Size,
    pub cores: u32,
}

impl Design {
    pub fn on_host(name: Name, workload: Workload) -> Self {
        Self {
            name,
            vm: None,
            busy_host: false,
            warmup: None,
            workload,
            monitors: Vec::new(),
            settings: Vec::new(),
            kernel: Kernel::default(),
            swap: None,
        }
    }

    pub fn in_guest(size: Size, cores: u32, name: Name, workload: Workload) -> Self {
        let vm = Some(Vm { size, cores });
        Self {
            vm,
            ..Self::on_host(name, workload)
        }
    }

    pub fn warmup(self, warmup: Option<Workload>) -> Self {
        Self { warmup, ..self }
    }

    pub fn monitor(mut self, monitor: Monitor) -> Self {
        self.monitors.push(monitor);
        self
    }

    /// Refuses a kernel without the guest series. `branch` is what to ask `setup00001` for.
    pub fn instrumented(mut self, branch: &str) -> Self {
        self.kernel.instrumentation = Some(branch.into());
        self
    }

    pub fn set(mut self, path: &str, value: impl ToString) -> Self {
        self.settings.push((path.into(), value.to_string()));
        self
    }
}

/// For `value_parser`: the size of a guest.
pub fn vm_size(text: &str) -> Result<Size> {
    let size = text.parse()?;
    anyhow::ensure!(
        size >= SMALLEST_GUEST,
        "a guest needs at least {SMALLEST_GUEST}"
    );
    Ok(size)
}

/// For `value_parser`: a guest's number of cores.
pub fn cores(text: &str) -> Result<u32> {
    let cores = text
        .parse()
        .ok()
        .filter(|cores| (1..=MOST_CORES).contains(cores));
    cores.with_context(|| format!("a guest has from 1 to {MOST_CORES} cores"))
}

/// For `value_parser`: how often to repeat an operation that gets a line of results.
pub fn repetitions(text: &str) -> Result<u64> {
    let count = text.parse().ok();
    let count = count.filter(|count| (1..=MOST_REPETITIONS).contains(count));
    count.with_context(|| format!("write a whole number from 1 to {MOST_REPETITIONS}"))
}

/// An experiment as it is typed.
#[derive(clap::Args)]
pub struct Command<E: Experiment> {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub experiment: E,
    #[command(flatten)]
    pub options: Options,
}

/// A run that completed and whose results are home.
pub struct Completed {
    pub stem: String,
    pub summary: Summary,
    dir: PathBuf,
    /// Its program's output was shown, and did not end its last line.
    within_line: bool,
}

impl Completed {
    pub fn file(&self, extension: &str) -> PathBuf {
        self.dir.join(format!("{}.{extension}", self.stem))
    }

    fn announce(&self, print_results_path: bool) -> Result<()> {
        if print_results_path {
            let start = if self.within_line { "\n" } else { "" };
            writeln!(
                io::stdout(),
                "{start}RESULTS: {}/{}.",
                paths::RESULTS,
                self.stem
            )?;
        }
        Ok(())
    }
}

/// Any experiment as it is typed.
pub trait Request {
    /// Does all that the command line asks for.
    fn run(&self, print_results_path: bool) -> Result<()>;

    /// Runs the experiment. Its results are fetched whether or not it completes.
    fn execute(&self) -> Result<Completed>;

    /// Starts the experiment and leaves it to the host. Returns its stem.
    fn launch(&self) -> Result<String>;
}

impl<E: Experiment> Request for Command<E> {
    fn run(&self, print_results_path: bool) -> Result<()> {
        if self.options.dry_run {
            return Ok(writeln!(
                io::stdout(),
                "{:#}",
                serde_json::to_value(self.job()?.redacted())?
            )?);
        }
        if self.options.detach {
            return self.detach(print_results_path);
        }
        let run = self.watch(&Receipts::as_asked(), false)?;
        if run.file(summary::EXTENSION).exists() {
            self.experiment.present(&run)?;
        }
        run.announce(print_results_path)
    }

    fn execute(&self) -> Result<Completed> {
        self.watch(&Receipts::default(), true)
    }

    fn launch(&self) -> Result<String> {
        let mut job = self.job()?;
        let (host, interrupt) = self.start(&mut job, &Receipts::default())?;
        if interrupt.has_come() {
            supervisor::stop(&host, &job.stem, supervisor::Stop::Cancel)?;
            return Err(error::workload("the run was cancelled"));
        }
        Ok(job.stem)
    }
}

impl<E: Experiment> Command<E> {
    fn watch(&self, receipts: &Receipts, silent: bool) -> Result<Completed> {
        let mut job = self.job()?;
        let dir = &self.options.results_dir;
        prepare_results_dir(dir)?;
        let (host, interrupt) = self.start(&mut job, receipts)?;
        let mut watch = Watch::from_start(&job, &host, interrupt);
        watch.companion.silent = silent;
        see_through(host, &self.target, watch, dir, receipts)
    }

    fn detach(&self, print_results_path: bool) -> Result<()> {
        if print_results_path {
            return Err(usage(
                "a detached run has no results yet, and a job server would take its host for \
                 idle; leave out --detach or --print_results_path",
            ));
        }
        let stem = self.launch()?;
        let Target { host, user } = &self.target;
        let id = stem.rsplit('-').next().unwrap_or(&stem);
        ui::note(format_args!(
            "The run goes on. To watch it and get its results: runner attach {host} {user} {id}"
        ));
        Ok(writeln!(io::stdout(), "{stem}")?)
    }

    fn start(&self, job: &mut Job, receipts: &Receipts) -> Result<(Host, Interrupt)> {
        let mut host = link::open(|| self.target.connect())?;
        *job = link::persist(&mut host, |host| {
            let mut job = job.clone();
            setup::programs::install(host)?;
            self.experiment.supply(host, &mut job).map(|()| job)
        })?;
        let interrupt = Interrupt::catch()?;
        receipts.open(&self.target, &job.stem)?;
        if let Err(refusal) = link::persist(&mut host, |host| supervisor::start(host, job))? {
            receipts.close(&self.target, &job.stem, Some(&refusal))?;
            return Err(blamed(refusal));
        }
        Ok((host, interrupt))
    }

    fn job(&self) -> Result<Job> {
        let Design {
            name,
            vm,
            busy_host,
            warmup,
            workload,
            monitors,
            settings,
            kernel,
            swap,
        } = self.experiment.design();
        let options = &self.options;
        if vm.is_none() && options.need_a_guest() {
            return Err(usage(
                "this experiment has no guest; leave out the flags for a guest's memory, clock and kernel",
            ));
        }

        let mut params = name.labels.clone();
        let origin = serde_json::json!({
            "format": job::FORMAT,
            "exp": E::NUMBER,
            "host": self.target.host.to_string(),
            "username": self.target.user,
            "runner_version": env!("CARGO_PKG_VERSION"),
            "runner_commit": option_env!("COMMIT"),
        });
        for settings in [
            origin,
            serde_json::to_value(&self.experiment)?,
            serde_json::to_value(options)?,
        ] {
            params.extend(serde_json::from_value::<serde_json::Map<_, _>>(settings)?);
        }

        let outfit = Outfit {
            restore: options.restore.clone(),
            save: options.save.clone(),
            ..Outfit::default()
        };
        if outfit != Outfit::default() && (vm.is_none() || swap.is_some() || kernel.timed_boot) {
            return Err(usage(
                "this experiment has no guest, has swap or times its boot; leave out --save and --restore",
            ));
        }

        let mut job = Job {
            format: job::FORMAT,
            stem: name.stem(options, chrono::Local::now().naive_local()),
            guest: vm.map(|Vm { size, cores }| Guest {
                size,
                cores,
                memory: options.backing(),
                hiding: options.hiding(),
                shadow_paging: options.memory.disable_ept,
                kernel: options.kernel.amend(kernel),
                swap,
                outfit,
            }),
            huge_pages: !options.memory.disable_thp,
            busy_host,
            warmup,
            workload,
            monitors,
            settings,
            timeout: options.timeout,
            fail_on_kernel_warning: options.kernel.fail_on_kernel_warning,
            inherited_env: Vec::new(),
            params: params.into(),
        };
        self.experiment.refine(&mut job).map(|()| job)
    }
}

/// Finds out now, not after the run, whether results can be saved in `dir`.
pub fn prepare_results_dir(dir: &Path) -> Result<()> {
    let trial = fs::create_dir_all(dir).and_then(|()| tempfile::tempfile_in(dir));
    trial.map(drop).map_err(|error| {
        let dir = dir.display();
        usage(format_args!(
            "cannot write in {dir}: {error}; choose another --results_dir"
        ))
    })
}
