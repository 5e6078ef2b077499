//! Changing jobs that exist. The id of a matrix or tag stands for those members that can change.

use anyhow::{Result, ensure};

use super::attempt::Ending;
use super::paths::ServerPaths;
use super::requests::draw_job_ids;
use super::store::{Store, Target};
use crate::job::{Id, Job, State};
use crate::protocol::{Change, Kind, Ref};
use crate::time;

/// Returns the jobs that are cancelled but have yet to end.
pub fn apply(
    store: &Store,
    paths: &ServerPaths,
    targets: &[Ref],
    change: Change,
) -> Result<Vec<Id>> {
    if let Change::Tag(Some(tag)) = change {
        store.require_group(Kind::Tag, tag)?;
    }
    let mut ending = Vec::new();
    for target in store.resolve_all(targets)? {
        let jobs = match target {
            Target::Job(id) if !store.has_job(id)? => continue,
            target => store.jobs_of(target)?,
        };
        for job in jobs {
            let (id, state) = (job.id, job.state.label());
            let refusal = match change {
                Change::Cancel | Change::Forget => {
                    let goes_on = cancel(store, job, matches!(change, Change::Forget))?;
                    ending.extend(goes_on.then_some(id));
                    None
                }
                Change::Hold => hold(store, paths, job)?,
                Change::Unhold => unhold(store, job)?,
                Change::Fetch => fetch(store, job, target)?,
                Change::Timeout(timeout) => store.save(&Job { timeout, ..job }).map(|()| None)?,
                Change::Tag(tag) => store.save(&Job { tag, ..job }).map(|()| None)?,
            };
            if let (Some(rule), Target::Job(_)) = (refusal, target) {
                anyhow::bail!("job {id} is in state {state}, and {rule}");
            }
        }
        if let (Change::Forget, Target::Group(_, id)) = (change, target) {
            store.forget_group(id)?;
        }
    }
    if let Change::Forget = change {
        store.forget_unused_specs()?;
    }
    Ok(ending)
}

/// Cancels a job, and returns whether it still has processes, which the scheduler will end.
pub fn cancel(store: &Store, mut job: Job, forget: bool) -> Result<bool> {
    if let Some(mut attempt) = store.attempt_of(job.id)? {
        attempt.stop = Some(Ending::Cancelled);
        attempt.forget |= forget;
        store.save_attempt(&attempt)?;
        return Ok(true);
    }
    if forget {
        store.forget(job.id)?;
    } else if !job.state.is_final() {
        (job.state, job.ended) = (State::Cancelled, job.ended.or(Some(time::now())));
        store.save(&job)?;
    }
    Ok(false)
}

/// The rule that keeps a job from changing, if one does.
type Refusal = Option<&'static str>;

fn hold(store: &Store, paths: &ServerPaths, mut job: Job) -> Result<Refusal> {
    match (job.state, store.attempt_of(job.id)?) {
        (State::Waiting | State::Held, _) => {
            job.state = State::Held;
            store.save(&job)?;
        }
        (State::Submitted, Some(attempt))
            if attempt.stop.is_none() && paths.folder(&attempt).withdraw()? =>
        {
            store.requeue(&attempt, job, State::Held)?;
        }
        _ => return Ok(Some("only a job that has not started can be held")),
    }
    Ok(None)
}

fn unhold(store: &Store, mut job: Job) -> Result<Refusal> {
    match job.state {
        State::Held => job.state = State::Waiting,
        State::Waiting | State::Submitted => {}
        _ => return Ok(Some("only a job that has not started can be released")),
    }
    store.save(&job).map(|()| None)
}

/// A group's members that are done have their results already.
fn fetch(store: &Store, mut job: Job, target: Target) -> Result<Refusal> {
    let is_spared = job.state == State::Done && matches!(target, Target::Group(..));
    if is_spared || !job.state.is_final() || job.results.is_none() {
        return Ok(Some(
            "only a job that has ended with results can fetch them",
        ));
    }
    (job.state, job.error) = (State::Waiting, None);
    store.save(&job).map(|()| None)
}

pub fn clone(store: &Store, targets: &[Ref], times: u32) -> Result<Vec<Id>> {
    let jobs = originals(store, targets)?;
    let ids = draw_job_ids(store, jobs.len().saturating_mul(times as usize))?;
    let repeated = jobs.iter().flat_map(|job| (0..times).map(move |_| job));
    for (job, id) in repeated.zip(ids.clone()) {
        store.save(&job.again(id, &*store.spec(job.spec)?))?;
    }
    Ok(ids.collect())
}

pub fn restart(store: &Store, targets: &[Ref]) -> Result<Vec<Id>> {
    let jobs = originals(store, targets)?;
    let ids = draw_job_ids(store, jobs.len())?;
    for (mut job, id) in jobs.into_iter().zip(ids.clone()) {
        store.save(&job.again(id, &*store.spec(job.spec)?))?;
        job.successor = job.successor.or(Some(id));
        store.save(&job)?;
        cancel(store, job, false)?;
    }
    Ok(ids.collect())
}

/// A member that has been retried counts once.
fn originals(store: &Store, targets: &[Ref]) -> Result<Vec<Job>> {
    let mut originals = Vec::new();
    for target in store.resolve_all(targets)? {
        let mut jobs = store.jobs_of(target)?;
        jobs.retain(|job| job.successor.is_none() || matches!(target, Target::Job(_)));
        originals.extend(jobs);
    }
    ensure!(!originals.is_empty(), "that has no jobs");
    Ok(originals)
}
