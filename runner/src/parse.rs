//! Turning what people type into values. These are for clap's `value_parser`, and for files.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use formats::Size;

const SMALLEST_GUEST: Size = Size::mib(256);
/// More cores would need an IOMMU to route interrupts.
const MOST_CORES: u32 = 255;
const MOST_REPETITIONS: u64 = 10_000_000_000;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

pub fn vm_size(text: &str) -> Result<Size> {
    check_vm_size(text.parse()?)
}

pub fn check_vm_size(size: Size) -> Result<Size> {
    ensure!(
        size >= SMALLEST_GUEST,
        "a guest needs at least {SMALLEST_GUEST}"
    );
    Ok(size)
}

pub fn cores(text: &str) -> Result<u32> {
    check_cores(text.parse().unwrap_or(0))
}

pub fn check_cores(cores: u32) -> Result<u32> {
    ensure!(
        (1..=MOST_CORES).contains(&cores),
        "a guest has from 1 to {MOST_CORES} cores"
    );
    Ok(cores)
}

/// How often to repeat an operation that gets a line of results.
pub fn repetitions(text: &str) -> Result<u64> {
    let count = text.parse().ok();
    let count = count.filter(|count| (1..=MOST_REPETITIONS).contains(count));
    count.with_context(|| format!("write a whole number from 1 to {MOST_REPETITIONS}"))
}

/// A length of time. A bare number is seconds.
pub fn time(text: &str) -> Result<Duration> {
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    let time = time.context("write seconds, or a time such as 90m or \"1h 30m\"")?;
    ensure!(!time.is_zero(), "a time must be more than zero");
    Ok(time)
}

/// The time between samples.
pub fn interval(text: &str) -> Result<Duration> {
    let interval = time(text)?;
    ensure!(
        interval >= SHORTEST_INTERVAL,
        "samples must be at least 10ms apart"
    );
    Ok(interval)
}

pub fn share(text: &str) -> Result<f64> {
    let share = text.parse().ok().filter(|it| (0.0..=1.0).contains(it));
    share.context("write a share from 0 to 1")
}

pub fn snapshot_name(name: &str) -> Result<String> {
    ensure!(
        formats::job::is_plain_name(name),
        "a snapshot stays on the host, under a name of letters, digits, - and _"
    );
    Ok(name.into())
}

/// Lets every long flag of `command` and its subcommands be spelled with `_` or with `-`.
pub fn with_either_separator(command: clap::Command) -> clap::Command {
    let add_aliases = |arg: clap::Arg| {
        let aliases = arg.get_all_aliases().unwrap_or_default();
        let names = arg.get_long().into_iter().chain(aliases);
        let spellings = |name: &str| [name.replace('_', "-"), name.replace('-', "_")];
        let mut aliases: Vec<String> = names.clone().flat_map(spellings).collect();
        aliases.retain(|alias| !names.clone().any(|name| name == alias));
        arg.aliases(aliases)
    };
    command
        .mut_args(add_aliases)
        .mut_subcommands(with_either_separator)
}

/// The end of a command's `--help`. Each line is a command line without `runner`.
pub fn examples(lines: &[&str]) -> String {
    let plural = if lines.len() > 1 { "s" } else { "" };
    format!("Example{plural}:\n  runner {}", lines.join("\n  runner "))
}

/// Reads arguments that the user gave after `--`.
pub fn words<T: clap::Parser>(words: &[String]) -> Result<T> {
    let matches = with_either_separator(T::command()).try_get_matches_from(words);
    let parsed = matches.and_then(|matches| T::from_arg_matches(&matches));
    let text = |error: clap::Error| error.to_string().replacen("error: ", "", 1);
    parsed.map_err(|error| anyhow!("{}", text(error).trim_end()))
}

/// The major version in what `qemu-system-x86_64 --version` prints.
pub fn qemu_major(banner: &str) -> Option<u32> {
    banner.split([' ', '.']).find_map(|word| word.parse().ok())
}
