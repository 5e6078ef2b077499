//! The programs and folders that a server works with.

use std::env;
use std::fs;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::attempt::Attempt;
use super::store::Store;
use super::{Cli, Executor, privacy};
use crate::executor::Folder;
use crate::executor::slurm::{self, Placement};
use crate::private;

pub const STEPS: &str = "steps";
pub const SLURM_LOG: &str = "slurm.log";

pub struct ServerPaths {
    pub runner: PathBuf,
    pub fetcher: PathBuf,
    pub own_program: PathBuf,
    pub working_dir: PathBuf,
    pub log_dir: PathBuf,
    /// How the path of every step's folder begins. No other database has the same.
    pub steps: Folder,
    pub slurm: Option<slurm::Options>,
}

impl ServerPaths {
    pub fn resolve(cli: &Cli) -> Result<Self> {
        let runner = locate(&cli.runner)?;
        let own_program = env::current_exe()?;
        let fetcher = match &cli.fetcher {
            Some(program) => locate(program)?,
            None => locate(&own_program.with_file_name("runner")).unwrap_or(runner.clone()),
        };
        let log_dir = fs::create_dir_all(&cli.log_dir).and_then(|()| path::absolute(&cli.log_dir));
        let log_dir =
            log_dir.with_context(|| format!("cannot create {}", cli.log_dir.display()))?;
        privacy::protect(&log_dir)?;
        Ok(Self {
            runner,
            fetcher,
            own_program,
            working_dir: env::current_dir()?,
            // The path marks a step's processes, so every server must spell it alike.
            steps: Folder(log_dir.canonicalize()?.join(STEPS)),
            log_dir,
            slurm: (cli.executor == Executor::Slurm).then(|| cli.slurm.clone()),
        })
    }

    /// Makes room for steps, and clears away those that an earlier server had finished with.
    pub fn prepare_steps(&mut self, store: &Store) -> Result<()> {
        let dir = self.steps.0.clone();
        private::create_dir_all(&dir)?;
        self.steps = Folder(dir.join(format!("0sim-{}-", store.name()?)));
        let attempts = store.attempts()?;
        let live: Vec<_> = attempts.iter().map(|it| self.folder(it)).collect();
        for entry in fs::read_dir(dir)? {
            let folder = Folder(entry?.path());
            if folder.name().starts_with(&self.steps.name()) && !live.contains(&folder) {
                let _ = folder.remove();
            }
        }
        Ok(())
    }

    pub fn folder(&self, attempt: &Attempt) -> Folder {
        let name = format!("{}{}", self.steps.name(), attempt.id);
        Folder(self.steps.0.with_file_name(name))
    }

    /// Slurm's options, if it is Slurm that chooses machines.
    pub fn on_node(&self) -> Option<&slurm::Options> {
        (self.slurm.as_ref()).filter(|slurm| slurm.placement == Placement::OnNode)
    }
}

/// Looks as a shell would, and then in the working directory.
fn locate(program: &Path) -> Result<PathBuf> {
    let found = which::which(program).or_else(|_| which::which(Path::new(".").join(program)));
    let Ok(found) = found else {
        let name = program.display();
        bail!("{name} is not a program that can be run; check its path and mode");
    };
    Ok(path::absolute(found)?)
}
