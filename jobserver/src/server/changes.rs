//! Changing jobs that exist. The id of a matrix or tag stands for those members that can change.

use anyhow::{Result, bail, ensure};

use super::attempt::Ending;
use super::paths::ServerPaths;
use super::store::{Store, Target};
use super::submit;
use crate::edit::{Jids, JobEdit, TagEdit};
use crate::job::{JobRecord, Spec, State};
use crate::protocol::{Confirmation, Kind};
use crate::time;

/// The rule that keeps a job from changing, if one does.
type Refusal = Option<&'static str>;

pub fn edit_jobs(store: &Store, paths: &ServerPaths, edit: JobEdit) -> Result<Confirmation> {
    match edit {
        JobEdit::Add {
            work,
            retry,
            max_failures,
            tag,
        } => {
            let spec = Spec {
                retry,
                max_failures,
                ..Spec::default()
            };
            submit::jobs(store, paths, work, spec, tag)
        }
        JobEdit::Rm { jobs, forget } => remove(store, &jobs, forget),
        JobEdit::Hold(jobs) => each(store, &jobs, |job, _| hold(store, paths, job)),
        JobEdit::Unhold(jobs) => each(store, &jobs, |job, _| unhold(store, job)),
        JobEdit::Fetch(jobs) => each(store, &jobs, |job, target| fetch(store, job, target)),
        JobEdit::Settimeout { timeout, jobs } => {
            let timeout = time::limit(Some(timeout));
            each(store, &jobs, |job, _| {
                save(store, JobRecord { timeout, ..job })
            })
        }
        JobEdit::Clone { jobs, times } => repeat(store, &jobs, times.times, false),
        JobEdit::Restart(jobs) => repeat(store, &jobs, 1, true),
    }
}

pub fn edit_tags(store: &Store, edit: TagEdit) -> Result<Confirmation> {
    let (jobs, tag) = match edit {
        TagEdit::New => return Ok(Confirmation::Created(vec![store.new_group(Kind::Tag)?])),
        TagEdit::Set { jobs, tag } => (jobs, Some(tag)),
        TagEdit::Unset(jobs) => (jobs, None),
    };
    tag.map_or(Ok(()), |tag| store.require_group(Kind::Tag, tag))?;
    each(store, &jobs, |job, _| save(store, JobRecord { tag, ..job }))
}

/// Applies `change` to each job. A refusal is an error only for a job that was named by itself.
fn each(
    store: &Store,
    jobs: &Jids,
    mut change: impl FnMut(JobRecord, Target) -> Result<Refusal>,
) -> Result<Confirmation> {
    for target in store.resolve_all(&jobs.jids)? {
        for job in store.jobs_of(target)? {
            let state = job.state;
            if let (Some(rule), Target::Job(id)) = (change(job, target)?, target) {
                bail!("job {id} is in state {state}, and {rule}");
            }
        }
    }
    Ok(Confirmation::Changed(jobs.jids.len()))
}

fn save(store: &Store, job: JobRecord) -> Result<Refusal> {
    store.save(&job).map(|()| None)
}

fn remove(store: &Store, jobs: &Jids, forget: bool) -> Result<Confirmation> {
    let mut ending = Vec::new();
    for target in store.resolve_all(&jobs.jids)? {
        for job @ JobRecord { id, .. } in store.jobs_of(target)? {
            if cancel(store, job, forget)? {
                ending.push(id);
            }
        }
        if forget && let Target::Group(_, id) = target {
            store.forget_group(id)?;
        }
    }
    if forget {
        store.forget_unused_specs()?;
    }
    Ok(Confirmation::Removed(jobs.jids.len(), ending))
}

/// Cancels a job, and returns whether it still has processes, which the scheduler will end.
pub fn cancel(store: &Store, mut job: JobRecord, forget: bool) -> Result<bool> {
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

fn hold(store: &Store, paths: &ServerPaths, mut job: JobRecord) -> Result<Refusal> {
    match (job.state, store.attempt_of(job.id)?) {
        (State::Waiting | State::Held, _) => {
            job.state = State::Held;
            save(store, job)
        }
        (State::Submitted, Some(attempt))
            if attempt.stop.is_none() && paths.folder(&attempt).withdraw()? =>
        {
            store.requeue(&attempt, job, State::Held).map(|()| None)
        }
        _ => Ok(Some("only a job that has not started can be held")),
    }
}

fn unhold(store: &Store, mut job: JobRecord) -> Result<Refusal> {
    match job.state {
        State::Held => job.state = State::Waiting,
        State::Waiting | State::Submitted => {}
        _ => return Ok(Some("only a job that has not started can be released")),
    }
    save(store, job)
}

/// A group's members that are done have their results already.
fn fetch(store: &Store, mut job: JobRecord, target: Target) -> Result<Refusal> {
    let is_spared = job.state == State::Done && matches!(target, Target::Group(..));
    if is_spared || !job.state.is_final() || job.results.is_none() {
        return Ok(Some(
            "only a job that has ended with results can fetch them",
        ));
    }
    (job.state, job.error) = (State::Waiting, None);
    save(store, job)
}

/// Queues the same work again, and with `replace` cancels the old jobs.
fn repeat(store: &Store, jobs: &Jids, times: u32, replace: bool) -> Result<Confirmation> {
    let mut originals = Vec::new();
    for target in store.resolve_all(&jobs.jids)? {
        let mut jobs = store.jobs_of(target)?;
        // A member that has been retried counts once.
        jobs.retain(|job| job.successor.is_none() || matches!(target, Target::Job(_)));
        originals.extend(jobs);
    }
    ensure!(!originals.is_empty(), "that has no jobs");
    let ids = store.draw_ids(originals.len().saturating_mul(times as usize))?;
    let repeated = (originals.into_iter()).flat_map(|job| vec![job; times as usize]);
    for (mut job, id) in repeated.zip(ids.clone()) {
        store.save(&job.again(id, &*store.spec(job.spec)?))?;
        if replace {
            job.successor.get_or_insert(id);
            store.save(&job)?;
            cancel(store, job, false)?;
        }
    }
    Ok(Confirmation::Created(ids.collect()))
}
