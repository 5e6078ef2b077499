//! Answering requests. An error undoes whatever the request had done.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::paths::ServerPaths;
use super::store::{Store, Target};
use super::{changes, notify};
use crate::job::{Id, Job, Spec};
use crate::protocol::{Group, Kind, Listing, MOST_NEW_JOBS, Machines, Reply, Request};
use crate::protocol::{Setup, Submission};
use crate::template::{self, LONGEST_COMMAND};
use crate::{machine, time};

const MOST_AXES: usize = 100;

pub fn handle(store: &Store, paths: &ServerPaths, request: Request) -> Result<Reply> {
    let listing = |jobs, groups| list(store, paths, jobs, groups);
    Ok(match request {
        Request::Ping => Reply::Done,
        Request::SetVariable { name, value } => {
            template::check_name(&name)?;
            store.set_variable(&name, &value)?;
            Reply::Done
        }
        Request::Variables => Reply::Variables(store.variables()?),

        Request::AddMachine { address, class } => {
            machine::check_address(&address).and(machine::check_class(&class))?;
            store.put_machine(&address, &class)?;
            Reply::Done
        }
        Request::Machines => Reply::Machines(store.machines()?),
        Request::RemoveMachines(machines) => {
            let addresses = in_pool(store, &machines)?;
            let mut running = Vec::new();
            for address in &addresses {
                running.extend(store.machine(address)?.and_then(|machine| machine.running));
                store.remove_machine(address)?;
            }
            for &job in &running {
                changes::cancel(store, store.job(job)?, false)?;
            }
            Reply::Changed(addresses.len(), running)
        }
        Request::MoveMachines(machines, class) => {
            machine::check_class(&class)?;
            let addresses = in_pool(store, &machines)?;
            for address in &addresses {
                store.put_machine(address, &class)?;
            }
            Reply::Changed(addresses.len(), Vec::new())
        }

        Request::Setup(setup) => Reply::Ids(set_up(store, paths, setup)?),
        Request::Submit(submission) => Reply::Ids(submit(store, paths, submission)?),
        Request::Change(targets, change) => Reply::Changed(
            targets.len(),
            changes::apply(store, paths, &targets, change)?,
        ),
        Request::Clone { jobs, times } => Reply::Ids(changes::clone(store, &jobs, times)?),
        Request::Restart(jobs) => Reply::Ids(changes::restart(store, &jobs)?),
        Request::NewTag => Reply::Ids(vec![store.new_group(Kind::Tag)?]),

        Request::Jobs(selection) => listing(store.select(&selection)?, Vec::new())?,
        Request::Members(kind, id) => {
            store.require_group(kind, id)?;
            listing(store.jobs_of(Target::Group(kind, id))?, Vec::new())?
        }
        Request::Rows { selection, most } => {
            let (jobs, groups) = store.rows(&selection, most)?;
            listing(jobs, groups)?
        }
        Request::UnderWay => Reply::Ids(
            store
                .attempts()?
                .iter()
                .map(|attempt| attempt.job)
                .collect(),
        ),
        Request::Tally(targets) => Reply::Tally(store.tally(&targets)?),
    })
}

fn list(store: &Store, paths: &ServerPaths, jobs: Vec<Job>, groups: Vec<Group>) -> Result<Reply> {
    let mut specs = BTreeMap::new();
    for job in jobs
        .iter()
        .chain(groups.iter().flat_map(|group| &group.first))
    {
        if let Entry::Vacant(entry) = specs.entry(job.spec) {
            entry.insert(Spec::clone(&*store.spec(job.spec)?));
        }
    }
    let mut unserved = Vec::new();
    if paths.on_node().is_none() {
        let machines = store.machines()?;
        unserved = store.waiting_classes()?;
        unserved.retain(|class| machines.iter().all(|machine| machine.class != *class));
    }
    Ok(Reply::Listing(Listing {
        jobs,
        groups,
        specs,
        log_dir: paths.log_dir.clone(),
        unserved,
        trouble: None,
    }))
}

fn in_pool(store: &Store, machines: &Machines) -> Result<Vec<String>> {
    let mut addresses = Vec::new();
    for address in &machines.addresses {
        let machine = store.machine(address)?;
        addresses.push(
            machine
                .with_context(|| format!("No such machine: {address}"))?
                .address,
        );
    }
    let pool = store.machines()?;
    for class in &machines.classes {
        let mut members = pool
            .iter()
            .filter(|machine| machine.class == *class)
            .peekable();
        ensure!(
            members.peek().is_some(),
            "No such machine: class {class} has none"
        );
        addresses.extend(members.map(|machine| machine.address.clone()));
    }
    Ok(distinct(addresses))
}

