//! A run: the files that share a stem.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use formats::summary::{self, Outcome, Summary};
use itertools::{Itertools, chain};
use serde_json::{Map, Value};

use crate::{Cell, Input, Remarks, text};

#[derive(Clone, Debug)]
pub struct Run {
    /// The path of any of the run's files, present or not.
    path: PathBuf,
    /// The run's settings, which are empty if there is no `.params`.
    pub params: Map<String, Value>,
    /// The original 0sim wrote none.
    pub summary: Option<Summary>,
}

/// What kind of data a run has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataKind {
    Insertions,
    Touch,
    TimeLoop,
    Locality,
    Compaction,
    MemInit,
    Fragmentation,
    Reclaim,
    Other,
}

impl Run {
    /// The run that a file belongs to. Its stem will do as well.
    pub fn of(path: &Path) -> Result<Run> {
        let params = read_if_present(&path.with_extension("params"), "settings", parse_params)?;
        Ok(Run {
            path: path.into(),
            params: params.unwrap_or_default(),
            summary: read_summary(path)?,
        })
    }

    /// The runs in these folders, and those of these files, each once. One that cannot be read is
    /// skipped with a warning.
    pub fn find(paths: &[PathBuf], remarks: &mut Remarks) -> Result<Vec<Run>> {
        let mut files = Vec::new();
        for path in paths {
            let is_known = |extension| path.with_extension(extension).is_file();
            let exists = path.exists() || is_known("params") || is_known(summary::EXTENSION);
            ensure!(exists, "there is no {}", path.display());
            if path.is_dir() {
                files.extend(settings_in(path)?);
            } else {
                files.push(path.clone());
            }
        }
        let files = files.iter().unique_by(|file| file.with_extension("params"));
        // A shell pattern may have matched files of no run too, such as figures.
        let runs = files.map(|file| Run::of(file)).filter_ok(Run::is_described);
        let runs = skip_damaged(runs.collect(), remarks)?;
        ensure!(
            !runs.is_empty(),
            "no run found; name a folder of results, or files with their .params or .json beside them"
        );
        Ok(runs)
    }

    pub fn is_described(&self) -> bool {
        self.summary.is_some() || !self.params.is_empty()
    }

    /// Whether the run completed, or `None` if it has no summary.
    pub fn has_completed(&self) -> Option<bool> {
        (self.summary.as_ref()).map(|summary| summary.outcome == Outcome::Completed)
    }

    pub fn summary(&self) -> Result<&Summary> {
        let summary = self.summary.as_ref();
        summary.with_context(|| format!("the run {} has no summary", self.stem()))
    }

    /// The reasons to distrust the run's timings.
    pub fn marks(&self) -> &[String] {
        (self.summary.as_ref()).map_or(&[], |summary| &summary.fidelity.marks)
    }

    /// What the run did, whatever the sizes: its workload, its application and the user's command.
    pub fn experiment(&self) -> String {
        chain!(self.text("workload"), self.text("app"), self.command()).join(" ")
    }

    /// The words of the user's command. A built-in workload has none.
    pub fn command(&self) -> Vec<&str> {
        let words = self.params.get("command").and_then(Value::as_array);
        words.map_or(Vec::new(), |it| it.iter().flat_map(Value::as_str).collect())
    }

    /// The name that the user gave the run with `--label`.
    pub fn label(&self) -> Option<&str> {
        self.text("label").filter(|label| !label.is_empty())
    }

    /// The run's label, or else its stem.
    pub fn name(&self) -> String {
        self.label().map_or_else(|| self.stem(), Into::into)
    }

    pub fn stem(&self) -> String {
        let file = self.file("params");
        file.file_stem().unwrap_or_default().display().to_string()
    }

    pub fn file(&self, extension: &str) -> PathBuf {
        self.path.with_extension(extension)
    }

    pub fn input(&self, label: &str, extension: &str) -> Input {
        Input::new(label, self.file(extension))
    }

    pub fn text(&self, setting: &str) -> Option<&str> {
        self.params.get(setting)?.as_str()
    }

    pub fn number(&self, setting: &str) -> Option<f64> {
        self.params.get(setting)?.as_f64()
    }

    /// A number that the workload reported.
    pub fn fact(&self, name: &str) -> Option<f64> {
        self.summary.as_ref()?.workload.get(name)?.as_f64()
    }

    /// How many times its host's memory the workload filled.
    pub fn filled_over_host(&self) -> Option<f64> {
        Some(self.fact("filled_bytes")? / self.summary.as_ref()?.host_bytes as f64)
    }

    pub fn cores(&self) -> Option<f64> {
        let recorded = self.summary.as_ref().map(|summary| summary.machine.cores);
        (self.number("cores")).or(recorded.filter(|&cores| cores > 0).map(f64::from))
    }

    pub fn data_kind(&self) -> DataKind {
        let workload = self.text("workload").unwrap_or_default();
        let name = match workload {
            "bmk" | "bare_metal" => self.text("app").unwrap_or_default(),
            _ => workload.trim_end_matches("_host_kbuild"),
        };
        match name {
            "Memcached" | "Redis" | "memcached" | "memcached_gen_data" | "redis_gen_data" => {
                DataKind::Insertions
            }
            "TimeMmapTouch" | "time_mmap_touch" => DataKind::Touch,
            "time_loop" => DataKind::TimeLoop,
            "locality_mem_access" => DataKind::Locality,
            "memcached_per_page_thp_ops" | "memcached_thp_ops_per_page_bare_metal" => {
                DataKind::Compaction
            }
            "ktask_boot_mem_init" | "boot_mem_init" => DataKind::MemInit,
            "fragmentation" => DataKind::Fragmentation,
            _ if name.starts_with("swap_") => DataKind::Reclaim,
            _ => DataKind::Other,
        }
    }
}

