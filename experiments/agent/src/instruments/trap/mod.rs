//! The kernel's tools that trap a process's accesses to its pages.

pub mod badger;
pub mod dime;
pub mod launcher;

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

/// Lets a command that is yet to start put itself under a tool.
pub struct TrapOnExec(File, &'static str);

impl TrapOnExec {
    pub fn apply_to(self, command: &mut Command) {
        let Self(mut control, words) = self;
        // SAFETY: the child only makes a system call.
        unsafe { command.pre_exec(move || control.write_all(words.as_bytes())) };
    }
}

/// A tool's file in `/proc`, which takes `NAME=VALUE` words and shows its counts.
struct Control(File);

impl Control {
    fn open(path: &str) -> Result<Self> {
        let file = File::options().read(true).write(true).open(path);
        file.map(Self)
            .with_context(|| format!("this kernel has no {path}; add `--kernel 0sim`"))
    }

    fn tell(&self, words: &str) -> Result<()> {
        let told = (&self.0).write_all(words.as_bytes());
        told.with_context(|| format!("the kernel refuses `{words}`"))
    }

    fn tell_on_exec(&self, words: &'static str) -> Result<TrapOnExec> {
        Ok(TrapOnExec(self.0.try_clone()?, words))
    }

    fn read(&self) -> Result<String> {
        (&self.0).rewind()?;
        Ok(std::io::read_to_string(&self.0)?)
    }
}

fn pid_list(pids: &[u32]) -> String {
    let pids: Vec<_> = pids.iter().map(u32::to_string).collect();
    pids.join(",")
}
