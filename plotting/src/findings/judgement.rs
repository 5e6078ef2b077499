//! What a rule made of some runs.

use std::fmt::Display;

use anyhow::{Error, Result};
use formats::summary::Clock;
use itertools::chain;
use maud::Markup;

use super::Finding;
use crate::{Cell, Run, Table};

#[derive(Default)]
pub struct Judgement {
    /// `None` if the runs cannot tell.
    pub holds: Option<bool>,
    /// What the rule said, whether or not the runs met its conditions.
    passes: bool,
    merits: Vec<Merit>,
    /// Sentences on why there is no verdict, or why to doubt it.
    pub remarks: Vec<String>,
    /// Whether the verdict rests on a marked run, or on runs whose kernels should agree and do not.
    pub is_marked: bool,
    pub(crate) attachments: Vec<Markup>,
}

/// A figure of merit, and its values.
struct Merit {
    name: String,
    paper: &'static str,
    ours: String,
    control: Option<String>,
}

impl Judgement {
    pub(super) fn new(passes: bool, attachments: impl Into<Vec<Markup>>) -> Self {
        Self {
            holds: Some(passes),
            passes,
            attachments: attachments.into(),
            ..Self::default()
        }
    }

    pub(super) fn unmeasured(error: Error) -> Self {
        Self {
            remarks: vec![format!("Not measured: {error:#}.")],
            ..Self::default()
        }
    }

    pub(super) fn merit(
        mut self,
        name: impl Into<String>,
        paper: &'static str,
        ours: impl Display,
    ) -> Self {
        self.merits.push(Merit {
            name: name.into(),
            paper,
            ours: ours.to_string(),
            control: None,
        });
        self
    }

    /// Withholds the verdict unless the runs met one of the paper's conditions. The first that they missed is named.
    pub(super) fn provided(mut self, is_met: bool, shortfall: impl Display) -> Self {
        if !is_met && self.holds.take().is_some() {
            self.remarks
                .push(format!("Not tested, because {shortfall}."));
        }
        self
    }

    /// For a rule of tails, which an emulator's pauses could make pass as well as fail.
    pub(super) fn provided_quiet(self, run: &Run) -> Result<Self> {
        let shortfall = "an emulator's noise would swamp it; use a lab with --clock counted";
        Ok(self.provided(run.summary()?.clock != Clock::Emulated, shortfall))
    }

    /// For a rule of accuracy. Noise can only make it fail, and with nothing hidden it ought to.
    pub(super) fn unless_failed_by_noise(self, guest: &Run) -> Result<Self> {
        if self.passes || !guest.summary()?.fidelity.hiding {
            return Ok(self);
        }
        self.provided_quiet(guest)
    }

    /// A pass means something only if the same rule fails on the control.
    pub(super) fn controlled_by(mut self, control: Result<Self>) -> Self {
        let has_failed = !self.passes;
        match control {
            Ok(control) => {
                for (merit, other) in self.merits.iter_mut().zip(control.merits) {
                    merit.control = Some(other.ours);
                }
                self.provided(has_failed || !control.passes, "the control passes too")
            }
            Err(error) => self.provided(has_failed, format_args!("{error:#}")),
        }
    }

    pub fn verdict(&self) -> &'static str {
        match (self.holds, self.is_marked) {
            (Some(true), false) => "holds",
            (Some(true), true) => "holds, on marked runs",
            (Some(false), false) => "does not hold",
            (Some(false), true) => "does not hold, on marked runs",
            (None, _) => "not tested",
        }
    }

    pub(crate) fn merits(&self) -> Table {
        let has_control = self.has_control();
        Table::of(self.merits.iter().map(|merit| merit.cells(has_control)))
    }

    fn has_control(&self) -> bool {
        self.merits.iter().any(|merit| merit.control.is_some())
    }
}

impl Merit {
    fn cells(&self, with_control: bool) -> impl Iterator<Item = (&'static str, Cell)> + use<> {
        let control = (
            "Control",
            self.control.clone().map_or(Cell::Empty, Cell::Text),
        );
        let cells = [
            ("Figure of merit", Cell::text(&self.name)),
            ("The paper", Cell::text(self.paper)),
            ("Ours", Cell::text(&self.ours)),
        ];
        chain(cells, with_control.then_some(control))
    }
}

/// A table of all the figures of merit, and then the remarks, in Markdown.
pub fn verdicts(judged: &[(&Finding, Judgement)]) -> String {
    let has_control = judged.iter().any(|(_, judgement)| judgement.has_control());
    let blank = [Merit {
        name: String::new(),
        paper: "",
        ours: String::new(),
        control: None,
    }];
    let (mut rows, mut remarks) = (Vec::new(), String::new());
    for (finding, judgement) in judged {
        let name = finding.title.split(':').next().unwrap_or_default();
        let merits = if judgement.merits.is_empty() {
            &blank
        } else {
            &judgement.merits[..]
        };
        for (row, merit) in merits.iter().enumerate() {
            let once = |text: &str| {
                if row == 0 {
                    Cell::text(text)
                } else {
                    Cell::Empty
                }
            };
            let heads = [
                ("Finding", once(name)),
                ("Verdict", once(judgement.verdict())),
            ];
            rows.push(chain(heads, merit.cells(has_control)));
        }
        if !judgement.remarks.is_empty() {
            remarks += &format!("\n{name}: {}\n", judgement.remarks.join(" "));
        }
    }
    Table::of(rows).to_string() + &remarks
}
