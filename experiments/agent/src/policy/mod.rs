//! Runs an application under a memory-management policy, and watches it meanwhile.

mod apps;
mod canneal;
mod collectors;
mod counters;
mod damon;
mod fragment;
mod hawkeye;
pub mod own;
mod process;
mod spec;
mod thp_ubmk;
mod trace;
pub mod wrapper;
mod xz;

use std::fs::{self, File};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use formats::paths::UPLOADED_FILES;
use formats::policy::{self, ASYNCZERO, App, MM_ECON, Policy, Study};
use formats::program::WORK_DIR;
use formats::ycsb;

use self::apps::Running;
use self::hawkeye::{Debloater, Promoter};
use self::process::Process;
use crate::sink::Sink;
use crate::workloads::program::INPUTS;
use crate::ycsb::Report;
use crate::{procfs, tsc};

/// The model sees no benefit in zeroing until zeroed pages are in use.
const FORCED_ZEROING: Duration = Duration::from_secs(10);

/// Something that is done at intervals beside the application.
trait Watcher {
    fn interval(&self) -> Option<Duration> {
        None
    }

    fn sample(&mut self, _sink: &mut Sink) -> Result<()> {
        Ok(())
    }

    /// The application has done its work, though its processes may not have ended.
    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        self.sample(sink)
    }
}

pub fn run(study: &Study, tsc_khz: u64, sink: &mut Sink) -> Result<()> {
    unpack_files(study)?;
    let fragments = (study.fragmentation).map(|percent| fragment::free_memory(percent, sink));
    let _fragments = fragments.transpose()?;
    apply(&study.policy, tsc_khz)?;
    record_profiles(study, sink)?;

    let app = apps::start(&study.app, &study.policy.profiled)?;
    let mut watchers = watchers(study, &*app, tsc_khz)?;
    let (mut app, cycles, report) = watch(app, &mut watchers, sink)?;
    (watchers.iter_mut()).try_for_each(|watcher| watcher.finish(sink))?;
    app.check()?;

    sink.append("runtime", [cycles / tsc_khz])?;
    if let Some(report) = &report {
        sink.append(ycsb::EXTENSION, report.lines(tsc_khz))?;
    }
    let compared = match (&study.app, report) {
        (App::Server { .. }, Some(report)) => report.cycles,
        _ => cycles,
    };
    sink.fact(
        policy::RUNTIME,
        tsc::duration(compared, tsc_khz).as_secs_f64(),
    )
}

/// They come on a disk to a guest, and are already in the working folder of a host.
fn unpack_files(study: &Study) -> Result<()> {
    let is_supplied = match &study.app {
        App::Server { load, .. } => load.server == ycsb::Server::Mongodb,
        app => matches!(app, App::Spec(_)),
    };
    if is_supplied || !study.policy.profiled.is_empty() {
        let archive = File::open(format!("{WORK_DIR}/{UPLOADED_FILES}")).or(File::open(INPUTS))?;
        (tar::Archive::new(archive).unpack("/")).context("cannot unpack the run's files")?;
    }
    Ok(())
}

/// The job's settings name each of these files, so a host gets its own values back.
fn apply(policy: &Policy, tsc_khz: u64) -> Result<()> {
    if policy.asynczero || policy.hawkeye {
        let set = |name: &str, value: u32| procfs::set(&format!("{ASYNCZERO}/{name}"), value);
        set("enabled", 1)?;
        thread::sleep(FORCED_ZEROING);
        set("mode", policy.hawkeye.into())?;
        set("count", 10)?;
        set("sleep", 100)?;
    }
    if policy.mm_econ {
        procfs::set(&format!("{MM_ECON}/freq_mhz"), tsc_khz / 1000)?;
        procfs::set(&format!("{MM_ECON}/enabled"), 1)?;
    }
    Ok(())
}

fn record_profiles(study: &Study, sink: &mut Sink) -> Result<()> {
    for process in &study.policy.profiled {
        let extension = match study.app {
            App::Mix { .. } => format!("{process}.mmap-filters.csv"),
            _ => "mmap-filters.csv".into(),
        };
        sink.bytes(&extension, &fs::read(policy::profile_path(process))?)?;
    }
    Ok(())
}

fn watchers(study: &Study, app: &dyn Running, tsc_khz: u64) -> Result<Vec<Box<dyn Watcher>>> {
    let named = |name: &str| {
        let mut processes = study.app.processes().into_iter().zip(app.pids());
        let (_, pid) = (processes.find(|(known, _)| *known == name))
            .with_context(|| format!("the workload has no process {name}"))?;
        anyhow::Ok(Process(pid))
    };
    let mut watchers: Vec<Box<dyn Watcher>> = Vec::new();
    if study.policy.hawkeye {
        let processes = app.pids().into_iter().map(Process).collect();
        watchers.push(Box::new(Promoter::start(processes)?));
    }
    if let Some(name) = &study.policy.debloated {
        watchers.push(Box::new(Debloater(named(name)?)));
    }
    for &collector in &study.collectors {
        watchers.push(collectors::start(
            collector,
            named(&study.watched)?,
            tsc_khz,
        )?);
    }
    Ok(watchers)
}

/// The application works in a thread of its own, since only this one can report.
fn watch(
    mut app: Box<dyn Running>,
    watchers: &mut [Box<dyn Watcher>],
    sink: &mut Sink,
) -> Result<(Box<dyn Running>, u64, Option<Report>)> {
    let (working, ended) = mpsc::channel::<()>();
    let worker = thread::spawn(move || {
        let (_working, start) = (working, tsc::now());
        let report = app.work()?;
        Ok((app, tsc::since(start), report))
    });

    let next = |watcher: &dyn Watcher| Instant::now().checked_add(watcher.interval()?);
    let mut due = Vec::from_iter(watchers.iter().map(|watcher| next(&**watcher)));
    while let Some((time, index)) = (due.iter().zip(0..))
        .flat_map(|(t, i)| t.zip(Some(i)))
        .min()
        && ended.recv_timeout(time.saturating_duration_since(Instant::now()))
            == Err(RecvTimeoutError::Timeout)
    {
        watchers[index].sample(sink)?;
        sink.flush()?;
        due[index] = next(&*watchers[index]);
    }
    worker.join().expect("a panic ends the workload")
}
