//! `setup00001` and `setup00002`: other kernels for the guest.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use formats::job::OwnKernel;
use formats::paths::{self, DEFAULT_KERNEL, GUEST_KERNEL_CHOICE};

use super::guest;
use super::kernel_source::KernelSourceArgs;
use crate::kernel::{GuestKernel, Kernel, Recipe};
use crate::remote::{Cmd, Host, Shell};
use crate::target::Target;
use crate::ui;

const INSTRUMENTED: &str = OwnKernel::Instrumented.name();

/// The original had a branch for each study, where one kernel serves them all.
const NAMES: [&str; 7] = [
    INSTRUMENTED,
    "markm_instrumented",
    "markm_instrument_thp_compaction",
    "markm_instrument_swap",
    "markm_instrument_ktask",
    "markm_instrument_mem_init",
    DEFAULT_KERNEL,
];

#[derive(clap::Args)]
pub struct Instrumented {
    #[command(flatten)]
    target: Target,

    /// `default` goes back to the kernel of setup00000. The others are all the same kernel.
    #[arg(value_parser = NAMES)]
    name: String,

    /// Linux 6.12 source, as a folder or tarball [default: Debian's linux-source-6.12].
    #[arg(long = "kernel_source", value_name = "PATH")]
    source: Option<PathBuf>,
}

impl Instrumented {
    pub fn run(self) -> Result<()> {
        let recipe = Recipe::own(OwnKernel::Instrumented, self.source.as_deref())?;
        let host = prepared(&self.target)?;
        if self.name == DEFAULT_KERNEL {
            return choose(&host, DEFAULT_KERNEL);
        }
        let host = install(host, &recipe.build()?, INSTRUMENTED)?;
        choose(&host, INSTRUMENTED)
    }
}

#[derive(clap::Args)]
#[command(
    override_usage = "runner setup00002 [OPTIONS] <HOST> <USER> <SOURCE> [BRANCH] [+CONFIG_X|-CONFIG_Y]..."
)]
pub struct Custom {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    source_args: KernelSourceArgs,

    /// Apply the guest series too, which exp00006, exp00008 and --eager need.
    #[arg(long)]
    instrumented: bool,

    /// What --kernel will call it.
    #[arg(long, default_value = "custom", value_parser = kernel_name)]
    name: String,
}

impl Custom {
    pub fn run(self) -> Result<()> {
        let options = self.source_args.options()?;
        let recipe = Recipe::custom(self.source_args.source()?, self.instrumented, &options)?;
        let host = prepared(&self.target)?;
        let host = install(host, &recipe.build()?, &self.name)?;
        choose(&host, &self.name)
    }
}

fn kernel_name(text: &str) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    ensure!(
        (1..=64).contains(&text.len()) && text.chars().all(is_plain),
        "a name is up to 64 letters, digits, `-` and `_`"
    );
    ensure!(!NAMES.contains(&text), "that name is one of setup00001's");
    Ok(text.into())
}

/// Finds out before a long build whether the host could use its result.
pub(super) fn prepared(target: &Target) -> Result<Host> {
    let host = target.connect()?;
    ensure!(
        host.test(&Cmd::new("test").args(["-e", paths::GUEST_DISK]))?,
        "{} has no guest yet; run `runner setup00000 {} {}` first",
        host.name(),
        target.host,
        target.user
    );
    Ok(host)
}

/// Puts `kernel` where `--kernel NAME` finds it.
pub fn install(host: Host, kernel: &Kernel, name: &str) -> Result<Host> {
    let kernel = GuestKernel::of_build(kernel)?;
    // A firewall may have dropped the idle link during a long build.
    let host = host.refreshed()?;
    guest::install_kernel(&host, &kernel, &paths::guest_kernel(name)).map(|()| host)
}

fn choose(host: &Host, name: &str) -> Result<()> {
    host.write_as_root(GUEST_KERNEL_CHOICE, format!("{name}\n").as_bytes(), 0o644)?;
    ui::note(format_args!(
        "Guests on {} now boot the kernel `{name}`",
        host.name()
    ));
    Ok(())
}
