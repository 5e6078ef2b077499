//! Keeping Slurm's queue in line with the steps that the scheduler wants run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::commands::{self, Entry};
use super::partition::Limits;
use super::{Board, Options, Placement, Resources, Slurm};
use crate::executor::{Claim, Exit, Folder, Progress, Status, step_runner};
use crate::{log, private, time};

const TICKET: &str = "ticket";
/// The file that has the job's timeout as Slurm last heard of it.
const TIMEOUT: &str = "timeout";
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// NFS may hide a new file from another node for a minute.
const FILE_LAG: Duration = Duration::from_secs(90);
const ORDINARY_DELAYS: [&str; 3] = ["None", "Priority", "Resources"];

/// The batch script. Its arguments are a step runner's command, less the folder's number, and then
/// a folder's number for each task.
const SCRIPT: &str = r#"#!/bin/sh
program=$1 flag=$2 prefix=$3
shift $((3 + ${SLURM_ARRAY_TASK_ID:-0}))
exec "$program" "$flag" "$prefix$1"
"#;

/// How to find a step in Slurm's queue. It is saved before `sbatch`, which may fail and yet submit.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Ticket {
    name: String,
    index: Option<usize>,
}

/// How submissions with the same resources have fared.
struct Pace {
    /// Halved by a refusal, to find limits that Slurm does not publish.
    batch: usize,
    pause: Duration,
    resume: Instant,
}

struct Feeder {
    arrays: bool,
    interval: Duration,
    prefix: Folder,
    /// The arguments of `sbatch` that go before and after a step's resources.
    common_args: [Vec<String>; 2],
    board: Arc<Mutex<Board>>,
    largest_array: Option<usize>,
    /// Each step's ticket, with the time from which its absence from the queue means something.
    tickets: BTreeMap<Folder, (Ticket, Instant)>,
    /// Since when each step has had neither a Slurm job nor an exit record.
    missing: BTreeMap<Folder, Instant>,
    paces: BTreeMap<Resources, Pace>,
    /// Slurm may have a job of ours.
    is_busy: bool,
}

/// The paths of all the steps' folders begin with `prefix`, and their Slurm jobs' names with its
/// last part.
pub fn start(options: Options, program: &Path, prefix: &Folder, log: &Path) -> Result<Slurm> {
    let script = prefix.0.with_file_name("batch.sh");
    fs::write(&script, SCRIPT)?;
    // Slurm would create its log for all to read.
    private::open(log)?;
    let text = |path: &Path| path.display().to_string();
    let output = format!("--output={}", text(log).replace('%', "%%"));
    let fixed = ["--parsable", "--no-requeue", "--open-mode=append", &output];
    let flag = step_runner::FLAG.into();
    let command = [text(&script), text(program), flag, text(&prefix.0)];
    let (bell, rings) = mpsc::sync_channel(1);
    let board = Arc::default();
    let feeder = Feeder {
        arrays: options.placement == Placement::OnNode,
        interval: time::duration(options.interval).max(SHORTEST_INTERVAL),
        prefix: prefix.clone(),
        common_args: [fixed.map(String::from).into(), command.into()],
        board: Arc::clone(&board),
        largest_array: None,
        tickets: BTreeMap::new(),
        missing: BTreeMap::new(),
        paces: BTreeMap::new(),
        is_busy: true,
    };
    thread::spawn(move || feeder.run(&rings));
    Ok(Slurm { board, bell })
}

impl Feeder {
    fn run(mut self, rings: &Receiver<()>) {
        // Until the scheduler has spoken, an earlier server's jobs would look like strays.
        let _ = rings.recv();
        let (mut next_query, mut pause) = (Instant::now(), self.interval);
        loop {
            let wanted = self.board.lock().wanted.clone();
            let folders: BTreeSet<_> = wanted.iter().map(|(folder, _)| folder).collect();
            self.take_stock(&folders);
            if self.is_busy && next_query <= Instant::now() {
                pause = match self.reconcile(&folders) {
                    Ok(()) => self.interval,
                    Err(error) => {
                        log::line(format_args!("Cannot follow Slurm's jobs: {error:#}"));
                        (pause * 2).min(LONGEST_PAUSE.max(self.interval))
                    }
                };
                next_query = Instant::now() + pause;
            }
            for (folder, resources) in &wanted {
                if let Err(error) = self.follow_timeout(folder, resources) {
                    log::line(format_args!("Cannot change a time limit: {error:#}"));
                }
            }
            self.submit(&wanted);
            let _ = rings.recv_timeout(self.interval);
        }
    }

