//! Flags of the original `setup00000` that have no job left. Old scripts may still give them.

use crate::ui;

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
pub struct Retired {
    #[arg(long, hide = true)]
    aws: bool,
    #[arg(long = "clone_wkspc", hide = true)]
    clone_wkspc: bool,
    #[arg(long = "DESTROY_EXISTING", hide = true)]
    destroy_existing: bool,
    #[arg(long = "disable_ept", hide = true)]
    disable_ept: bool,
    #[arg(long = "guest_bmks", hide = true)]
    guest_bmks: bool,
    #[arg(long = "guest_kernel", hide = true)]
    guest_kernel: bool,
    #[arg(long, hide = true)]
    hadoop: bool,
    #[arg(long = "prepare_host", hide = true)]
    prepare_host: bool,
    #[arg(long, hide = true)]
    secret: Option<String>,
    #[arg(long = "unstable_device_names", hide = true)]
    unstable_device_names: bool,
}

impl Retired {
    pub fn explain(&self) {
        for (given, flag, reason) in [
            (self.aws, "aws", "a cloud's machine is set up as any other"),
            (
                self.clone_wkspc,
                "clone_wkspc",
                "the runner brings all that the host needs",
            ),
            (
                self.destroy_existing,
                "DESTROY_EXISTING",
                "each run has a new guest",
            ),
            (
                self.disable_ept,
                "disable_ept",
                "give it to an experiment, which undoes it after",
            ),
            (
                self.guest_bmks,
                "guest_bmks",
                "--create_vm installs the workloads",
            ),
            (
                self.guest_kernel,
                "guest_kernel",
                "--create_vm installs the guest's kernel",
            ),
            (self.hadoop, "hadoop", "no experiment uses Hadoop"),
            (
                self.prepare_host,
                "prepare_host",
                "each run prepares the host, and restores it",
            ),
            (self.secret.is_some(), "secret", "nothing is cloned"),
            (
                self.unstable_device_names,
                "unstable_device_names",
                "devices always go by UUID",
            ),
        ] {
            if given {
                ui::note(format_args!("--{flag} does nothing: {reason}"));
            }
        }
    }
}
