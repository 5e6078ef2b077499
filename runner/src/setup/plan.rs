//! What setup will do, and in which order. Whatever may refuse a host comes before any change.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use formats::job::OwnKernel;
use formats::paths::ROOT;

use super::device::{self, Device};
use super::home::Home;
use super::kernel_choice::{HostKernel, HostKernelChoice};
use super::packages::{self, Installer};
use super::swap::Swap;
use super::system::System;
use super::{
    SetupOptions, Steps, checks, drivers, guest, host_build, host_kernel, programs, thin, trial,
};
use crate::kernel::{Kernel, Recipe};
use crate::remote::{Host, Shell};
use crate::ui;

/// A request that has been checked as far as it can be without a host.
pub struct Plan {
    options: SetupOptions,
    steps: Steps,
    swap: Option<Swap>,
    home: Option<Home>,
    recipe: Recipe,
}

impl Plan {
    pub fn new(options: &SetupOptions) -> Result<Self> {
        let steps = options.steps.chosen();
        let home = steps.home_device.as_ref();
        let plan = Self {
            swap: Swap::new(&steps, options)?,
            home: home.map(|name| Home(Device::new(name, &options.erase))),
            recipe: Recipe::new(&options.kernel)?,
            options: options.clone(),
            steps,
        };
        device::check_names(&plan.devices(), &options.erase).map(|()| plan)
    }

    fn devices(&self) -> Vec<&str> {
        let swap = self.swap.iter().flat_map(Swap::devices);
        let devices = swap.chain(self.home.iter().map(|home| &home.0));
        devices.map(|device| &*device.path).collect()
    }

    fn trial_time(&self) -> Duration {
        self.options.trial_time.unwrap_or(trial::USUAL_TIME)
    }

    /// Finds the reasons to refuse the host that need nothing built, and no question asked.
    fn check(&self, host: &Host) -> Result<System> {
        let system = System::of(host)?;
        checks::sudo(host)?;
        checks::virtualization(host)?;
        if self.steps.host_kernel {
            host_kernel::check_host(host, &system)?;
        }
        Ok(system)
    }

    fn lost_modules(&self, host: &Host) -> Result<Option<String>> {
        if self.steps.host_kernel {
            drivers::left_behind(host)
        } else {
            Ok(None)
        }
    }

    pub fn print(&self, host: &Host) -> Result<()> {
        let (system, steps) = (self.check(host)?, &self.steps);
        let time = humantime::format_duration(self.trial_time());
        let actions = [
            (steps.host_dep)
                .then(|| format!("install {}", packages::BASICS.on(&system).join(", "))),
            (self.home.as_ref())
                .map(|home| format!("ERASE {} and move the home there", home.0.path)),
            (self.swap.as_ref()).map(|swap| format!("{swap}, and list it in /etc/fstab")),
            (steps.create_vm).then(|| format!("put the guest's disk and kernel in {ROOT}")),
            (steps.host_bmks).then(|| "install a compiler and a part of Linux".into()),
            (steps.host_kernel).then(|| "build a kernel here that has the host's drivers".into()),
            (self.lost_modules(host)?).map(|modules| format!("LEAVE OUT {modules}")),
            (steps.host_kernel).then(|| "tie the network interfaces to their present names".into()),
            (steps.host_kernel)
                .then(|| format!("REBOOT into it, and keep it if it answers within {time}")),
        ];
        let (name, mut stdout) = (host.name(), io::stdout().lock());
        writeln!(
            stdout,
            "{name} passes the checks. Where it is not done already, setup would:"
        )?;
        for action in actions.iter().flatten() {
            writeln!(stdout, "- {action}")?;
        }
        Ok(())
    }

    /// Sets the host up. It may be rebooted, so the connection to use afterwards is returned.
    pub fn apply(&self, mut host: Host) -> Result<Host> {
        let (system, steps) = (&self.check(&host)?, &self.steps);
        self.swap.iter().try_for_each(|swap| swap.check(&host))?;
        self.home.iter().try_for_each(|home| home.check(&host))?;
        if let Some(modules) = self.lost_modules(&host)? {
            ui::warn(format_args!(
                "the new kernel will lack {modules}. To keep them, {}",
                checks::WITHOUT_KERNEL
            ));
        }

        let request = HostKernelChoice {
            system,
            options: &self.options.kernel,
            shared: &self.recipe,
            insists_on_own: self.options.host_config,
            devices: &self.devices(),
        };
        let for_host = (steps.host_kernel.then(|| request.build(&host))).transpose()?;
        let for_guest = || guest::Basics::build(self.own_guest_kernel(&for_host)?.as_ref());
        let for_guest = steps.create_vm.then(for_guest).transpose()?;
        let sample = steps.host_bmks.then(|| self.recipe.sample()).transpose()?;
        // A firewall may have dropped the idle link during a long build.
        host = host.refreshed()?;
        if let Some(new) = &for_host {
            host_kernel::check(&host, system, &new.kernel)?;
        }

        let installer = Installer {
            host: &host,
            system,
            proxy: self.options.proxy.as_deref(),
        };
        if steps.host_dep {
            installer.install(&packages::BASICS)?;
        }
        if let Some(Swap::Thin(..)) = self.swap {
            installer.install(&thin::PACKAGES)?;
        }
        self.home.iter().try_for_each(|home| home.provide(&host))?;
        self.swap.iter().try_for_each(|swap| swap.provide(&host))?;
        if let Some(basics) = &for_guest {
            basics.install(&host)?;
            programs::install(&host)?;
        }
        if let Some(sample) = &sample {
            host_build::install(&installer, sample)?;
        }
        match &for_host {
            Some(new) => host_kernel::install(host, system, new, self.trial_time()),
            None => Ok(host),
        }
    }

    /// The guest kernel `0sim`, if it comes free or if a later run could not build the same.
    fn own_guest_kernel(&self, for_host: &Option<HostKernel>) -> Result<Option<Kernel>> {
        match (for_host, &self.options.kernel.source) {
            (Some(new), _) if new.distro.is_none() => Ok(Some(new.kernel.clone())),
            (_, Some(source)) => Recipe::own(OwnKernel::Plain, Some(source))?
                .build()
                .map(Some),
            _ => Ok(None),
        }
    }
}
