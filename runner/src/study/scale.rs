//! `runner scale`: how does each of an experiment's figures grow with the size?

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use comfy_table::{Table, presets};
use formats::Size;
use formats::size::{GIB, MIB};
use plotting::{Axis, Chart, Mark, Output, Scale, Series};
use serde::Serialize;
use statrs::statistics::Statistics;

use super::metric::Metric;
use super::{Sample, fill_in, rounded, statistics};
use crate::error::usage;
use crate::ui;

/// Above this power of the size, growth is called faster than linear. n·log(n) stays below it.
const MOST_LINEAR: f64 = 1.2;

#[derive(clap::Args)]
pub struct Command {
    /// What stands for {size} in the experiment.
    #[arg(required = true, num_args = 2..)]
    sizes: Vec<Size>,
    /// A number in the summary, or NAME=REGEX to find one in the output. May be repeated
    /// [default: the time, and all that the workload reports].
    #[arg(long)]
    metric: Vec<Metric>,
    /// Runs at each size.
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    /// Also show the earlier results in this folder, by the size of their guests.
    #[arg(long, value_name = "DIR")]
    against: Option<PathBuf>,
    /// The figure: .svg, .png or .pdf.
    #[arg(short, long, value_name = "FILE", default_value = "scale.svg")]
    output: PathBuf,
    /// Print data in place of a table.
    #[arg(long)]
    json: bool,
    /// An experiment's command line, without `runner`.
    #[arg(last = true, required = true)]
    experiment: Vec<String>,
}

type Runs = Vec<(Size, Sample)>;

#[derive(Serialize)]
struct Growth {
    metric: String,
    /// By size in bytes.
    means: BTreeMap<Size, f64>,
    exponent: Option<f64>,
    faster_than_linear: bool,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let output = Output::new(&self.output).map_err(usage)?;
        let mut earlier = Runs::new();
        if let Some(dir) = &self.against {
            let by_size = |run: Sample| (Size::mib(run.summary.guest_bytes / MIB), run);
            earlier.extend(Sample::all_in(dir)?.into_iter().map(by_size));
        }
        let runs = self.measure()?;
        let metrics = match self.metric.is_empty() {
            true => Metric::all_of(&runs[0].1),
            false => self.metric.clone(),
        };

        let mut groups = Vec::new();
        for metric in &metrics {
            let mut group = vec![Growth::new(metric, "", &runs)?];
            if let Some(dir) = &self.against {
                let suffix = format!(" in {}", dir.display());
                group.push(Growth::new(metric, &suffix, &earlier)?);
            }
            groups.push(group);
        }
        let rows = Vec::from_iter(groups.iter().flatten());
        match self.json {
            true => writeln!(io::stdout(), "{:#}", serde_json::json!(rows))?,
            false => writeln!(io::stdout(), "{}", table(&rows).trim_fmt())?,
        }
        chart(&groups).save(&output)?;
        ui::note(format_args!("Figure: {}", self.output.display()));
        Ok(())
    }

    fn measure(&self) -> Result<Runs> {
        let at = |&size: &Size| {
            Ok((
                size,
                fill_in(&self.experiment, "{size}", &size.to_string())?,
            ))
        };
        let experiments: Vec<_> = self.sizes.iter().map(at).collect::<Result<_>>()?;
        let total = experiments.len() * usize::from(self.repeats);
        let mut runs = Runs::new();
        for (size, experiment) in experiments.iter().cycle().take(total) {
            ui::note(format_args!("Run {} of {total}: {size}", runs.len() + 1));
            let sample = Sample::take(experiment)?;
            // A mistyped metric should not wait for the largest run.
            for metric in &self.metric {
                metric.of(&sample)?;
            }
            runs.push((*size, sample));
        }
        Ok(runs)
    }
}

impl Growth {
    fn new(metric: &Metric, suffix: &str, runs: &Runs) -> Result<Self> {
        let mut values = BTreeMap::<_, Vec<_>>::new();
        for (size, sample) in runs {
            values.entry(*size).or_default().push(metric.of(sample)?);
        }
        let means = BTreeMap::from_iter(values.into_iter().map(|(size, all)| (size, all.mean())));
        let exponent = statistics::exponent(&points(&means, 1.0));
        Ok(Self {
            metric: format!("{}{suffix}", metric.name),
            means,
            exponent,
            faster_than_linear: exponent > Some(MOST_LINEAR),
        })
    }

    fn verdict(&self) -> String {
        match self.exponent {
            Some(k) if self.faster_than_linear => format!("size^{k:.2}, faster than linear"),
            Some(k) => format!("size^{k:.2}"),
            None => "no fit".into(),
        }
    }
}

fn points(means: &BTreeMap<Size, f64>, unit: f64) -> Vec<(f64, f64)> {
    let point = |(size, mean): (&Size, &f64)| (size.bytes() as f64 / GIB as f64, mean / unit);
    Vec::from_iter(means.iter().map(point))
}

fn table(rows: &[&Growth]) -> Table {
    let mut sizes = Vec::from_iter(rows.iter().flat_map(|row| row.means.keys()));
    sizes.sort();
    sizes.dedup();
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    let header = sizes.iter().map(ToString::to_string);
    table.set_header(
        [String::new()]
            .into_iter()
            .chain(header)
            .chain(["Growth".into()]),
    );
    for row in rows {
        let cell = |size: &&Size| {
            row.means
                .get(size)
                .copied()
                .map(rounded)
                .unwrap_or_default()
        };
        let cells = sizes.iter().map(cell);
        table.add_row(
            [row.metric.clone()]
                .into_iter()
                .chain(cells)
                .chain([row.verdict()]),
        );
    }
    table
}

/// Several metrics have no unit in common, so each is then drawn over its first value.
fn chart(groups: &[Vec<Growth>]) -> Chart {
    let mut series = Vec::new();
    for group in groups {
        let first = group[0].means.values().next();
        let unit = first
            .filter(|_| groups.len() > 1)
            .map_or(1.0, |&first| first);
        let fitted = group
            .iter()
            .filter(|row| row.exponent.is_some() && unit > 0.0);
        series.extend(fitted.map(|row| Series {
            label: format!("{}: {}", row.metric, row.verdict()),
            points: points(&row.means, unit),
        }));
    }
    let quantity = match groups {
        [only] => &only[0].metric,
        _ => "Times the value at the smallest size",
    };
    Chart {
        x: Axis::new("Size (GiB)", Scale::Log),
        y: Axis::new(quantity, Scale::Log),
        mark: Mark::Lines,
        series,
        caveat: None,
    }
}
