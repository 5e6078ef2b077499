//! `runner scale`: how does each of an experiment's figures grow with the size, or with the cores?

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use formats::sampling::Part;
use itertools::Itertools;
use plotting::profile::Ranking;
use plotting::statistics::{self, Estimate};
use plotting::{Axis, Cell, Chart, Mark, Output, Run, Scale, Series, Table};
use serde::Serialize;
use serde_json::json;

use super::batch::{Batch, Case, OnFailure};
use super::dimension::Dimension;
use super::metric::Metric;
use super::{completed_runs, fill_in, with_sampling};
use crate::error::usage;
use crate::ui;

/// Above this power of the size, growth is called faster than linear. n·log(n) stays below it.
const MOST_LINEAR: f64 = 1.2;
/// In a run's `.params`: the command line that had the blank.
const TEMPLATE_PARAM: &str = "scale_template";

#[derive(clap::Args)]
pub struct Command {
    /// What stands for {size} or {cores} in the experiment; or, with no experiment, folders of earlier results.
    #[arg(required = true, value_name = "SIZE|DIR")]
    sizes: Vec<String>,
    /// A number in the summary, or NAME=REGEX to find one in the output. May be repeated
    /// [default: the time, and all that the workload reports].
    #[arg(long)]
    metric: Vec<Metric>,
    /// Runs at each size.
    #[arg(long, value_name = "N", default_value_t = 1, requires = "experiment")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    /// Also show the earlier results in this folder.
    #[arg(long, value_name = "DIR")]
    against: Option<PathBuf>,
    /// The figure: .svg, .png or .pdf. Metrics in other units than the first go beside it.
    #[arg(short, long, value_name = "FILE", default_value = "scale.svg")]
    output: PathBuf,
    /// Sample each run, and rank its functions and stalls by how they grow.
    #[arg(long, conflicts_with = "against")]
    flamegraph: bool,
    /// Print data in place of a table.
    #[arg(long)]
    json: bool,
    /// An experiment's command line, without `runner`.
    #[arg(last = true)]
    experiment: Vec<String>,
}

/// Runs of one experiment that differ only in size.
struct Sweep {
    /// Follows a metric's name, to tell this sweep from the others.
    suffix: String,
    runs: Vec<Run>,
}

#[derive(Serialize)]
struct Growth {
    metric: String,
    #[serde(skip)]
    unit: String,
    #[serde(skip)]
    dimension: Dimension,
    /// By size in bytes, or by cores.
    means: BTreeMap<u64, f64>,
    exponent: Option<f64>,
    faster_than_linear: bool,
    marks: BTreeSet<String>,
}

#[derive(Serialize)]
struct Ranked {
    of: String,
    #[serde(flatten)]
    ranking: Ranking,
}

impl Sweep {
    /// Of the workload, and of the boot if anything in that grows.
    fn rankings(&self) -> Result<Vec<Ranked>> {
        let runs = self
            .runs
            .iter()
            .map(|run| (size_of(run), run))
            .collect_vec();
        let dimension = self.runs.first().map(Dimension::of_run).unwrap_or_default();
        let mut rankings = Vec::new();
        for part in Part::ALL {
            let spell = |size| dimension.spell(size);
            let ranking =
                Ranking::new(&runs, part, dimension == Dimension::Size, spell).map_err(usage)?;
            if let Some(ranking) = ranking.filter(|it| part == Part::Workload || it.has_growth()) {
                let of = format!("{}{}", part.frame(), self.suffix);
                rankings.push(Ranked { of, ranking });
            }
        }
        Ok(rankings)
    }
}

impl Ranked {
    fn print(&self) -> io::Result<()> {
        const ROWS: usize = 8;

        let tables = [
            ("Functions", self.ranking.functions(ROWS)),
            ("Stalls", self.ranking.stalls(ROWS)),
        ];
        for (title, table) in tables.iter().filter(|(_, table)| !table.rows.is_empty()) {
            write!(
                io::stdout(),
                "\n{title} of the {}, in seconds:\n\n{table}",
                self.of
            )?;
        }
        Ok(())
    }
}

impl Command {
    pub fn run(self) -> Result<()> {
        Output::new(&self.output).map_err(usage)?;
        let mut earlier = Vec::new();
        if let Some(dir) = &self.against {
            earlier = sweeps_in(dir, format!(" in {}", dir.display()))?;
        }
        if self.experiment.is_empty() {
            return self.show(self.stored_sweeps()?, earlier);
        }

        let cases = self.cases()?;
        let mut batch = Batch::new("scale", &cases[0].spec.results_dir, OnFailure::Stop)?;
        batch.metrics.clone_from(&self.metric);
        let (suffix, runs) = (String::new(), batch.run(&cases).concat());
        let shown = self.show(vec![Sweep { suffix, runs }], earlier);
        batch.verdict().and(shown).and_then(|()| batch.finish())
    }

