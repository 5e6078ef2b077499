//! Measures what the host's page faults, and contention, do to a guest's clock.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use formats::workload::{Contention, Drift, Faults, Sharing};
use strum::VariantNames;

use super::prelude::*;

#[derive(clap::Args, Serialize, Deserialize)]
#[command(group = clap::ArgGroup::new("check").required(true))]
#[command(mut_args = GuestArgs::positional)]
pub struct ClockCheck {
    #[command(flatten)]
    #[serde(flatten)]
    pub guest: GuestArgs,

    /// Time the host's faults, and a sleep and the timer beside a thread that causes them.
    #[arg(long, group = "check")]
    pub faults: bool,

    /// Pass timestamps between the cores while one faults, for seconds or as in 250ms.
    #[arg(long, value_name = "TIME", group = "check", value_parser = parse::time)]
    #[serde(with = "seconds")]
    pub drift: Option<Duration>,

    /// Time work in which all cores share this, and the same work on one core.
    #[arg(long, value_name = "WHAT,...", group = "check", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(Sharing::VARIANTS).try_map(|name| name.parse::<Sharing>()))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub share: Vec<Sharing>,

    /// The memory to fault in [default: all that the guest has available; none with --share].
    #[arg(short, long)]
    #[serde(with = "gib")]
    pub size: Option<Size>,
}

impl Experiment for ClockCheck {
    const ID: Id = Id::Workloads(&["clock_drift", "clock_faults", "clock_contention"]);
    const EXAMPLES: &[&str] = &[
        "clock_check lab sim 4 8 --drift 250ms",
        "clock_check lab sim 1 4 --share lock,futex",
    ];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let size = self.size;
        let (name, workload) = match self.drift {
            Some(duration) => ("clock_drift", Workload::Drift(Drift { size, duration })),
            None if self.faults => ("clock_faults", Workload::Faults(Faults { size })),
            None => {
                let (kinds, ballast) = (self.share.clone(), size);
                let contention = Contention { kinds, ballast };
                ("clock_contention", Workload::Contention(contention))
            }
        };
        let name = Name::workload(name)
            .size("vm_size", self.guest.vm_size)
            .part("cores", self.guest.several_cores());
        Ok(RunSpec::in_guest(options, self.guest, name, workload))
    }
}