fn distinct(mut addresses: Vec<String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    addresses.retain(|address| seen.insert(machine::key(address)));
    addresses
}

fn set_up(store: &Store, paths: &ServerPaths, setup: Setup) -> Result<Vec<Id>> {
    ensure!(
        paths.on_node().is_none(),
        "Slurm's nodes are not the server's to set up; drain them and use the runner itself"
    );
    let named = setup.addresses;
    named
        .iter()
        .try_for_each(|address| machine::check_address(address))?;
    setup
        .class
        .iter()
        .try_for_each(|class| machine::check_class(class))?;
    let addresses = distinct(named);
    ensure!(!addresses.is_empty(), "there is no machine to set up");

    let ids = draw_job_ids(store, addresses.len())?;
    let spec = Spec {
        is_setup: true,
        ..setup.spec
    };
    register(store, ids.start, spec)?;
    for (id, address) in ids.clone().zip(addresses) {
        let delay = setup.stagger.saturating_mul(id - ids.start);
        store.save(&Job {
            id,
            spec: ids.start,
            class: setup.class.clone().unwrap_or_default(),
            machine: Some(address),
            timeout: setup.timeout,
            not_before: time::now().saturating_add(delay),
            ..Job::default()
        })?;
    }
    Ok(ids.collect())
}

fn submit(store: &Store, paths: &ServerPaths, submission: Submission) -> Result<Vec<Id>> {
    let Submission {
        class,
        mut spec,
        times,
        timeout,
        tag,
    } = submission;
    machine::check_class(&class)?;
    tag.map_or(Ok(()), |tag| store.require_group(Kind::Tag, tag))?;
    spec.results_dir = paths
        .working_dir
        .join(spec.results_dir)
        .display()
        .to_string();

    let is_matrix = !spec.axes.is_empty();
    let matrix = is_matrix
        .then(|| store.new_group(Kind::Matrix))
        .transpose()?;
    let ids = draw_job_ids(store, spec.points().saturating_mul(times as usize))?;
    register(store, ids.start, spec)?;
    let mut job = Job {
        spec: ids.start,
        class,
        matrix,
        tag,
        timeout,
        ..Job::default()
    };
    for (id, index) in ids.clone().zip(0..) {
        (job.id, job.point) = (id, index / times);
        store.save(&job)?;
    }
    Ok(matrix.map_or_else(|| ids.collect(), |id| vec![id]))
}

pub fn draw_job_ids(store: &Store, count: usize) -> Result<Range<Id>> {
    ensure!(
        count <= MOST_NEW_JOBS,
        "that makes too many jobs: the limit is {MOST_NEW_JOBS} at a time; split it"
    );
    store.draw_ids(count)
}

/// Gives a spec the server's variables, checks it and stores it.
fn register(store: &Store, id: Id, mut spec: Spec) -> Result<()> {
    spec.variables = store.variables()?;
    // The webhook's URL is a secret, and `job stat --vars` would spread it.
    if !spec
        .commands
        .iter()
        .any(|command| command.contains(notify::URL_VARIABLE))
    {
        spec.variables.remove(notify::URL_VARIABLE);
    }

    ensure!(
        spec.axes.len() <= MOST_AXES,
        "a matrix has at most {MOST_AXES} axes"
    );
    let mut longest = spec.clone();
    for (index, axis) in longest.axes.iter_mut().enumerate() {
        let name = &axis.name;
        template::check_name(name)?;
        ensure!(
            spec.axes[..index]
                .iter()
                .all(|earlier| earlier.name != *name),
            "the matrix has two axes named {name}; list all its values in one"
        );
        let value = axis.values.drain(..).max_by_key(String::len);
        axis.values.push(value.context("an axis has no values")?);
    }
    ensure!(!spec.commands.is_empty(), "there is no command");
    for (index, command) in spec.commands.iter().enumerate() {
        ensure!(!command.trim().is_empty(), "the command is empty");
        ensure!(
            longest.command_at(index, 0).len() <= LONGEST_COMMAND,
            "with its variables, the command is over the limit of {} KiB",
            LONGEST_COMMAND >> 10
        );
    }
    store.put_spec(id, &spec)
}
