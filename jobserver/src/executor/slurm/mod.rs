//! Running steps as Slurm jobs. Slurm starts step runners; their exit records decide the outcomes.

mod commands;
mod feeder;
mod partition;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use parking_lot::Mutex;

use super::{Fetch, Folder};
use crate::job::JobRecord;
use crate::template::MACHINE;
use crate::time::{self, MINUTE, Millis};
pub use commands::is_out_of_time;
pub use feeder::start;

const CLASS: &str = "{CLASS}";
/// Time for Slurm to start a job, and for a runner that has timed out to cancel its run.
const SLACK: Millis = 5 * MINUTE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Placement {
    /// Slurm runs the runner on any node, and it drives a machine of the server's pool.
    Driver,
    /// Slurm gives each job a whole node, which is its {MACHINE}. The node must not reboot.
    #[value(alias = "on-node")]
    OnNode,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "With --executor slurm")]
#[group(id = "slurm")]
pub struct Options {
    /// What Slurm's nodes are for.
    #[arg(long, value_enum, default_value_t = Placement::Driver)]
    pub placement: Placement,

    /// The most jobs of one class that Slurm holds at a time.
    #[arg(long = "slurm_window", value_name = "N", default_value_t = 200)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pub window: u16,

    /// An argument for sbatch, in which {CLASS} and {MACHINE} are filled in. On nodes, the class
    /// is the partition unless an argument names {CLASS}.
    #[arg(long = "slurm_arg", value_name = "ARG", allow_hyphen_values = true)]
    args: Vec<String>,

    /// How often to ask Slurm about its jobs.
    #[arg(long = "slurm_interval", value_name = "SEC", default_value = "5")]
    #[arg(value_parser = time::seconds)]
    interval: Millis,
}

impl Options {
    /// What a job asks of Slurm. `avoid` lists the nodes that have proved faulty.
    pub fn resources(&self, job: &JobRecord, avoid: &[String]) -> Resources {
        let class = &job.class;
        let (mut args, mut margin) = (Vec::new(), SLACK);
        if self.placement == Placement::OnNode {
            margin += Fetch::LIMIT;
            args.extend(["--nodes=1", "--exclusive", "--mem=0"].map(String::from));
            if !self.args.iter().any(|arg| arg.contains(CLASS)) {
                args.push(format!("--partition={class}"));
            }
            if !avoid.is_empty() {
                args.push(format!("--exclude={}", avoid.join(",")));
            }
        }
        // A license's name cannot hold a colon.
        let machine = job.machine.as_deref().unwrap_or_default().replace(':', "_");
        let fill = |arg: &String| arg.replace(CLASS, class).replace(MACHINE, &machine);
        args.extend(self.args.iter().map(fill));
        let minutes = |span: Millis| span.unsigned_abs().div_ceil(MINUTE.unsigned_abs());
        Resources {
            args,
            timeout: job.timeout.map(minutes),
            margin: minutes(margin),
        }
    }
}

/// Steps with equal resources can share an array.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resources {
    /// The arguments for `sbatch`.
    args: Vec<String>,
    /// The job's own time limit, in minutes.
    timeout: Option<u64>,
    /// The minutes that a step may take beyond that.
    margin: u64,
}

/// What the scheduler and the feeder tell each other.
#[derive(Default)]
struct Board {
    /// The steps that Slurm should have, each with its resources.
    wanted: Vec<(Folder, Resources)>,
    /// Why a step does not start.
    delays: BTreeMap<Folder, String>,
    /// Why a running step has less time than its job now asks for.
    refusals: BTreeMap<Folder, String>,
}

/// Talks to Slurm from a thread of its own, so that a slow controller holds up nothing else.
pub struct Slurm {
    board: Arc<Mutex<Board>>,
    bell: SyncSender<()>,
}

impl Slurm {
    pub fn want(&self, wanted: Vec<(Folder, Resources)>) {
        let mut board = self.board.lock();
        if board.wanted != wanted {
            board.wanted = wanted;
            let _ = self.bell.try_send(());
        }
    }

    pub fn delay(&self, folder: &Folder) -> Option<String> {
        self.board.lock().delays.get(folder).cloned()
    }

    pub fn refusal(&self, folder: &Folder) -> Option<String> {
        self.board.lock().refusals.get(folder).cloned()
    }
}
