//! Reading result files a line at a time, since they can run to gigabytes.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use formats::summary::{self, Clock, Outcome, Summary};

use crate::Input;

const LINE_LIMIT: u64 = 1 << 20;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// What came to light about the data while it was read.
#[derive(Debug, Default)]
pub struct Remarks {
    /// For whoever asked for the figure.
    pub warnings: Vec<String>,
    /// For whoever looks at it.
    pub(crate) caveats: BTreeSet<&'static str>,
}

impl Remarks {
    /// Notes what the run's summary says of its data, and returns the summary if there is one.
    pub(crate) fn summary(&mut self, data: &Path) -> Result<Option<Summary>> {
        let path = data.with_extension(summary::EXTENSION);
        if !path.is_file() {
            return Ok(None);
        }
        let unreadable = || format!("{} is not a run's summary", path.display());
        let text = fs::read_to_string(&path).with_context(unreadable)?;
        let summary: Summary = serde_json::from_str(text.trim_start_matches(BYTE_ORDER_MARK))
            .with_context(unreadable)?;
        self.caveats.extend(match summary.clock {
            Clock::Hardware => None,
            Clock::Emulated => Some("emulated host"),
            Clock::Counted => Some("counted clock"),
        });
        if summary.outcome != Outcome::Completed {
            self.caveats.insert("incomplete run");
            let data = data.display();
            self.warnings
                .push(format!("{data} is from a run that did not complete"));
        }
        Ok(Some(summary))
    }

    pub(crate) fn cycles_per_second(&mut self, input: &Input) -> Result<f64> {
        let recorded = self.summary(&input.file)?.map(|summary| summary.tsc_khz);
        let recorded = recorded.filter(|&khz| khz > 0).map(|khz| khz as f64);
        let file = input.file.display();
        input
            .file
            .metadata()
            .with_context(|| format!("cannot read {file}"))?;
        let khz = input.tsc_khz.or(recorded).with_context(|| {
            format!(
                "no clock rate for {file}; keep the run's .json beside it, or write \
                 LABEL:FILE:FREQ with FREQ in kHz"
            )
        })?;
        Ok(khz * 1e3)
    }

    /// Hands each line of data in `path` to `visit`. Other lines are counted and skipped.
    pub(crate) fn each_line<T: FromStr>(
        &mut self,
        path: &Path,
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let name = path.display();
        let unreadable = || format!("cannot read {name}");
        let mut reader = BufReader::new(File::open(path).with_context(unreadable)?);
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
            let text = String::from_utf8_lossy(&bytes);
            let lines = text
                .trim_start_matches(BYTE_ORDER_MARK)
                .split('\r')
                .map(str::trim);
            for line in lines.filter(|line| !line.is_empty()) {
                if let Ok(parsed) = line.parse() {
                    visit(parsed).with_context(|| format!("line {number} of {name}"))?;
                    data += 1;
                } else {
                    first_skipped.get_or_insert(number);
                    skipped += 1;
                }
            }
        }

        ensure!(
            data > 0,
            "{name} has no data of the kind that this figure draws"
        );
        self.warnings.extend(first_skipped.map(|first| {
            format!("{name}: skipped {skipped} line(s) that are not data, first line {first}")
        }));
        Ok(())
    }
}
