//! What `j` asks of the server. Each request is one transaction: it happens whole or not at all.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::job::{Id, Job, Spec, State};
use crate::machine::Machine;
use crate::template::Variables;
use crate::time::Millis;

/// The most jobs that one request may create.
pub const MOST_NEW_JOBS: usize = 100_000;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Ping,
    SetVariable {
        name: String,
        value: String,
    },
    Variables,
    AddMachine {
        address: String,
        class: String,
    },
    Machines,
    RemoveMachines(Machines),
    MoveMachines(Machines, String),
    Setup(Setup),
    Submit(Submission),
    Change(Vec<Ref>, Change),
    Clone {
        jobs: Vec<Ref>,
        times: u32,
    },
    Restart(Vec<Ref>),
    NewTag,
    Jobs(Selection),
    Members(Kind, Id),
    /// The latest rows of the selection, or of everything, with matrices and tags folded.
    Rows {
        selection: Selection,
        most: u32,
    },
    /// The states of these jobs, or of all, with each replaced by its latest retry.
    Tally(Vec<Ref>),
    /// The jobs that hold a reservation.
    UnderWay,
}

/// A reply travels without its tag, since the client knows what it asked for.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Reply {
    Done,
    /// How many things were named, and the jobs that a cancellation has yet to end.
    Changed(usize, Vec<Id>),
    Ids(Vec<Id>),
    Variables(Variables),
    Machines(Vec<Machine>),
    Listing(Listing),
    Tally(Tally),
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

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Machines {
    pub addresses: Vec<String>,
    pub classes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Setup {
    pub addresses: Vec<String>,
    pub spec: Spec,
    pub class: Option<String>,
    pub timeout: Option<Millis>,
    pub stagger: Millis,
}

/// Work to queue, which is a matrix if its spec has axes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Submission {
    pub class: String,
    pub spec: Spec,
    pub times: u32,
    pub timeout: Option<Millis>,
    pub tag: Option<Id>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Change {
    Cancel,
    Forget,
    Hold,
    Unhold,
    Timeout(Option<Millis>),
    Tag(Option<Id>),
    Fetch,
}

/// The jobs that meet any of these.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    pub ids: Vec<Ref>,
    /// Inclusive.
    pub after: Vec<Ref>,
    pub running: bool,
}

impl Selection {
    pub fn of(ids: Vec<Ref>) -> Self {
        Self {
            ids,
            ..Self::default()
        }
    }

    pub fn running() -> Self {
        Self {
            running: true,
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Matrix,
    Tag,
}

impl Kind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Matrix => "matrix",
            Self::Tag => "tag",
        }
    }
}

pub type Tally = BTreeMap<State, u32>;

/// A matrix or a tag, folded into one row.
#[derive(Debug, Serialize, Deserialize)]
pub struct Group {
    pub id: Id,
    pub kind: Kind,
    pub tally: Tally,
    pub first: Option<Job>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub jobs: Vec<Job>,
    pub groups: Vec<Group>,
    pub specs: BTreeMap<Id, Spec>,
    pub log_dir: PathBuf,
    /// Classes that have jobs waiting and no machine.
    pub unserved: Vec<String>,
    /// Why the states may be out of date, such as a full disk.
    pub trouble: Option<String>,
}

impl Listing {
    pub fn spec(&self, job: &Job) -> &Spec {
        &self.specs[&job.spec]
    }

    pub fn log(&self, job: &Job) -> Option<PathBuf> {
        job.log.as_ref().map(|name| self.log_dir.join(name))
    }
}