    fn cases(&self) -> Result<Vec<Case>> {
        if self.sizes.len() < 2 {
            return Err(usage("growth needs at least two sizes; add another"));
        }
        let dimension = Dimension::of_template(&self.experiment);
        let template = with_sampling(&self.experiment, self.flamegraph);
        let case = |text: &String| {
            let size = dimension.parse(text).context(text.clone()).map_err(usage)?;
            let label = dimension.spell(size);
            let mut case = fill_in(&template, dimension.blank(), &label)?;
            (case.label, case.repeats) = (label, self.repeats);
            case.spec = case.spec.record(json!({ dimension.param(): size }))?;
            let template = self.experiment.join(" ");
            case.spec
                .notes
                .insert(TEMPLATE_PARAM.into(), template.into());
            Ok(case)
        };
        self.sizes.iter().map(case).collect()
    }

    fn stored_sweeps(&self) -> Result<Vec<Sweep>> {
        let mut sweeps = Vec::new();
        for dir in &self.sizes {
            if !Path::new(dir).is_dir() {
                return Err(usage(format_args!(
                    "{dir} is not a folder of results; to make new runs, put an experiment after --"
                )));
            }
            let suffix = (self.sizes.len() > 1).then(|| format!(" in {dir}"));
            sweeps.extend(sweeps_in(dir.as_ref(), suffix.unwrap_or_default())?);
        }
        Ok(sweeps)
    }

    fn show(&self, mut sweeps: Vec<Sweep>, earlier: Vec<Sweep>) -> Result<()> {
        sweeps.extend(earlier);
        let Some(first) = sweeps.first().and_then(|sweep| sweep.runs.first()) else {
            return Ok(());
        };
        let all_runs = sweeps.iter().flat_map(|sweep| &sweep.runs);
        if !all_runs.map(Dimension::of_run).all_equal() {
            return Err(usage(
                "some of these runs differ in size and others in cores; keep them in separate folders",
            ));
        }
        let metrics = if self.metric.is_empty() {
            Metric::all_of(first)
        } else {
            self.metric.clone()
        };
        let mut rows = Vec::new();
        for metric in &metrics {
            // Another experiment in the folder need not have this metric, but some experiment must.
            let growths = sweeps.iter().map(|sweep| Growth::new(metric, sweep));
            let (found, mut errors): (Vec<_>, Vec<_>) = growths.partition_result();
            if found.is_empty() {
                return Err(errors.remove(0));
            }
            rows.extend(found);
        }

        let caveat = plotting::caveat(sweeps.iter().flat_map(|sweep| &sweep.runs));
        let sampled = sweeps.iter().filter(|_| self.flamegraph);
        let rankings: Vec<_> = sampled.map(Sweep::rankings).flatten_ok().try_collect()?;
        if self.json && self.flamegraph {
            writeln!(
                io::stdout(),
                "{:#}",
                json!({ "metrics": rows, "rankings": rankings })
            )?;
        } else if self.json {
            writeln!(io::stdout(), "{:#}", json!(rows))?;
        } else {
            write!(io::stdout(), "{}", table(&rows, caveat.clone()))?;
            rankings.iter().try_for_each(Ranked::print)?;
        }
        self.draw(&rows, caveat)
    }

    /// Makes a figure for each unit.
    fn draw(&self, rows: &[Growth], caveat: Option<String>) -> Result<()> {
        let mut by_unit = BTreeMap::<&str, Vec<Series>>::new();
        for row in rows {
            // A logarithmic axis has no place for zero.
            let mut points = points(row.means.clone());
            points.retain(|point| point.1 > 0.0);
            if !points.is_empty() {
                let label = format!("{}: {}", row.metric, row.verdict());
                let series = by_unit.entry(&row.unit).or_default();
                series.push(Series { label, points });
            }
        }
        for (unit, series) in by_unit {
            let mut path = self.output.clone();
            if unit != rows[0].unit {
                let extension = self.output.extension().unwrap_or_default().display();
                path.set_extension(format!("{}.{extension}", unit.replace('/', "_")));
            }
            let chart = Chart {
                x: rows[0].dimension.axis(),
                y: Axis::new(unit, Scale::Log),
                mark: Mark::LinesAndPoints,
                series,
                caveat: caveat.clone(),
            };
            chart.save(&Output::new(&path)?)?.iter().for_each(ui::warn);
            ui::note(format_args!("Figure: {}", path.display()));
        }
        Ok(())
    }
}

