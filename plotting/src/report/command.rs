//! A user's command in a report, with what it printed.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use formats::program::STREAMS;
use maud::{Markup, html};

use crate::Run;

/// How much of a long output's beginning is shown, and how much of its end.
const EDGE_BYTES: u32 = 4096;

/// The command as a shell would take it. A run of a built-in workload has an empty one.
pub fn line(run: &Run) -> String {
    let words = run.command();
    let line = shlex::try_join(words.iter().copied()).unwrap_or_else(|_| words.join(" "));
    printable(line.as_bytes())
}

pub fn section(run: &Run) -> Markup {
    html! {
        @if !run.command().is_empty() {
            h4 { "Command" }
            pre { (line(run)) }
            @for (extension, title) in STREAMS.into_iter().zip(["Output", "Errors"]) {
                @match excerpt(&run.file(extension)) {
                    Ok(text) => @if !text.is_empty() { h4 { (title) } pre { (text) } },
                    Err(error) => p.note { "Cannot read the run's ." (extension) ": " (error) },
                }
            }
        }
    }
}

/// The whole of a short file, or both ends of a long one. A missing file counts as empty.
fn excerpt(path: &Path) -> io::Result<String> {
    if !path.exists() {
        return Ok(String::new());
    }
    let mut file = File::open(path)?;
    let read = |file: &File, bytes: &mut _| file.take(EDGE_BYTES.into()).read_to_end(bytes);
    let (size, mut bytes) = (file.metadata()?.len(), Vec::new());
    let left_out = size.saturating_sub(2 * u64::from(EDGE_BYTES));
    read(&file, &mut bytes)?;
    if left_out > 0 {
        bytes.extend(format!("\n[{left_out} bytes are left out]\n").bytes());
        file.seek(SeekFrom::End(-i64::from(EDGE_BYTES)))?;
    }
    read(&file, &mut bytes)?;
    Ok(printable(&bytes))
}

/// HTML allows no control codes but white space.
fn printable(bytes: &[u8]) -> String {
    let is_forbidden = |c: char| c.is_control() && !c.is_ascii_whitespace();
    String::from_utf8_lossy(bytes).replace(is_forbidden, "\u{fffd}")
}
