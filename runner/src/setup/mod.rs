//! `setup00000`: making a host ready for experiments.
//!
//! Every step looks at the host first, so it is safe to repeat and skipped when done.

mod checks;
pub mod doctor;
mod drivers;
mod files;
mod grub;
pub mod guest;
pub mod guest_kernel;
mod host_build;
mod host_kernel;
mod options;
mod packages;
mod probe;
pub mod programs;
mod retired;
mod swap;
pub mod teardown;
mod trial;

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;

use formats::paths::ROOT;

pub use options::{SetupOptions, Steps};
pub use probe::require_no_guests;
pub use trial::reboot;

use crate::kernel::Recipe;
use crate::remote::{Host, Target};
use crate::ui;
use swap::Swap;

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    options: SetupOptions,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let plan = Plan::new(&self.options)?;
        plan.steps.retired.explain();
        let host = self.target.connect()?;
        if self.options.dry_run {
            plan.check(&host)?;
            return Ok(plan.print(host.name())?);
        }
        let host = plan.apply(host)?;
        ui::note(format_args!("Setup of {} is complete", host.name()));
        Ok(())
    }
}

/// A request that has been checked as far as it can be without a host.
pub struct Plan {
    steps: Steps,
    swap: Option<Swap>,
    recipe: Recipe,
    trial_time: Duration,
}

impl Plan {
    pub fn new(options: &SetupOptions) -> Result<Self> {
        let steps = options.steps.chosen();
        Ok(Self {
            swap: Swap::new(steps.swap.as_deref(), options.swap_size, &options.erase)?,
            recipe: Recipe::new(&options.kernel)?,
            trial_time: options.trial_time.unwrap_or(trial::USUAL_TIME),
            steps,
        })
    }

    /// Finds the reasons to refuse the host that need nothing built. Returns its Debian release.
    fn check(&self, host: &Host) -> Result<String> {
        let suite = checks::system(host)?;
        checks::sudo(host)?;
        checks::virtualization(host)?;
        if self.steps.host_kernel {
            host_kernel::check_host(host)?;
        }
        Ok(suite)
    }

    fn print(&self, host: &str) -> io::Result<()> {
        let Self { steps, .. } = self;
        let swap = match self.swap.as_ref().map(Swap::device_paths).as_deref() {
            None | Some([]) => format!("make a swap file in {ROOT}"),
            Some(devices) => format!("ERASE {} for swap", devices.join(" and ")),
        };
        let time = humantime::format_duration(self.trial_time);
        let mut stdout = io::stdout().lock();
        writeln!(
            stdout,
            "{host} passes the checks. Where it is not done already, setup would:"
        )?;
        for (chosen, action) in [
            (
                steps.host_dep,
                format!("install {}", packages::BASICS.join(", ")),
            ),
            (
                self.swap.is_some(),
                format!("{swap}, and list it in /etc/fstab"),
            ),
            (
                steps.create_vm,
                format!("put the guest's disk and kernel in {ROOT}"),
            ),
            (
                steps.host_bmks,
                "install a compiler and a part of Linux".into(),
            ),
            (
                steps.host_kernel,
                "build a kernel here, and check that it has the host's drivers".into(),
            ),
            (
                steps.host_kernel,
                format!("REBOOT into it, and keep it if it answers within {time}"),
            ),
        ] {
            if chosen {
                writeln!(stdout, "- {action}")?;
            }
        }
        Ok(())
    }

    /// Sets the host up. It may be rebooted, so the connection to use afterwards is returned.
    pub fn apply(&self, mut host: Host) -> Result<Host> {
        let Self { steps, .. } = self;

        // Whatever may refuse the host comes before the first change to it.
        let suite = self.check(&host)?;
        if let Some(swap) = &self.swap {
            swap.check(&host)?;
        }
        let needs_kernel = steps.create_vm || steps.host_kernel;
        let kernel = needs_kernel.then(|| self.recipe.build()).transpose()?;
        let guest_kernel = kernel.as_ref().filter(|_| steps.create_vm);
        let host_kernel = kernel.as_ref().filter(|_| steps.host_kernel);
        let guest_disk = steps.create_vm.then(guest::Disk::build).transpose()?;
        let sample = steps.host_bmks.then(|| self.recipe.sample()).transpose()?;
        // A firewall may have dropped the idle link during a long build.
        host = host.refreshed()?;
        if let Some(kernel) = host_kernel {
            let devices = self.swap.as_ref().map_or(Vec::new(), Swap::device_paths);
            host_kernel::check(&host, kernel, &devices)?;
        }

        if steps.host_dep {
            let title = "Installing the host's packages";
            packages::install(&host, &suite, title, packages::BASICS)?;
        }
        if let Some(swap) = &self.swap {
            swap.provide(&host)?;
        }
        if let Some((disk, kernel)) = guest_disk.zip(guest_kernel) {
            guest::install(&host, &disk, kernel)?;
            programs::install(&host)?;
        }
        if let Some(sample) = &sample {
            host_build::install(&host, &suite, sample)?;
        }
        if let Some(kernel) = host_kernel {
            host = host_kernel::install(host, kernel, self.trial_time)?;
        }
        Ok(host)
    }
}

fn already_done(what: impl std::fmt::Display) {
    ui::note(format_args!("{what}: already done"));
}
