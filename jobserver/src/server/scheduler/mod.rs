//! Moving jobs along. Each pass records what has happened and what should, commits, and then acts.

mod launch;
mod pass;

use std::collections::BTreeSet;
use std::sync::mpsc::Receiver;

use anyhow::{Result, bail, ensure};

use super::Server;
use super::attempt::Step;
use super::notify::{self, Notifier};
use super::paths::{SLURM_LOG, STEPS};
use super::store::Store;

use crate::executor::slurm::{self, Slurm};
use crate::executor::{Folder, Progress, local};
use crate::time::{self, Millis, SECOND};
use pass::Pass;

/// Step runners on other nodes cannot ring the bell.
const SLURM_POLL_INTERVAL: Millis = SECOND / 4;
const PAUSE_AFTER_ERROR: Millis = 2 * SECOND;
const FILE_CHECK_INTERVAL: Millis = SECOND;

pub struct Scheduler<'a> {
    server: &'a Server,
    slurm: Option<Slurm>,
    notifier: Notifier,
    /// The folders that this server has put to use.
    in_hand: BTreeSet<Folder>,
}

impl<'a> Scheduler<'a> {
    pub fn new(server: &'a Server, notify: notify::Options) -> Result<Self> {
        let (paths, attempts) = (&server.paths, server.store.lock().attempts()?);
        ensure!(
            paths.slurm.is_some() || attempts.iter().all(|attempt| !attempt.on_slurm),
            "Slurm still has jobs of this server's; start it with --executor slurm"
        );
        let log = paths.log_dir.join(SLURM_LOG);
        let slurm = |options| slurm::start(options, &paths.own_program, &paths.steps, &log);
        Ok(Self {
            server,
            slurm: paths.slurm.clone().map(slurm).transpose()?,
            notifier: Notifier::start(notify),
            in_hand: BTreeSet::new(),
        })
    }

    /// Returns only when the server's files are gone.
    pub fn run(mut self, rings: &Receiver<()>) -> Result<()> {
        let mut alarm = time::now();
        loop {
            let pause = time::duration((alarm - time::now()).min(FILE_CHECK_INTERVAL));
            let has_rung = rings.recv_timeout(pause).is_ok();
            self.server.require_files()?;
            if has_rung || alarm <= time::now() {
                let passed = self.pass(&self.server.store.lock());
                self.server.note_pass(passed.as_ref().err());
                alarm = passed.unwrap_or_else(|_| time::now() + PAUSE_AFTER_ERROR);
            }
        }
    }

    /// Returns when the next pass is due, if nothing happens before.
    fn pass(&mut self, store: &Store) -> Result<Millis> {
        let Server { paths, bell, .. } = self.server;
        let mut pass = Pass::new(store, paths, self.slurm.as_ref());
        store.transaction(|| {
            pass.review()?;
            pass.dispatch()?;
            pass.enforce_timeouts()
        })?;
        self.notifier.tell(pass.news, store)?;
        let (mut alarm, mut finished) = (pass.alarm, pass.finished);

        let (mut live, mut for_slurm, mut untracked) = (BTreeSet::new(), Vec::new(), None);
        let avoid = paths.on_node().map(|_| store.broken_machines());
        let avoid = avoid.transpose()?.unwrap_or_default();
        for attempt in store.attempts()? {
            let folder = paths.folder(&attempt);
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
                if let Progress::Unclaimed = folder.progress()? {
                    folder.place(&launch::order(store, paths, &attempt)?)?;
                }
                if !attempt.on_slurm {
                    local::adopt(folder.clone(), paths.own_program.clone(), bell.clone())?;
                }
                self.in_hand.insert(folder.clone());
            }
            if let Some(options) = paths.slurm.as_ref().filter(|_| attempt.on_slurm) {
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
}