    /// Forgets the steps that are over, and reads new tickets, ours or an earlier server's.
    fn take_stock(&mut self, folders: &BTreeSet<&Folder>) {
        self.tickets.retain(|folder, _| folders.contains(folder));
        self.missing.retain(|folder, _| folders.contains(folder));
        let mut board = self.board.lock();
        board.delays.retain(|folder, _| folders.contains(folder));
        board.refusals.retain(|folder, _| folders.contains(folder));
        drop(board);
        for &folder in folders {
            if !self.tickets.contains_key(folder)
                && let Ok(Some(ticket)) = folder.read(TICKET)
            {
                let settled = Instant::now() + self.interval;
                self.tickets.insert(folder.clone(), (ticket, settled));
                self.is_busy = true;
            }
        }
    }

    /// Only a query that succeeds can end a step or have it submitted again.
    fn reconcile(&mut self, folders: &BTreeSet<&Folder>) -> Result<()> {
        let asked = Instant::now();
        let queue = commands::queue(&self.prefix.name())?;
        let mut by_ticket = BTreeMap::<_, &Entry>::new();
        for entry in &queue {
            let (name, index) = (entry.name.clone(), entry.index());
            let found = by_ticket.entry(Ticket { name, index }).or_insert(entry);
            if found.is_final() {
                *found = entry;
            }
        }

        let by_id: BTreeMap<_, _> = queue.iter().map(|entry| (&entry.id, entry)).collect();
        let pending = queue.iter().filter(|entry| entry.state == "PENDING");
        let mut unwanted: BTreeSet<_> = pending.map(|entry| &*entry.id).collect();
        for &folder in folders {
            let entry = match folder.progress()? {
                Progress::Unclaimed => {
                    let Some((ticket, settled)) = self.tickets.get(folder) else {
                        continue;
                    };
                    let entry = by_ticket.get(ticket).copied();
                    if entry.is_some() || *settled <= asked {
                        self.review_unclaimed(folder, entry)?;
                    }
                    entry
                }
                Progress::Running(claim) => {
                    let entry = claim.slurm_job.and_then(|id| by_id.get(&id).copied());
                    if entry.is_some_and(|entry| !entry.is_final()) {
                        self.missing.remove(folder);
                    } else if self.is_beyond_hope(folder, entry) {
                        lose(folder, entry)?;
                    }
                    entry
                }
                Progress::Withdrawn | Progress::Ended(..) => continue,
            };
            if let Some(entry) = entry {
                match folder.stopping_for() {
                    Some(time) if time > FILE_LAG => unwanted.insert(&entry.id),
                    _ => unwanted.remove(&*entry.id),
                };
            }
        }
        self.is_busy = !folders.is_empty() || !unwanted.is_empty();
        if !unwanted.is_empty() {
            commands::cancel(&Vec::from_iter(unwanted))?;
        }
        Ok(())
    }

    fn review_unclaimed(&mut self, folder: &Folder, entry: Option<&Entry>) -> io::Result<()> {
        let Some(entry) = entry else {
            self.tickets.remove(folder);
            // The step may have ended, and its folder gone.
            let _ = fs::remove_file(folder.0.join(TICKET));
            return Ok(());
        };
        if entry.is_final() {
            if self.is_beyond_hope(folder, Some(entry)) && folder.claim(&Claim::default())? {
                return lose(folder, Some(entry));
            }
        } else if ORDINARY_DELAYS.contains(&entry.reason.as_str()) {
            self.board.lock().delays.remove(folder);
        } else {
            let mut delay = format!("Slurm job {} waits: {}", entry.id, entry.reason);
            if entry.reason == "PartitionTimeLimit" || entry.reason.contains("MaxWall") {
                delay += "; `j job settimeout` can give it a limit that Slurm allows";
            }
            self.board.lock().delays.insert(folder.clone(), delay);
        }
        Ok(())
    }

    /// A job that completed, or that Slurm has forgotten, may have a record that we cannot yet see.
    fn is_beyond_hope(&mut self, folder: &Folder, entry: Option<&Entry>) -> bool {
        let since = self.missing.entry(folder.clone()).or_insert(Instant::now());
        entry.is_some_and(|entry| entry.state != "COMPLETED") || since.elapsed() > FILE_LAG
    }

