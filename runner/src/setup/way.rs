//! How a host gets the store and the guest clock.

use anyhow::{Result, bail};

use super::system::System;
use super::{SetupOptions, Steps, host_kernel, host_modules, probe};
use crate::error::Problem;
use crate::kernel::ModuleRecipe;
use crate::remote::Host;
use crate::ui;

pub enum Way {
    /// As modules, in the kernel that it runs.
    Modules(ModuleRecipe),
    /// In a whole kernel, which it reboots into.
    Kernel,
    NotAtAll,
}

impl Way {
    /// Also finds the reasons to refuse the host that need nothing compiled.
    pub fn choose(host: &Host, system: &System, options: &SetupOptions) -> Result<Self> {
        let Steps {
            host_modules,
            host_kernel,
            ..
        } = options.steps.chosen();
        if !host_modules && !host_kernel {
            return Ok(Self::NotAtAll);
        }
        let needs_kernel = !host_modules
            || host_kernel
                && (options.shapes_a_kernel() || host_kernel::is_ours(&probe::boot(host)?.release));
        if needs_kernel {
            return host_kernel::check_host(host, system).map(|()| Self::Kernel);
        }

        let obstacle = match host_modules::examine(host, system).and_then(ModuleRecipe::new) {
            Ok(recipe) => {
                return host_modules::check(host, &recipe).map(|()| Self::Modules(recipe));
            }
            // A download that failed is no reason to reboot a server.
            Err(error) => error.downcast::<Problem>()?,
        };
        if !host_kernel {
            bail!("{obstacle}, or give --host_kernel in place of --host_modules");
        }
        host_kernel::check_host(host, system)?;
        ui::note(format_args!(
            "The host gets a whole kernel and a reboot, since modules cannot work: {obstacle}"
        ));
        Ok(Self::Kernel)
    }
}
