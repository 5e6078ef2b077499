//! `cb_wrapper PROFILE PROGRAM [ARG...]`: runs a program with a profile.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use formats::policy;

pub const PATH: &str = "/usr/local/bin/cb_wrapper";

pub fn run(args: &[String]) -> Result<ExitCode> {
    let [profile, program, args @ ..] = args else {
        bail!("usage: cb_wrapper PROFILE PROGRAM [ARG...]");
    };
    let rows = fs::read_to_string(profile).with_context(|| format!("cannot read {profile}"))?;
    let mut filters = (File::options().write(true).open("/proc/self/mmap_filters"))
        .context("this kernel has no profiles; add `--kernel cbmm`")?;
    let lines = (1..).zip(rows.trim_start_matches('\u{feff}').lines().map(str::trim));
    for (number, row) in lines.filter(|(_, row)| !row.is_empty()) {
        filters
            .write_all(format!("{row}\n").as_bytes())
            .with_context(|| {
                format!("the kernel refuses line {number} of {profile}; see `runner check-profile`")
            })?;
    }
    Err(Command::new(program).args(args).exec()).with_context(|| format!("cannot run {program}"))
}

/// `name`, if that process is among the `profiled`.
pub fn profile_of<'a>(name: &'a str, profiled: &[String]) -> Option<&'a str> {
    profiled.iter().any(|other| other == name).then_some(name)
}

/// Runs `program`, with the profile that has this name if one is given.
pub fn command(program: &str, profile: Option<&str>) -> Command {
    let Some(name) = profile else {
        return Command::new(program);
    };
    let mut wrapper = Command::new("/proc/self/exe");
    wrapper
        .arg0(PATH)
        .arg(policy::profile_path(name))
        .arg(program);
    wrapper
}
