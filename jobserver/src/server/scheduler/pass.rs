//! The deciding half of a pass, which is one transaction.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::launch;
use crate::executor::slurm::Slurm;
use crate::executor::{Claim, Exit, Fetch, Folder, Progress, Status};
use crate::job::{JobRecord, Spec, State};
use crate::machine::{self, BROKEN, Machine, UNKNOWN_HOST};
use crate::server::attempt::{Attempt, Culprit, Ending, Failure, Next, Step};
use crate::server::notify::{Event, News};
use crate::server::paths::ServerPaths;
use crate::server::store::Store;
use crate::template;
use crate::time::{self, MINUTE, Millis, SECOND};

/// This many faults in a row take a machine out of its class.
const MOST_FAULTS: u32 = 4;
/// Later retries wait a second, then two, and so on, so that a hopeless job does not spin.
const PROMPT_RETRIES: u32 = 3;
const LONGEST_RETRY_PAUSE: Millis = 30 * MINUTE;

pub struct Pass<'a> {
    store: &'a Store,
    paths: &'a ServerPaths,
    slurm: Option<&'a Slurm>,
    now: Millis,
    /// When the next pass is due.
    pub alarm: Millis,
    pub news: Vec<News>,
    pub finished: Vec<Folder>,
}

impl<'a> Pass<'a> {
    pub fn new(store: &'a Store, paths: &'a ServerPaths, slurm: Option<&'a Slurm>) -> Self {
        let now = time::now();
        Self {
            store,
            paths,
            slurm,
            now,
            // The clock may be set, or the host suspended.
            alarm: now + 10 * MINUTE,
            news: Vec::new(),
            finished: Vec::new(),
        }
    }

    /// Takes note of how every step stands.
    pub fn review(&mut self) -> Result<()> {
        for attempt in self.store.attempts()? {
            let folder = self.paths.folder(&attempt);
            let mut job = self.store.job(attempt.job)?;
            let exit = match folder.progress()? {
                Progress::Unclaimed => {
                    let delay = self.slurm.and_then(|slurm| slurm.delay(&folder));
                    if job.state == State::Submitted && job.error != delay {
                        job.error = delay;
                        self.store.save(&job)?;
                    }
                    continue;
                }
                Progress::Running(claim) => {
                    self.note_start(&mut job, &claim)?;
                    let refusal = self.slurm.and_then(|slurm| slurm.refusal(&folder));
                    if refusal.is_some() && job.error != refusal {
                        job.error = refusal;
                        self.store.save(&job)?;
                    }
                    continue;
                }
                Progress::Withdrawn if attempt.stop.is_none() => {
                    self.store.requeue(&attempt, job, State::Waiting)?;
                    self.finished.push(folder);
                    continue;
                }
                Progress::Withdrawn => Exit::now(Status::Stopped),
                Progress::Ended(claim, exit) => {
                    self.note_start(&mut job, &claim)?;
                    exit
                }
            };
            let receipt = folder.receipt().or(attempt.receipt.clone());
            self.advance(job, Attempt { receipt, ..attempt }, &exit)?;
            self.finished.push(folder);
        }
        Ok(())
    }

    fn note_start(&mut self, job: &mut JobRecord, claim: &Claim) -> Result<()> {
        if job.state != State::Submitted {
            return Ok(());
        }
        if let (None, Some(node)) = (&job.machine, &claim.node) {
            if self.store.machine(node)?.is_none() {
                self.store.put_machine(node, &job.class)?;
            }
            job.machine = Some(node.clone());
        }
        job.error = None;
        self.mark_running(job, claim.at.unwrap_or(self.now))
    }

    fn mark_running(&mut self, job: &mut JobRecord, since: Millis) -> Result<()> {
        (job.state, job.started) = (State::Running, Some(since));
        self.announce(Event::Running, job)?;
        self.store.save(job)
    }

    pub fn enforce_timeouts(&mut self) -> Result<()> {
        for mut attempt in self.store.attempts()? {
            let job = self.store.job(attempt.job)?;
            if let Some((started, timeout)) = job.started.zip(job.timeout)
                && attempt.is_running()
                && attempt.stop.is_none()
                && self.is_due(started + timeout)
            {
                attempt.stop = Some(Ending::Failed(Failure {
                    culprit: Culprit::Job,
                    message: format!("Timed out after {}", time::describe_limit(timeout)),
                }));
                self.store.save_attempt(&attempt)?;
            }
        }
        Ok(())
    }

