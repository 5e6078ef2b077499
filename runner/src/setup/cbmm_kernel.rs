//! `setup00003` and `setup00004`: the kernel with the CBMM series, for a host and for its guests.

use std::time::Duration;

use anyhow::Result;
use formats::job::OwnKernel;

use super::kernel_source::KernelSourceArgs;
use super::{Plan, SetupOptions, Steps, guest_kernel, options, probe};
use crate::kernel::release::LINUX;
use crate::kernel::{Addon, KernelOptions, Recipe};
use crate::remote::{Host, Shell};
use crate::target::Target;
use crate::ui;

const NAME: &str = OwnKernel::Cbmm.name();

#[derive(clap::Args)]
#[command(
    override_usage = "runner setup00003 [OPTIONS] <HOST> <USER> [SOURCE [BRANCH]] [+CONFIG_X|-CONFIG_Y]..."
)]
pub struct Cbmm {
    #[command(flatten)]
    plain: Plain,

    #[command(flatten)]
    source_args: KernelSourceArgs,
}

#[derive(clap::Args)]
pub struct Plain {
    #[command(flatten)]
    target: Target,

    /// Leave the host's own kernel alone. That is enough for runs with --vm_size.
    #[arg(long = "guest_only", conflicts_with_all = ["host_config", "trial_time"])]
    guest_only: bool,

    /// Start the host's kernel from its distribution's configuration, even in a lab.
    #[arg(long = "host_config")]
    host_config: bool,

    /// How long the new kernel has to answer before its watchdog reboots the host [default: 10m].
    #[arg(long = "trial_time", value_name = "TIME", value_parser = options::trial_time)]
    trial_time: Option<Duration>,
}

impl Cbmm {
    pub fn run(self) -> Result<()> {
        let (args, mut addon) = (&self.source_args, addon());
        addon.options = args.options()?;
        if args.names_original_cbmm() {
            ui::note(format_args!(
                "That repository is of Linux 5.5, so our CBMM series for Linux {LINUX} stands in for it"
            ));
            addon.options = ported(&addon.options);
        } else if args.names_a_source() {
            addon.source = Some(args.source()?);
        }
        self.plain.install(addon)
    }
}

/// A fragment for the original's kernel, as one for ours.
fn ported(options: &str) -> String {
    const RENAMED: [&str; 2] = ["PAGE_TABLE_ISOLATION", "RETPOLINE"];
    const FOR_DEBUGGING: [&str; 3] = ["FRAME_POINTERS", "GDB_SCRIPTS", "IKHEADERS"];

    let port = |line: &str| {
        let (name, value) = line.strip_prefix("CONFIG_")?.split_once('=')?;
        if FOR_DEBUGGING.contains(&name) {
            ui::note(format_args!(
                "CONFIG_{name} is left out, since no tool of ours needs it"
            ));
            return None;
        }
        let prefix = if RENAMED.contains(&name) {
            "MITIGATION_"
        } else {
            ""
        };
        Some(format!("CONFIG_{prefix}{name}={value}\n"))
    };
    options.lines().filter_map(port).collect()
}

impl Plain {
    /// Our version of HawkEye needs only what the CBMM kernel has.
    pub fn run(self) -> Result<()> {
        self.install(addon())
    }

    fn install(&self, mut addon: Addon) -> Result<()> {
        let mut host = guest_kernel::prepared(&self.target)?;
        if !self.guest_only {
            let options = SetupOptions {
                steps: Steps {
                    host_kernel: true,
                    ..Steps::default()
                },
                host_config: self.host_config,
                trial_time: self.trial_time,
                kernel: with(addon.clone()),
                ..SetupOptions::default()
            };
            host = Plan::new(&options)?.apply(host)?;
            // Options for a distribution's configuration may mean nothing in the guests'.
            let release = probe::boot(&host)?.release;
            if !release.ends_with(&Recipe::new(&options.kernel)?.release_suffix()?)
                && !addon.options.is_empty()
            {
                ui::note(
                    "The host has a kernel of its own, so the options are not for its guests'",
                );
                addon.options.clear();
            }
        }
        let host = install_for_guests(host, addon, NAME)?;
        ui::note(format_args!("Setup of {} is complete", host.name()));
        Ok(())
    }
}

/// The CBMM series, with nothing more asked of it.
pub fn addon() -> Addon {
    Addon::new(NAME)
}

pub fn with(addon: Addon) -> KernelOptions {
    KernelOptions {
        addon: Some(addon),
        ..KernelOptions::default()
    }
}

pub fn install_for_guests(host: Host, addon: Addon, name: &str) -> Result<Host> {
    guest_kernel::install(host, &Recipe::new(&with(addon))?.build()?, name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_originals_options_get_their_present_names() {
        assert_eq!(
            ported("CONFIG_MM_ECON=y\nCONFIG_IKHEADERS=y\nCONFIG_RETPOLINE=n\n"),
            "CONFIG_MM_ECON=y\nCONFIG_MITIGATION_RETPOLINE=n\n"
        );
    }
}
