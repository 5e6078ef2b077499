//! Slurm's commands. None of them needs accounting.

use std::env;
use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

/// Several times Slurm's own `MessageTimeout`.
const LIMIT: Duration = Duration::from_secs(60);

/// A job in any other state, familiar or not, may still have a process.
const FINAL_STATES: [&str; 9] = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
];
/// Variables that would hide our jobs from us, or pass for the id of a job that we submit.
const HARMFUL_PREFIXES: [&str; 3] = ["SQUEUE_", "SCANCEL_", "SLURM_ARRAY_"];

/// A job, or one task of an array.
#[derive(Debug, PartialEq)]
pub struct Entry {
    pub id: String,
    pub name: String,
    pub state: String,
    pub reason: String,
}

impl Entry {
    fn parse(line: &str) -> Option<Self> {
        let fields = line.splitn(4, '|').map(|field| field.trim().to_owned());
        let (id, name, state, reason) = fields.collect_tuple()?;
        Some(Self {
            id,
            name,
            state,
            reason,
        })
    }

    pub fn index(&self) -> Option<usize> {
        self.id.split_once('_')?.1.parse().ok()
    }

    /// The state follows only once the job's processes have ended.
    pub fn is_out_of_time(&self) -> bool {
        self.state == "TIMEOUT" || self.reason == "TimeLimit"
    }

    pub fn is_final(&self) -> bool {
        FINAL_STATES.contains(&self.state.as_str())
    }
}

/// The user's jobs whose names begin with `prefix`, with those that have lately ended.
pub fn queue(prefix: &str) -> Result<Vec<Entry>> {
    let mut entries = entries("--me")?;
    entries.retain(|entry| entry.name.starts_with(prefix));
    Ok(entries)
}

/// Whether Slurm says that it is ending a job for its time limit.
pub fn is_out_of_time(id: &str) -> bool {
    let entries = entries(&format!("--jobs={id}")).unwrap_or_default();
    entries.iter().any(Entry::is_out_of_time)
}

fn entries(filter: &str) -> Result<Vec<Entry>> {
    let args = [filter, "--all", "-h", "-r", "-t", "all", "-o%i|%j|%T|%r"];
    let listing = run("squeue", args)?;
    Ok(listing.lines().filter_map(Entry::parse).collect())
}

/// One line of `Key=Value` words for each partition.
pub fn partitions() -> Result<String> {
    run("scontrol", ["--all", "--oneliner", "show", "partition"])
}

pub fn set_time_limit(id: &str, time: &str) -> Result<()> {
    let (job, limit) = (format!("JobId={id}"), format!("TimeLimit={time}"));
    run("scontrol", ["update", &job, &limit]).map(drop)
}

pub fn submit(args: Vec<String>) -> Result<()> {
    run("sbatch", args).map(drop)
}

pub fn cancel(ids: &[&str]) -> Result<()> {
    run("scancel", ids).map(drop)
}

pub fn largest_array() -> Result<usize> {
    let config = run("scontrol", ["show", "config"])?;
    array_limit(&config).context("`scontrol show config` gives no MaxArraySize")
}

fn array_limit(config: &str) -> Option<usize> {
    let setting = |name: &str| {
        let value = config.split_once(name)?.1.trim_start_matches([' ', '=']);
        value.split([',', '\n']).next()?.trim().parse().ok()
    };
    let tasks = setting("max_array_tasks").unwrap_or(usize::MAX);
    Some(tasks.min(setting("MaxArraySize")?))
}

fn run(program: &str, args: impl IntoIterator<Item = impl Into<OsString>>) -> Result<String> {
    let is_harmful = |name: &str| HARMFUL_PREFIXES.iter().any(|it| name.starts_with(it));
    let child = duct::cmd(program, args)
        .full_env(env::vars_os().filter(|(name, _)| !is_harmful(&name.to_string_lossy())))
        .stdin_null()
        .stdout_capture()
        .stderr_capture()
        .unchecked()
        .start()
        .with_context(|| format!("cannot run {program}; is Slurm's client installed?"))?;
    let Some(output) = child.wait_timeout(LIMIT)? else {
        child.kill()?;
        bail!("{program} did not answer within {LIMIT:?}");
    };
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = complaint.trim().replace('\n', "; ");
    ensure!(output.status.success(), "{program} failed: {complaint}");
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lower_array_limit_holds() {
        let size = "MaxArraySize            = 1001\n";
        let tasks = "SchedulerParameters     = max_array_tasks=50,bf_continue\n";
        assert_eq!(array_limit(size), Some(1001));
        assert_eq!(array_limit(&[size, tasks].concat()), Some(50));
    }

    #[test]
    fn an_unfamiliar_state_is_not_final() {
        let entry = Entry::parse("17_4|name|HIBERNATING|None").unwrap();
        assert_eq!((entry.index(), entry.is_final()), (Some(4), false));
    }
}
