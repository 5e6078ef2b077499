//! Debian's xz, compressing text that is made up as it goes.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use formats::program::WORK_DIR;
use rustix::fs::{CWD, Mode, mkfifoat};

use super::apps::Running;
use super::wrapper;
use crate::ycsb::Report;

const BLOCK_BYTES: usize = 64 << 10;
const NEXT: &str = "/run/xz-next";
const POLL: Duration = Duration::from_millis(2);
const WORDS: usize = 50_000;

pub struct Xz {
    bytes: u64,
    child: Child,
    /// Its second input. While that is open, it stays to be looked at.
    next: Option<File>,
}

fn archive() -> String {
    format!("{WORK_DIR}/text.xz")
}

/// The same blocks each time. Early words are far more common than late ones.
fn text(bytes: u64) -> impl Iterator<Item = Vec<u8>> {
    let mut random = Rng::with_seed(0);
    let word = |_| String::from_iter((0..random.u8(2..12)).map(|_| random.lowercase())) + " ";
    let words = Vec::from_iter((0..WORDS).map(word));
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
    pub fn start(bytes: u64, level: u8, profiled: &[String]) -> Result<Self> {
        mkfifoat(CWD, NEXT, Mode::RWXU)?;
        let child = wrapper::command("xz", profiled)
            .args([&format!("-{level}"), "--threads=0", "--stdout", "-", NEXT])
            .stdin(Stdio::piped())
            .stdout(File::create(archive())?)
            .spawn()
            .context("cannot start xz; `runner setup00000` renews the guest's disk")?;
        Ok(Self {
            bytes,
            child,
            next: None,
        })
    }
}

impl Running for Xz {
    fn pids(&self) -> Vec<u32> {
        vec![self.child.id()]
    }

    fn work(&mut self) -> Result<Option<Report>> {
        let mut stdin = self.child.stdin.take().expect("stdin is piped");
        let fed = text(self.bytes).try_for_each(move |block| stdin.write_all(&block));
        // That can be opened only once xz has come to it.
        while self.next.is_none() {
            if let Some(status) = self.child.try_wait()? {
                bail!("xz ended with {status}");
            }
            thread::sleep(POLL);
            let mut options = File::options();
            self.next = options
                .write(true)
                .custom_flags(libc::O_NONBLOCK)
                .open(NEXT)
                .ok();
        }
        Ok(fed.map(|()| None)?)
    }

    fn check(&mut self) -> Result<()> {
        self.next = None;
        let status = self.child.wait()?;
        ensure!(status.success(), "xz ended with {status}");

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
