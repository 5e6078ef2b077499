//! The internal fragmentation of memcached.

use formats::workload::Slabs;
use formats::ycsb::Ycsb;

use super::prelude::*;

/// Even steps, and then the size that the other experiments were tuned to.
const USUAL_VALUES: [u32; 6] = [100_000, 200_000, 300_000, 400_000, 500_000, 523_800];
const SMALLEST: Size = Size::mib(64);

#[derive(clap::Args, Serialize, Deserialize)]
#[command(mut_args = GuestArgs::positional_size)]
pub struct InternalFragmentation {
    #[command(flatten)]
    #[serde(flatten)]
    pub guest: GuestArgs,

    /// The sizes of the values. Each gets a server of its own [default: 100000 to 500000, and 523800].
    #[arg(long = "value_bytes", value_name = "N,...", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=Ycsb::MOST_RECORD_BYTES.cast_signed()))]
    pub value_bytes: Vec<u32>,

    /// Each server's memory [default: all that the guest has available].
    #[arg(short, long)]
    #[serde(with = "gib")]
    pub size: Option<Size>,
}

impl Experiment for InternalFragmentation {
    const ID: Id = Id::Number(15);
    const EXAMPLES: &[&str] = &["exp00015 lab sim 4 -s 256M --value_bytes 300000,523800"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let size = self.size;
        ensure!(
            size.is_none_or(|size| size >= SMALLEST),
            "--size must be at least {SMALLEST}"
        );
        let value_bytes = match self.value_bytes[..] {
            [] => USUAL_VALUES.into(),
            _ => self.value_bytes.clone(),
        };
        let name = Name::workload("memcached_slabs")
            .size("vm_size", self.guest.vm_size)
            .size("size", size);
        let workload = Workload::Slabs(Slabs { size, value_bytes });
        Ok(RunSpec::in_guest(options, self.guest, name, workload))
    }
}