/// A run as an argument named it.
pub struct NamedRun {
    /// The argument's label, or else the run's own.
    pub label: Option<String>,
    pub run: Run,
    /// The run's `.out`, or else the file that was named.
    pub data: Input,
    /// The run came with its folder, so a figure or table can do without it.
    pub is_optional: bool,
}

impl NamedRun {
    /// The runs that `LABEL:FILE`, `FILE` and `FOLDER` name, less those known not to be `wanted`.
    pub fn all(
        args: &[String],
        wanted: impl Fn(&Run) -> bool,
        remarks: &mut Remarks,
    ) -> Result<Vec<NamedRun>> {
        let (mut all, mut seen) = (Vec::new(), BTreeSet::new());
        for arg in args {
            let input: Input = arg.parse()?;
            let runs = if input.file.is_dir() {
                Self::completed(&Run::find(std::slice::from_ref(&input.file), remarks)?)
            } else {
                vec![Self::of(&Run::of(&input.file)?)]
            };
            for mut named in runs {
                named.data.tsc_khz = input.tsc_khz;
                if !named.run.is_described() {
                    named.data.file.clone_from(&input.file);
                }
                if arg.contains(':') {
                    named.label = Some(input.label.clone());
                }
                let is_new = seen.insert((named.label.clone(), named.data.file.clone()));
                if is_new && (named.run.params.is_empty() || wanted(&named.run)) {
                    all.push(named);
                }
            }
        }
        let problem = "none of these is a completed run of the right experiment";
        let causes = remarks.warnings.iter().map(String::as_str);
        ensure!(!all.is_empty(), chain([problem], causes).join("; "));
        Ok(all)
    }

    pub fn of(run: &Run) -> Self {
        Self {
            label: run.label().map(String::from),
            data: run.input(&run.stem(), "out"),
            run: run.clone(),
            is_optional: false,
        }
    }

    /// A folder's runs, less those known not to have completed.
    pub fn completed(runs: &[Run]) -> Vec<Self> {
        let whole = runs.iter().filter(|run| run.has_completed() != Some(false));
        let optional = |run| Self {
            is_optional: true,
            ..Self::of(run)
        };
        whole.map(optional).collect()
    }

    /// The heading of the run's row in a table: its label, or else `default`, or else its stem.
    /// Marks show here because CSV has no place for a caveat.
    pub fn row_name(&self, default: Option<String>) -> Cell {
        let mut name = self.label.clone().or(default).unwrap_or(self.run.stem());
        if !self.run.marks().is_empty() {
            name += " (marked)";
        }
        Cell::Text(name)
    }

    /// What `read` makes of each run. An optional run that it fails on is skipped with a warning.
    pub fn read_each<'a, T>(
        runs: &'a [NamedRun],
        remarks: &mut Remarks,
        read: impl Fn(&'a NamedRun, &mut Remarks) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut results = Vec::new();
        for run in runs {
            match read(run, remarks) {
                Err(error) if !run.is_optional => return Err(error),
                result => results.push(result),
            }
        }
        skip_damaged(results, remarks)
    }
}

/// Turns errors into warnings, unless nothing would be left.
fn skip_damaged<T>(runs: Vec<Result<T>>, remarks: &mut Remarks) -> Result<Vec<T>> {
    if runs.iter().all(Result::is_err) {
        return runs.into_iter().collect();
    }
    let (sound, errors): (_, Vec<_>) = runs.into_iter().partition_result();
    for error in errors {
        remarks.warn(format!("skipped a run: {error:#}"));
    }
    Ok(sound)
}

pub fn read_summary(data: &Path) -> Result<Option<Summary>> {
    let path = data.with_extension(summary::EXTENSION);
    read_if_present(&path, "summary", |text| Ok(serde_json::from_str(text)?))
}

/// Reads one of the small files that describe a run.
fn read_if_present<T>(path: &Path, what: &str, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
    if !path.is_file() {
        return Ok(None);
    }
    let parsed = parse(&text::stream(path, text::whole)?).map(Some);
    parsed.with_context(|| format!("{} is not a run's {what}", path.display()))
}

fn settings_in(folder: &Path) -> Result<impl Iterator<Item = PathBuf>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let files = entries.flatten().map(|entry| entry.path()).sorted();
    Ok(files.filter(|file| file.extension() == Some("params".as_ref())))
}

/// Ours are plain JSON. The original's hold JSON in strings, or are words of `key:JSON`.
fn parse_params(text: &str) -> Result<Map<String, Value>> {
    let decoded = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
    if !text.trim_start().starts_with('{') {
        let pairs = text.split_whitespace().flat_map(|it| it.split_once(':'));
        return Ok(pairs.map(|(key, it)| (key.into(), decoded(it))).collect());
    }
    let mut params: Map<String, Value> = serde_json::from_str(text)?;
    if params.values().all(Value::is_string) {
        for value in params.values_mut() {
            *value = value.as_str().map(decoded).unwrap_or_default();
        }
    }
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_in_all_three_forms() {
        let ours = parse_params(r#"{"app": "Redis", "cores": 2, "host": "h:22"}"#).unwrap();
        let nested = r#"{"app": "\"Redis\"", "cores": "2", "host": "\"h:22\""}"#;
        assert_eq!(parse_params(nested).unwrap(), ours);
        assert_eq!(
            parse_params("app:\"Redis\" cores:2 host:\"h:22\"\r\n").unwrap(),
            ours
        );
    }
}
