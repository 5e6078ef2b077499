//! What `j` asks of the server. Each request is one transaction: it happens whole or not at all.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::edit::{JobEdit, MachineEdit, NewMatrix, TagEdit};
use crate::job::{Id, JobRecord, Spec, State};
use crate::machine::Machine;
use crate::template::Variables;

#[derive(Serialize, Deserialize)]
pub enum ClientRequest {
    Ping,
    SetVariable(String, String),
    EditMachines(MachineEdit),
    EditJobs(JobEdit),
    EditTags(TagEdit),
    AddMatrix(NewMatrix),
    Variables,
    Machines,
    Jobs(Selection),
    Members(Kind, Id),
    /// Up to so many of the selection's latest rows, or of everything, with groups folded.
    Rows(Selection, u32),
    /// The states of these jobs, or of all, with each replaced by its latest retry.
    Tally(Vec<Ref>),
    /// The jobs that hold a reservation.
    UnderWay,
}

/// A reply travels without its tag, since the client knows what it asked for.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Reply {
    Confirmation(Confirmation),
    Ids(Vec<Id>),
    Variables(Variables),
    Machines(Vec<Machine>),
    Listing(Listing),
    Tally(Tally),
}

/// The reply to a change.
#[derive(Serialize, Deserialize)]
pub enum Confirmation {
    /// So many of the things that were named have changed.
    Changed(usize),
    /// So many have been removed, but these jobs have yet to end.
    Removed(usize, Vec<Id>),
    Created(Vec<Id>),
}

/// A job, or all those of a matrix or tag.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Ref {
    Id(Id),
    Last,
}

impl FromStr for Ref {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "last" => Ok(Self::Last),
            id => id.parse().map(Self::Id).or(Err("write a number or `last`")),
        }
    }
}

/// The jobs that meet any of these.
#[derive(Debug, Default, Serialize, Deserialize, derive_new::new)]
pub struct Selection {
    pub ids: Vec<Ref>,
    /// Inclusive.
    #[new(default)]
    pub after: Vec<Ref>,
    pub running: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Matrix,
    Tag,
}

pub type Tally = BTreeMap<State, u32>;

/// A matrix or a tag, folded into one row.
#[derive(Debug, Serialize, Deserialize)]
pub struct Group {
    pub id: Id,
    pub kind: Kind,
    pub tally: Tally,
    pub first: Option<JobRecord>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub jobs: Vec<JobRecord>,
    pub groups: Vec<Group>,
    pub specs: BTreeMap<Id, Spec>,
    pub log_dir: PathBuf,
    /// Classes that have jobs waiting and no machine.
    pub unserved: Vec<String>,
    /// Why the states may be out of date, such as a full disk.
    pub trouble: Option<String>,
}

impl Listing {
    pub fn spec(&self, job: &JobRecord) -> &Spec {
        &self.specs[&job.spec]
    }

    pub fn log(&self, job: &JobRecord) -> Option<PathBuf> {
        job.log.as_ref().map(|name| self.log_dir.join(name))
    }
}
