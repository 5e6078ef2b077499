//! Checks that a host gives its guest back every byte, whatever the data.

use formats::workload::Integrity;

use super::prelude::*;

#[derive(clap::Args, Serialize, Deserialize)]
#[command(mut_args = GuestArgs::positional)]
pub struct Stress {
    #[command(flatten)]
    #[serde(flatten)]
    pub guest: GuestArgs,

    /// How much to write [default: all that the guest has available].
    #[arg(short, long)]
    #[serde(with = "gib")]
    size: Option<Size>,
    /// Decides the data and the order of writing.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Write only random bytes, so that the host has to spill them.
    #[arg(long)]
    incompressible: bool,
}

impl Experiment for Stress {
    const ID: Id = Id::Workloads(&["stress"]);
    const EXAMPLES: &[&str] = &["stress lab sim 8 4"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let name = Name::workload("stress").size("vm_size", self.guest.vm_size);
        let workload = Workload::Integrity(Integrity {
            size: self.size,
            seed: self.seed,
            incompressible: self.incompressible,
            lasting: options.guest.uses_snapshots(),
        });
        Ok(RunSpec::in_guest(options, self.guest, name, workload))
    }
}
