//! `runner manual`: chosen steps of a host's preparation, and a guest with no experiment in it.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use formats::Size;

use crate::exp::Experiment;
use crate::exp::run::Shell;
use crate::remote::{Cmd, Shell as _};
use crate::setup::{self, SetupOptions};
use crate::spec::{GuestArgs, GuestOptions, Options};
use crate::target::Target;
use crate::{exec, ui};

const DEFAULT_SIZE: Size = Size::gib(1024);
const BOOT_LIMIT: Duration = Duration::from_secs(600);
const PERFORMANCE: &str = r#"
    for governor in /sys/devices/system/cpu/cpufreq/policy*/scaling_governor; do
        [ ! -e "$governor" ] || echo performance > "$governor"
    done
"#;

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    steps: Steps,
    #[command(flatten)]
    guest: Guest,
}

#[derive(Default, PartialEq, clap::Args)]
#[group(id = "manual_steps")]
#[command(next_help_heading = "Host (these last until it reboots)")]
struct Steps {
    /// Reboot the host first.
    #[arg(long)]
    reboot: bool,

    /// Provide swap space, as setup00000 --swap does.
    #[arg(long = "setup_swap")]
    setup_swap: bool,

    /// Set the frequency governor to `performance`.
    #[arg(long)]
    perfgov: bool,

    /// Set the level of the messages that reach the console.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=8))]
    printk: Option<u8>,

    /// Accepted as in the original. The store takes no swap slots, so there is nothing to tune.
    #[arg(long)]
    ssdswap: bool,

    /// Bring the supervisor and the agent up to date.
    #[arg(long = "update_exp")]
    update_exp: bool,
}

#[derive(Default, PartialEq, clap::Args)]
#[command(
    next_help_heading = "Guest (this or any later flag starts one, and so does no flag at all)"
)]
#[command(mut_arg("cores", |cores| cores.long("vm_cores")))]
struct Guest {
    /// Start a guest, by default of 1 TiB and one core, and leave it running.
    #[arg(long)]
    vm: bool,
    #[command(flatten)]
    shape: GuestArgs,
    /// Use only what an unpatched kernel has.
    #[arg(long)]
    stock: bool,
    #[command(flatten)]
    options: GuestOptions,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let (target, Guest { shape, options, .. }) = (&self.target, &self.guest);
        let shape = GuestArgs::new(shape.vm_size.unwrap_or(DEFAULT_SIZE), shape.cores());
        let options = Options {
            stock: self.guest.stock,
            guest: options.clone(),
            ..Options::default()
        };
        let shell = Shell::new(shape).spec(&options)?;
        self.steps.take(target)?;
        if self.guest == Guest::default() && self.steps != Steps::default() {
            return Ok(());
        }

        let stem = exec::detach(target, &shell)?;
        ui::step("Booting the guest", |_| exec::await_terminal(target, &stem))?;
        ui::note(format_args!(
            "The guest is running. `runner attach {target}` gives its shell, and `runner \
             cancel {target}` ends it"
        ));
        Ok(writeln!(io::stdout(), "{stem}")?)
    }
}

impl Steps {
    fn take(&self, target: &Target) -> Result<()> {
        let mut host = target.connect()?;
        if self.reboot {
            setup::require_no_guests(&host, "reboot it")?;
            (host, _) = ui::step("Rebooting the host", |_| setup::reboot(host, BOOT_LIMIT))?;
        }
        if self.setup_swap {
            let mut options = SetupOptions::default();
            options.steps.swap = Some(Vec::new());
            host = setup::Plan::new(&options)?.apply(host)?;
        }
        if self.perfgov {
            host.run(&Cmd::script(PERFORMANCE).sudo())?;
        }
        if let Some(level) = self.printk {
            let dmesg = Cmd::new("dmesg").args(["--console-level", &level.to_string()]);
            host.run(&dmesg.sudo())?;
        }
        if self.update_exp {
            setup::programs::install(&host)?;
        }
        Ok(())
    }
}
