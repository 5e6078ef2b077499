//! Answering requests. An error undoes whatever the request had done.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::paths::ServerPaths;
use super::store::{Store, Target};
use super::{changes, submit};
use crate::edit::{MachineChoice, MachineEdit};
use crate::job::{JobRecord, Spec};
use crate::machine::{self, Machine};
use crate::protocol::{ClientRequest, Confirmation, Group, Listing, Reply};
use crate::template;

pub fn handle(store: &Store, paths: &ServerPaths, request: ClientRequest) -> Result<Reply> {
    let listing = |jobs, groups| list(store, paths, jobs, groups).map(Reply::Listing);
    let confirmation = match request {
        ClientRequest::Ping => Confirmation::Changed(1),
        ClientRequest::SetVariable(name, value) => {
            template::check_name(&name)?;
            store.set_variable(&name, &value)?;
            Confirmation::Changed(1)
        }
        ClientRequest::EditMachines(edit) => edit_machines(store, paths, edit)?,
        ClientRequest::EditJobs(edit) => changes::edit_jobs(store, paths, edit)?,
        ClientRequest::EditTags(edit) => changes::edit_tags(store, edit)?,
        ClientRequest::AddMatrix(matrix) => submit::matrix(store, paths, matrix)?,

        ClientRequest::Variables => return store.variables().map(Reply::Variables),
        ClientRequest::Machines => return store.machines().map(Reply::Machines),
        ClientRequest::Tally(targets) => return store.tally(&targets).map(Reply::Tally),
        ClientRequest::UnderWay => return store.jobs_under_way().map(Reply::Ids),
        ClientRequest::Jobs(selection) => return listing(store.select(&selection)?, Vec::new()),
        ClientRequest::Members(kind, id) => {
            store.require_group(kind, id)?;
            return listing(store.jobs_of(Target::Group(kind, id))?, Vec::new());
        }
        ClientRequest::Rows(selection, most) => {
            let (jobs, groups) = store.rows(&selection, most)?;
            return listing(jobs, groups);
        }
    };
    Ok(Reply::Confirmation(confirmation))
}

fn list(
    store: &Store,
    paths: &ServerPaths,
    jobs: Vec<JobRecord>,
    groups: Vec<Group>,
) -> Result<Listing> {
    let firsts = groups.iter().flat_map(|group| &group.first);
    let mut specs = BTreeMap::new();
    for id in jobs.iter().chain(firsts).map(|job| job.spec).unique() {
        specs.insert(id, Spec::clone(&*store.spec(id)?));
    }
    let mut unserved = Vec::new();
    if paths.on_node().is_none() {
        let machines = store.machines()?;
        unserved = store.waiting_classes()?;
        unserved.retain(|class| machines.iter().all(|machine| machine.class != *class));
    }
    Ok(Listing {
        jobs,
        groups,
        specs,
        log_dir: paths.log_dir.clone(),
        unserved,
        trouble: None,
    })
}

fn edit_machines(store: &Store, paths: &ServerPaths, edit: MachineEdit) -> Result<Confirmation> {
    match edit {
        MachineEdit::Add { addr, class } => {
            machine::check_address(&addr).and(machine::check_class(&class))?;
            store.put_machine(&addr, &class)?;
            Ok(Confirmation::Changed(1))
        }
        MachineEdit::Rm(choice) => {
            let machines = chosen(store, &choice)?;
            for machine in &machines {
                store.remove_machine(&machine.address)?;
            }
            let running = machines.iter().flat_map(|it| it.running).collect_vec();
            for &job in &running {
                changes::cancel(store, store.job(job)?, false)?;
            }
            Ok(Confirmation::Removed(machines.len(), running))
        }
        MachineEdit::Mv {
            new_class,
            machines,
        } => {
            machine::check_class(&new_class)?;
            let machines = chosen(store, &machines)?;
            for machine in &machines {
                store.put_machine(&machine.address, &new_class)?;
            }
            Ok(Confirmation::Changed(machines.len()))
        }
        MachineEdit::Setup(setup) => submit::setup(store, paths, setup),
    }
}

fn chosen(store: &Store, choice: &MachineChoice) -> Result<Vec<Machine>> {
    let mut chosen = Vec::new();
    for address in &choice.machine {
        let machine = store.machine(address)?;
        chosen.push(machine.with_context(|| format!("No such machine: {address}"))?);
    }
    for class in &choice.class {
        let members = store.machines_of(class)?;
        ensure!(
            !members.is_empty(),
            "No such machine: class {class} has none"
        );
        chosen.extend(members);
    }
    let distinct = chosen.into_iter().unique_by(|it| it.address.clone());
    Ok(distinct.collect())
}
