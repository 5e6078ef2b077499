//! Runs an application under a memory-management policy, and watches it meanwhile.

mod collectors;
mod damon;
mod fragment;
mod hawkeye;
mod perf_stat;
mod process;
mod trace;

use std::fs::{self, File};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use formats::app::App;
use formats::paths::UPLOADED_FILES;
use formats::policy::{self, PolicySettings, UnderPolicy};
use formats::program::WORK_DIR;
use formats::sysfs::{ASYNCZERO, MM_ECON};
use formats::ycsb::Server;

use self::process::Process;
use crate::monitors::{Sampler, Schedule};
use crate::sink::Sink;
use crate::workloads::program::INPUTS;
use crate::{apps, procfs, tsc};

/// The model sees no benefit in zeroing until zeroed pages are in use.
const FORCED_ZEROING: Duration = Duration::from_secs(10);

pub fn run(run: &UnderPolicy, sink: &mut Sink) -> Result<()> {
    unpack_files(run)?;
    let fragments = (run.fragmentation).map(|percent| fragment::free_memory(percent, sink));
    let _fragments = fragments.transpose()?;
    apply(&run.policy)?;
    record_profiles(run, sink)?;

    let mut app = apps::start(&run.app, &run.policy.profiled)?;
    app.start_early()?;
    let samplers = samplers(run, &app.pids())?;
    let schedule = Schedule::start(samplers, Instant::now(), &sink.unbuffered());
    let start = tsc::now();
    // Loading is timed here, so it must not wait for the host to hear of its progress.
    let pass = app
        .load(&mut |_| Ok(()))
        .and_then(|()| app.pass(None, sink));
    let cycles = tsc::since(start);
    let sampled = schedule.finish();
    let pass = pass?;
    sampled?;
    app.check()?;

    sink.append("runtime", [cycles / tsc::khz()])?;
    pass.save_requests(sink)?;
    let compared = match run.app {
        // By these benchmarks' own rules, making the data is not a part of the result.
        App::Server { .. } | App::Gups { .. } | App::Graph500 { .. } | App::Cg { .. } => {
            pass.cycles
        }
        _ => cycles,
    };
    sink.fact(policy::RUNTIME, tsc::duration(compared).as_secs_f64())
}

/// The run's files are an archive in the working folder of a host, and a disk in a guest.
fn unpack_files(run: &UnderPolicy) -> Result<()> {
    let is_supplied = match &run.app {
        App::Server { load, .. } => load.server == Server::Mongodb,
        app => matches!(app, App::Spec(_)),
    };
    let archive = match File::open(format!("{WORK_DIR}/{UPLOADED_FILES}")) {
        Ok(archive) => archive,
        Err(_) if is_supplied || !run.policy.profiled.is_empty() => File::open(INPUTS)?,
        Err(_) => return Ok(()),
    };
    (tar::Archive::new(archive).unpack("/")).context("cannot unpack the run's files")
}

/// The job's settings name each of these files, so a host gets its own values back.
fn apply(policy: &PolicySettings) -> Result<()> {
    if policy.asynczero || policy.hawkeye {
        let set = |name: &str, value: u32| procfs::set(&format!("{ASYNCZERO}/{name}"), value);
        set("enabled", 1)?;
        thread::sleep(FORCED_ZEROING);
        set("mode", policy.hawkeye.into())?;
        set("count", 10)?;
        set("sleep", 100)?;
    }
    if policy.mm_econ {
        procfs::set(&format!("{MM_ECON}/freq_mhz"), tsc::khz() / 1000)?;
        procfs::set(&format!("{MM_ECON}/enabled"), 1)?;
    }
    Ok(())
}

fn record_profiles(run: &UnderPolicy, sink: &mut Sink) -> Result<()> {
    for process in &run.policy.profiled {
        let extension = match run.app {
            App::Mix { .. } => format!("{process}.mmap-filters.csv"),
            _ => "mmap-filters.csv".into(),
        };
        sink.bytes(&extension, &fs::read(policy::profile_path(process))?)?;
    }
    Ok(())
}

fn samplers(run: &UnderPolicy, pids: &[u32]) -> Result<Vec<Sampler>> {
    let named = |name: &str| {
        let mut processes = run.app.processes().into_iter().zip(pids);
        let (_, &pid) = (processes.find(|(known, _)| *known == name))
            .with_context(|| format!("the workload has no process {name}"))?;
        anyhow::Ok(Process(pid))
    };
    let mut samplers = Vec::new();
    if run.policy.hawkeye {
        let processes = pids.iter().copied().map(Process).collect();
        samplers.push(hawkeye::promoter(processes)?);
    }
    if let Some(name) = &run.policy.debloated {
        samplers.push(hawkeye::debloater(named(name)?));
    }
    for &collector in &run.collectors {
        samplers.push(collectors::start(collector, named(&run.watched)?)?);
    }
    Ok(samplers)
}
