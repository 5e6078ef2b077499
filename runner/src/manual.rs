//! `runner manual`: chosen steps of a host's preparation, and a guest with no experiment in it.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use formats::Size;

use crate::harness::{self, runs};
use crate::remote::{Cmd, Target};
use crate::setup::{self, SetupOptions};
use crate::{cli, ui};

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
#[command(next_help_heading = "Guest (any of these starts one, and so does no flag at all)")]
struct Guest {
    /// Start a guest, and leave it running.
    #[arg(long)]
    vm: bool,

    /// Its memory: GiB, or as in 512M, 64G or 1.5T [default: 1024].
    #[arg(long = "vm_size", value_name = "SIZE", value_parser = harness::vm_size)]
    vm_size: Option<Size>,

    /// Its cores [default: 1].
    #[arg(long = "vm_cores", value_name = "N", value_parser = harness::cores)]
    vm_cores: Option<u32>,

    /// Let it see the time that the host spends on it.
    #[arg(long = "disable_tsc")]
    disable_tsc: bool,

    /// Use shadow paging.
    #[arg(long = "disable_ept")]
    disable_ept: bool,

    /// The share of the host's RAM that compressed memory may take.
    #[arg(long, value_name = "PERCENT")]
    zswap: Option<u64>,

    /// How far two vCPUs' clocks may differ.
    #[arg(long = "drift_thresh", value_name = "CYCLES")]
    drift_thresh: Option<u64>,

    /// How long a vCPU that is too far ahead spins before it sleeps.
    #[arg(long, value_name = "NS")]
    delay: Option<u64>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let Target { host, user } = &self.target;
        let shell = ["shell".into(), host.to_string(), user.clone()];
        let shell = cli::experiment(shell.into_iter().chain(self.guest.flags()))?;
        self.steps.take(&self.target)?;
        if self.guest == Guest::default() && self.steps != Steps::default() {
            return Ok(());
        }

        let stem = shell.request().launch()?;
        ui::step("Booting the guest", |_| {
            runs::await_terminal(&self.target, &stem)
        })?;
        ui::note(format_args!(
            "The guest is running. `runner attach {host} {user}` gives its shell, and `runner \
             cancel {host} {user}` ends it"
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
            host.run(
                &Cmd::new("dmesg")
                    .args(["--console-level", &level.to_string()])
                    .sudo(),
            )?;
        }
        if self.update_exp {
            setup::programs::install(&host)?;
        }
        Ok(())
    }
}

impl Guest {
    /// As `runner shell` takes them.
    fn flags(&self) -> impl Iterator<Item = String> {
        let flags = [
            Some(format!(
                "--vm_size={}",
                self.vm_size.unwrap_or(Size::gib(1024))
            )),
            self.vm_cores.map(|cores| format!("--cores={cores}")),
            self.disable_tsc.then(|| "--disable_tsc".into()),
            self.disable_ept.then(|| "--disable_ept".into()),
            self.zswap.map(|percent| format!("--zswap={percent}")),
            self.drift_thresh
                .map(|cycles| format!("--drift_thresh={cycles}")),
            self.delay.map(|nanos| format!("--delay={nanos}")),
        ];
        flags.into_iter().flatten()
    }
}
