//! Reading result files a line at a time, since they can run to gigabytes.

use std::collections::BTreeSet;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use formats::lines::Marker;
use formats::summary::{Clock, Outcome, Summary};
use itertools::{Itertools, chain};

use crate::kernels::Kernels;
use crate::run::read_summary;
use crate::{Input, Run, text};

/// The words of the warning about a file of a marked run.
pub(crate) const MARKED_RUN: &str = "is from a marked run";

/// What came to light about the data while it was read.
#[derive(Debug, Default)]
pub struct Remarks {
    /// Messages for the user who asked for the figure.
    pub warnings: Vec<String>,
    /// Notes to print on the figure, for whoever looks at it.
    pub(crate) caveats: BTreeSet<&'static str>,
    kernels: Kernels,
}

/// What a reader of a figure or table of these runs must know, if anything.
pub fn caveat<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Option<String> {
    let mut remarks = Remarks::default();
    for summary in runs.into_iter().filter_map(|run| run.summary.as_ref()) {
        remarks.note_timings(summary);
    }
    remarks.caveat()
}

impl Remarks {
    fn note_timings(&mut self, summary: &Summary) {
        self.caveats.extend(match summary.clock {
            Clock::Hardware => None,
            Clock::Nested => Some("nested host"),
            Clock::Emulated => Some("emulated host"),
            Clock::Counted => Some("counted clock"),
        });
        if !summary.fidelity.marks.is_empty() {
            self.caveats.insert("marked timings");
        }
        self.kernels.note(summary);
    }

    pub(crate) fn warn(&mut self, warning: impl ToString) {
        self.warnings.push(warning.to_string());
    }

    /// Notes what the run's summary says of its data, and returns the summary if there is one.
    pub(crate) fn summary(&mut self, data: &Path) -> Result<Option<Summary>> {
        let Some(summary) = read_summary(data)? else {
            return Ok(None);
        };
        self.note_timings(&summary);
        let (data, marks) = (data.display(), summary.fidelity.marks.join("; "));
        if !marks.is_empty() {
            self.warn(format!("{data} {MARKED_RUN}: {marks}"));
        }
        if summary.outcome != Outcome::Completed {
            self.caveats.insert("incomplete run");
            self.warn(format!("{data} is from a run that did not complete"));
        }
        Ok(Some(summary))
    }

    pub(crate) fn caveat(&self) -> Option<String> {
        let short = (!self.caveats.is_empty()).then(|| self.caveats.iter().join(", "));
        chain(short, self.kernels.mark()).reduce(|short, mark| format!("{short}; {mark}"))
    }

    pub(crate) fn known_cycles_per_second(&mut self, input: &Input) -> Result<Option<f64>> {
        let recorded = self.summary(&input.file)?.map(|summary| summary.tsc_khz);
        let recorded = recorded.filter(|&khz| khz > 0).map(|khz| khz as f64);
        Ok(input.tsc_khz.or(recorded).map(|khz| khz * 1e3))
    }

    /// The clock rate for a file that is about to be read. If the file is missing, the error says
    /// so and does not ask for a rate.
    pub(crate) fn cycles_per_second(&mut self, input: &Input) -> Result<f64> {
        (input.file.metadata()).with_context(|| format!("cannot read {}", input.file.display()))?;
        self.rate_of(input)
    }

    pub(crate) fn rate_of(&mut self, input: &Input) -> Result<f64> {
        self.known_cycles_per_second(input)?.with_context(|| {
            format!(
                "no clock rate for {}; keep the run's .json beside it, or write LABEL:FILE:FREQ \
                 with FREQ in kHz",
                input.file.display()
            )
        })
    }

    /// Hands each line of data in `path` to `visit`. Other lines are counted and skipped.
    pub(crate) fn each_line<T: FromStr>(
        &mut self,
        path: &Path,
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let (mut has_data, mut skipped, mut first_skipped) = (false, 0u64, None);
        text::stream(path, |file| {
            text::each_line(file, |line, number| {
                let is_text = number > 1 || !line.contains('\0');
                ensure!(is_text, "it is binary or UTF-16; save it as UTF-8 text");
                if let Ok(parsed) = line.parse() {
                    has_data = true;
                    visit(parsed)?;
                } else if line.parse::<Marker>().is_err() {
                    first_skipped.get_or_insert(number);
                    skipped += 1;
                }
                Ok(())
            })
        })?;
        let name = path.display();
        ensure!(
            has_data,
            "{name} has no data of the kind that is wanted here"
        );
        self.warnings.extend(first_skipped.map(|first| {
            format!("{name}: skipped {skipped} line(s) that are not data, first line {first}")
        }));
        Ok(())
    }
}
