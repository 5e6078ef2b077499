//! Reading result files a line at a time, since they can run to gigabytes.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use formats::lines::Marker;
use formats::summary::{Clock, Outcome, Summary};

use crate::run::read_summary;
use crate::{Input, Run};

/// The words of the warning about a file of a marked run.
pub(crate) const MARKED_RUN: &str = "is from a marked run";
const LINE_LIMIT: u64 = 1 << 20;
const TEXT_LIMIT: u64 = 64 << 20;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// What came to light about the data while it was read.
#[derive(Debug, Default)]
pub struct Remarks {
    /// Messages for the user who asked for the figure.
    pub warnings: Vec<String>,
    /// Notes to print on the figure, for whoever looks at it.
    pub(crate) caveats: BTreeSet<&'static str>,
}

pub fn clock_caveat(clock: Clock) -> Option<&'static str> {
    match clock {
        Clock::Hardware => None,
        Clock::Nested => Some("nested host"),
        Clock::Emulated => Some("emulated host"),
        Clock::Counted => Some("counted clock"),
    }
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
        self.caveats.extend(clock_caveat(summary.clock));
        if !summary.fidelity.marks.is_empty() {
            self.caveats.insert("marked timings");
        }
    }

    /// Notes what the run's summary says of its data, and returns the summary if there is one.
    pub(crate) fn summary(&mut self, data: &Path) -> Result<Option<Summary>> {
        let Some(summary) = read_summary(data)? else {
            return Ok(None);
        };
        self.note_timings(&summary);
        if !summary.fidelity.marks.is_empty() {
            let (data, marks) = (data.display(), summary.fidelity.marks.join("; "));
            self.warnings.push(format!("{data} {MARKED_RUN}: {marks}"));
        }
        if summary.outcome != Outcome::Completed {
            self.caveats.insert("incomplete run");
            let data = data.display();
            self.warnings
                .push(format!("{data} is from a run that did not complete"));
        }
        Ok(Some(summary))
    }

    pub(crate) fn caveat(&self) -> Option<String> {
        let caveats: Vec<_> = self.caveats.iter().copied().collect();
        (!caveats.is_empty()).then(|| caveats.join(", "))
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
        let name = path.display();
        let unreadable = || format!("cannot read {name}");
        let mut reader =
            BufReader::with_capacity(1 << 16, File::open(path).with_context(unreadable)?);
        let (mut bytes, mut data, mut skipped, mut first_skipped) = (Vec::new(), 0u64, 0u64, None);

        for number in 1u64.. {
            bytes.clear();
            let mut limited = reader.by_ref().take(LINE_LIMIT);
            if limited
                .read_until(b'\n', &mut bytes)
                .with_context(unreadable)?
                == 0
            {
                break;
            }
            ensure!(
                limited.limit() > 0,
                "line {number} of {name} is over 1 MiB long"
            );
            ensure!(
                number > 1 || !bytes.contains(&0),
                "{name} is binary or UTF-16; it must be plain UTF-8 text"
            );
            let lines = bytes.split(|&byte| byte == b'\r').map(<[u8]>::trim_ascii);
            for line in lines.filter(|line| !line.is_empty()) {
                let line = str::from_utf8(line).unwrap_or("\u{fffd}");
                let line = line.trim_start_matches(BYTE_ORDER_MARK).trim_start();
                if let Ok(parsed) = line.parse() {
                    visit(parsed).with_context(|| format!("line {number} of {name}"))?;
                    data += 1;
                } else if !line.is_empty() && line.parse::<Marker>().is_err() {
                    first_skipped.get_or_insert(number);
                    skipped += 1;
                }
            }
        }

        ensure!(
            data > 0,
            "{name} has no data of the kind that is wanted here"
        );
        self.warnings.extend(first_skipped.map(|first| {
            format!("{name}: skipped {skipped} line(s) that are not data, first line {first}")
        }));
        Ok(())
    }
}

/// A small file that describes a run.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut file = File::open(path).with_context(unreadable)?.take(TEXT_LIMIT);
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).with_context(unreadable)?;
    ensure!(file.limit() > 0, "{} is over 64 MiB", path.display());
    Ok(String::from_utf8_lossy(&bytes)
        .trim_start_matches(BYTE_ORDER_MARK)
        .into())
}
