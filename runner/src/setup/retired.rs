//! Flags of the original `setup00000`, and of CBMM's, that have no job left.

use clap::Args;
use serde::Serialize;
use serde_json::json;

use crate::ui;

// Each flag's comment completes "--FLAG does nothing: ".
#[derive(Clone, Debug, Default, PartialEq, Eq, Args, Serialize)]
#[command(rename_all = "snake_case")]
pub struct Retired {
    /// a cloud's machine is set up as any other
    #[arg(long, hide = true)]
    aws: bool,
    /// setup finds the distribution by itself
    #[arg(long, hide = true)]
    centos7: bool,
    /// the runner brings all that the host needs
    #[arg(long, hide = true)]
    clone_wkspc: bool,
    /// each run has a new guest
    #[arg(long = "DESTROY_EXISTING", hide = true)]
    destroy_existing: bool,
    /// give it to an experiment, which undoes it after
    #[arg(long, hide = true)]
    disable_ept: bool,
    /// no workload listens where another machine can reach it
    #[arg(long, hide = true)]
    firewall: bool,
    /// --create_vm installs the workloads
    #[arg(long, hide = true)]
    guest_bmks: bool,
    /// --create_vm installs the guest's kernel
    #[arg(long, hide = true)]
    guest_kernel: bool,
    /// no experiment uses Hadoop
    #[arg(long, hide = true)]
    hadoop: bool,
    /// exp00010 gives memcached jemalloc, and redis is built with it
    #[arg(long, hide = true)]
    jemalloc: bool,
    /// each run prepares the host, and restores it
    #[arg(long, hide = true)]
    prepare_host: bool,
    /// nothing is built on the host, and --home_device gives results a larger disk
    #[arg(long, hide = true)]
    resize_root: bool,
    /// nothing is cloned
    #[arg(long, hide = true)]
    secret: Option<String>,
    /// devices always go by UUID
    #[arg(long, hide = true)]
    unstable_device_names: bool,
}

impl Retired {
    pub fn explain(&self) {
        let (given, unset) = (json!(self), json!(Self::default()));
        for arg in Self::augment_args(clap::Command::default()).get_arguments() {
            if let (Some(flag), Some(reason)) = (arg.get_long(), arg.get_help())
                && given[arg.get_id().as_str()] != unset[arg.get_id().as_str()]
            {
                ui::note(format_args!("--{flag} does nothing: {reason}"));
            }
        }
    }
}
