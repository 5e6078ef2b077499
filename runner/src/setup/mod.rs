//! `setup00000`: making a host ready for experiments.
//!
//! Every step looks at the host first, so it is safe to repeat and skipped when done.

mod boot_loader;
pub mod cbmm_kernel;
mod checks;
mod device;
pub mod doctor;
mod drivers;
mod files;
mod grub;
mod grubby;
pub mod guest;
pub mod guest_kernel;
mod home;
mod host_build;
mod host_kernel;
mod host_modules;
mod interfaces;
mod kernel_choice;
mod kernel_source;
mod options;
mod packages;
mod plan;
mod post_mortem;
mod probe;
pub mod programs;
mod retired;
mod swap;
mod system;
pub mod teardown;
mod thin;
mod trial;
mod way;

use anyhow::Result;

pub use options::{SetupOptions, Steps};
pub use plan::Plan;
pub use probe::require_no_guests;
pub use trial::reboot;

use crate::remote::Shell;
use crate::target::{HostName, Target};
use crate::ui::{self, Step};
use crate::workstation::{self, Need, spec_cpu};

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    target: Target,
    /// The original's `--host_kernel BRANCH`.
    #[arg(hide = true, requires = "host_kernel")]
    branch: Option<String>,
    #[command(flatten)]
    options: SetupOptions,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let plan = Plan::new(&self.options)?;
        self.options.steps.retired.explain();
        if let Some(branch) = self.branch {
            ui::note(format_args!(
                "The branch {branch} is not used: the runner carries the patches, and \
                 --kernel_source names another tree"
            ));
        }
        if !self.options.dry_run {
            let mut steps = self.options.steps.chosen();
            if let Some(path) = steps.spec_2017.take() {
                spec_cpu::adopt(&path)?;
            }
            if steps == Steps::default() {
                return Ok(());
            }
            workstation::require(&needs(&steps, &self.target))?;
        }
        let host = self.target.connect()?;
        if self.options.dry_run {
            return plan.print(&host);
        }
        let host = plan.apply(host)?;
        ui::note(format_args!("Setup of {} is complete", host.name()));
        Ok(())
    }
}

fn needs(steps: &Steps, target: &Target) -> Vec<Need> {
    let is_lab = matches!(target.host, HostName::Lab(_));
    let needs = [
        is_lab.then_some(Need::Lab),
        (is_lab || steps.create_vm).then_some(Need::Disks),
        (steps.host_modules || steps.host_kernel || steps.host_bmks).then_some(Need::Kernels),
    ];
    needs.into_iter().flatten().collect()
}

/// Shows a step while it works, or says that there is nothing to do.
fn step_unless(is_done: bool, title: &str, work: impl FnOnce(&Step) -> Result<()>) -> Result<()> {
    if is_done {
        already_done(title);
        return Ok(());
    }
    ui::step(title, work)
}

fn already_done(what: impl std::fmt::Display) {
    ui::note(format_args!("{what}: already done"));
}