/// The runs of each experiment in a folder. Those of a single size are left out if others have more.
fn sweeps_in(dir: &Path, suffix: String) -> Result<Vec<Sweep>> {
    let mut by_kind = BTreeMap::<String, Vec<Run>>::new();
    for run in completed_runs(dir)? {
        let kind = run.text(TEMPLATE_PARAM).map(String::from);
        let kind = kind.unwrap_or_else(|| run.experiment());
        by_kind.entry(kind).or_default().push(run);
    }
    let has_sizes = |runs: &[Run]| !runs.iter().map(size_of).all_equal();
    if by_kind.values().any(|runs| has_sizes(runs)) {
        by_kind.retain(|_, runs| has_sizes(runs));
    }
    let sweep = |(kind, runs)| {
        let suffix = format!(" of `{kind}`{suffix}");
        Sweep { suffix, runs }
    };
    let mut sweeps: Vec<_> = by_kind.into_iter().map(sweep).collect();
    match &mut sweeps[..] {
        [] => return Err(usage(format!("{} has no completed runs", dir.display()))),
        [only] => only.suffix = suffix,
        _ => {}
    }
    Ok(sweeps)
}

fn size_of(run: &Run) -> u64 {
    Dimension::of_run(run).value_in(run)
}

fn points(values: impl IntoIterator<Item = (u64, f64)>) -> Vec<(f64, f64)> {
    let point = |(size, value): (u64, _)| (size as f64, value);
    values.into_iter().map(point).collect()
}

impl Growth {
    fn new(metric: &Metric, sweep: &Sweep) -> Result<Self> {
        let measure = |run| anyhow::Ok((size_of(run), metric.of(run)?));
        let values: Vec<_> = sweep.runs.iter().map(measure).try_collect()?;
        let (exponent, faster_than_linear) = fit(&values);
        Ok(Self {
            metric: format!("{}{}", metric.name, sweep.suffix),
            unit: metric.unit().into(),
            dimension: sweep
                .runs
                .first()
                .map(Dimension::of_run)
                .unwrap_or_default(),
            means: means(&values),
            exponent,
            faster_than_linear,
            marks: sweep.runs.iter().flat_map(Run::marks).cloned().collect(),
        })
    }

    fn verdict(&self) -> String {
        let base = self.dimension;
        let fit = match self.exponent {
            Some(k) if self.faster_than_linear => format!("{base}^{k:.2}, faster than linear"),
            Some(k) if k > MOST_LINEAR => format!("{base}^{k:.2}, on too few runs to tell"),
            Some(k) => format!("{base}^{k:.2}"),
            None => "no fit".into(),
        };
        let mark = (!self.marks.is_empty()).then_some(" (marked)");
        fit + mark.unwrap_or_default()
    }
}

fn means(values: &[(u64, f64)]) -> BTreeMap<u64, f64> {
    let by_size = values.iter().copied().into_group_map().into_iter();
    (by_size.map(|(size, all)| (size, statistics::mean(&all)))).collect()
}

/// The power of the size, and whether the runs show it to be above linear. They do if its confidence
/// interval lies above 1, or if each of at least two steps between sizes is steeper than that.
fn fit(values: &[(u64, f64)]) -> (Option<f64>, bool) {
    let (all, means) = (points(values.iter().copied()), points(means(values)));
    let power = |points: &[(f64, f64)]| Estimate::power(points).map(|power| power.value);
    let is_certain = Estimate::power(&all).is_some_and(|power| power.value - power.margin > 1.0);
    let is_steady = means.len() > 2 && means.windows(2).all(|step| power(step) > Some(1.0));
    let is_steep = power(&means) > Some(MOST_LINEAR);
    (power(&means), is_steep && (is_certain || is_steady))
}

fn table(rows: &[Growth], caveat: Option<String>) -> Table {
    let sizes: BTreeSet<&u64> = rows.iter().flat_map(|row| row.means.keys()).collect();
    let mut headings = vec!["Metric".into()];
    headings.extend(sizes.iter().map(|&&size| rows[0].dimension.spell(size)));
    headings.push("Growth".into());
    let cells = |row: &Growth| {
        let mean = |size| Cell::rounded(row.means.get(size).copied());
        let mut cells = vec![Cell::text(&row.metric)];
        cells.extend(sizes.iter().copied().map(mean));
        cells.push(Cell::text(row.verdict()));
        cells
    };
    Table {
        headings,
        rows: rows.iter().map(cells).collect(),
        caveat,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_faster_than_linear(runs: &[(u64, &[f64])]) -> bool {
        let values = runs
            .iter()
            .flat_map(|&(gib, all)| all.iter().map(move |&it| (gib << 30, it)));
        fit(&values.collect::<Vec<_>>()).1
    }

    #[test]
    fn growth_is_called_faster_than_linear_only_on_evidence() {
        assert!(!is_faster_than_linear(&[(1, &[1.0]), (2, &[4.0])]));
        assert!(is_faster_than_linear(&[
            (1, &[1.0, 1.02]),
            (2, &[4.0, 4.1])
        ]));
        assert!(!is_faster_than_linear(&[
            (1, &[0.5, 1.5]),
            (2, &[1.0, 7.0])
        ]));
        assert!(is_faster_than_linear(&[
            (1, &[1.3]),
            (2, &[4.3]),
            (4, &[16.3])
        ]));
        assert!(!is_faster_than_linear(&[
            (1, &[1.0]),
            (2, &[9.0]),
            (4, &[10.0])
        ]));
    }
}
