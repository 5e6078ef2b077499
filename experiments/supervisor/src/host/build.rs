//! A kernel build that keeps the host busy, over and over, until it is dropped.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Result, ensure};
use formats::paths::HOST_BUILD;

use super::confined::Confined;

const SCRIPT: &str = r#"while :; do sh "$1" -j "$2" kernel/ mm/; done"#;

pub struct KernelBuild(Confined);

impl KernelBuild {
    pub fn start(jobs: u64, log: &Path) -> Result<KernelBuild> {
        let args = [HOST_BUILD, &jobs.to_string()];
        Confined::start(SCRIPT, &args, Stdio::null(), log).map(KernelBuild)
    }

    /// A run whose host fell idle is not the run that was asked for.
    pub fn check(&mut self) -> Result<()> {
        ensure!(
            !self.0.has_ended()?,
            "the host's kernel build failed, as the .kbuild file shows: {}",
            self.0.last_words()
        );
        Ok(())
    }

    pub fn log(&self) -> String {
        self.0.log()
    }

    /// How many of the kernel's files the compiler has been started on.
    pub fn objects_begun(&self) -> usize {
        let is_object = |line: &&str| line.starts_with("  CC ") && line.ends_with(".o");
        self.log().lines().filter(is_object).count()
    }
}