    /// Passes a changed timeout on to Slurm.
    fn follow_timeout(&self, folder: &Folder, resources: &Resources) -> Result<()> {
        let Some(old) = folder.read::<Option<u64>>(TIMEOUT)? else {
            return Ok(());
        };
        // A step that is withdrawn goes back to the queue, and is submitted anew.
        if old == resources.timeout || folder.withdraw()? {
            return Ok(());
        }
        // Slurm's limit is never lowered, since the server enforces the timeout itself.
        let is_longer = resources.timeout.unwrap_or(u64::MAX) > old.unwrap_or(u64::MAX);
        if is_longer
            && let Progress::Running(claim) = folder.progress()?
            && let Some(id) = claim.slurm_job
        {
            let time = Limits::query(&resources.args)?.needed(resources.timeout, resources.margin);
            folder.write(TIMEOUT, &resources.timeout)?;
            match commands::set_time_limit(&id, &time) {
                Ok(()) => self.board.lock().refusals.remove(folder),
                Err(error) => {
                    let refusal = format!(
                        "Slurm job {id} keeps its old time limit; ask Slurm's operator to raise \
                         it: {error:#}"
                    );
                    self.board.lock().refusals.insert(folder.clone(), refusal)
                }
            };
        }
        Ok(())
    }

    fn submit(&mut self, wanted: &[(Folder, Resources)]) {
        let mut fresh = BTreeMap::<_, Vec<_>>::new();
        for (folder, resources) in wanted {
            if !self.tickets.contains_key(folder)
                && matches!(folder.progress(), Ok(Progress::Unclaimed))
            {
                fresh.entry(resources).or_default().push(folder);
            }
        }
        for (resources, folders) in fresh {
            let mut pace = self.paces.remove(resources).unwrap_or(Pace {
                batch: usize::MAX,
                pause: Duration::ZERO,
                resume: Instant::now(),
            });
            let mut rest = &folders[..];
            while !rest.is_empty() && pace.resume <= Instant::now() {
                match self.submit_some(&mut rest, &mut pace.batch, resources) {
                    Ok(()) => pace.pause = Duration::ZERO,
                    Err(error) => {
                        log::line(&error);
                        let delay = |&folder: &&Folder| (folder.clone(), format!("{error:#}"));
                        self.board.lock().delays.extend(folders.iter().map(delay));
                        pace.pause = (pace.pause * 2).min(LONGEST_PAUSE).max(self.interval);
                        pace.resume = Instant::now() + pace.pause;
                    }
                }
            }
            self.paces.insert(resources.clone(), pace);
        }
    }

    /// Submits the first of `folders`, up to `batch` of them, with one `sbatch`.
    fn submit_some(
        &mut self,
        folders: &mut &[&Folder],
        batch: &mut usize,
        resources: &Resources,
    ) -> Result<()> {
        let largest = match self.largest_array {
            _ if !self.arrays => 1,
            Some(largest) => largest,
            None => *self.largest_array.insert(commands::largest_array()?),
        };
        let time = Limits::query(&resources.args)?.initial(resources.timeout, resources.margin);
        let count = folders.len().min(largest).min(*batch).max(1);
        let some = folders.split_off(..count).unwrap_or_default();

        let name = some[0].name();
        let ticket = |index| Ticket {
            name: name.clone(),
            index: (count > 1).then_some(index),
        };
        for (index, folder) in some.iter().enumerate() {
            folder.write(TIMEOUT, &resources.timeout)?;
            folder.write(TICKET, &ticket(index))?;
        }
        let [before, after] = self.common_args.clone();
        // The last `--time` holds, so the user's own `--slurm_arg` overrides ours.
        let mut args: Vec<_> = time.iter().map(|time| format!("--time={time}")).collect();
        args.extend(resources.args.iter().cloned().chain(before));
        args.push(format!("--job-name={name}"));
        args.extend((count > 1).then(|| format!("--array=0-{}", count - 1)));
        args.extend(after);
        let number = |folder: &&Folder| folder.name().split_off(self.prefix.name().len());
        args.extend(some.iter().map(number));

        self.is_busy = true;
        let submitted = commands::submit(args);
        *batch = match submitted {
            Ok(()) => batch.saturating_add(*batch / 4 + 1),
            Err(_) => count / 2,
        };
        submitted
    }
}

fn lose(folder: &Folder, entry: Option<&Entry>) -> io::Result<()> {
    let cause = match entry {
        Some(entry) if entry.is_out_of_time() => {
            return folder.record(&Exit::now(Status::OutOfTime));
        }
        Some(Entry { id, state, .. }) => format!("Slurm job {id} ended as {state}; see slurm.log"),
        None => "its Slurm job has gone, and left no exit record".into(),
    };
    folder.record(&Exit::now(Status::Lost(cause)))
}
