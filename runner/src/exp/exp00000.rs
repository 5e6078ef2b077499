//! Fills a guest's memory, and times the filling from beginning to end.

use formats::workload::{Memcached, Sampling};

use super::prelude::*;
use super::workloads::{self, Snapshots};

#[derive(clap::Args, Serialize, Deserialize)]
#[command(mut_args = GuestArgs::positional)]
pub struct Fill {
    #[command(flatten)]
    #[serde(flatten)]
    pub guest: GuestArgs,

    #[command(flatten)]
    #[serde(flatten)]
    pub filler: Filler,

    /// How much to fill [default: all that the guest has available].
    #[arg(short, long)]
    #[serde(with = "gib")]
    pub size: Option<Size>,
}

const NOT_TOUCHES: [&str; 3] = ["memcached", "redis", "matrix"];

#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
#[command(group = clap::ArgGroup::new("app").required(true))]
#[command(mut_arg("snapshot_interval", |arg| {
    arg.conflicts_with_all(["zeros", "counter", "memcached", "matrix"])
}))]
pub struct Filler {
    /// Store a zero in every page.
    #[arg(short, long, group = "app")]
    pub zeros: bool,

    /// Store a counter in every page.
    #[arg(short, long, group = "app")]
    pub counter: bool,

    /// Fill memcached with values of 512 KiB.
    #[arg(short, long, group = "app")]
    pub memcached: bool,

    /// Fill redis with values of 512 KiB, while it takes snapshots.
    #[arg(short, long, group = "app")]
    pub redis: bool,

    /// Multiply matrices, as a map-reduce.
    #[arg(short = 'M', long, alias = "metis", group = "app")]
    pub matrix: bool,

    /// First touch as much memory with zeros, untimed.
    #[arg(short, long)]
    pub warmup: bool,

    /// Fault the pages in before touching them.
    #[arg(short, long, conflicts_with_all = NOT_TOUCHES)]
    pub prefault: bool,

    /// Write a line for every page touched, even past a million.
    #[arg(long = "every_sample", conflicts_with_all = NOT_TOUCHES)]
    pub every_sample: bool,

    /// How long to multiply for [default: an hour for each TiB, and at least 10 s].
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    #[arg(conflicts_with_all = ["zeros", "counter", "memcached", "redis"])]
    #[serde(with = "seconds")]
    pub duration: Option<Duration>,

    #[command(flatten)]
    #[serde(flatten)]
    pub snapshots: Snapshots,
}

/// The flag that a [`Filler`] was given.
#[derive(Clone, Copy, PartialEq)]
pub enum Filling {
    Zeros,
    Counter,
    Memcached,
    Redis,
    Matrix,
}

impl Fill {
    /// With no `size`, it fills all that the guest has available.
    pub fn new(guest: GuestArgs, filling: Filling, size: Option<Size>) -> Self {
        let filler = Filler {
            zeros: filling == Filling::Zeros,
            counter: filling == Filling::Counter,
            memcached: filling == Filling::Memcached,
            redis: filling == Filling::Redis,
            matrix: filling == Filling::Matrix,
            ..Filler::default()
        };
        Self {
            guest,
            filler,
            size,
        }
    }

    /// What the original calls the workload as an app and as a program, and the workload.
    fn workload(&self) -> (&'static str, &'static str, Workload) {
        let (filler, size, vm_size) = (&self.filler, self.size, self.guest.size());
        if filler.memcached {
            let memcached = Workload::Memcached(Memcached { size });
            ("Memcached", "memcached_gen_data", memcached)
        } else if filler.redis {
            let redis = Workload::Redis(filler.snapshots.redis(size, vm_size));
            ("Redis", "redis_gen_data", redis)
        } else if filler.matrix {
            let matrix = workloads::matrix(size, vm_size, filler.duration);
            ("MatrixMult2", "matrix_mult2", matrix)
        } else {
            let mut touch = workloads::touch(size, filler.counter);
            touch.prefault = filler.prefault;
            if filler.every_sample {
                touch.sampling = Sampling::Every;
            }
            ("TimeMmapTouch", "time_mmap_touch", Workload::Touch(touch))
        }
    }

    /// `name` is given the app and the program, and returns what comes before the sizes.
    pub(super) fn describe_as(&self, name: fn(&str, &str) -> Name, options: &Options) -> RunSpec {
        let (app, program, workload) = self.workload();
        let name = name(app, program)
            .size("vm_size", self.guest.vm_size)
            .part("cores", self.guest.several_cores())
            .size("size", self.size);
        let spec = RunSpec::in_guest(options, self.guest, name, workload);
        workloads::tuned(spec).warmup(self.filler.warmup.then(|| workloads::warmup(self.size)))
    }
}

impl Experiment for Fill {
    const ID: Id = Id::Number(0);
    const EXAMPLES: &[&str] = &["exp00000 lab sim 64 1 -m"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let name = |app: &str, _: &str| Name::workload("bmk").label("app", app);
        Ok(self.describe_as(name, options))
    }
}