    /// Sets the alarm for a moment that is still to come.
    fn is_due(&mut self, moment: Millis) -> bool {
        if moment > self.now {
            self.alarm = self.alarm.min(moment);
        }
        moment <= self.now
    }

    fn advance(&mut self, mut job: JobRecord, mut attempt: Attempt, exit: &Exit) -> Result<()> {
        let spec = self.store.spec(job.spec)?;
        // What Slurm said of the step no longer holds.
        job.error = None;
        let (step, pause) = match attempt.after(exit, spec.commands.len()) {
            Next::Step(step, pause) => (step, pause),
            Next::End(ending) => return self.end(job, &attempt, ending, exit),
            Next::Harvest(results) => {
                job.ended = Some(exit.at);
                job.results = results.filter(|_| !spec.is_setup);
                let machine = job.machine.as_deref().unwrap_or_default();
                job.login = Some(Fetch::login(attempt.receipt.as_ref(), machine));
                self.announce(Event::Completed, &job)?;
                if job.results.is_none() || exit.copied {
                    return self.end(job, &attempt, Ending::Done, exit);
                }
                job.state = State::Copying;
                self.store.save(&job)?;
                (Step::Copy { tries: 0 }, 0)
            }
        };
        let is_command = matches!(step, Step::Run { .. });
        attempt.receipt.take_if(|_| is_command);
        attempt.on_slurm = is_command && self.slurm.is_some();
        (attempt.step, attempt.not_before) = (step, self.now + pause);
        self.store.next_step(&attempt)
    }

    fn end(
        &mut self,
        mut job: JobRecord,
        attempt: &Attempt,
        ending: Ending,
        exit: &Exit,
    ) -> Result<()> {
        let spec = self.store.spec(job.spec)?;
        self.store.release(attempt)?;
        job.ended = job.ended.or(Some(exit.at));
        match ending {
            Ending::Cancelled => {
                if job.state == State::Submitted {
                    (job.machine, job.log, job.error) = (None, None, None);
                }
                job.state = State::Cancelled;
            }
            Ending::Done => {
                job.state = State::Done;
                self.credit(&job, &spec)?;
                if job.results.is_some() {
                    self.announce(Event::Copied, &job)?;
                }
            }
            Ending::Failed(Failure { culprit, message }) => {
                job.state = State::Failed;
                job.error = Some(match job.results {
                    Some(_) => format!(
                        "Cannot copy the results; `j job fetch {}` tries again. {message}",
                        job.id
                    ),
                    None => message,
                });
                self.announce(Event::Failed, &job)?;
                self.blame(&job, culprit)?;
                self.retry(&mut job, &spec, culprit)?;
            }
        }
        if attempt.forget {
            self.store.forget(job.id)
        } else {
            self.store.save(&job)
        }
    }

    fn credit(&self, job: &JobRecord, spec: &Spec) -> Result<()> {
        match &job.machine {
            Some(address) if spec.is_setup && !job.class.is_empty() => {
                self.store.put_machine(address, &job.class)
            }
            Some(address) => self.store.set_faults(address, 0),
            None => Ok(()),
        }
    }

    fn blame(&mut self, job: &JobRecord, culprit: Culprit) -> Result<()> {
        let address = job.machine.as_deref().unwrap_or_default();
        let Some(machine) = self.store.machine(address)?.filter(Machine::is_in_service) else {
            return Ok(());
        };
        let (address, faults, id) = (&machine.address, machine.faults + 1, job.id);
        let class = match culprit {
            Culprit::UnknownHostKey => UNKNOWN_HOST.into(),
            Culprit::Host if faults >= MOST_FAULTS => machine.class + BROKEN,
            Culprit::Host => return self.store.set_faults(address, faults),
            Culprit::Command | Culprit::Job | Culprit::Neither => return Ok(()),
        };
        self.store.put_machine(address, &class)?;
        self.store.set_faults(address, faults)?;
        self.news.push(News {
            event: Event::MachineBroken,
            text: format!("Machine {address} has moved to class {class}, after job {id}"),
            is_asked_for: false,
        });

        // Slurm could give the node to any job that it holds. They go back with the node excluded.
        if self.paths.on_node().is_some() {
            for attempt in self.store.attempts()?.iter().filter(|it| it.on_slurm) {
                self.paths.folder(attempt).withdraw()?;
            }
        }
        Ok(())
    }

