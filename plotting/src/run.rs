//! A run: the files that share a stem.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use formats::summary::{self, Outcome, Summary};
use serde_json::{Map, Value};

use crate::read::read_text;
use crate::{Input, Remarks};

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
        let params = path.with_extension("params");
        let params = if params.is_file() {
            parse_params(&read_text(&params)?)
                .with_context(|| format!("{} is not a run's settings", params.display()))?
        } else {
            Map::new()
        };
        Ok(Run {
            path: path.into(),
            params,
            summary: read_summary(path)?,
        })
    }

    /// The runs in these folders, and those of these files, each once. One that cannot be read is
    /// skipped with a warning.
    pub fn find(paths: &[PathBuf], remarks: &mut Remarks) -> Result<Vec<Run>> {
        let (mut runs, mut seen) = (Vec::new(), BTreeSet::new());
        for path in paths {
            let files = if path.is_dir() {
                settings_in(path)?
            } else {
                vec![path.clone()]
            };
            for file in files {
                if seen.insert(file.with_extension("params")) {
                    runs.push(Run::of(&file));
                }
            }
            let is_known = |extension| path.with_extension(extension).is_file();
            ensure!(
                path.exists() || ["params", summary::EXTENSION].into_iter().any(is_known),
                "there is no {}",
                path.display()
            );
        }
        // A shell pattern may have matched files of no run too, such as figures.
        runs.retain(|run| run.as_ref().map_or(true, Run::is_described));
        let runs = skip_damaged(runs, remarks)?;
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
        self.summary
            .as_ref()
            .map_or(&[], |summary| &summary.fidelity.marks)
    }

    /// What the run did, whatever the sizes: its workload, its application and the user's command.
    pub fn experiment(&self) -> String {
        let names = [self.text("workload"), self.text("app")]
            .into_iter()
            .flatten();
        names.chain(self.command()).collect::<Vec<_>>().join(" ")
    }

    /// The words of the user's command. A built-in workload has none.
    pub fn command(&self) -> Vec<&str> {
        let words = self.params.get("command").and_then(Value::as_array);
        words
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect()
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
pub struct Named {
    /// The argument's label, or else the run's own.
    pub label: Option<String>,
    pub run: Run,
    /// The run's `.out`, or else the file that was named.
    pub data: Input,
    /// The run came with its folder, so a figure or table can do without it.
    pub is_optional: bool,
}

impl Named {
    /// The runs that `LABEL:FILE`, `FILE` and `FOLDER` name, less those known not to be `wanted`.
    pub fn all(
        args: &[String],
        wanted: impl Fn(&Run) -> bool,
        remarks: &mut Remarks,
    ) -> Result<Vec<Named>> {
        let (mut all, mut seen) = (Vec::new(), BTreeSet::new());
        for arg in args {
            let input: Input = arg.parse()?;
            let is_optional = input.file.is_dir();
            let runs = if is_optional {
                let mut runs = Run::find(std::slice::from_ref(&input.file), remarks)?;
                runs.retain(|run| run.has_completed() != Some(false));
                runs
            } else {
                vec![Run::of(&input.file)?]
            };
            for run in runs {
                let file = if run.is_described() {
                    run.file("out")
                } else {
                    input.file.clone()
                };
                let typed = arg.contains(':').then_some(&*input.label);
                let label = typed.or(run.label()).map(String::from);
                if (run.params.is_empty() || wanted(&run))
                    && seen.insert((label.clone(), file.clone()))
                {
                    let data = Input {
                        file,
                        ..input.clone()
                    };
                    all.push(Named {
                        label,
                        run,
                        data,
                        is_optional,
                    });
                }
            }
        }
        ensure!(
            !all.is_empty(),
            "none of these is a completed run of the right experiment{}",
            remarks
                .warnings
                .iter()
                .map(|warning| format!("; {warning}"))
                .collect::<String>()
        );
        Ok(all)
    }

    pub fn of(run: &Run) -> Named {
        Named {
            label: run.label().map(String::from),
            data: run.input(&run.stem(), "out"),
            run: run.clone(),
            is_optional: false,
        }
    }

    /// The heading of the run's row in a table: its label, or else `default`, or else its stem.
    /// Marks show here because CSV has no place for a caveat.
    pub fn row_name(&self, default: Option<String>) -> String {
        let name = self
            .label
            .clone()
            .or(default)
            .unwrap_or_else(|| self.run.stem());
        if self.run.marks().is_empty() {
            name
        } else {
            name + " (marked)"
        }
    }

    /// What `read` makes of each run. An optional run that it fails on is skipped with a warning.
    pub fn read_each<'a, T>(
        runs: &'a [Named],
        remarks: &mut Remarks,
        read: impl Fn(&'a Named, &mut Remarks) -> Result<T>,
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
    let mut sound = Vec::new();
    for run in runs {
        match run {
            Ok(run) => sound.push(run),
            Err(error) => remarks.warnings.push(format!("skipped a run: {error:#}")),
        }
    }
    Ok(sound)
}

pub fn read_summary(data: &Path) -> Result<Option<Summary>> {
    let path = data.with_extension(summary::EXTENSION);
    if !path.is_file() {
        return Ok(None);
    }
    serde_json::from_str(&read_text(&path)?)
        .with_context(|| format!("{} is not a run's summary", path.display()))
}

fn settings_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension() == Some("params".as_ref()));
    files.sort();
    Ok(files)
}

/// Ours are plain JSON. The original's hold JSON in strings, or are words of `key:JSON`.
fn parse_params(text: &str) -> Result<Map<String, Value>> {
    let decoded = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
    if !text.trim_start().starts_with('{') {
        let words = text
            .split_whitespace()
            .filter_map(|word| word.split_once(':'));
        return Ok(words
            .map(|(key, value)| (key.into(), decoded(value)))
            .collect());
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
