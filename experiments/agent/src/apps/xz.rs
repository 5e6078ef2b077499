//! Debian's xz, compressing text that is made up as it goes.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use formats::program::WORK_DIR;
use rustix::fs::{CWD, Mode, OFlags, mkfifoat, open};

use super::{Application, Pass, wrapper};
use crate::instruments::trap::TrapOnExec;
use crate::procfs::Stats;
use crate::sink::Sink;
use crate::tsc;

const BLOCK_BYTES: usize = 64 << 10;
const NEXT: &str = "/run/xz-next";
const POLL: Duration = Duration::from_millis(2);
const WORDS: usize = 50_000;

pub struct Xz {
    bytes: u64,
    level: u8,
    profile: Option<&'static str>,
    /// A process that awaits its input.
    held: Option<Child>,
    /// The last pass's process and its second input. While that is open, xz stays to be looked at.
    finished: Option<(Child, OwnedFd)>,
}

fn archive() -> String {
    format!("{WORK_DIR}/text.xz")
}

/// The same blocks each time. Early words are far more common than late ones.
fn text(bytes: u64) -> impl Iterator<Item = Vec<u8>> {
    let mut random = Rng::with_seed(0);
    let word = |_| {
        let letters: String = (0..random.u8(2..12)).map(|_| random.lowercase()).collect();
        letters + " "
    };
    let words: Vec<_> = (0..WORDS).map(word).collect();
    (0..bytes / BLOCK_BYTES as u64).map(move |_| {
        let mut block = Vec::new();
        while block.len() < BLOCK_BYTES {
            let rarest = random.usize(..WORDS) >> random.u8(..12);
            block.extend(words[rarest].as_bytes());
        }
        block.truncate(BLOCK_BYTES);
        block
    })
}

impl Xz {
    pub fn new(bytes: u64, level: u8, profiled: &[String]) -> Self {
        Self {
            bytes,
            level,
            profile: wrapper::profile_of("xz", profiled),
            held: None,
            finished: None,
        }
    }

    fn spawn(&mut self, trap: Option<TrapOnExec>) -> Result<Child> {
        self.end_last_pass()?;
        let _ = fs::remove_file(NEXT);
        mkfifoat(CWD, NEXT, Mode::RWXU)?;
        let mut xz = wrapper::command("xz", self.profile);
        if let Some(trap) = trap {
            trap.apply_to(&mut xz);
        }
        xz.arg(format!("-{}", self.level))
            .args(["--threads=0", "--stdout", "-", NEXT])
            .stdin(Stdio::piped())
            .stdout(File::create(archive())?)
            .spawn()
            .context("cannot start xz; `runner setup00000` renews the guest's disk")
    }

    fn end_last_pass(&mut self) -> Result<()> {
        if let Some((mut child, next)) = self.finished.take() {
            drop(next);
            let status = child.wait()?;
            ensure!(status.success(), "xz ended with {status}");
        }
        Ok(())
    }
}

impl Application for Xz {
    fn pids(&self) -> Vec<u32> {
        self.held.iter().map(Child::id).collect()
    }

    fn start_early(&mut self) -> Result<()> {
        self.held = Some(self.spawn(None)?);
        Ok(())
    }

    fn pass(&mut self, trap: Option<TrapOnExec>, _: &mut Sink) -> Result<Pass> {
        let mut child = self.held.take().map_or_else(|| self.spawn(trap), Ok)?;
        let (mut stdin, start) = (child.stdin.take().expect("stdin is piped"), tsc::now());
        let fed = text(self.bytes).try_for_each(move |block| stdin.write_all(&block));
        // The second input can be opened only once xz has finished with the first.
        let next = loop {
            if let Some(status) = child.try_wait()? {
                bail!("xz ended with {status}");
            }
            thread::sleep(POLL);
            let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
            if let Ok(next) = open(NEXT, flags, Mode::empty()) {
                break next;
            }
        };
        self.finished = Some((child, next));
        Ok(fed.map(|()| Pass::new(tsc::since(start), 1))?)
    }

    fn resident_bytes(&self) -> Result<u64> {
        let peak = |(child, _): &(Child, _)| Stats::status(child.id())?.get("VmHWM");
        self.finished.iter().map(peak).sum()
    }

    fn check(&mut self) -> Result<()> {
        self.end_last_pass()?;
        let mut unxz = Command::new("xz");
        unxz.args(["--decompress", "--stdout", &archive()]);
        let mut unxz = unxz.stdout(Stdio::piped()).spawn()?;
        let mut stdout = unxz.stdout.take().expect("stdout is piped");
        let mut found = vec![0; BLOCK_BYTES];
        let is_same =
            text(self.bytes).all(|block| stdout.read_exact(&mut found).is_ok() && found == block);
        drop(stdout);
        ensure!(
            unxz.wait()?.success() && is_same,
            "xz's output does not decompress to its input"
        );
        Ok(())
    }
}
