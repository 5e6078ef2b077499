//! Starting, following and stopping runs. A run belongs to the host, not to the connection.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};
use std::{mem, process, thread};

use anyhow::{Context, Result, anyhow, ensure};
use formats::event::{Event, RunStatus};
use formats::job::{self, Job};
use formats::message;
use formats::paths::{GUEST_DISK, GUEST_INITRAMFS, GUEST_KERNEL, RUNS};
use rustix::process::Pid;

use crate::host::knobs::Knobs;
use crate::host::lock::HostLock;
use crate::host::probe::{Facts, Kvm};
use crate::journal::{self, Events, Record, RunDir};
use crate::plan::Plan;
use crate::report::{self, Report};
use crate::results::Destination;
use crate::signals::{Order, Orders};
use crate::{host, keep, relay, run};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
const MOST_LISTED: usize = 20;

/// Returns once the run is under way in a process of its own, or has been refused.
pub fn start(job: Job) -> Result<()> {
    ensure!(
        job.format == job::FORMAT,
        "the job's format, {}, is unknown",
        job.format
    );
    let dir = RunDir::of(&job.stem)?;
    // The runner asks again if the link dropped before it heard our answer.
    if dir.exists() {
        return Ok(());
    }
    for path in [GUEST_KERNEL, GUEST_DISK, GUEST_INITRAMFS] {
        ensure!(
            Path::new(path).exists(),
            "the host lacks {path}; run `runner setup00000`"
        );
    }
    let job = host::kernel::choose(job)?;
    let destination = Destination::of_caller()?;
    let lock = HostLock::take(&job.stem, destination.uid)?;
    Knobs::new(&lock)
        .restore()
        .context("cannot undo an earlier run's settings")?;
    host::thin::reclaim().context("cannot empty the thin swap")?;
    let facts = Facts::probe(Kvm::Load)?;
    let plan = Plan::new(&job, &facts)?;

    let summary = report::first_summary(&plan, &facts);
    let record = Record {
        job: (&job).into(),
        destination,
        summary,
    };
    let events = dir.create(&record)?;
    let report = Report::new(&record, dir.clone(), events)?;
    let orders = Orders::listen()?;
    // Whoever comes before the guest is ready waits here.
    let visitors = relay::listen(relay::EXEC)?;
    let log = File::create(dir.supervisor_log())?;

    // SAFETY: this process has one thread, so the child may do anything.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()).context("cannot fork"),
        0 => {
            let result = detach(&log)
                .and_then(|()| run::run(&job, &plan, &facts, lock, &orders, visitors, report));
            process::exit(
                result
                    .inspect_err(|error| eprintln!("{error:#}"))
                    .is_err()
                    .into(),
            )
        }
        child => Ok(fs::write(dir.pid(), child.to_string())?),
    }
}

fn detach(log: &File) -> Result<()> {
    rustix::process::setsid()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(log)?;
    rustix::stdio::dup2_stderr(log)?;
    std::env::set_current_dir("/")?;
    host::session::lift_limits();
    host::set_oom_score(process::id(), -1000)
}

pub fn order(stem: &str, order: Order) -> Result<()> {
    let dir = RunDir::of(stem)?;
    // The pid of a run that has ended may be someone else's by now.
    let is_kept = keep::lease(&dir).is_some();
    if is_kept || dir.take_over()?.is_none() {
        let pid = Pid::from_raw(fs::read_to_string(dir.pid())?.parse()?).context("bad pid")?;
        rustix::process::kill_process(pid, order.signal())?;
    }
    if is_kept && order != Order::KillWorkload {
        keep::await_end(&dir)?;
    }
    Ok(())
}

/// The latest run that `name` fits, if it is the caller's and its guest has not ended.
pub fn live_guest(name: &str) -> Result<Option<RunStatus>> {
    let Some((started, stem)) = named(name)?.into_iter().max() else {
        return Ok(None);
    };
    let owner = RunDir::of(&stem)?.record()?.destination.uid;
    let run = status(stem, started)?;
    let is_live = run.guest.is_some() && (run.supervised || run.kept.is_some());
    Ok((is_live && owner == Destination::of_caller()?.uid).then_some(run))
}

/// Reports on [`live_guest`] until it admits visitors, and then joins the caller to a new command
/// in it. The run's own limits bound the wait.
pub fn visit(name: &str) -> Result<()> {
    let mut name = name.to_owned();
    loop {
        let run = live_guest(&name)?;
        message::send(relay::unbuffered_stdout()?, &run, &[])?;
        match run {
            None => return Ok(()),
            Some(run) if run.is_paused() => return Ok(()),
            Some(run) if run.admits_visitors() => return relay::connect(relay::EXEC),
            Some(run) => name = run.stem,
        }
        thread::sleep(HEARTBEAT_INTERVAL);
    }
}

