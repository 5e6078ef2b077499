//! A run as a value: all that is to happen, on whichever host it is given to.

mod guest;
pub mod inputs;
mod kernel;
pub mod monitors;
mod name;
mod options;
pub mod units;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use formats::job::{self, Guest, Job, OwnKernel};
use formats::monitor::Monitor;
use formats::paths;
use formats::workload::Workload;
use serde::Serialize;
use serde_json::{Map, Value};

pub use guest::GuestArgs;
pub use inputs::Inputs;
pub use kernel::{HOSTS_KERNEL, KernelChoice};
pub use name::Name;
pub use options::{GuestOptions, Options};

use crate::remote::Cmd;
use crate::target::Target;
use crate::workstation::cache;

/// Says in `.params` that the experiment, and not the user, chose the guest's kernel.
pub const KERNEL_IS_IMPLIED: &str = "guest_kernel_is_implied";
/// A workload's description is one argument in the guest, where Linux allows 128 KiB.
const MOST_TEXT_BYTES: usize = 100 << 10;

#[derive(Clone)]
pub struct RunSpec {
    pub name: Name,
    /// It has no stem and no `params` until [`RunSpec::job_for`] gives them.
    pub job: Job,
    /// The contents of `.params`, less the host.
    pub params: Map<String, Value>,
    /// More for `.params`, which does not bear on the results.
    pub notes: Map<String, Value>,
    pub inputs: Inputs,
    pub requirements: Vec<Requirement>,
    /// Settings for a run with no guest, which apply only if the host's kernel has them.
    pub optional_settings: Vec<(String, String)>,
    pub results_dir: PathBuf,
    /// It asks nothing of its guest, so one that is running will do in place of a new one.
    pub may_join: bool,
}

/// Something that must be true of a host before the run is sent there.
#[derive(Clone)]
pub struct Requirement {
    /// Succeeds if the host will do.
    pub test: Cmd,
    pub cause: &'static str,
    pub remedy: fn(&Target) -> String,
}

impl RunSpec {
    pub fn in_guest(options: &Options, shape: GuestArgs, name: Name, workload: Workload) -> Self {
        Self::new(options, Some(options.guest(shape)), name, workload)
    }

    /// The workload runs on the host itself.
    pub fn on_host(options: &Options, name: Name, workload: Workload) -> Result<Self> {
        ensure!(
            options.guest == GuestOptions::default(),
            "this experiment has no guest; leave out the flags for a guest's memory, clock, kernel and snapshots"
        );
        Ok(Self::new(options, None, name, workload))
    }

    fn new(options: &Options, guest: Option<Guest>, name: Name, workload: Workload) -> Self {
        Self {
            name: options.extend_name(name),
            job: Job {
                format: job::FORMAT,
                stem: String::new(),
                guest,
                huge_pages: !options.disable_thp,
                busy_host: false,
                warmup: None,
                workload,
                monitors: Vec::new(),
                settings: Vec::new(),
                timeout: options.timeout,
                fail_on_kernel_warning: options.guest.fail_on_kernel_warning,
                inherited_env: Vec::new(),
                params: Value::Null,
            },
            params: Map::new(),
            notes: Map::new(),
            inputs: Inputs::default(),
            requirements: Vec::new(),
            optional_settings: Vec::new(),
            results_dir: options.results.results_dir.clone(),
            may_join: false,
        }
    }

    pub fn warmup(mut self, warmup: Option<Workload>) -> Self {
        self.job.warmup = warmup;
        self
    }

    pub fn monitor(mut self, monitor: Monitor) -> Self {
        self.job.monitors.push(monitor);
        self
    }

    /// Writes a file under `/proc/sys` or `/sys`, wherever the workload runs.
    pub fn set(mut self, path: &str, value: impl ToString) -> Self {
        self.job.settings.push((path.into(), value.to_string()));
        self
    }

    /// Changes the guest, if there is one.
    pub fn with_guest(mut self, change: impl FnOnce(&mut Guest)) -> Self {
        self.job.guest.as_mut().map(change);
        self
    }

    /// Gives the guest's kernel arguments, which those of `--append` follow and so override.
    pub fn kernel_args(self, args: impl IntoIterator<Item = String>) -> Self {
        self.with_guest(|guest| drop(guest.kernel.args.splice(..0, args)))
    }

