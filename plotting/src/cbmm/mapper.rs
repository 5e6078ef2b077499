//! Rows for `j job stat --mapper`.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;

use crate::cbmm::benefit::Huge;
use crate::cbmm::mmu::Counters;
use crate::cbmm::number::addresses;
use crate::text;

const RANGES: &str = "thp_huge_addr_ranges";
const DISABLED: &str = "disable_thp";

/// A row's cells, by heading.
pub type Cells = BTreeMap<String, String>;

/// The columns that are needed, of those that the job server gives.
#[derive(Debug, Deserialize)]
pub struct JobRecord {
    cmd: String,
    results: String,
    cp_results: PathBuf,
}

impl JobRecord {
    pub fn read(input: impl Read) -> Result<Self> {
        let job = text::whole(input).and_then(|text| Ok(serde_json::from_str(&text)?));
        job.context("stdin must be a job in JSON, as `j job stat --mapper` gives it")
    }

    /// The job's counters. The row is empty for a job with no results.
    pub fn counters(&self) -> Result<Cells> {
        if self.results.is_empty() {
            return Ok(Cells::new());
        }
        let path = self.file("mmu").with_context(|| {
            let (results, folder) = (&self.results, self.cp_results.display());
            format!("{folder} has no .mmu for {results}; run with --mmu_overhead, or fetch it")
        })?;
        let counters = Counters::load(&path)?;
        let counts = (counters.counts.into_iter()).map(|(event, count)| (event, cell(count)));
        let mut row: Cells = counts.collect();
        row.insert("Data filename".into(), path.display().to_string());
        row.insert("Runtime (s)".into(), cell(counters.elapsed_seconds));
        Ok(row)
    }

    pub fn counters_and_range(&self) -> Result<Cells> {
        let mut row = self.counters()?;
        if !row.is_empty() {
            let headings = ["Start", "End"].map(String::from);
            row.extend(headings.into_iter().zip(self.huge()?.cells()));
        }
        Ok(row)
    }

    fn huge(&self) -> Result<Huge> {
        // Outside a matrix, a command's variables are not filled in.
        let has_variables = self.cmd.replace("{MACHINE}", "").contains('{');
        match self.file("params") {
            Some(path) if has_variables => text::load(&path, huge_in_params),
            _ => huge_in_command(&self.cmd),
        }
    }

    /// Finds a result file in the job's folder, or in a folder below it.
    fn file(&self, extension: &str) -> Option<PathBuf> {
        let stem = Path::new(&self.results).file_name()?.to_str()?;
        let name = format!("{}.{extension}", stem.trim_end_matches('.'));
        let below = fs::read_dir(&self.cp_results).ok()?.flatten();
        let folders = [self.cp_results.clone()].into_iter();
        (folders.chain(below.map(|entry| entry.path())))
            .map(|folder| folder.join(&name))
            .find(|path| path.is_file())
    }
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn huge_in_command(command: &str) -> Result<Huge> {
    let is_flag = |word: &str, name| word.replace('-', "_").strip_prefix("__") == Some(name);
    let words = || command.split_whitespace();
    let list = words().skip_while(|word| !is_flag(word, RANGES)).skip(1);
    let list = list.take_while(|word| !word.starts_with("--"));
    let list: Vec<_> = list.map(String::from).collect();
    huge(&list, words().any(|word| is_flag(word, DISABLED)))
}

fn huge_in_params(text: &str) -> Result<Huge> {
    let params: Value = serde_json::from_str(text)?;
    huge(&words_in(&params[RANGES]), params[DISABLED] == true)
}

fn words_in(value: &Value) -> Vec<String> {
    match value {
        Value::Array(values) => values.iter().flat_map(words_in).collect(),
        Value::String(word) => vec![word.clone()],
        _ => Vec::from_iter(value.as_u64().map(|address| format!("{address:#x}"))),
    }
}

fn huge(list: &[String], is_disabled: bool) -> Result<Huge> {
    match list {
        [] if is_disabled => Ok(Huge::Nowhere),
        [] => Ok(Huge::Everywhere),
        // With several processes, one is named first.
        [start, end] | [_, start, end] => Ok(Huge::In(addresses(start, end)?)),
        _ => bail!("a row has room for one range; leave out the jobs that have several"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_range_is_found_in_a_command_or_in_parameters() {
        let slice = Huge::In(0..0x400000);
        for (flags, expected) in [
            ("--mmu_overhead", &Huge::Everywhere),
            ("--disable-thp", &Huge::Nowhere),
            ("--thp_huge_addr_ranges 0x0 0x400000 --end", &slice),
            ("--thp_huge_addr_ranges redis 0 400000 --end", &slice),
        ] {
            let command = format!("exp00010 {{MACHINE}} sim {flags} thp_ubmk 1");
            assert_eq!(&huge_in_command(&command).unwrap(), expected);
        }
        assert!(huge_in_command("--thp_huge_addr_ranges 0 2 4 6 --end").is_err());
        let params = r#"{"thp_huge_addr_ranges": [[0, 4194304]], "disable_thp": false}"#;
        assert_eq!(huge_in_params(params).unwrap(), slice);
    }
}
