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
pub struct TrapOnExec {
    control: File,
    words: &'static str,
}

impl TrapOnExec {
    pub fn apply_to(self, command: &mut Command) {
        // SAFETY: the child only makes a system call.
        unsafe { command.pre_exec(move || (&self.control).write_all(self.words.as_bytes())) };
    }
}

fn open(path: &str) -> Result<File> {
    File::options().read(true).write(true).open(path).with_context(|| {
        format!("this kernel has no {path}; run `runner setup00000`, and use `--guest_kernel default`")
    })
}

fn tell(mut control: &File, words: &str) -> Result<()> {
    (control.write_all(words.as_bytes())).with_context(|| format!("the kernel refuses `{words}`"))
}

fn read(mut control: &File) -> Result<String> {
    control.rewind()?;
    Ok(std::io::read_to_string(control)?)
}

fn pid_list(pids: &[u32]) -> String {
    pids.iter()
        .map(u32::to_string)
        .collect::<Vec<_>>()
        .join(",")
}
