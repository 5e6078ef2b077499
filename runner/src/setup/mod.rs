//! `setup00000`: making a host ready for experiments.
//!
//! Every step looks at the host first, so it is safe to repeat and skipped when done.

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
mod swap;

use anyhow::Result;

pub use options::{SetupOptions, Steps};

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
        let host = plan.apply(self.target.connect()?)?;
        ui::note(format_args!("Setup of {} is complete", host.name()));
        Ok(())
    }
}

/// A request that has been checked as far as it can be without a host.
pub struct Plan {
    steps: Steps,
    swap: Option<Swap>,
    recipe: Recipe,
}

impl Plan {
    pub fn new(options: &SetupOptions) -> Result<Self> {
        let steps = options.steps.chosen();
        Ok(Self {
            swap: Swap::new(steps.swap.as_deref(), options.swap_size, &options.erase)?,
            recipe: Recipe::new(&options.kernel)?,
            steps,
        })
    }

    /// Sets the host up. It may be rebooted, so the connection to use afterwards is returned.
    pub fn apply(&self, mut host: Host) -> Result<Host> {
        let Self { steps, .. } = self;

        // Whatever may refuse the host comes before the first change to it.
        let suite = probe::debian_suite(&host)?;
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
            host = host_kernel::install(host, kernel)?;
        }
        Ok(host)
    }
}

fn already_done(what: impl std::fmt::Display) {
    ui::note(format_args!("{what}: already done"));
}
