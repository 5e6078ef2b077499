//! The process that sees one step through, whatever becomes of the server.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result};
use formats::{paths, receipt};
use rustix::process::{WaitOptions, getpid, set_child_subreaper, setsid, wait};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::tree::Tree;
use super::{Claim, Exit, Fetch, Folder, Order, Status, slurm};
use crate::private;
use crate::template::MACHINE;
use crate::time::{self, Millis};

/// `expjobserver FLAG FOLDER` runs one step. Jobs that wait in Slurm's queue hold this spelling.
pub const FLAG: &str = "--shepherd";

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const GRACE: Duration = Duration::from_secs(3);
/// A runner gets this long to cancel its run and fetch the evidence.
const RUNNER_GRACE: Duration = Duration::from_secs(60);
const LONGEST_LINE: u64 = 4096;
/// A second apart, in case the disk is full.
const RECORD_TRIES: u32 = 3600;

pub fn run(folder: &Folder) -> Result<()> {
    // Under another name, so that `killall expjobserver` leaves the jobs alone.
    rustix::thread::set_name(c"0sim-job")?;
    // Slurm may have made this process a session leader already.
    let _ = setsid();
    set_child_subreaper(Some(getpid()))?;
    let step_runner = StepRunner {
        folder,
        signalled: Arc::default(),
    };
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&step_runner.signalled))?;
    }

    // The step was withdrawn, and has been cleared away.
    if !folder.0.exists() && folder.0.parent().is_some_and(Path::exists) {
        return Ok(());
    }
    let claim = claim();
    let is_first = (folder.claim(&claim)).with_context(|| {
        let folder = folder.0.display();
        format!("cannot write in {folder}, which this node must share with the job server")
    })?;
    let (true, Some(order)) = (is_first, folder.order()?) else {
        return Ok(());
    };
    let mut exit = (step_runner.carry_out(&order, claim.node.as_deref().unwrap_or(MACHINE)))
        .unwrap_or_else(|error| Exit::now(Status::Lost(format!("{error:#}"))));
    // Slurm sends the same signal at its time limit as for any other reason.
    if exit.status != Status::Code(0)
        && claim.node.is_some()
        && folder.stopping_for().is_none()
        && let Some(id) = &claim.slurm_job
        && slurm::is_out_of_time(id)
    {
        exit.status = Status::OutOfTime;
    }
    for _ in 1..RECORD_TRIES {
        if folder.record(&exit).is_ok() || !folder.0.exists() {
            return Ok(());
        }
        thread::sleep(Duration::from_secs(1));
    }
    Ok(folder.record(&exit)?)
}

fn claim() -> Claim {
    let variable = |name| env::var(name).ok();
    let in_array = variable("SLURM_ARRAY_JOB_ID").zip(variable("SLURM_ARRAY_TASK_ID"));
    let in_array = in_array.map(|(array, task)| format!("{array}_{task}"));
    Claim {
        withdrawn: false,
        at: Some(time::now()),
        node: variable("SLURMD_NODENAME"),
        slurm_job: in_array.or(variable("SLURM_JOB_ID")),
    }
}

struct StepRunner<'a> {
    folder: &'a Folder,
    signalled: Arc<AtomicBool>,
}

impl StepRunner<'_> {
    fn carry_out(&self, order: &Order, node: &str) -> Result<Exit> {
        let mut command = Command::new(&order.program);
        command.args(order.args.iter().map(|arg| arg.replace(MACHINE, node)));
        let mut exit = self.tend(command, order, order.limit)?;

        if let (Status::Code(0), Some(fetch), Some(results)) =
            (&exit.status, &order.fetch, &exit.results)
        {
            let login = Fetch::login(self.folder.receipt().as_ref(), node);
            let mut command = Command::new(&fetch.program);
            command.args(fetch.args(&login, results));
            let copy = self.tend(command, order, Some(Fetch::LIMIT));
            exit.copied = copy.is_ok_and(|copy| copy.status == Status::Code(0));
        }
        Ok(exit)
    }

    /// Runs `command` until it ends or must be stopped, and leaves none of its processes behind.
    fn tend(&self, mut command: Command, order: &Order, limit: Option<Millis>) -> Result<Exit> {
        let stdout = Log::open(&order.log)?;
        let stderr = Log::open(&order.log.with_added_extension("err"))?;
        let mut child = command
            .current_dir(&order.dir)
            .env(receipt::VARIABLE, self.folder.receipt_path())
            .stdin(Stdio::null())
            .stdout(stdout.file.try_clone()?)
            .stderr(stderr.file.try_clone()?)
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let (sender, ended) = mpsc::channel();
        thread::spawn(move || sender.send(child.wait()));

        let deadline = limit.map(|limit| time::now() + limit);
        let tree = Tree::below(self.folder);
        let status = loop {
            let status = ended.recv_timeout(POLL_INTERVAL).ok().transpose()?;
            // Slurm signals the whole tree, so the program may have ended of the same signal.
            if self.signalled.load(Ordering::Relaxed) {
                break Status::Stopped;
            }
            if let Some(status) = status {
                let signal = Status::Signal(status.signal().unwrap_or_default());
                break status.code().map_or(signal, Status::Code);
            }
            if self.folder.stopping_for().is_some() || deadline.is_some_and(|at| at < time::now()) {
                break Status::Stopped;
            }
        };
        if status == Status::Stopped {
            tree.terminate(self.folder.receipt().map_or(GRACE, |_| RUNNER_GRACE));
        } else if reap() {
            tree.terminate(GRACE);
        }
        reap();

        Ok(Exit {
            results: stdout.last_line(results_prefix)?,
            complaint: (stderr.last_line(|line| (!line.is_empty()).then(|| line.into()))?)
                .unwrap_or_default(),
            ..Exit::now(status)
        })
    }
}

/// Collects the descendants that have ended, and says whether others live.
fn reap() -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            living => return living.is_ok(),
        }
    }
}

fn results_prefix(line: &str) -> Option<String> {
    let path = line.strip_prefix("RESULTS: ")?.trim();
    Some(match path.strip_suffix('*') {
        // The first runners printed a pattern, and left out its folder.
        Some(name) if !name.contains('/') => format!("{}/{name}", paths::RESULTS),
        prefix => prefix.unwrap_or(path).into(),
    })
}

/// A log that earlier steps may have written to.
struct Log {
    file: File,
    start: u64,
}

impl Log {
    fn open(path: &Path) -> Result<Self> {
        let file = private::open(path)?;
        let start = file.metadata()?.len();
        Ok(Self { file, start })
    }

    /// What `pick` makes of the last new line that it has any use for.
    fn last_line(mut self, pick: impl Fn(&str) -> Option<String>) -> io::Result<Option<String>> {
        self.file.seek(SeekFrom::Start(self.start))?;
        let mut reader = BufReader::new(self.file);
        let (mut line, mut last) = (Vec::new(), None);
        while (reader.by_ref().take(LONGEST_LINE)).read_until(b'\n', &mut line)? > 0 {
            if !line.ends_with(b"\n") {
                reader.skip_until(b'\n')?;
            }
            last = pick(String::from_utf8_lossy(&line).trim_end()).or(last);
            line.clear();
        }
        Ok(last)
    }
}
