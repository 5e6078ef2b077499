//! The workloads and their settings.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::Size;
use crate::app::App;
pub use crate::cg::CgClass;
use crate::far_memory::FarMemory;
use crate::policy::UnderPolicy;
use crate::program::{Environment, Prepare, Program};
use crate::size::MIB;
use crate::translation::Translation;

/// Calls `$declare!` with the list of built-in workloads: each one's variant of [`Workload`], its
/// settings, and the module of the agent's `workloads` whose `run` performs it.
#[macro_export]
macro_rules! built_in_workloads {
    ($declare:ident) => {
        $declare! {
            Touch(Touch) in touch,
            Memcached(Memcached) in memcached,
            Integrity(Integrity) in integrity,
            TimeLoop(TimeLoop) in time_loop,
            Locality(Locality) in locality,
            Faults(Faults) in faults,
            Drift(Drift) in drift,
            Contention(Contention) in contention,
            Redis(Redis) in redis,
            Matrix(Matrix) in matrix,
            Cg(Cg) in cg,
            Memhog(Memhog) in memhog,
            Mix(Redis) in mix,
            Compaction(Compaction) in compaction,
            MemInit(MemInit) in mem_init,
            Slabs(Slabs) in slabs,
        }
    };
}

macro_rules! declare_workload {
    ($($variant:ident($settings:ty) in $module:ident,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "name", rename_all = "snake_case")]
        pub enum Workload {
            $($variant($settings),)*
            /// A hog takes all of memory and most of swap, and sleeps. Then `workload` runs.
            UnderPressure { workload: Box<Workload> },
            Prepare(Prepare),
            Program(Program),
            /// Sends home these paths and the logs of the user's services, after their command.
            Collect { paths: Vec<String> },
            FarMemory(FarMemory),
            Translation(Translation),
            Policy(UnderPolicy),
        }

        impl Workload {
            /// Whether silence is no sign of a hang. A built-in workload must report its progress,
            /// which neither the user's programs nor an application's passes can.
            pub fn may_be_silent(&self) -> bool {
                match self {
                    $(Self::$variant(_) => false,)*
                    Self::UnderPressure { workload } => workload.may_be_silent(),
                    Self::Prepare(_) | Self::Program(_) | Self::Collect { .. } => true,
                    Self::FarMemory(_) | Self::Translation(_) | Self::Policy(_) => true,
                }
            }
        }
    };
}
built_in_workloads!(declare_workload);

impl Workload {
    /// The user's command, if that is what the workload runs.
    pub fn program(&self) -> Option<&Program> {
        match self {
            Self::UnderPressure { workload } => workload.program(),
            Self::Program(program) => Some(program),
            Self::FarMemory(FarMemory { app, .. })
            | Self::Translation(Translation { app, .. })
            | Self::Policy(UnderPolicy { app, .. }) => match app {
                App::Command(program) => Some(program),
                _ => None,
            },
            _ => None,
        }
    }

    /// The variables of the user's commands, if the workload runs any.
    pub fn env_mut(&mut self) -> Option<&mut Environment> {
        match self {
            Self::UnderPressure { workload } => workload.env_mut(),
            Self::Prepare(Prepare { env, .. }) | Self::Program(Program { env, .. }) => Some(env),
            Self::FarMemory(FarMemory { app, .. })
            | Self::Translation(Translation { app, .. })
            | Self::Policy(UnderPolicy { app, .. }) => match app {
                App::Command(program) => Some(&mut program.env),
                _ => None,
            },
            _ => None,
        }
    }

    /// The most memory that the workload fills; `None` for all that is available.
    pub fn size(&self) -> Option<Size> {
        match self {
            Workload::Touch(Touch { size, .. })
            | Workload::Memcached(Memcached { size })
            | Workload::Integrity(Integrity { size, .. })
            | Workload::Faults(Faults { size })
            | Workload::Redis(Redis { size, .. })
            | Workload::Matrix(Matrix { size, .. })
            | Workload::Memhog(Memhog { size, .. })
            | Workload::Mix(Redis { size, .. })
            | Workload::Slabs(Slabs { size, .. })
            | Workload::Drift(Drift { size, .. }) => *size,
            Workload::Cg(Cg { class, .. }) => Some(Size::mib(class.bytes().div_ceil(MIB))),
            Workload::Compaction(Compaction { size, .. }) => Some(*size),
            Workload::Contention(contention) => Some(contention.size()),
            Workload::MemInit(_) | Workload::TimeLoop(_) => Some(Size::mib(1)),
            Workload::Prepare(_) | Workload::Program(_) | Workload::Collect { .. } => None,
            Workload::UnderPressure { .. } | Workload::FarMemory(_) | Workload::Translation(_) => {
                None
            }
            Workload::Policy(run) => Some(Size::mib(run.app.bytes() / MIB + 1)),
            Workload::Locality(Locality { size, threads, .. }) => {
                let each = size.unwrap_or(Locality::USUAL_SIZE);
                Some(Size::mib(each.bytes() / MIB * u64::from(*threads)))
            }
        }
    }
}