/// The latest runs whose stem or id is `name`, the newest first. An empty name fits any.
pub fn list(name: &str) -> Result<Vec<RunStatus>> {
    let mut runs = named(name)?;
    runs.sort();
    let latest = runs.into_iter().rev().take(MOST_LISTED);
    latest
        .map(|(started, stem)| status(stem, started))
        .collect()
}

/// The stems of the caller's runs that `name` fits, and whose last event is older than `age`.
pub fn ended(name: &str, age: Duration) -> Result<Vec<String>> {
    let caller = Destination::of_caller()?.uid;
    let mut stems = Vec::new();
    for (_, stem) in named(name)? {
        let dir = RunDir::of(&stem)?;
        let is_callers = dir
            .record()
            .is_ok_and(|record| record.destination.uid == caller);
        let is_old = fs::metadata(dir.events())?
            .modified()?
            .elapsed()
            .unwrap_or_default()
            >= age;
        if is_callers && is_old && keep::lease(&dir).is_none() && dir.take_over()?.is_some() {
            stems.push(stem);
        }
    }
    Ok(stems)
}

/// The starting time and stem of each run that `name` fits.
fn named(name: &str) -> Result<Vec<(SystemTime, String)>> {
    let id = format!("-{name}");
    let mut runs = Vec::new();
    for entry in fs::read_dir(RUNS).context(RUNS)? {
        let stem = entry?.file_name().to_string_lossy().into_owned();
        if name.is_empty() || stem == name || stem.ends_with(&id) {
            let started = RunDir::of(&stem).and_then(|dir| dir.started());
            runs.extend(started.map(|started| (started, stem)));
        }
    }
    Ok(runs)
}

fn status(stem: String, started: SystemTime) -> Result<RunStatus> {
    let dir = RunDir::of(&stem)?;
    let job = dir.record().ok().map(|record| record.job);
    let mut status = RunStatus {
        stem,
        started: started.duration_since(SystemTime::UNIX_EPOCH)?.as_secs(),
        guest: job.as_ref().and_then(|job| Some(job.guest.as_ref()?.size)),
        label: job.and_then(|job| job.params["label"].as_str().map(String::from)),
        supervised: dir.take_over()?.is_none(),
        kept: keep::lease(&dir),
        events: 0,
        phase: None,
        progress: None,
        summary: None,
    };
    let events = journal::read_log(&dir.events());
    for event in events.lines().flat_map(serde_json::from_str) {
        match event {
            Event::Phase(phase) => (status.phase, status.progress) = (Some(phase), None),
            Event::Progress(progress) => status.progress = Some(progress),
            Event::Warning(_) | Event::Heartbeat => {}
            Event::End(summary) => {
                status.summary = Some(*summary);
                break;
            }
        }
        status.events += 1;
    }
    Ok(status)
}

/// Prints events up to and including the end, which it supplies if the supervisor has died.
pub fn follow(stem: &str, mut skip: usize) -> Result<()> {
    let dir = RunDir::of(stem)?;
    let mut file = BufReader::new(File::open(dir.events()).context("the host has no such run")?);
    let mut stdout = io::stdout().lock();
    let mut line = Vec::new();
    let mut last_beat = Instant::now();
    loop {
        // Asked before reading, so that no last word is missed.
        let orphaned = dir.take_over()?;
        while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            let line = mem::take(&mut line);
            // A crash can leave half a line.
            let Ok(event) = serde_json::from_slice(&line) else {
                continue;
            };
            // A host that crashed may have lost events that the runner has seen and now skips.
            if let Event::End(_) = event {
                return Ok(stdout.write_all(&line)?);
            }
            match skip.checked_sub(1) {
                Some(left) => skip = left,
                None => stdout.write_all(&line)?,
            }
        }
        match orphaned {
            Some(events) => wind_up(&dir, events)?,
            None => thread::sleep(POLL_INTERVAL),
        }
        if last_beat.elapsed() >= HEARTBEAT_INTERVAL {
            last_beat = Instant::now();
            writeln!(stdout, "{}", serde_json::to_string(&Event::Heartbeat)?)?;
        }
    }
}

/// Ends a run whose supervisor was killed, or whose host went down.
fn wind_up(dir: &RunDir, events: Events) -> Result<()> {
    let record = dir.record()?;
    events.end_line()?;
    let mut report = Report::new(&record, dir.clone(), events)?;
    // If the host is busy, the run that has it has already restored the settings.
    if let Ok(lock) = HostLock::take(&record.job.stem, record.destination.uid) {
        report.restore(&lock);
    }
    let log = journal::read_log(&dir.supervisor_log());
    let cause = log
        .lines()
        .last()
        .unwrap_or("it was killed, or the host went down");
    report.finish(Err(anyhow!(
        "the supervisor ended before the run did: {cause}"
    )))
}
