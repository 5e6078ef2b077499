//! How long the kernel takes to initialise its `struct page`s, by the number of threads.

use formats::workload::MemInit;

use super::prelude::*;

#[derive(clap::Args, Serialize, Deserialize)]
#[command(mut_args = GuestArgs::positional)]
pub struct BootInit {
    #[command(flatten)]
    #[serde(flatten)]
    pub guest: GuestArgs,

    /// Use a thread for each DIV cores, and at least one.
    #[arg(value_name = "DIV", value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(required_unless_present = "no_ktask", conflicts_with = "no_ktask")]
    pub ktask_div: Option<u32>,

    /// Use one thread, as Linux did before ktask.
    #[arg(long = "no_ktask")]
    pub no_ktask: bool,
}

impl Experiment for BootInit {
    const ID: Id = Id::Number(6);
    const EXAMPLES: &[&str] = &["exp00006 lab sim 64 4 1"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let (name, threads) = match self.ktask_div {
            Some(div) => ("ktask_boot_mem_init", (self.guest.cores() / div).max(1)),
            None => ("boot_mem_init", 1),
        };
        let name = Name::workload(name)
            .size("vm_size", self.guest.vm_size)
            .part("cores", self.guest.cores)
            .part("ktask_div", self.ktask_div);
        let workload = Workload::MemInit(MemInit { threads });
        Ok(RunSpec::in_guest(options, self.guest, name, workload)
            .kernel_args([format!("mm_study.meminit_threads={threads}")])
            .needs(OwnKernel::Instrumented))
    }
}
