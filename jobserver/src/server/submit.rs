//! Queueing new work.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::notify::URL_VARIABLE;
use super::paths::ServerPaths;
use super::store::Store;
use crate::edit::{NewMatrix, Setup, Work};
use crate::job::{Id, JobRecord, Spec};
use crate::protocol::{Confirmation, Kind};
use crate::template::{self, LONGEST_COMMAND};
use crate::{machine, time};

const MOST_AXES: usize = 100;

pub fn setup(store: &Store, paths: &ServerPaths, mut setup: Setup) -> Result<Confirmation> {
    ensure!(
        paths.on_node().is_none(),
        "Slurm's nodes are not the server's to set up; drain them and use the runner itself"
    );
    let class = setup.class.clone().unwrap_or_default();
    if setup.existing {
        let mut pool = store.machines()?;
        let is_class = |name: &String| pool.iter().any(|machine| machine.class == *name);
        let wanted = match &setup.commands[..] {
            [first, _, ..] if is_class(first) => Some(setup.commands.remove(0)),
            _ => setup.class.clone().filter(is_class),
        };
        pool.retain(|machine| wanted.as_ref().is_none_or(|class| machine.class == *class));
        setup.machine = pool.into_iter().map(|machine| machine.address).collect();
    }
    let named = setup.machine.iter();
    let addresses = named.unique_by(|it| machine::key(it)).collect_vec();
    ensure!(!addresses.is_empty(), "there is no machine to set up");
    if setup.class.is_some() {
        machine::check_class(&class)?;
    }

    let ids = store.draw_ids(addresses.len())?;
    let spec = Spec {
        commands: setup.commands,
        is_setup: true,
        notify: setup.common.notify,
        ..Spec::default()
    };
    register(store, ids.start, spec)?;
    for (id, address) in ids.clone().zip(addresses) {
        machine::check_address(address)?;
        let delay = setup.stagger.saturating_mul(id - ids.start);
        store.save(&JobRecord {
            id,
            spec: ids.start,
            class: class.clone(),
            machine: Some(address.clone()),
            timeout: time::limit(setup.common.timeout),
            not_before: time::now().saturating_add(delay),
            ..JobRecord::default()
        })?;
    }
    Ok(Confirmation::Created(ids.collect()))
}

pub fn matrix(store: &Store, paths: &ServerPaths, matrix: NewMatrix) -> Result<Confirmation> {
    let spec = Spec {
        axes: matrix.axes,
        retry: true,
        max_failures: matrix.max_failures,
        ..Spec::default()
    };
    jobs(store, paths, matrix.work, spec, None)
}

/// Queues `work`, which is a matrix if `spec` has axes.
pub fn jobs(
    store: &Store,
    paths: &ServerPaths,
    work: Work,
    mut spec: Spec,
    tag: Option<Id>,
) -> Result<Confirmation> {
    machine::check_class(&work.class)?;
    tag.map_or(Ok(()), |tag| store.require_group(Kind::Tag, tag))?;
    spec.commands = vec![work.command];
    spec.results_dir = paths.working_dir.join(work.cp_path).display().to_string();
    spec.notify = work.common.notify;

    let matrix = (!spec.axes.is_empty()).then(|| store.new_group(Kind::Matrix));
    let (matrix, times) = (matrix.transpose()?, work.times.times);
    let ids = store.draw_ids(spec.points().saturating_mul(times as usize))?;
    register(store, ids.start, spec)?;
    let mut job = JobRecord {
        spec: ids.start,
        class: work.class,
        matrix,
        tag,
        timeout: time::limit(work.common.timeout),
        ..JobRecord::default()
    };
    for (id, index) in ids.clone().zip(0..) {
        (job.id, job.point) = (id, index / times);
        store.save(&job)?;
    }
    let created = matrix.map_or_else(|| ids.collect(), |id| vec![id]);
    Ok(Confirmation::Created(created))
}

/// Gives a spec the server's variables, checks it and stores it.
fn register(store: &Store, id: Id, mut spec: Spec) -> Result<()> {
    spec.variables = store.variables()?;
    // The webhook's URL is a secret, and `job stat --vars` would spread it.
    if !spec.commands.iter().any(|it| it.contains(URL_VARIABLE)) {
        spec.variables.remove(URL_VARIABLE);
    }

    ensure!(
        spec.axes.len() <= MOST_AXES,
        "a matrix has at most {MOST_AXES} axes"
    );
    if let Some(name) = spec.axes.iter().map(|axis| &axis.name).duplicates().next() {
        bail!("the matrix has two axes named {name}; list all its values in one");
    }
    let mut longest = spec.clone();
    for axis in &mut longest.axes {
        template::check_name(&axis.name)?;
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
