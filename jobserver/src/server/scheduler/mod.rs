//! Moving jobs along. Each pass records what has happened and what should, commits, and then acts.

mod launch;
mod pass;

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, SyncSender};
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail, ensure};

use super::attempt::{Attempt, Step};
use super::health::Health;
use super::notify::{self, Notifier};
use super::paths::{SLURM_LOG, STEPS, ServerPaths};
use super::store::Store;
use crate::executor::local::Local;
use crate::executor::slurm::Slurm;
use crate::executor::{Folder, Progress};
use crate::time::{self, Millis, SECOND};
use pass::Pass;

/// Step runners on other nodes cannot ring the bell.
const SLURM_POLL_INTERVAL: Millis = SECOND / 4;
const PAUSE_AFTER_ERROR: Millis = 2 * SECOND;
const FILE_CHECK_INTERVAL: Millis = SECOND;

pub struct Scheduler {
    paths: Arc<ServerPaths>,
    local: Local,
    slurm: Option<Slurm>,
    notifier: Notifier,
    /// The folders that this server has put to use.
    in_hand: BTreeSet<Folder>,
}

impl Scheduler {
    pub fn new(
        paths: Arc<ServerPaths>,
        store: &Store,
        notify: notify::Options,
        bell: SyncSender<()>,
    ) -> Result<Self> {
        ensure!(
            paths.slurm.is_some() || store.attempts()?.iter().all(|attempt| !attempt.on_slurm),
            "Slurm still has jobs of this server's; start it with --executor slurm"
        );
        let step_runner = paths.own_program.clone();
        let log = paths.log_dir.join(SLURM_LOG);
        let slurm = |options| Slurm::start(options, step_runner.clone(), &paths.steps, &log);
        Ok(Self {
            slurm: paths.slurm.clone().map(slurm).transpose()?,
            local: Local { step_runner, bell },
            notifier: Notifier::start(notify),
            in_hand: BTreeSet::new(),
            paths,
        })
    }

    /// Returns only when the server's files are gone.
    pub fn run(
        mut self,
        store: &Mutex<Store>,
        health: &Health,
        rings: &Receiver<()>,
    ) -> Result<()> {
        let mut alarm = time::now();
        loop {
            let pause = time::duration((alarm - time::now()).min(FILE_CHECK_INTERVAL));
            let has_rung = rings.recv_timeout(pause).is_ok();
            health.require_files()?;
            if has_rung || alarm <= time::now() {
                let passed = self.pass(&store.lock().expect("a panic ends the server"));
                health.note(passed.as_ref().err());
                alarm = passed.unwrap_or_else(|_| time::now() + PAUSE_AFTER_ERROR);
            }
        }
    }

    /// Returns when the next pass is due, if nothing happens before.
    fn pass(&mut self, store: &Store) -> Result<Millis> {
        let mut pass = Pass::new(store, &self.paths, self.slurm.as_ref());
        store.transaction(|| {
            pass.review()?;
            pass.dispatch()?;
            pass.enforce_timeouts()
        })?;
        let Pass {
            news,
            mut alarm,
            mut finished,
            ..
        } = pass;
        self.notifier.tell(news, store)?;

        let mut live = BTreeSet::new();
        let mut for_slurm = Vec::new();
        let mut untracked = None;
        let avoid = match self.paths.on_node() {
            Some(_) => store.broken_machines()?,
            None => Vec::new(),
        };
        for attempt in store.attempts()? {
            let folder = self.paths.folder(&attempt);
            live.insert(folder.clone());
            if self.in_hand.contains(&folder) && !folder.0.exists() {
                untracked = Some(attempt.job);
            }
            if attempt.stop.is_some() && !matches!(attempt.step, Step::Abort { .. }) {
                folder.stop()?;
            } else if attempt.not_before > time::now() {
                alarm = alarm.min(attempt.not_before);
                continue;
            }
            if !self.in_hand.contains(&folder) {
                self.take_up(store, &attempt, &folder)?;
            }
            if let Some(options) = self.paths.slurm.as_ref().filter(|_| attempt.on_slurm) {
                let job = store.job(attempt.job)?;
                let resources = options.resources(&job, &avoid);
                for_slurm.push((folder, resources));
                alarm = alarm.min(time::now() + SLURM_POLL_INTERVAL);
            }
        }
        if let Some(slurm) = &self.slurm {
            slurm.want(for_slurm);
        }

        finished.extend(self.in_hand.extract_if(.., |folder| !live.contains(folder)));
        for folder in finished {
            // The next server removes what this one cannot.
            let _ = folder.remove();
        }
        if let Some(job) = untracked {
            bail!("the folder of job {job} in {STEPS} is gone; `j job rm {job}` frees its machine");
        }
        Ok(alarm)
    }

    fn take_up(&mut self, store: &Store, attempt: &Attempt, folder: &Folder) -> Result<()> {
        if let Progress::Unclaimed = folder.progress()? {
            folder.place(&launch::order(store, &self.paths, attempt)?)?;
        }
        if !attempt.on_slurm {
            self.local.adopt(folder.clone())?;
        }
        self.in_hand.insert(folder.clone());
        Ok(())
    }
}