/// Stores one byte in each page of a new anonymous mapping.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Touch {
    pub size: Option<Size>,
    pub pattern: Pattern,
    pub prefault: bool,
    pub sampling: Sampling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    Zeros,
    /// The page's number, modulo 256.
    Counter,
}

/// Which pages get a line in `.out`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sampling {
    /// None, and no other result is kept: a warm-up.
    Off,
    /// Evenly spaced ones, at most [`crate::lines::TouchLine::MAX_SAMPLES`].
    Even,
    Every,
}

/// Fills a memcached server with values of zeros.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memcached {
    pub size: Option<Size>,
}

/// Fills a redis server with values of zeros.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Redis {
    pub size: Option<Size>,
    /// From the end of one snapshot to the start of the next.
    pub snapshot_interval: Duration,
    /// The kernel populates memory as it is mapped.
    pub eager: bool,
}

/// Fills three matrices, then multiplies two of them until it is done or its time is up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Matrix {
    pub size: Option<Size>,
    pub duration: Duration,
}

/// The NAS conjugate gradient benchmark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cg {
    pub class: CgClass,
    /// No iteration begins later than this after the first.
    pub duration: Duration,
    /// Start again after the last iteration.
    pub repeat: bool,
}

/// Maps memory, touches it and unmaps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memhog {
    pub size: Option<Size>,
    pub rounds: u32,
}

/// Fills memcached, deletes the first third of the items and adds half as many again, timing each request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compaction {
    pub size: Size,
    /// Between counts of the pages moved.
    pub interval: Duration,
    pub beside: Option<SecondThread>,
}

/// What a thread does over and over, for as long as a [`Compaction`] workload lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SecondThread {
    /// Asks for one huge page, with this value in the kernel's `mm_study.compaction_failure`.
    FailsToCompact(u32),
    CompactsAll,
    Spins,
}

/// Fills memcached with values of each size in turn, until it refuses one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slabs {
    pub size: Option<Size>,
    pub value_bytes: Vec<u32>,
}

/// An entry of the fact [`Held::FACT`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub value_bytes: u32,
    pub items: u64,
    pub limit_bytes: u64,
}

impl Held {
    pub const FACT: &str = "slabs";

    /// The part of the server's memory that holds values.
    pub fn share(&self) -> f64 {
        self.items as f64 * f64::from(self.value_bytes) / self.limit_bytes as f64
    }
}

/// Reports the deferred initialisation of `struct page`s, which is over by then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemInit {
    /// What the kernel's command line asked for.
    pub threads: u32,
}

/// Writes seeded data from every core and through the disk, and checks all of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Integrity {
    pub size: Option<Size>,
    pub seed: u64,
    /// Only random bytes, in place of a mix with zeros, stray words and text.
    pub incompressible: bool,
    /// Leave the data in the guest, or start by checking what an earlier run left there.
    #[serde(default)]
    pub lasting: bool,
    /// One pattern over all of memory, which is written and read once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub regular: Option<Regular>,
}

/// Data of the kinds that programs fill memory with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Regular {
    Byte,
    Word,
    Integers,
    Doubles,
    /// Three pages of noise, over and over.
    Pages,
    /// Of this many bytes, each with an index, a pointer to the next and a constant.
    Records(u16),
}

/// Reads the TSC again and again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeLoop {
    pub readings: u64,
}

/// Times stores to a few pages, then to random ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Locality {
    /// Of each kind, by each thread.
    pub accesses: u64,
    pub threads: u32,
    /// Each thread's region; `None` for the usual size, or as much as there is room for.
    pub size: Option<Size>,
    pub seed: u64,
}

impl Locality {
    pub const USUAL_SIZE: Size = Size::gib(4);
}

/// Measures what the host's page faults do to the clock and the timers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Faults {
    pub size: Option<Size>,
}

/// Times work that all cores share, whose true length is known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contention {
    pub kinds: Vec<Sharing>,
    /// Memory that is filled first and held, so that a small host must evict at each fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ballast: Option<Size>,
}

impl Contention {
    pub fn size(&self) -> Size {
        Size::mib(192 + self.ballast.map_or(0, Size::bytes) / MIB)
    }
}

/// How the threads of a [`Contention`] workload depend on one another.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Sharing {
    Nothing,
    /// A ticket lock that is held for 1 µs.
    ShortLock,
    /// For 10 µs.
    Lock,
    /// For 200 µs.
    LongLock,
    /// For 10 µs, and its waiters do not `PAUSE`.
    BusyLock,
    /// A mutex that sleeps, held for 10 µs in every 20.
    Futex,
    /// A token whose holder touches new pages.
    Token,
    /// An address space in which one thread changes permissions.
    Shootdown,
    /// A server of eight threads, with as many clients.
    Memcached,
}

/// Passes timestamps between all cores while one of them faults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    pub size: Option<Size>,
    /// On the clock of the core that faults.
    pub duration: Duration,
}