    fn retry(&self, job: &mut JobRecord, spec: &Spec, culprit: Culprit) -> Result<()> {
        let is_allowed = match spec.max_failures {
            Some(most) => job.failures < most,
            None => culprit != Culprit::Command,
        };
        if !(spec.retry && is_allowed) || job.results.is_some() || job.successor.is_some() {
            return Ok(());
        }
        let mut retry = job.again(self.store.draw_ids(1)?.start, spec);
        retry.failures = job.failures + 1;
        if let Some(doublings) = job.failures.checked_sub(PROMPT_RETRIES) {
            retry.not_before = self.now + LONGEST_RETRY_PAUSE.min(SECOND << doublings.min(20));
        }
        job.successor = Some(retry.id);
        self.store.save(&retry)
    }

    /// Gives work to every machine that is free, or to Slurm's nodes.
    pub fn dispatch(&mut self) -> Result<()> {
        let mut taken = self.store.reserved_machines()?;
        for job in self.store.pinned_jobs()? {
            let key = machine::key(job.machine.as_deref().unwrap_or_default());
            if taken.insert(key) && self.is_due(job.not_before) {
                self.start(job)?;
            }
        }
        match self.paths.on_node() {
            Some(options) => self.fill_nodes(options.window.into()),
            None => self.fill_pool(&taken),
        }
    }

    fn fill_pool(&mut self, taken: &BTreeSet<String>) -> Result<()> {
        let window = (self.paths.slurm.as_ref()).map_or(usize::MAX, |slurm| slurm.window.into());
        let mut classes = BTreeMap::<_, (usize, Vec<_>)>::new();
        for machine in self.store.machines()? {
            let (busy, idle) = classes.entry(machine.class).or_default();
            if taken.contains(&machine::key(&machine.address)) {
                *busy += 1
            } else {
                idle.push((machine.faults, machine.address))
            }
        }
        for (class, (busy, mut idle)) in classes {
            // A retry should not go back to a suspect machine while a sound one is free.
            idle.sort_by_key(|&(faults, _)| faults);
            let jobs = self.ready(&class, idle.len().min(window.saturating_sub(busy)))?;
            for (job, (_, address)) in jobs.into_iter().zip(idle) {
                let machine = Some(address);
                self.start(JobRecord { machine, ..job })?;
            }
        }
        Ok(())
    }

    fn fill_nodes(&mut self, window: usize) -> Result<()> {
        for class in self.store.waiting_classes()? {
            // Topped up by halves, so that Slurm gets a few large arrays.
            let held = self.store.count_under_way(&class)?;
            if held <= window / 2 {
                for job in self.ready(&class, window - held)? {
                    self.start(job)?;
                }
            }
        }
        Ok(())
    }

    fn ready(&mut self, class: &str, most: usize) -> Result<Vec<JobRecord>> {
        let jobs = self.store.ready_jobs(class, self.now, most)?;
        if jobs.len() < most
            && let Some(moment) = self.store.next_ready(class, self.now)?
        {
            self.is_due(moment);
        }
        Ok(jobs)
    }

    fn start(&mut self, mut job: JobRecord) -> Result<()> {
        let machine = job.machine.clone();
        let attempt = if job.results.is_some() {
            job.state = State::Copying;
            Attempt::new(job.id, Step::Copy { tries: 0 }, false)
        } else {
            let command = launch::command(&job, &*self.store.spec(job.spec)?, 0);
            job.log = Some(template::log_name(job.id, &command));
            job.state = State::Submitted;
            if self.slurm.is_none() {
                self.mark_running(&mut job, self.now)?;
            }
            Attempt::new(job.id, Step::Run { command: 0 }, self.slurm.is_some())
        };
        self.store.save(&job)?;
        self.store.reserve(&attempt, machine.as_deref())
    }

    fn announce(&mut self, event: Event, job: &JobRecord) -> Result<()> {
        let spec = self.store.spec(job.spec)?;
        self.news.push(News::of_job(event, job, &spec));
        Ok(())
    }
}
