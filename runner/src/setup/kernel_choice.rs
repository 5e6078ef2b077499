//! Which configuration the host's kernel starts from.
//!
//! A lab whose every need the guests' kernel meets can boot that, and is spared a second build.
//! That kernel has no mitigations and no firewall, so any other host gets one from its
//! distribution's configuration.

use anyhow::{Context, Result};

use super::{drivers, host_kernel, probe};
use crate::error::Problem;
use crate::kernel::{DistroConfig, Kernel, KernelOptions, Recipe};
use crate::remote::{Cmd, Host, Shell};
use crate::target::HostName;
use crate::ui;

/// Once our kernel runs, the host no longer shows what its distribution's had loaded.
const SAVED_BASIS: &str = "/var/lib/0sim/kernel-distro.json";

pub struct HostKernelChoice<'a> {
    pub options: &'a KernelOptions,
    /// Of the guests' kernel, with those options.
    pub shared: &'a Recipe,
    pub insists_on_own: bool,
    /// Those that setup is about to put to use.
    pub devices: &'a [&'a str],
}

pub struct HostKernel {
    pub kernel: Kernel,
    /// `None` for the kernel that guests have too.
    pub distro: Option<DistroConfig>,
}

impl HostKernelChoice<'_> {
    pub fn build(&self, host: &Host) -> Result<HostKernel> {
        let needs = drivers::Needs::of(host, self.devices)?;
        let saved = saved_basis(host)?;
        let running = probe::boot(host)?.release;
        let distro = match saved.filter(|_| host_kernel::is_ours(&running)) {
            Some(saved) => saved,
            None => {
                // The builds are long, and the link may not outlast them.
                let distro = self.read_basis(host, &running, &needs);
                if let Some(kernel) = self.shared_kernel(host, &needs)? {
                    return Ok(HostKernel {
                        kernel,
                        distro: None,
                    });
                }
                distro?
            }
        };
        let kernel = Recipe::for_host(self.options, distro.clone())?.build()?;
        needs.require(host.name(), &kernel)?;
        let distro = Some(distro);
        Ok(HostKernel { kernel, distro })
    }

    fn shared_kernel(&self, host: &Host, needs: &drivers::Needs) -> Result<Option<Kernel>> {
        if self.insists_on_own || !matches!(host.name().parse(), Ok(HostName::Lab(_))) {
            return Ok(None);
        }
        let kernel = self.shared.build()?;
        let missing = needs.missing(&kernel.built_in()?);
        if let Some(missing) = &missing {
            ui::note(format_args!(
                "The guests' kernel lacks {missing}, so the host gets one of its own"
            ));
        }
        Ok(missing.is_none().then_some(kernel))
    }

    fn read_basis(
        &self,
        host: &Host,
        running: &str,
        needs: &drivers::Needs,
    ) -> Result<DistroConfig> {
        let release = if host_kernel::is_ours(running) {
            host_kernel::newest_other(host)?
        } else {
            running.into()
        };
        let path = format!("/boot/config-{release}");
        let config = host.run(&Cmd::new("cat").arg(&path).sudo());
        let config = config.context(Problem::new(
            format!("{} has no {path} to start from", host.name()),
            "boot its distribution's kernel",
        ))?;
        let loaded = host.run(&Cmd::new("cut").args(["-d", " ", "-f1", "/proc/modules"]))?;
        let modules = loaded.lines().map(String::from).chain(needs.modules());
        let modules = modules.collect();
        Ok(DistroConfig { config, modules })
    }
}

impl HostKernel {
    /// Leaves on the host what a later setup needs in order to arrive at the same kernel.
    pub fn remember(&self, host: &Host) -> Result<()> {
        match &self.distro {
            Some(distro) => host.write_as_root(SAVED_BASIS, &serde_json::to_vec(distro)?, 0o644),
            None => (host.run(&Cmd::new("rm").args(["-f", SAVED_BASIS]).sudo())).map(drop),
        }
    }
}

fn saved_basis(host: &Host) -> Result<Option<DistroConfig>> {
    let saved = host.output(&Cmd::new("cat").arg(SAVED_BASIS).sudo())?;
    let distro = (saved.status == 0).then(|| serde_json::from_str(&saved.stdout));
    (distro.transpose()).with_context(|| format!("{SAVED_BASIS} is damaged; run `runner teardown`"))
}
