//! The time limits of Slurm's partitions, and how much time to ask one for.

use std::env;

use anyhow::Result;
use itertools::Itertools;

use super::commands;

/// Slurm counts limits in minutes, and this stands for none.
const UNLIMITED: u64 = u64::MAX;

#[derive(Debug, PartialEq)]
pub struct Limits {
    /// Without a `DefaultTime`, Slurm grants the most that the partition and the account allow.
    has_default: bool,
    most: u64,
}

impl Limits {
    /// Asks for the limits of the partitions to which `sbatch` would send a job with these
    /// arguments.
    pub fn query(args: &[String]) -> Result<Self> {
        let named = named_in(args).or_else(|| env::var("SBATCH_PARTITION").ok());
        Ok(Self::parse(&commands::partitions()?, named.as_deref()))
    }

    /// An unknown partition has no limits here, and `sbatch` will name the mistake.
    fn parse(listing: &str, names: Option<&str>) -> Self {
        let (mut has_default, mut most) = (false, None);
        for line in listing.lines() {
            let field = |key| line.split(' ').find_map(|word| word.strip_prefix(key));
            let is_chosen = match (names, field("PartitionName=")) {
                (Some(names), Some(name)) => names.split(',').contains(name),
                _ => field("Default=") == Some("YES"),
            };
            if is_chosen {
                has_default |= field("DefaultTime=").is_some_and(|time| time != "NONE");
                let limit = field("MaxTime=").and_then(minutes).unwrap_or(UNLIMITED);
                most = most.max(Some(limit));
            }
        }
        let most = most.unwrap_or(UNLIMITED);
        Self { has_default, most }
    }

    /// The value of `--time` for a new job, unless Slurm's own choice is the best there is.
    pub fn initial(&self, timeout: Option<u64>, margin: u64) -> Option<String> {
        (timeout.is_some() || self.has_default).then(|| self.needed(timeout, margin))
    }

    /// The margin yields to the partition's limit, but the timeout does not: a job that Slurm
    /// might cut short should wait, with the reason on show, rather than start.
    pub fn needed(&self, timeout: Option<u64>, margin: u64) -> String {
        let with_margin = |asked: u64| (asked + margin).min(self.most).max(asked);
        match timeout.map_or(self.most, with_margin) {
            UNLIMITED => "UNLIMITED".into(),
            minutes => minutes.to_string(),
        }
    }
}

/// The last partition among `sbatch`'s arguments.
fn named_in(args: &[String]) -> Option<String> {
    let (mut args, mut named) = (args.iter().map(String::as_str), None);
    while let Some(arg) = args.next() {
        let attached = arg.strip_prefix("--partition=").or(arg.strip_prefix("-p"));
        named = match arg {
            "-p" | "--partition" => args.next(),
            _ => attached.or(named),
        };
    }
    named.map(String::from)
}

/// Reads `[DAYS-]HH:MM:SS`.
fn minutes(time: &str) -> Option<u64> {
    let (days, rest) = time.split_once('-').unwrap_or(("0", time));
    let mut parts = [days].into_iter().chain(rest.split(':'));
    let mut next = || parts.next()?.parse::<u64>().ok();
    Some((next()? * 24 + next()?) * 60 + next()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_without_a_timeout_gets_the_most_that_its_partition_gives() {
        let listing = "PartitionName=a Default=NO DefaultTime=00:05:00 MaxTime=2-01:30:00\n\
                       PartitionName=b Default=YES DefaultTime=00:05:00 MaxTime=01:00:00\n\
                       PartitionName=c Default=NO DefaultTime=NONE MaxTime=01:00:00\n";
        for (args, time) in [
            ("--nodes=1", Some("60")),
            ("-p a --nodes=1", Some("2970")),
            ("--partition=c -pa,b", Some("2970")),
            ("--partition c", None),
            ("--partition=absent", None),
        ] {
            let args: Vec<_> = args.split(' ').map(String::from).collect();
            let limits = Limits::parse(listing, named_in(&args).as_deref());
            assert_eq!(limits.initial(None, 5).as_deref(), time, "{args:?}");
        }
    }
}
