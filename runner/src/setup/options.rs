//! The flags of `setup00000`.

use std::path::PathBuf;
use std::time::Duration;

use formats::Size;

use super::retired::Retired;
use crate::kernel::KernelOptions;
use crate::parse;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SetupOptions {
    #[command(flatten)]
    pub steps: Steps,

    /// Size of the swap file or of thin swap; --stock needs as much as the guest has memory
    /// [default: half the free space, at most 32G; thin: 32 times the host's memory].
    #[arg(long = "swap_size", value_name = "SIZE", help_heading = "Swap")]
    pub swap_size: Option<Size>,

    /// Confirm that a device given to another flag may lose all it holds.
    #[arg(long, value_name = "DEVICE", num_args = 1.., help_heading = "Swap")]
    pub erase: Vec<String>,

    /// The proxy through which the host reaches its package mirrors.
    #[arg(long, value_name = "HOST:PORT", value_parser = proxy)]
    pub proxy: Option<String>,

    /// Start the host's kernel from its distribution's configuration, even in a lab.
    #[arg(long = "host_config", help_heading = "Kernel")]
    pub host_config: bool,

    /// How long the new kernel has to answer before its watchdog reboots the host [default: 10m].
    #[arg(long = "trial_time", value_name = "TIME", value_parser = trial_time, help_heading = "Kernel")]
    pub trial_time: Option<Duration>,

    /// Check the host and print the plan. Nothing is built or changed.
    #[arg(long = "dry_run")]
    pub dry_run: bool,

    #[command(flatten)]
    pub kernel: KernelOptions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(
    next_help_heading = "Steps (with none: --host_dep --swap --create_vm, and --host_modules or else --host_kernel)"
)]
pub struct Steps {
    /// Install QEMU and the other packages that a host needs.
    #[arg(long = "host_dep")]
    pub host_dep: bool,

    /// Provide swap space: a file, or the devices named.
    #[arg(long, value_name = "DEVICE", num_args = 0..)]
    pub swap: Option<Vec<String>>,

    /// Provide swap space on a thin volume, which may be far larger than this device.
    #[arg(long = "mapper_device", value_name = "DEVICE", conflicts_with = "swap")]
    pub mapper_device: Option<String>,

    /// Move the user's home, where results are kept, to this device.
    #[arg(long = "home_device", value_name = "DEVICE")]
    pub home_device: Option<String>,

    /// Install the guest's disk and kernel, the supervisor and the agent.
    #[arg(long = "create_vm")]
    pub create_vm: bool,

    /// Load the store and the patched KVM into the kernel that the host runs, with no reboot.
    #[arg(long = "host_modules")]
    #[arg(conflicts_with_all = ["host_kernel", "host_config", "source", "fragments"])]
    pub host_modules: bool,

    /// Install the patched kernel, and reboot the host into it.
    #[arg(long = "host_kernel")]
    pub host_kernel: bool,

    /// Install a compiler and the kernel source that exp00009 has the host build.
    #[arg(long = "host_bmks")]
    pub host_bmks: bool,

    /// Use this copy of SPEC CPU 2017 for hacky_spec17: its ISO, or a folder where it is installed.
    #[arg(long = "spec_2017", value_name = "PATH")]
    pub spec_2017: Option<PathBuf>,

    #[command(flatten)]
    pub retired: Retired,
}

pub(super) fn trial_time(text: &str) -> anyhow::Result<Duration> {
    let time = parse::time(text)?;
    anyhow::ensure!(
        (30..=3600).contains(&time.as_secs()),
        "write a time from 30s to 1h"
    );
    Ok(time)
}

fn proxy(text: &str) -> Result<String, String> {
    match text.rsplit_once(':') {
        _ if text.contains("://") => Ok(text.into()),
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => {
            Ok(format!("http://{text}"))
        }
        _ => Err("write HOST:PORT, or a URL".into()),
    }
}

impl SetupOptions {
    /// Whether they ask for something that only a whole kernel can give.
    pub(super) fn shapes_a_kernel(&self) -> bool {
        self.host_config || self.kernel.source.is_some() || !self.kernel.fragments.is_empty()
    }
}

impl Steps {
    /// The steps to take: those asked for, or else the usual ones.
    pub(super) fn chosen(&self) -> Self {
        if *self == Self::default() {
            Self::usual()
        } else {
            self.clone()
        }
    }

    /// Every step that all experiments need. None of them destroys anything.
    ///
    /// With both ways to the store allowed, the whole kernel is for a host that cannot take modules.
    pub fn usual() -> Self {
        Self {
            host_dep: true,
            swap: Some(Vec::new()),
            create_vm: true,
            host_modules: true,
            host_kernel: true,
            ..Self::default()
        }
    }
}
