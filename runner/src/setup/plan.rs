//! What setup will do, and in which order. Whatever may refuse a host comes before any change.

use std::io::{self, Write};
use std::panic::resume_unwind;
use std::thread::{self, ScopedJoinHandle};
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
use super::way::Way;
use super::{
    SetupOptions, Steps, checks, drivers, guest, host_build, host_kernel, host_modules, programs,
    thin, trial,
};
use crate::kernel::{DebianKernel, GuestKernel, ModuleRecipe, Recipe, Sample};
use crate::remote::{Host, Shell};
use crate::ui;
use crate::workstation::toolchain::Toolchain;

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
    fn check(&self, host: &Host) -> Result<(System, Way)> {
        let system = System::of(host)?;
        checks::sudo(host)?;
        checks::virtualization(host)?;
        let way = Way::choose(host, &system, &self.options)?;
        Ok((system, way))
    }

    pub fn print(&self, host: &Host) -> Result<()> {
        let ((system, way), steps) = (self.check(host)?, &self.steps);
        let time = humantime::format_duration(self.trial_time());
        let actions = [
            (steps.spec_2017.as_ref())
                .map(|path| format!("prepare SPEC here, from {}", path.display())),
            (steps.host_dep)
                .then(|| format!("install {}", packages::BASICS.on(&system).join(", "))),
            (self.home.as_ref())
                .map(|home| format!("ERASE {} and move the home there", home.0.path)),
            (self.swap.as_ref()).map(|swap| format!("{swap}, and list it in /etc/fstab")),
            (steps.create_vm).then(|| format!("put the guest's disk and kernel in {ROOT}")),
            (steps.host_bmks).then(|| "install a compiler and a part of Linux".into()),
        ];
        let last_actions = match way {
            Way::Modules(recipe) => vec![
                Some(format!("build modules here for {}", recipe.kernel.release)),
                Some("load them in place of its KVM, now and at each boot".into()),
            ],
            Way::Kernel => vec![
                Some("build a kernel here that has the host's drivers".into()),
                drivers::left_behind(host)?.map(|modules| format!("LEAVE OUT {modules}")),
                Some("tie the network interfaces to their present names".into()),
                Some(format!(
                    "REBOOT into it, and keep it if it answers within {time}"
                )),
            ],
            Way::NotAtAll => Vec::new(),
        };
        let (name, mut stdout) = (host.name(), io::stdout().lock());
        writeln!(
            stdout,
            "{name} passes the checks. Where it is not done already, setup would:"
        )?;
        for action in actions.iter().chain(&last_actions).flatten() {
            writeln!(stdout, "- {action}")?;
        }
        Ok(())
    }

    /// Sets the host up. It may be rebooted, so the connection to use afterwards is returned.
    pub fn apply(&self, host: Host) -> Result<Host> {
        let (system, way) = &self.check(&host)?;
        self.swap.iter().try_for_each(|swap| swap.check(&host))?;
        self.home.iter().try_for_each(|home| home.check(&host))?;

        thread::scope(|scope| {
            let basics = (self.steps.create_vm).then(|| scope.spawn(guest::Basics::build));
            let modules = match way {
                Way::Modules(recipe) => Some((recipe, scope.spawn(|| recipe.build()))),
                _ => None,
            };
            let is_whole = matches!(way, Way::Kernel);
            let kernel = is_whole.then(|| self.build_kernel(&host)).transpose()?;
            let own_guest_kernel = self.own_guest_kernel(&kernel)?;
            let sample = self.steps.host_bmks.then(|| self.recipe.sample());
            let sample = sample.transpose()?;
            // A firewall may have dropped the idle link during a long build.
            let mut host = host.refreshed()?;
            if let Some(new) = &kernel {
                host_kernel::check(&host, system, &new.kernel)?;
            }

            self.provide(&host, system, sample.as_ref())?;
            if let Some(basics) = basics.map(joined).transpose()? {
                host = host.refreshed()?;
                basics.install(&host, own_guest_kernel.as_ref())?;
                programs::install(&host)?;
            }
            if let Some((recipe, build)) = modules {
                let archive = joined(build)?;
                host = host.refreshed()?;
                host_modules::install(&host, recipe, &archive)?;
            }
            match &kernel {
                Some(new) => host_kernel::install(host, system, new, self.trial_time()),
                None => Ok(host),
            }
        })
    }

    /// Does the same for a lab of Debian's `suite` that `start` has yet to make, and builds what
    /// that will need meanwhile.
    pub fn apply_to_new_lab(
        &self,
        suite: &str,
        start: impl FnOnce() -> Result<Host>,
    ) -> Result<Host> {
        thread::scope(|scope| {
            // These only fill the cache. If one fails, `apply` meets the failure again.
            scope.spawn(guest::Basics::build);
            scope.spawn(|| Toolchain::of(suite));
            scope.spawn(|| ModuleRecipe::new(DebianKernel::newest(suite)?)?.build());
            self.apply(start()?)
        })
    }

    fn build_kernel(&self, host: &Host) -> Result<HostKernel> {
        if let Some(modules) = drivers::left_behind(host)? {
            ui::warn(format_args!(
                "the new kernel will lack {modules}. To keep them, {}",
                checks::WITHOUT_KERNEL
            ));
        }
        let choice = HostKernelChoice {
            options: &self.options.kernel,
            shared: &self.recipe,
            insists_on_own: self.options.host_config,
            devices: &self.devices(),
        };
        choice.build(host)
    }

    /// The steps that need neither the guest's files nor the store.
    fn provide(&self, host: &Host, system: &System, sample: Option<&Sample>) -> Result<()> {
        let installer = Installer {
            host,
            system,
            proxy: self.options.proxy.as_deref(),
        };
        if self.steps.host_dep {
            installer.install(&packages::BASICS)?;
        }
        if let Some(Swap::Thin(..)) = self.swap {
            installer.install(&thin::PACKAGES)?;
        }
        self.home.iter().try_for_each(|home| home.provide(host))?;
        self.swap.iter().try_for_each(|swap| swap.provide(host))?;
        sample.map_or(Ok(()), |sample| host_build::install(&installer, sample))
    }

    /// The guest kernel `0sim`, if it comes free or if a later run could not build the same.
    fn own_guest_kernel(&self, for_host: &Option<HostKernel>) -> Result<Option<GuestKernel>> {
        let kernel = match (for_host, &self.options.kernel.source) {
            _ if !self.steps.create_vm => return Ok(None),
            (Some(new), _) if new.distro.is_none() => new.kernel.clone(),
            (_, Some(source)) => Recipe::own(OwnKernel::Plain, Some(source))?.build()?,
            _ => return Ok(None),
        };
        GuestKernel::of_build(&kernel).map(Some)
    }
}

fn joined<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