    /// Boots this kernel of ours, unless the user or the host has chosen one that will do.
    pub fn needs(self, kernel: OwnKernel) -> Self {
        self.with_guest(|guest| guest.kernel.needs = Some(kernel))
    }

    /// Gives the guest the processor's performance counters, unless it uses a snapshot, which cannot
    /// hold them.
    pub fn counters(self, are_wanted: bool) -> Self {
        self.with_guest(|guest| {
            let vm = &mut guest.vm;
            vm.counters = are_wanted && vm.restore.is_none() && vm.save.is_none();
        })
    }

    /// Adds a struct's fields to `.params`, but keeps any value that is there already.
    pub fn record(mut self, settings: impl Serialize) -> Result<Self> {
        let fields: Map<String, Value> = serde_json::from_value(serde_json::to_value(settings)?)?;
        for (name, value) in fields {
            self.params.entry(name).or_insert(value);
        }
        Ok(self)
    }

    /// Adds what every experiment has in common, and checks the whole.
    pub fn complete(mut self, options: &Options) -> Result<Self> {
        self.job.monitors.extend_from_slice(&options.monitors);
        self.choose_kernel(&options.guest)?;
        let Job {
            guest,
            warmup,
            workload,
            monitors,
            ..
        } = &self.job;
        let is_special =
            |guest: &Guest| guest.swap.is_some() || matches!(workload, Workload::MemInit(_));
        ensure!(
            !(options.guest.uses_snapshots() && guest.as_ref().is_some_and(is_special)),
            "this experiment gives its guest swap or times its boot; leave out --save and --restore"
        );
        for (index, Monitor { extension, .. }) in monitors.iter().enumerate() {
            let is_repeated = monitors[..index]
                .iter()
                .any(|other| other.extension == *extension);
            ensure!(
                !is_repeated,
                "two monitors are named {extension}; leave one out"
            );
        }
        ensure!(
            serde_json::to_vec(&(warmup, workload, monitors))?.len() <= MOST_TEXT_BYTES,
            "the commands and variables come to over 100 KiB; put them in a script, and --copy it"
        );
        let labels = self.name.labels.clone();
        self.record(options)?
            .record(labels)?
            .record(serde_json::json!({
                "format": job::FORMAT,
                "runner_version": env!("CARGO_PKG_VERSION"),
                "runner_commit": option_env!("COMMIT"),
            }))
    }

    /// The flags override an experiment file. `rerun` gives both, and `guest_kernel` is the exact one.
    fn choose_kernel(&mut self, flags: &GuestOptions) -> Result<()> {
        let inputs = &mut self.inputs;
        inputs.kernel = match &flags.guest_kernel {
            Some(path) if path.starts_with('/') => None,
            Some(name) => Some(KernelChoice::named(name)?),
            None => flags.kernel.clone().or(inputs.kernel.take()),
        };
        inputs.kernel_config = flags.kernel_config.clone().or(inputs.kernel_config.take());
        ensure!(
            inputs.kernel_config.is_none() || matches!(inputs.kernel, Some(KernelChoice::Tree(_))),
            "kernel_config is for a kernel that is a source tree; leave it out"
        );
        if let Some((KernelChoice::Installed(name), guest)) =
            inputs.kernel.as_ref().zip(self.job.guest.as_mut())
        {
            guest.kernel.image = Some(paths::guest_kernel(name));
        }
        Ok(())
    }

    /// The job for a new run on `target`. Its inputs are checked, but not yet sent.
    pub fn job_for(&self, target: &Target) -> Result<Job> {
        self.inputs.check()?;
        let mut params = self.params.clone();
        params.extend(self.notes.clone());
        params.insert("host".into(), target.host.to_string().into());
        params.insert("username".into(), target.user.clone().into());
        Ok(Job {
            stem: self.name.stem(chrono::Local::now().naive_local()),
            params: params.into(),
            ..self.job.clone()
        })
    }

    /// Changes with anything here that decides the results, the contents of inputs included.
    pub fn fingerprint(&self) -> Result<String> {
        let mut params = self.params.clone();
        // A run that reached its time limit is usually tried again with a longer one.
        params.remove("timeout");
        Ok(cache::fingerprint([
            &Value::from(params).to_string(),
            &self.inputs.stamp()?,
        ]))
    }
}
