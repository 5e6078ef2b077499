//! `badger-trap`, for a guest's own command line.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};

use super::badger::{self, Session};

/// In a guest, a link to the agent.
pub const PATH: &str = "/usr/local/bin/badger-trap";
const USAGE: &str = "usage: badger-trap command PROGRAM [ARG...] | pid PID... | name NAME...
It counts their data-TLB misses, and their children's, until they end.";
const POLL: Duration = Duration::from_millis(100);

pub fn run(args: &[String]) -> Result<ExitCode> {
    let [kind, words @ ..] = args else {
        bail!(USAGE)
    };
    ensure!(!words.is_empty(), USAGE);
    let session = Session::new(badger::self_check()?, None)?;
    let status = match kind.as_str() {
        "command" => launch(&session, words)?,
        "pid" => follow(&session, pids(words)?)?,
        "name" => follow(&session, named(words)?)?,
        _ => bail!(USAGE),
    };
    let counters = session.counters()?;
    for line in (counters.text.lines()).filter(|line| !line.starts_with("processes")) {
        eprintln!("{line}");
    }
    Ok(status)
}

fn launch(session: &Session, words: &[String]) -> Result<ExitCode> {
    let mut command = Command::new(&words[0]);
    session.trap_on_exec()?.apply_to(command.args(&words[1..]));
    let status = (command.status()).with_context(|| format!("cannot run {}", words[0]))?;
    let status = status.code().unwrap_or(128 + status.signal().unwrap_or(0));
    Ok(u8::try_from(status)?.into())
}

fn follow(session: &Session, pids: Vec<u32>) -> Result<ExitCode> {
    session.admit(&pids)?;
    while session.counters()?.get("processes")? > 0 {
        thread::sleep(POLL);
    }
    Ok(ExitCode::SUCCESS)
}

fn pids(words: &[String]) -> Result<Vec<u32>> {
    // To the kernel, zero is the launcher itself.
    let pid = |word: &String| {
        (word.parse().ok().filter(|&pid| pid > 0))
            .with_context(|| format!("{word} is no process id"))
    };
    words.iter().map(pid).collect()
}

fn named(names: &[String]) -> Result<Vec<u32>> {
    let if_named = |entry: fs::DirEntry| {
        let name = fs::read_to_string(entry.path().join("comm")).ok()?;
        let pid = entry.file_name().to_str()?.parse().ok();
        pid.filter(|_| names.iter().any(|wanted| wanted == name.trim_end()))
    };
    let entries = fs::read_dir("/proc")?.flatten();
    let (pids, names): (Vec<_>, _) = (entries.filter_map(if_named).collect(), names.join(" or "));
    ensure!(!pids.is_empty(), "no running process is named {names}");
    Ok(pids)
}
