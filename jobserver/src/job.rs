//! A job, and the part of it that a whole submission shares.

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use crate::template::{self, Dimension, Variables};
use crate::time::{self, Millis, SECOND};

/// Jobs, matrices and tags share one series of ids.
pub type Id = i64;

/// What was submitted. It never changes, and a matrix's members, retries and clones all share it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec {
    /// Only a setup task has several commands.
    pub commands: Vec<String>,
    pub is_setup: bool,
    pub results_dir: String,
    /// The server's variables, as they were at submission.
    pub variables: Variables,
    pub axes: Vec<Dimension>,
    pub retry: bool,
    /// How many failures may be followed by a retry.
    pub max_failures: Option<u32>,
    pub notify: bool,
}

impl Spec {
    /// The size of the axes' cross product, or a number too large to submit.
    pub fn points(&self) -> usize {
        let sizes = self.axes.iter().map(|axis| axis.values.len());
        sizes.fold(1, usize::saturating_mul)
    }

    /// The axes' values at a point of the cross product, in which the last axis varies fastest.
    fn coordinates(&self, point: u32) -> impl Iterator<Item = (&str, &str)> {
        let mut rest = point as usize;
        self.axes
            .iter()
            .rev()
            .map(move |Dimension { name, values }| {
                let value = &values[rest % values.len()];
                rest /= values.len();
                (name.as_str(), value.as_str())
            })
    }

    fn on_axis(&self, point: u32, name: &str) -> Option<&str> {
        let found = self.coordinates(point).find(|&(axis, _)| axis == name);
        found.map(|(_, value)| value)
    }

    /// An axis hides a variable of the same name.
    pub fn variables_at(&self, point: u32) -> Variables {
        let mut variables = self.variables.clone();
        let coordinates = self.coordinates(point);
        variables.extend(coordinates.map(|(name, value)| (name.into(), value.into())));
        variables
    }

    /// A command with all but `{MACHINE}` filled in.
    pub fn command_at(&self, index: usize, point: u32) -> String {
        template::fill(&self.commands[index], |name| {
            let on_axis = self.on_axis(point, name);
            on_axis.or_else(|| self.variables.get(name).map(String::as_str))
        })
    }

    /// The command as others may see it, with only the axes filled in, since a variable may be a
    /// secret.
    pub fn public_command(&self, point: u32) -> String {
        template::fill(&self.commands.join("; "), |name| self.on_axis(point, name))
    }

    /// The command as listings show it: only a matrix's members have their variables filled in.
    pub fn shown_command(&self, point: u32) -> String {
        if self.axes.is_empty() {
            self.commands.join("; ")
        } else {
            self.command_at(0, point)
        }
    }
}

/// The numbers are stored, and the names are shown.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    VariantArray,
)]
pub enum State {
    #[default]
    Waiting = 0,
    /// Handed to Slurm, which has yet to start it.
    #[strum(to_string = "Waiting")]
    Submitted = 1,
    Held = 2,
    Running = 3,
    #[strum(to_string = "Copy Results")]
    Copying = 4,
    Done = 5,
    Cancelled = 6,
    Failed = 7,
}

impl State {
    pub fn is_final(self) -> bool {
        self >= Self::Done
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRecord {
    pub id: Id,
    pub spec: Id,
    /// The job's place in its matrix's cross product.
    pub point: u32,
    /// For a setup task, the class that its machine joins, if any.
    pub class: String,
    pub state: State,
    pub matrix: Option<Id>,
    pub tag: Option<Id>,
    /// Where it ran. A job that has one while it waits can run nowhere else.
    pub machine: Option<String>,
    pub timeout: Option<Millis>,
    pub started: Option<Millis>,
    pub ended: Option<Millis>,
    /// A file in the server's log folder.
    pub log: Option<String>,
    /// How its results' paths begin on the machine. Once it has this, only the copy remains.
    pub results: Option<String>,
    /// Why the job failed, or why Slurm does not start or extend it.
    pub error: Option<String>,
    /// The retry or restart that has taken this job's place.
    pub successor: Option<Id>,
    /// `USER@HOST`, where the job's results are.
    #[serde(skip)]
    pub login: Option<String>,
    /// The failures of the jobs that this job retries.
    #[serde(skip)]
    pub failures: u32,
    #[serde(skip)]
    pub not_before: Millis,
}

impl JobRecord {
    /// The same work, not yet begun.
    pub fn again(&self, id: Id, spec: &Spec) -> Self {
        Self {
            id,
            spec: self.spec,
            point: self.point,
            class: self.class.clone(),
            matrix: self.matrix,
            tag: self.tag,
            machine: self.machine.clone().filter(|_| spec.is_setup),
            timeout: self.timeout,
            ..Self::default()
        }
    }

    /// How long the job ran, or has run so far.
    pub fn seconds(&self) -> Option<i64> {
        Some((self.ended.unwrap_or_else(time::now) - self.started?).max(0) / SECOND)
    }

    /// How the names of the job's results begin.
    pub fn results_name(&self) -> Option<&str> {
        self.results.as_ref()?.rsplit('/').next()
    }

    /// The same, once the results have come home.
    pub fn copied_name(&self) -> Option<&str> {
        self.results_name().filter(|_| self.state == State::Done)
    }
}
