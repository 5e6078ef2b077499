//! Reading files of text, whole or by the line.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

const TEXT_LIMIT: u64 = 64 << 20;
const LINE_LIMIT: u64 = 1 << 20;

/// Passes the open file to `read`, and puts the file's name before any error.
pub fn stream<T>(path: &Path, read: impl FnOnce(BufReader<File>) -> Result<T>) -> Result<T> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    read(BufReader::with_capacity(1 << 16, file)).with_context(|| path.display().to_string())
}

/// Passes `parse` the whole text of a small file, and puts the file's name before any error.
pub fn load<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    stream(path, |file| parse(&whole(file)?))
}

/// Reads text that a person may have saved, and gives it LF for line ends.
pub fn whole(input: impl Read) -> Result<String> {
    let (mut input, mut bytes) = (input.take(TEXT_LIMIT), Vec::new());
    input.read_to_end(&mut bytes)?;
    ensure!(input.limit() > 0, "it is over the limit of 64 MiB");
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!text.contains('\0'), "it is binary; save it as UTF-8 text");
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Hands `visit` each line that is not blank, trimmed, with its number.
pub fn each_line(
    mut input: impl BufRead,
    mut visit: impl FnMut(&str, u64) -> Result<()>,
) -> Result<()> {
    let mut bytes = Vec::new();
    for number in 1u64.. {
        bytes.clear();
        let mut limited = input.by_ref().take(LINE_LIMIT);
        if limited.read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        ensure!(limited.limit() > 0, "line {number} is over 1 MiB long");
        for line in bytes.split(|&byte| byte == b'\r') {
            let line = String::from_utf8_lossy(line);
            let line = line.trim_start_matches('\u{feff}').trim();
            if !line.is_empty() {
                visit(line, number).with_context(|| format!("line {number}"))?;
            }
        }
    }
    Ok(())
}

/// Enough of a user's text to recognise it in a message.
pub fn quoted(text: &str) -> String {
    format!("`{:.60}`", text.replace(char::is_control, " "))
}
